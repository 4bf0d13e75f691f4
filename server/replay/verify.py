"""Run a recording again, and see that the world comes out the same."""

import os.path
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import AliasPath, BaseModel, Field, ValidationError

from hordegrid.server.api.game import load_game
from hordegrid.server.api.world import ReplayedWorld
from hordegrid.server.replay.inputs import MissingModuleError, apply_inputs, find_source
from hordegrid.server.replay.recorder import module_digest, state_hash
from hordegrid.server.replay.writer import FORMAT_VERSION
from hordegrid.server.scenario.loader import explain
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.simulation import KNOWN_RULES, RULES_VERSION
from hordegrid.server.snapshot import archive, save
from hordegrid.server.snapshot.archive import ArchiveError
from hordegrid.server.snapshot.saved_map import unpack_map
from hordegrid.spatial.jit import Column
from hordegrid.spatial.maps import MapError

_MAX_PLAYERS = 1 << 16


class _Header(BaseModel, strict=True):
    rules: int
    release: str
    module: str | None
    max_players: int = Field(ge=0)
    has_end_marker: bool = False


class _Start(BaseModel, strict=True):
    """What is read of the start state even if it was made under other rules."""

    tick: int
    name: str = Field(validation_alias=AliasPath("scenario", "name"))
    module: str | None = Field(validation_alias=AliasPath("scenario", "module"))
    tick_rate: int = Field(gt=0, validation_alias=AliasPath("scenario", "world", "tick_rate"))


@dataclass
class Replay:
    scenario: str
    first_tick: int
    tick_rate: int
    ticks: int = 0
    is_cut_short: bool = False
    took_s: float = 0.0
    first_difference: int | None = None
    """The first tick whose hash differs."""
    unverifiable: str | None = None
    """Why it was only read, and not run."""


def replay(
    path: Path, module: Path | None = None, show: Callable[[Replay], None] = lambda _: None
) -> Replay:
    """`module` says where the game's module is now, if it has moved."""
    frames = archive.read_frames(path, "recording", FORMAT_VERSION)
    try:
        header = next(frames, None)
        start = save.from_frames(frames, str(path))
        header, saved = _Header.model_validate(header), _Start.model_validate(start.header)
        result = Replay(saved.name, saved.tick, saved.tick_rate)
        source = str(module) if module else saved.module
        code = find_source(path, source, header.module or "") if source else None
        result.unverifiable = _why_unverifiable(header, source, is_found=code is not None)
        world = None
        if not result.unverifiable:
            scenario = Scenario.model_validate(start.header["scenario"] | {"module": source})
            start.own_map = _first_map(start)
            max_players = min(header.max_players, _MAX_PLAYERS)
            world = ReplayedWorld(
                scenario,
                game=load_game(source, code),
                max_players=max_players,
                snapshot=start,
                rules_version=header.rules,
            )
            world.simulation.precompile()
    except ValidationError as error:
        raise ArchiveError(f"{path} is damaged: {explain(error, Scenario)}") from None
    except MapError as error:
        raise ArchiveError(f"{path} is damaged: {error}") from None

    for calls, commands, expected in _ticks(frames, header, result, path):
        if world:
            started_s = time.perf_counter()
            try:
                apply_inputs(world, calls, commands, path)
            except MissingModuleError as error:
                result.unverifiable = str(error)
                break
            world.step()
            if state_hash(world.simulation) != expected:
                result.first_difference = world.tick
                break
            # The first tick compiles, so it is not timed.
            result.took_s += time.perf_counter() - started_s if result.ticks else 0
        result.ticks += 1
        show(result)
    return result


def _first_map(start: save.Snapshot) -> Column | None:
    try:
        return unpack_map(start.arrays, "map.first")
    except ValueError as error:
        raise ArchiveError(f"{start.name} is damaged: {error}") from None


def _why_unverifiable(header: _Header, module: str | None, is_found: bool) -> str | None:
    if header.rules not in KNOWN_RULES:
        made_by = f"rules {header.rules} (hordegrid {header.release})"
        return f"it was made under {made_by}, and this release has rules 1 to {RULES_VERSION}"
    if is_found:
        return None
    if module and not os.path.isfile(module):  # noqa: PTH113  (Path.is_file can raise)
        return f"its game module {module} is not there: say where it is with --module"
    if module_digest(module) != header.module:
        return f"{module} is not the game module that made it: give that one with --module"
    return None


def _ticks(
    frames: Iterator[Any], header: _Header, result: Replay, path: Path
) -> Iterator[list[Any]]:
    ticks = None
    try:
        for ticks in frames:
            if not (
                isinstance(ticks, list) and all(isinstance(t, list) and len(t) == 3 for t in ticks)
            ):
                raise ArchiveError(f"{path} is damaged after {result.ticks:,} ticks")
            yield from ticks
        result.is_cut_short = header.has_end_marker and ticks != []
    except archive.CutShortError:
        result.is_cut_short = True
