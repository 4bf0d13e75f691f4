"""The group of all commands. Each command only reads its flags and calls the library."""

import click

from hordegrid.cli.bench import bench
from hordegrid.cli.capacity import capacity
from hordegrid.cli.codegen import codegen
from hordegrid.cli.compile import compile_kernels
from hordegrid.cli.game import check, init, replay
from hordegrid.cli.gateway import gateway
from hordegrid.cli.map import show_map
from hordegrid.cli.path import path
from hordegrid.cli.proxy import proxy
from hordegrid.cli.report import compare, report
from hordegrid.cli.run import run, swarm
from hordegrid.cli.serve import serve


@click.group(
    commands=[
        run,
        swarm,
        proxy,
        serve,
        gateway,
        compile_kernels,
        report,
        compare,
        capacity,
        bench,
        show_map,
        path,
        init,
        check,
        codegen,
        replay,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="hordegrid")
def hordegrid() -> None:
    """An authoritative simulation server, and the tools to load and measure it."""
