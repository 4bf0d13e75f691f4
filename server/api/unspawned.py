"""Entities that have their ids, but appear only at the end of the tick."""

from collections.abc import Callable
from functools import partial

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.server.state.entities import ROW_MASK
from hordegrid.server.state.population import Population, SpawnBatch
from hordegrid.spatial.jit import Column, Records, layout, records
from hordegrid.spatial.jit.arrays import copy_into

_UNSPAWNED = layout(id="i8", x="i4", y="i4", is_travelling="?")


class Unspawned:
    """It answers questions about them, and defers changes to them until they appear."""

    def __init__(self, population: Population) -> None:
        self._population = population
        self._table: Records = records(1, _UNSPAWNED)  # by row
        self._table["id"] = NO_ENTITY
        self._batches: list[SpawnBatch] = []
        self._listed_batches = 0
        self._waiting_in: dict[Callable[..., object], object] = {}

    def contains(self, ids: Column) -> Column:
        if self._population.heeds_pending:
            self._follow_population()
        # `take` would copy the whole of this strided column first.
        listed = self._table["id"][np.minimum(ids & ROW_MASK, len(self._table) - 1)]
        return np.asarray((ids >= 0) & (listed == ids))

    def read(self, ids: Column, name: str, column: Column) -> Column:
        """Return each entity's value in `column`, or the one with which it will appear."""
        rows, are_all_found = self._population.find(ids)
        if are_all_found:
            return np.asarray(column[rows])
        is_later, rows = self.contains(ids), ids & ROW_MASK
        values = column[np.where(is_later, 0, rows)]
        values[is_later] = self._table[name][rows[is_later]]
        return np.asarray(values)

    def apply(self, change: Callable[..., object], ids: Column, *values: Column) -> None:
        """Call `change(ids, *values)`: now, or for the unspawned as soon as they have appeared."""
        if not self._population.contains_all(ids) and (is_later := self.contains(ids)).any():
            later = partial(change, ids[is_later], *(each[is_later] for each in values))
            self._population.after_spawns.append(later)
            ids, values = ids[~is_later], tuple(each[~is_later] for each in values)
        if len(ids):
            change(ids, *values)

    def apply_to_pairs(self, change: Callable[..., object], ids: Column, others: Column) -> None:
        """Like `apply`, but it also waits for `others`. Later calls then wait, to stay in order."""
        waiting = self._population.after_spawns
        if self._waiting_in.get(change) is waiting or self.contains(others).any():
            self._waiting_in[change] = waiting
            waiting.append(partial(change, ids, others))
        else:
            self.apply(change, ids, others)

    def note(self, ids: Column, **values: Column) -> None:
        """Have `read` show a change that was deferred."""
        is_later = self.contains(ids)
        for name, each in values.items():
            self._table[name][ids[is_later] & ROW_MASK] = each[is_later]

    def _follow_population(self) -> None:
        """Listing on demand keeps `spawn` free of this work."""
        pending = self._population.pending_spawns
        if pending is not self._batches:
            for batch in self._batches[: self._listed_batches]:
                self._table["id"][batch.spawns["id"] & ROW_MASK] = NO_ENTITY
            self._batches, self._listed_batches = pending, 0
        for batch in pending[self._listed_batches :]:
            self._make_room(self._population.count("reserved_rows"))
            rows = batch.spawns["id"] & ROW_MASK
            for name in ("id", "x", "y"):
                self._table[name][rows] = batch.spawns[name]
            self._table["is_travelling"][rows] = False
        self._listed_batches = len(pending)

    def _make_room(self, rows: int) -> None:
        if rows > len(self._table):
            old, self._table = self._table, records(rows * 3 // 2, _UNSPAWNED)
            self._table["id"] = NO_ENTITY
            copy_into(self._table, old)
