"""The grid hash that the rules query. It is rebuilt only now and then, because that costs less.

A query widens its radius by how far a monster can have moved since, and tests the true positions.
While a large world has few players, each tick sorts only the rows around those that it asks about.
"""

from collections import deque

import numpy as np

from hordegrid.server.state.entities import Entities
from hordegrid.server.state.index.source import (
    BLOCK_M,
    copy_positions,
    new_index_source,
    new_points,
    pick_around,
)
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.grid.grid_hash import GridHash
from hordegrid.spatial.grid.index import Index
from hordegrid.spatial.jit import Column
from hordegrid.spatial.jit.threads import Part, ThreadPool
from hordegrid.spatial.jit.unchecked import unchecked

ROWS_PER_PLAYER = 3000
"""Picking and sorting the rows around one player costs as much as sorting so many of all."""
_BLOCK = BLOCK_M * UNITS_PER_M
_MOST_PICKED_SHARE = 0.125
"""Where more than this are picked, sorting them all once is cheaper."""


class StaleIndex:
    def __init__(self, width: float, height: float, span_ticks: int, threads: ThreadPool) -> None:
        """`span_ticks` is the furthest that a query may lie in time from a rebuild."""
        self.tick = 0
        """When the positions were taken."""
        self.rebuilds = 0
        self.is_sorted = True
        self._size, self._threads = (width, height), threads
        self._grid = GridHash(width, height, coarse_cell=BLOCK_M)
        self._picked_grid = GridHash(width, height, coarse_cell=BLOCK_M)
        self._source, self._rows = new_index_source(0, width, height), 0
        self._picked, self._copied_tick = new_points(0), -1
        self._copy_positions, self._pick_around = unchecked(copy_positions), unchecked(pick_around)
        self._top_speeds = deque([0], maxlen=span_ticks)

    @property
    def index(self) -> Index:
        if not self.is_sorted:
            self._grid.rebuild_units(*(column[: self._rows] for column in self._source.points))
            self.is_sorted = True
        return self._grid.index

    def index_around(self, entities: Entities, ids: Column, radius: int) -> Index:
        """Return an index that answers as `index` would, within `radius` of these entities.

        It is valid until the next call.
        """
        if self.is_sorted:
            return self._grid.index
        if not len(ids):
            return self._picked_grid.index
        ids, picked = np.ascontiguousarray(ids), self._picked
        # A query that covers more blocks than an index has goes through them in another order.
        least_blocks = (2 * radius // _BLOCK + 2) ** 2
        for reach in (radius, radius + _BLOCK, radius + 4 * _BLOCK):
            count = self._pick_around(self._source, self._rows, entities, ids, reach, picked)
            if count == len(picked.id):
                break
            self._picked_grid.rebuild_units(*(column[:count] for column in picked))
            if not 1 < self._picked_grid.index.fill["blocks"][0] < least_blocks:
                return self._picked_grid.index
        return self.index

    @property
    def top_speed(self) -> int:
        """No monster has lately moved more units than this in a tick."""
        return max(self._top_speeds)

    def note_top_speed(self, speed: int) -> None:
        self._top_speeds.append(speed)

    def precompile(self, entities: Entities) -> None:
        self._copy_positions(self._source, entities, 0, Part(0, 0))
        self._pick_around(self._source, 0, entities, np.zeros(0, np.int64), 0, self._picked)
        self._picked_grid.rebuild_units(*new_points(1))

    def rebuild(self, entities: Entities, rows: int, tick: int, *, lazily: bool) -> None:
        """A lazy rebuild only copies the positions, and sorts them when they are queried."""
        self.tick, self.is_sorted, self._rows = tick, not lazily, rows
        self.rebuilds += 1
        if not lazily:
            self._grid.rebuild_units(entities.x[:rows], entities.y[:rows], entities.id[:rows])
            return
        if len(self._source.points.id) != len(entities.id):
            self._source, self._copied_tick = new_index_source(len(entities.id), *self._size), -1
            self._picked = new_points(int(len(entities.id) * _MOST_PICKED_SHARE))
        parts = self._threads.parts_of(rows)
        self._threads.run(self._copy_positions, parts, self._source, entities, self._copied_tick)
        self._copied_tick = tick
