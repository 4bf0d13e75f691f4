"""The argument and flags that choose a scenario."""

import functools
from collections.abc import Callable
from typing import Any

import click

from hordegrid import options
from hordegrid.server.scenario import MAX_MONSTERS
from hordegrid.server.scenario_file import load_scenario


def with_scenario(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `scenario`, loaded, in place of the flags."""

    @click.argument("source", metavar="[SCENARIO]", default="battlefield")
    @click.option(
        "--monsters", type=options.count(0, MAX_MONSTERS), help="Overrides the population."
    )
    @options.seed
    @options.view_radius
    @functools.wraps(command)
    def load(source: str, **flags: Any) -> None:
        overrides = {name: flags.pop(name) for name in ("monsters", "seed", "view_radius")}
        command(scenario=load_scenario(source, **overrides), **flags)

    return load
