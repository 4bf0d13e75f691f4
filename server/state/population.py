"""The entities in the world. Spawns and removals are deferred to one point in the tick."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import HIT
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.fields import Field
from hordegrid.server.state import lifecycle
from hordegrid.server.state.entities import (
    COUNTS,
    MAX_ROWS,
    REMOVAL,
    ROW_MASK,
    field_column,
    new_entities,
)
from hordegrid.server.state.lifecycle import SPAWN
from hordegrid.server.state.rules import WorldRules
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column, Records, records
from hordegrid.spatial.jit.arrays import copy_of
from hordegrid.spatial.jit.unchecked import unchecked

_COUNT_INDEXES = {name: index for index, name in enumerate(COUNTS.names or ())}


@dataclass
class SpawnBatch:
    """Entities that spawn together, and any field values of their own, by field number."""

    spawns: Records
    values: dict[int, Column] = field(default_factory=dict)


class Population:
    def __init__(
        self,
        rules: WorldRules,
        fields: Sequence[Field],
        monster_kinds: int,
        capacity: int,
        *,
        heeds_pending: bool = True,
    ) -> None:
        self.heeds_pending = heeds_pending
        """Whether a game's calls reach entities that are about to appear, die or respawn."""
        self.rules, self._fields = rules, fields
        self.entities = new_entities(min(capacity, MAX_ROWS), fields, rules.past_frames)
        self.entities.counts["monster_kinds"] = monster_kinds
        self._counts = self.entities.counts.view(np.int64).data
        self._reserve_ids = unchecked(lifecycle.reserve_ids)
        self._apply_spawns = unchecked(lifecycle.apply_spawns)
        self._apply_removals = unchecked(lifecycle.apply_removals)
        self.pending_spawns: list[SpawnBatch] = []
        self.after_spawns: list[Callable[[], object]] = []
        """Changes that are waiting for the pending spawns to appear."""
        self.pending_despawns: list[Column] = []
        self.removals, self.hits = records(0, REMOVAL), records(0, HIT)
        """Those of the last whole tick."""

    def precompile(self) -> None:
        nobody = np.zeros(0, np.int64)
        self.reserve_ids(nobody)
        self.find(nobody)
        lifecycle.queue_despawns(self.entities, nobody)
        self._apply_spawns(self.rules, self.entities, records(0, SPAWN))
        self.release_rows(nobody)

    def count(self, name: str) -> int:
        """Read one of `entities.counts`, faster than numpy would."""
        return self._counts[_COUNT_INDEXES[name]]

    def advance_tick(self) -> None:
        self._counts[_COUNT_INDEXES["tick"]] += 1

    def contains(self, ids: Column) -> Column:
        return np.asarray((ids >= 0) & (self.entities.id.take(ids & ROW_MASK, mode="clip") == ids))

    def find(self, ids: Column) -> tuple[Column, bool]:
        """Return the rows of ids from `arguments.ids`, or -1, and whether all of them are alive.

        A game's calls are mostly small, so they cost as much as they have numpy operations.
        """
        rows = np.empty(len(ids), np.int64)
        return rows, not lifecycle.count_absent(self.entities.id, ids, rows)

    def contains_all(self, ids: Column) -> bool:
        return self.find(ids)[1]

    def field_column(self, number: int) -> Column:
        return field_column(self.entities, self._fields, number)

    @property
    def pending_removals(self) -> Records:
        return self.entities.pending_removals[: self.count("pending_removals")]

    def spawn(
        self, kinds: Column | int, xy: Column, values: dict[int, Column] | None = None
    ) -> Column:
        """Return the ids of entities that will appear at the end of the tick."""
        ids = np.empty(len(xy), np.int64)
        self.reserve_ids(ids)
        self.pending_spawns.append(SpawnBatch(_new_spawns(ids, kinds, xy), values or {}))
        return ids

    def reserve_ids(self, ids: Column) -> None:
        """Fill in the ids of entities that the caller then adds to `pending_spawns`."""
        if self.count("reserved_rows") + len(ids) - self.count("free_rows") > MAX_ROWS:
            raise ValueError(f"a world holds at most {MAX_ROWS:,} entities")
        self._reserve_ids(self.entities, ids)

    def respawn(self, entity: int, kind: int, xy: Column) -> None:
        """Return a dead entity to the world, under its own id and with its own fields."""
        spawns = _new_spawns(np.array([entity]), kind, xy)
        spawns["keeps_fields"] = spawns["keeps_team"] = True
        self.pending_spawns.append(SpawnBatch(spawns))

    def despawn(self, ids: Column) -> None:
        self.pending_despawns.append(np.array(ids, np.int64))

    def cancel_deaths(self, ids: Column) -> None:
        pending = self.pending_removals
        is_cancelled = np.isin(pending["id"], ids) & (pending["reason"] == codec.DIED)
        if is_cancelled.any():
            self.entities.is_pending_removal[pending["row"][is_cancelled]] = False
            kept = pending[~is_cancelled]
            pending[: len(kept)] = kept
            self._counts[_COUNT_INDEXES["pending_removals"]] = len(kept)

    def release_rows(self, ids: Column) -> None:
        """Free the rows of removed entities that will not respawn."""
        lifecycle.release_rows(self.entities, ids)

    def make_room(self, rows: int) -> None:
        if rows > len(self.entities.id):
            capacity, rules = min(rows * 3 // 2, MAX_ROWS), self.rules
            self.entities = new_entities(capacity, self._fields, rules.past_frames, self.entities)
            self._counts = self.entities.counts.view(np.int64).data

    def apply_spawns(self, on_spawn: Callable[[Records], None]) -> None:
        """`on_spawn` sets up each batch first, so that the batch's own values override it."""
        self.make_room(self.count("reserved_rows"))
        for batch in self.pending_spawns:
            self._apply_spawns(self.rules, self.entities, batch.spawns)
            on_spawn(batch.spawns)
            for number, values in batch.values.items():
                self.field_column(number)[batch.spawns["id"] & ROW_MASK] = values
        changes, self.pending_spawns, self.after_spawns = self.after_spawns, [], []
        for change in changes:
            change()

    def apply_removals(self, on_removal: Callable[[Records], None]) -> None:
        """Remove the dead and the despawned, and close this tick's `removals` and `hits`."""
        entities, despawns = self.entities, self.pending_despawns
        for ids in despawns:
            lifecycle.queue_despawns(entities, ids)
        self.pending_despawns = []
        removals = self.pending_removals
        self._apply_removals(entities)
        self.removals = copy_of(removals)
        self.hits = copy_of(entities.hits[: self.count("hits")])
        self._counts[_COUNT_INDEXES["hits"]] = 0
        if despawns and self.heeds_pending:
            # One that also died counts as a death, but must not respawn.
            removals["reason"][np.isin(removals["id"], np.concatenate(despawns))] = codec.DESPAWNED
        on_removal(removals)


def _new_spawns(ids: Column, kinds: Column | int, xy: Column) -> Records:
    spawns = records(len(ids), SPAWN)
    spawns["id"], spawns["kind"] = ids, kinds
    spawns["x"], spawns["y"] = np.rint(xy * UNITS_PER_M).T
    return spawns
