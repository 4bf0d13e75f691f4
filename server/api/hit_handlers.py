"""Passes hits through a game's `on_hits` handlers, and then applies them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import HIT
from hordegrid.server.simulation import Simulation
from hordegrid.server.state import arguments
from hordegrid.spatial.jit import Column, Records
from hordegrid.spatial.jit.arrays import joined

MAX_ROUNDS = 8
"""A handler may deal damage itself, which is a further round. Two that reflect would never end."""
_MAX_DAMAGE = 2**31 - 1


def _in_place(operation: np.ufunc) -> Any:
    def apply(damage: "_Damage", other: Any) -> "_Damage":
        damage[...] = operation(damage, other)
        return damage

    return apply


class _Damage(np.ndarray[Any, Any]):
    """Whole numbers that round what is written to them, where numpy would truncate or refuse it."""

    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)

    def __setitem__(self, index: Any, values: Any) -> None:
        if self.dtype.kind == "i" and np.asarray(values).dtype.kind == "f":
            if np.isnan(values).any():
                raise ValueError("damage must be a number, not NaN")
            values = np.rint(np.clip(values, -_MAX_DAMAGE, _MAX_DAMAGE))
        super().__setitem__(index, values)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array


class Hits(dict[str, Column]):
    """Assigning to `damage` checks the values, so that a bad one is blamed on its own line."""

    def __init__(self, hits: Records) -> None:
        super().__init__({name: hits[name].copy() for name in ("id", "attacker", "attack")})
        for column in self.values():
            column.flags.writeable = False
        super().__setitem__("damage", hits["damage"].astype(np.int64).view(_Damage))

    def __setitem__(self, name: str, values: Column) -> None:
        if name != "damage":
            raise ValueError(f'on_hits can change only "damage", not {name!r}')
        amounts = arguments.numbers("damage", values, len(self["id"]), -np.inf, np.inf)
        self["damage"][:] = np.rint(amounts.clip(0, _MAX_DAMAGE))


class HitHandlers:
    def __init__(
        self,
        handlers: Callable[[], list[Callable[..., object]]],
        call: Callable[[Callable[..., object], Hits], None],
        sim: Simulation,
    ) -> None:
        self._handlers, self._call, self._sim = handlers, call, sim
        self._next_round: list[Records] | None = None

    def resolve(self, hits: Records) -> None:
        if not self._handlers():
            self._sim.combat.apply_hits(hits)
        elif self._next_round is not None:
            self._next_round.append(hits)
        else:
            try:
                self._run_rounds(hits)
            finally:
                self._next_round = None

    def _run_rounds(self, hits: Records) -> None:
        for _ in range(MAX_ROUNDS):
            self._next_round = []
            if len(hits := self._that_can_land(hits)):
                shaped = Hits(hits)
                for handler in self._handlers():
                    self._call(handler, shaped)
                hits["damage"] = np.minimum(np.maximum(shaped["damage"], 0), _MAX_DAMAGE)
                self._sim.combat.apply_hits(hits)
            if not self._next_round:
                return
            hits = joined(self._next_round, HIT)
        self._sim.warn("on_hits still dealt damage after %d rounds, which was dropped", MAX_ROUNDS)

    def _that_can_land(self, hits: Records) -> Records:
        self._sim.combat.cancel_healed_deaths()
        (rows, _), entities = self._sim.population.find(hits["id"].copy()), self._sim.entities
        is_spared = entities.is_pending_removal[rows] | entities.traits["is_untargetable"][rows]
        is_spared |= rows < 0
        return np.asarray(hits[~is_spared]) if is_spared.any() else hits
