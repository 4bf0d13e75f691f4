"""Snapshots: a world without its players, as named arrays, so that any later release can load it.

The first frame is a header, which lists the arrays. Each further frame is a piece of one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hordegrid.netcode.common.file_lock import WriterLock
from hordegrid.netcode.common.files import atomic_write
from hordegrid.server.simulation import Simulation
from hordegrid.server.snapshot import archive
from hordegrid.server.snapshot.action_state import capture_action_state
from hordegrid.server.snapshot.archive import ArchiveError
from hordegrid.server.snapshot.game_state import pack_state as pack_state
from hordegrid.server.snapshot.game_state import pack_what_can_be
from hordegrid.server.snapshot.game_state import unpack_state as unpack_state
from hordegrid.server.snapshot.saved_map import pack_map
from hordegrid.server.snapshot.tables import flatten
from hordegrid.spatial.jit import Column
from hordegrid.spatial.jit.arrays import copy_of

FORMAT_VERSION = 2
_PIECE_BYTES = 128 << 10
_MAX_NAMED_OMISSIONS = 5
COLUMNS = ("id", "x", "y", "vx", "vy", "next_id")
AI_KEYS = {
    "minds.home_x": "home_x",
    "minds.home_y": "home_y",
    "minds.turn_in": "turn_in",
    "minds.strike_in": "attack_in",
    "minds.action": "action",
    "minds.waypoint": "waypoint",
    "minds.is_pushed": "is_knocked_back",
    "minds.is_travelling": "is_travelling",
}
"""From the stored names, which never change, to the fields. docs/glossary.md explains the rest."""
KNOCKBACK_KEYS = {"pushes.ticks": "ticks", "pushes.vx": "vx", "pushes.vy": "vy"}


@dataclass
class Snapshot:
    name: str
    """What to call it in a message."""
    header: dict[str, Any]
    arrays: dict[str, Column]
    own_map: Column | None = None
    """If set, the walls to start from in place of the scenario's map file."""


def capture(sim: Simulation, *, may_omit: bool = False) -> Snapshot:
    """Copy a world, between ticks. This is all of a save that the tick has to wait for.

    A bad value in `world.state` raises an ArchiveError. With `may_omit` it is left out instead,
    and the header's `omitted` says so.
    """
    field_names = [field.name for field in sim.fields]
    arrays = _capture_rows(sim, field_names)
    if sim.live_map:
        arrays |= pack_map(sim.live_map)
    arrays |= _capture_lists(sim, field_names)
    header, action_arrays = capture_action_state(sim)
    arrays |= action_arrays
    header |= {
        "scenario": sim.scenario.model_dump(mode="json"),
        "fields": field_names,
        "tick": sim.tick,
        "reserved_rows": sim.count("reserved_rows"),
        "deaths_owed": float(sim.horde.state.counts["deaths_owed"][0]),
        "wave_ticks": sim.waves.elapsed_ticks,
        "litters": len(sim.population.pending_spawns),
    }
    header |= _partial_state(sim.game_state) if may_omit else {"state": pack_state(sim.game_state)}
    return Snapshot("the snapshot", header, arrays)


def _partial_state(state: dict[str, Any]) -> dict[str, Any]:
    packed, omissions = pack_what_can_be(state)
    if len(omissions) > _MAX_NAMED_OMISSIONS:
        omissions[_MAX_NAMED_OMISSIONS:] = ["and more"]
    return {"state": packed} | ({"omitted": "; ".join(omissions)} if omissions else {})


def _capture_rows(sim: Simulation, field_names: list[str]) -> dict[str, Column]:
    entities, horde, rows = sim.entities, sim.horde.state, sim.count("rows")
    arrays = {name: getattr(entities, name)[:rows].copy() for name in COLUMNS}
    for number, name in enumerate(field_names):
        arrays[f"fields.{name}"] = sim.population.field_column(number)[:rows].copy()
    for table, keys in ((horde.ai, AI_KEYS), (horde.knockbacks, KNOCKBACK_KEYS)):
        copy = copy_of(table[:rows])
        arrays |= {key: copy[field] for key, field in keys.items()}
    return arrays


def _capture_lists(sim: Simulation, field_names: list[str]) -> dict[str, Column]:
    population, entities = sim.population, sim.entities
    arrays = {
        "free_rows": entities.free_rows[: sim.count("free_rows")].copy(),
        "despawns": np.concatenate([np.zeros(0, np.int64), *population.pending_despawns]),
    }
    lists = {
        "departures": population.removals,
        "hits": population.hits,
        "leaving": entities.pending_removals[: sim.count("pending_removals")],
    }
    for number, batch in enumerate(population.pending_spawns):
        lists[f"births{number}"] = batch.spawns
        arrays |= {f"values{number}.{field_names[n]}": each for n, each in batch.values.items()}
    for name, items in lists.items():
        arrays |= flatten(name, items)
    return arrays


def frames_of(snapshot: Snapshot) -> Iterator[bytes]:
    arrays = snapshot.arrays
    kinds = {name: array.dtype.newbyteorder("<") for name, array in arrays.items()}
    listed = [[name, kinds[name].str, len(array)] for name, array in arrays.items()]
    yield archive.frame(snapshot.header | {"arrays": listed})
    for name, array in arrays.items():
        step = _PIECE_BYTES // array.itemsize
        for start in range(0, len(array), step):
            yield archive.frame(array[start : start + step].astype(kinds[name]).tobytes())


def from_frames(frames: Iterator[Any], name: str) -> Snapshot:
    try:
        header, arrays = dict(next(frames)), {}
        for array_name, kind, length in header.pop("arrays"):
            if np.dtype(kind).kind not in "biuf" or length < 0:
                raise ValueError(f"{array_name} cannot be {length} of {kind}")
            content = bytearray()
            while len(content) < length * np.dtype(kind).itemsize:
                content += next(frames)
            arrays[array_name] = np.frombuffer(content, kind, length)
    except StopIteration:
        raise archive.CutShortError(f"{name} is cut short") from None
    except ArchiveError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise ArchiveError(f"{name} is damaged: {error}") from None
    return Snapshot(name, header, arrays)


def write(path: Path, snapshot: Snapshot) -> None:
    """Raise FileInUseError if a server, or another save, is writing to the file."""
    with WriterLock(path):
        write_locked(path, snapshot)


def write_locked(
    path: Path, snapshot: Snapshot, after_frame: Callable[[], object] = lambda: None
) -> None:
    """Write a snapshot to a file whose lock the caller holds."""
    with atomic_write(path) as file:
        file.write(archive.signature("snapshot", FORMAT_VERSION))
        for frame in frames_of(snapshot):
            file.write(frame)
            after_frame()


def read(path: Path) -> Snapshot:
    return from_frames(archive.read_frames(path, "snapshot", FORMAT_VERSION), str(path))


def is_complete(path: Path) -> bool:
    """Return whether a file starts as a snapshot from which nothing was omitted."""
    try:
        return path.is_file() and "omitted" not in next(
            archive.read_frames(path, "snapshot", FORMAT_VERSION)
        )
    except (ArchiveError, StopIteration):
        return False


def check_replaceable(path: Path) -> None:
    """Only a snapshot that opens whole is ever written over."""
    if path.exists() and path.stat().st_size:
        read(path)
