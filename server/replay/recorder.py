"""Recordings: a start state, then all that reached the world, with hashes of what it became.

After a header and a snapshot's frames, each frame is a list of ticks: `[calls, commands, hash]`.
If the header says `has_end_marker`, a recording that was closed cleanly ends in an empty list.
"""

from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from zlib_ng import zlib_ng

from hordegrid.server.api.operations.reloader import source_digest
from hordegrid.server.replay.writer import RecordingWriter
from hordegrid.server.simulation import Simulation
from hordegrid.server.snapshot import save
from hordegrid.server.snapshot.game_state import pack_for_hash

TICKS_PER_FRAME = 15
FULL_HASH_EVERY_TICKS = 60
_FULL_FRAME_BYTES = 4 << 20
_BYTES_PER_CALL = 200
"""Roughly what a call or a tick takes in memory, besides its bytes."""


def state_hash(sim: Simulation) -> int:
    """Hash positions and fields on every tick, and now and then all else that matters."""
    entities, rows = sim.entities, sim.count("rows")
    parts = [entities.x[:rows], entities.y[:rows], *entities.fields[:, :rows]]
    parts += [*entities.id_fields[:, :rows]]
    if sim.tick % FULL_HASH_EVERY_TICKS == 0:
        by_row = entities.id, entities.vx, entities.vy, entities.next_id, sim.horde.state.ai
        parts += [column[:rows] for column in by_row]
        parts += [sim.roster.used_table, np.frombuffer(pack_for_hash(sim.game_state), np.uint8)]
        if sim.protocol.version >= 2:
            parts += [entities.traits[:rows], sim.rules.hostility.ravel(), sim.roster.controls]
        if sim.live_map:
            parts.append(np.packbits(sim.live_map.terrain.blocked))
    # The players take turns, since packing the data of all would make the tick late.
    player = sim.roster.by_slot.get(sim.tick % max(sim.roster.slots_used, 1))
    if player and player.data:
        parts.append(np.frombuffer(pack_for_hash(player.data), np.uint8))
    digest = 0
    for part in parts:
        digest = zlib_ng.crc32(part.view(np.uint8).data, digest)
    return int(digest)


def module_digest(module: str | None) -> str | None:
    return module and source_digest(Path(module).read_bytes())


class Recorder:
    """Make one before the world's first step. If it fails, it stops, and the world goes on."""

    def __init__(
        self, destination: Path | RecordingWriter, sim: Simulation, *first_calls: list[Any]
    ) -> None:
        self._sim, self._roster = sim, sim.roster
        self._ticks: list[list[Any]] = []
        self._ticks_bytes = 0
        header = {
            "rules": sim.rules_version,
            "release": metadata.version("hordegrid"),
            "module": module_digest(sim.scenario.module),
            "max_players": len(self._roster.table),
            "has_end_marker": True,
        }
        start = save.capture(sim)
        self.writer = RecordingWriter(destination) if isinstance(destination, Path) else destination
        self.writer.start(header, start)
        self._roster.journal = list(first_calls)

    def record_inputs(self) -> None:
        """A tick that then fails stays in the recording, without a hash."""
        if self.writer.has_stopped:
            self._roster.journal, self._ticks = None, []
            return
        calls, self._roster.journal = self._roster.journal or [], []
        if self._roster.declarations.has_controls:
            calls.append(["controls", self._roster.controls[: self._roster.slots_used].tobytes()])
        commands = self._roster.used_commands.tobytes()
        self._ticks.append([calls, commands, None])
        self._ticks_bytes += _size_of([commands]) + sum(map(_size_of, calls))

    def record_hash(self) -> None:
        if not self.writer.has_stopped:
            self._ticks[-1][-1] = state_hash(self._sim)
            if len(self._ticks) == TICKS_PER_FRAME or self._ticks_bytes > _FULL_FRAME_BYTES:
                self._flush()

    def finish(self) -> None:
        """Have the rest written and the file closed, without waiting for that."""
        self._flush()
        self.writer.finish()

    def close(self) -> None:
        self.finish()
        self.writer.job.wait()

    def _flush(self) -> None:
        if self._ticks:
            self.writer.append(self._ticks, self._ticks_bytes)
        self._ticks, self._ticks_bytes = [], 0


def _size_of(call: list[Any]) -> int:
    return _BYTES_PER_CALL + sum(len(part) for part in call if isinstance(part, bytes | bytearray))
