"""What every part of `World` builds on: its entities, their rows, and their columns."""

import numpy as np
from numpy.typing import ArrayLike

from hordegrid.server.api.columns import Columns, ColumnViews
from hordegrid.server.api.edits import Edits
from hordegrid.server.api.game_runner import GameRunner
from hordegrid.server.api.unspawned import Unspawned
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.simulation import Simulation
from hordegrid.server.state import arguments
from hordegrid.server.state.entities import ROW_MASK
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column


class WorldBase:
    scenario: Scenario
    _sim: Simulation
    _views: ColumnViews
    _unspawned: Unspawned
    _edits: Edits
    _game: GameRunner

    @property
    def columns(self) -> dict[str, Column]:
        """Views of `id`, `x`, `y`, `vx`, `vy` and each field by row, for one system call only.

        Lengths are in 1/1024 m and velocities per tick. An empty row has id -1 and kind -2.
        """
        return Columns(self._views)

    def is_alive(self, ids: ArrayLike) -> Column:
        """A monster is alive as soon as `spawn` has returned its id."""
        wanted = arguments.ids(ids)
        rows, are_all_found = self._sim.population.find(wanted)
        return rows >= 0 if are_all_found else (rows >= 0) | self._unspawned.contains(wanted)

    def rows(self, ids: ArrayLike) -> Column:
        """Return where entities stand in `columns`. A dead player keeps its row and its fields.

        Asking for a monster that has yet to appear makes this tick's spawns appear at once.
        """
        rows, are_all_found = self._sim.population.find(wanted := arguments.ids(ids))
        if are_all_found:
            return rows
        if self._unspawned.contains(self._known(wanted)).any():
            self._views.spawn_early()
        return np.asarray(wanted & ROW_MASK)

    def _check_between_steps(self) -> None:
        if self._game.failure:
            raise self._game.failure
        if self._sim.is_stepping:
            raise RuntimeError("this cannot be done during a step")

    def _known(self, ids: ArrayLike) -> Column:
        wanted = arguments.ids(ids)
        if self._sim.population.contains_all(wanted):
            return wanted
        for entity in wanted[~self.is_alive(wanted)].tolist():
            if entity not in self._sim.roster.present:
                raise ValueError(f"entity {entity} is not in the world")
        return wanted

    def _known_or_none(self, what: str, ids: ArrayLike, count: int) -> Column:
        wanted = arguments.optional_ids(what, ids, count)
        self._known(wanted[wanted >= 0])
        return wanted

    def _to_units(self, xy: ArrayLike, count: int | None = None) -> Column:
        """Return a row of x and a row of y, from points of the world: `count` of them, or one."""
        points = arguments.points(xy, self.scenario)
        if count is not None and count != len(points):
            points = arguments.offsets(points, count)
        units = np.rint(points * UNITS_PER_M)
        units = np.minimum(units, (self._sim.rules.max_x, self._sim.rules.max_y))
        return np.ascontiguousarray(units.T, np.int64)
