"""`hordegrid bench` and its subcommands."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from hordegrid import terminal
from hordegrid.bench import navigation as bench_navigation
from hordegrid.bench import paths as bench_paths
from hordegrid.bench.colyseus import INSTALL, find_colyseus
from hordegrid.bench.errors import BenchError
from hordegrid.bench.parts import PARTS, QUICK, Settings, run_parts
from hordegrid.cli import options
from hordegrid.report.model import describe_machine
from hordegrid.report.text import machine_line

_SIZE = options.count(1000, 10**7)
_part_options = options.group(
    click.option(
        "--monsters",
        type=_SIZE,
        default="100k",
        show_default=True,
        help="The number of monsters, or of points in the index.",
    ),
    click.option(
        "--large",
        type=_SIZE,
        default="1M",
        show_default=True,
        help="The larger number, for large-index, threads and tick.",
    ),
    click.option(
        "--duration",
        "duration_s",
        type=options.DURATION,
        default="10s",
        show_default=True,
        help="The measured time of each world.",
    ),
    options.seed,
    click.option(
        "--colyseus",
        type=options.Parsed("FOLDER", lambda text: find_colyseus(Path(text))),
        envvar="HORDEGRID_COLYSEUS",
        help=f"The folder where Colyseus was installed with `{INSTALL}`.",
    ),
    click.option(
        "--database", metavar="URL", help="A scratch database for saves.  [default: SQLite]"
    ),
    click.option(
        "--json", "json_file", type=options.OUTPUT_FILE, help="Write every figure to this file."
    ),
)


@click.group(invoke_without_command=True)
@_part_options
@click.pass_context
def bench(context: click.Context, /, **flags: Any) -> None:
    """Benchmark hordegrid against other libraries. The default runs index and replication."""
    if not context.invoked_subcommand:
        _run_parts(QUICK, **flags)
    elif context.invoked_subcommand not in (*PARTS, "all") and flags["json_file"]:
        raise click.UsageError(f"bench {context.invoked_subcommand} writes no --json")


def _add_command(name: str, summary: str, parts: Sequence[str]) -> None:
    @bench.command(name, help=summary, short_help=summary)
    @_part_options
    @click.pass_context
    def command(context: click.Context, /, **flags: Any) -> None:
        assert context.parent is not None
        own = {
            flag: value
            for flag, value in flags.items()
            if context.get_parameter_source(flag) == ParameterSource.COMMANDLINE
        }
        _run_parts(parts, **context.parent.params | own)  # flags may also precede the name


for _name, _part in PARTS.items():
    _add_command(_name, _part.summary, [_name])
_add_command("all", "Run every benchmark except navigation and paths.", list(PARTS))


def _run_parts(
    names: Sequence[str], json_file: Path | None, seed: int | None, **flags: Any
) -> None:
    options.check_outputs(json_file, None)
    if {"index", "large-index"} & set(names) and not importlib.util.find_spec("scipy"):
        raise _needs("scipy")
    settings = Settings(seed=1 if seed is None else seed, **flags)
    try:
        run_parts(names, settings, json_file)
    except BenchError as error:
        raise click.ClickException(str(error)) from None


@bench.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--maps",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of Moving AI maps and their .scen files, for the comparison with nano-astar.",
)
@click.option(
    "--sample",
    type=options.count(1, 10**6),
    default=str(bench_paths.SAMPLE),
    show_default=True,
    help="The number of queries on each map.",
)
@options.seed
def paths(names: tuple[str, ...], maps: Path | None, sample: int, seed: int | None) -> None:
    """Time path search on a random map. With --maps, also compare with nano-astar, a C++ A*.

    Each NAME is a map in that folder, without its extension. The default is six well-known maps.
    """
    if names and not maps:
        raise click.UsageError("give --maps, the folder that holds those maps")
    with terminal.noting_compiles():
        if maps:
            bench_paths.print_path_bench(_compare_on_maps(maps, names or bench_paths.MAPS, sample))
            click.echo()
        bench_paths.print_clutter_bench(bench_paths.time_cluttered_map(1 if seed is None else seed))
    click.echo(machine_line(describe_machine()))


@bench.command()
@click.option(
    "--map",
    "map_file",
    type=options.INPUT_FILE,
    help="A Moving AI or Tiled map.  [default: the city]",
)
@click.option(
    "--monsters",
    type=options.count(1, 10**6),
    default="5000",
    show_default=True,
    help="The size of the crowd.",
)
@options.seed
def navigation(map_file: Path | None, monsters: int, seed: int | None) -> None:
    """Send a crowd to one point on a map, and compare its travel times with the optimum."""
    try:
        with terminal.noting_compiles():
            result = bench_navigation.measure_convergence(
                map_file, monsters, seed=1 if seed is None else seed
            )
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    bench_navigation.print_convergence(result)


def _compare_on_maps(maps: Path, names: tuple[str, ...], sample: int) -> bench_paths.PathBench:
    try:
        return bench_paths.compare_with_nano_astar(maps, names, sample)
    except ImportError:
        raise _needs("nano-astar") from None
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    except BenchError as error:
        raise click.ClickException(str(error)) from None


def _needs(package: str) -> click.ClickException:
    return click.ClickException(f"this needs {package}: install hordegrid's 'bench' extra")
