"""The argument and flags that choose a scenario."""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from hordegrid.cli import options
from hordegrid.cli.map import collision_option, level_option
from hordegrid.map_report import print_doubts
from hordegrid.server.scenario.loader import ScenarioSource, load_scenario
from hordegrid.server.scenario.model import MAX_MONSTERS, Scenario
from hordegrid.spatial.maps import MapWarning

_OVERRIDES = ("monsters", "seed", "view_radius", "map_file", "tile_size", "collision", "level")
_SOURCE = "hordegrid.scenario_source"
_MAP_OPTIONS = (
    click.option(
        "--map",
        "map_file",
        type=click.Path(exists=True, resolve_path=True, path_type=Path),
        help="A Tiled, LDtk, Moving AI, CSV or PNG map to play on.",
    ),
    click.option(
        "--tile-size",
        type=click.FloatRange(0.25, 64),
        metavar="M",
        help="The side of a map tile, in metres.  [default: 2]",
    ),
    collision_option,
    level_option,
)


def map_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags that are `load_scenario`'s `map_file`, `tile_size`, `collision` and `level`."""
    for option in reversed(_MAP_OPTIONS):
        command = option(command)
    return command


def load_and_warn(source: str, **overrides: Any) -> Scenario:
    """Load a scenario, and print any doubts about its map as plain lines."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MapWarning)
        scenario = load_scenario(source, **overrides)
    print_doubts(str(each.message) for each in caught)
    return scenario


def with_scenario(command: Callable[..., None]) -> Callable[..., None]:
    """Add the scenario's argument and flags, and pass the command the loaded `scenario`."""

    @click.argument("scenario", metavar="[SCENARIO]", default="battlefield")
    @click.option(
        "--monsters",
        type=options.count(0, MAX_MONSTERS),
        help="Override the scenario's number of monsters.",
    )
    @map_options
    @options.seed
    @options.view_radius
    @functools.wraps(command)
    def load(scenario: str, **flags: Any) -> None:
        overrides = {name: flags.pop(name) for name in _OVERRIDES}
        file = ScenarioSource(scenario).file
        source = ScenarioSource(str(file.absolute()) if file else scenario, overrides)
        click.get_current_context().meta[_SOURCE] = source
        command(scenario=load_and_warn(scenario, **overrides), **flags)

    return load


def scenario_source() -> ScenarioSource:
    """Return where the scenario of a command under `with_scenario` came from."""
    source: ScenarioSource = click.get_current_context().meta[_SOURCE]
    return source
