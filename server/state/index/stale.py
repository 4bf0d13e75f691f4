"""The grid hash that the rules query. It is rebuilt only now and then, because that costs less.

A query widens its radius by how far a monster can have moved since, and tests the true positions.
"""

from collections import deque

import numpy as np

from hordegrid.spatial.grid.grid_hash import GridHash
from hordegrid.spatial.grid.index import Index
from hordegrid.spatial.jit import Column


class StaleIndex:
    def __init__(self, width: float, height: float, span_ticks: int) -> None:
        """`span_ticks` is the furthest that a query may lie in time from a rebuild."""
        self.tick = 0
        """When the positions were taken."""
        self.rebuilds = 0
        self._grid = GridHash(width, height)
        self._copies: list[Column] = [np.zeros(0)]
        self._is_sorted = True
        self._top_speeds = deque([0], maxlen=span_ticks)

    @property
    def index(self) -> Index:
        if not self._is_sorted:
            self._grid.rebuild_units(*self._copies)
            self._is_sorted = True
        return self._grid.index

    @property
    def top_speed(self) -> int:
        """No monster has lately moved more units than this in a tick."""
        return max(self._top_speeds)

    def note_top_speed(self, speed: int) -> None:
        self._top_speeds.append(speed)

    def rebuild(self, columns: tuple[Column, Column, Column], tick: int, *, lazily: bool) -> None:
        """Take x, y and ids. A lazy rebuild only copies them, and sorts when first queried."""
        self.tick, self._is_sorted = tick, not lazily
        self.rebuilds += 1
        if not lazily:
            self._grid.rebuild_units(*columns)
        elif len(self._copies[0]) == len(columns[0]) > 0:
            for copy, column in zip(self._copies, columns, strict=True):
                np.copyto(copy, column)
        else:
            self._copies = [column.copy() for column in columns]
