"""The part of `World` that answers a game's questions about its entities."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.replication.wire.traits import FACINGS
from hordegrid.server.api import query_kernels
from hordegrid.server.api.base import WorldBase
from hordegrid.server.state import arguments
from hordegrid.server.state.entities import ROW_MASK
from hordegrid.spatial.fixed import MAX_RADIUS, UNITS_PER_M
from hordegrid.spatial.grid.grid_hash import GridHash
from hordegrid.spatial.jit import Column

_IN_UNITS = ("x", "y", "vx", "vy")


class Queries(WorldBase):
    _masked_grid: GridHash

    def get(self, ids: ArrayLike, name: str, default: float | None = None) -> Column:
        """Return a field or a trait. With a `default`, ids that are not in the world get that."""
        if not isinstance(name, str) or name in _IN_UNITS or name not in self._views.current():
            arguments.choice(
                "field", name, [n for n in self._views.current() if n not in _IN_UNITS]
            )
        if default is None:
            rows = self.rows(ids)
            return np.asarray(self._views.current()[name][rows])
        if np.asarray(default).dtype.kind not in "biuf" or np.ndim(default):
            raise ValueError(f"default must be a number, not {default!r:.60}")
        rows = self._rows_or_none(arguments.ids(ids))
        column, is_known = self._views.current()[name], rows >= 0
        values = np.full(len(rows), default, np.result_type(column, np.min_scalar_type(default)))
        values[is_known] = column[rows[is_known]]
        return np.asarray(values)

    def _rows_or_none(self, ids: Column) -> Column:
        rows, are_all_found = self._sim.population.find(ids)
        if not are_all_found and len(unsure := np.flatnonzero((rows < 0) & (ids >= 0))):
            players = map(self._sim.roster.present.__contains__, ids[unsure].tolist())
            known = unsure[np.fromiter(players, np.bool_) | self._unspawned.contains(ids[unsure])]
            rows[known] = self.rows(ids[known])
        return rows

    def positions(self, ids: ArrayLike, tick: int | None = None) -> Column:
        """Return (n, 2) positions: now, or at a tick of the last 250 ms."""
        entities, wanted, now = self._sim.entities, self._known(ids), self._sim.tick
        xy = np.column_stack([self._unspawned.read(wanted, a, getattr(entities, a)) for a in "xy"])
        if tick is not None:
            oldest = max(now - self._sim.rules.rewind_ticks, 0)
            past = arguments.integers("tick", tick, 1, oldest, now).item()
            query_kernels.rewind(self._sim.rules, entities, wanted, past, xy)
        return np.asarray(xy / UNITS_PER_M)

    def facing(self, ids: ArrayLike) -> Column:
        """Return the way that each faces, in radians from +x towards +y."""
        rows = self.rows(ids)
        facings = np.empty(len(rows), np.int64)
        query_kernels.read_facings(self._sim.entities, rows, facings)
        return facings * (math.tau / FACINGS)

    @property
    def grid(self) -> GridHash:
        """Every entity's id and present position, to query. It is built when first asked for."""
        return self._sim.exact_grid

    @property
    def entry_rows(self) -> Column:
        """For kernels: `entry_rows[at]` is the row of the entry `at` of `grid.index`."""
        return np.asarray(self.grid.index.ids[: len(self.grid)] & ROW_MASK)

    def nearest(
        self,
        xy: ArrayLike,
        radius: ArrayLike,
        where: ArrayLike | None = None,
        exclude: ArrayLike = NO_ENTITY,
    ) -> Column:
        """Return the id of the entity nearest to each point, or -1 if none is within the radius.

        `where` is a mask over `columns`. `exclude` is an id to pass over, or one for each point.
        """
        points = self._to_units(xy)
        count = points.shape[1]
        radii = arguments.numbers("radius", radius, count, 0, math.inf) * UNITS_PER_M
        excluded = arguments.optional_ids("exclude", exclude, count)
        grid = self.grid if where is None else self._grid_of(np.asarray(where))
        found = np.empty(count, np.int64)
        radii = np.rint(radii.clip(max=MAX_RADIUS)).astype(np.int64)
        query_kernels.find_nearest(grid.index, points, radii, excluded, found)
        return found

    def can_see(self, from_xy: ArrayLike, to_xy: ArrayLike) -> Column:
        """Return whether no wall lies between two points, for one pair or for many."""
        starts, ends = self._to_units(from_xy), self._to_units(to_xy)
        if starts.shape != ends.shape and 1 not in (starts.shape[1], ends.shape[1]):
            counts = f"{starts.shape[1]} and {ends.shape[1]}"
            raise ValueError(f"from_xy and to_xy must be as many points, or one, not {counts}")
        lines = np.concatenate(np.broadcast_arrays(starts, ends))
        is_clear = np.empty(lines.shape[1], np.bool_)
        query_kernels.check_sight(self._sim.rules, np.ascontiguousarray(lines), is_clear)
        return is_clear

    def _grid_of(self, mask: Column) -> GridHash:
        entities, rows = self._sim.entities, self._sim.count("rows")
        if mask.dtype != np.bool_ or mask.shape != (rows,):
            raise ValueError(
                f"where must be {rows:,} bools, one for each row of columns,"
                f" not {mask.dtype} {mask.shape}"
            )
        ids = np.where(mask, entities.id[:rows], NO_ENTITY)
        self._masked_grid.rebuild_units(entities.x[:rows], entities.y[:rows], ids)
        return self._masked_grid
