"""`World.columns`: views of the entities' arrays, by name."""

from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from hordegrid.server.simulation import Simulation
from hordegrid.spatial.jit import Column

_TRAITS = ("team", "is_hidden", "is_stunned")


class ColumnViews:
    """Hands out the views, and keeps them true when pending spawns have to appear early."""

    def __init__(self, sim: Simulation) -> None:
        self._sim = sim
        self.early_spawns = 0
        self._latest: dict[str, Column] = {}
        self._in_use: WeakValueDictionary[int, Column] = WeakValueDictionary()

    @property
    def may_lengthen(self) -> bool:
        return self._sim.count("reserved_rows") > self._sim.count("rows")

    def current(self) -> dict[str, Column]:
        entities, rows = self._sim.entities, self._sim.count("rows")
        self._sim.stop_tracking_changes()
        ids = self._latest.get("id")
        if ids is None or ids.base is not entities.id or len(ids) != rows:
            self._latest = _views_of(self._sim)
            self._in_use |= {id(view): view for view in self._latest.values()}
        return self._latest

    def spawn_early(self) -> None:
        entities = self._sim.entities
        self._sim.apply_spawns()
        self.early_spawns += 1
        if self._sim.entities is not entities:
            for view in self._in_use.values():  # The arrays have moved: a write would be lost.
                view.flags.writeable = False


class Columns(dict[str, Column]):
    """Assigning to a name writes into its column, where a plain dict would drop the values."""

    def __init__(self, views: ColumnViews) -> None:
        super().__init__(views.current())
        self._views, self._early_spawns = views, views.early_spawns

    def __getitem__(self, name: str) -> Column:
        view = self._current(name)
        if self._views.may_lengthen:
            return view.view(_FollowingView).following(lambda: self._current(name))
        return view

    def __setitem__(self, name: str, values: Column) -> None:
        self._current(name)[:] = values

    def update(self, *others: Any, **named: Column) -> None:
        for name, values in dict(*others, **named).items():
            self[name] = values

    def __ior__(self, others: Any) -> "Columns":  # type: ignore[override,misc]
        self.update(others)
        return self

    def _current(self, name: str) -> Column:
        if self._early_spawns != self._views.early_spawns:
            self._early_spawns = self._views.early_spawns
            super().update(self._views.current())
        return super().__getitem__(name)


class _FollowingView(np.ndarray[Any, Any]):
    """In `columns[name][world.rows(ids)]`, Python takes the column before `rows` lengthens it."""

    _current: Callable[[], Column] | None = None  # None in a copy

    def following(self, current: Callable[[], Column]) -> Column:
        self._current = current
        return self

    def __getitem__(self, index: Any) -> Any:
        return self._plain()[index]

    def __setitem__(self, index: Any, values: Any) -> None:
        self._plain()[index] = values

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def _plain(self) -> Column:
        return self._current() if self._current else self.view(np.ndarray)


def _views_of(sim: Simulation) -> dict[str, Column]:
    entities, rows = sim.entities, sim.count("rows")
    views = {name: getattr(entities, name)[:rows] for name in ("id", "x", "y", "vx", "vy")}
    for number, field in enumerate(sim.fields):
        views[field.name] = sim.population.field_column(number)[:rows]
    views["id"].flags.writeable = views["kind"].flags.writeable = False
    for name in _TRAITS:
        if name not in views:  # A game's own field takes the place of a trait.
            views[name] = entities.traits[name][:rows]
            views[name].flags.writeable = False
    return views
