"""The part of `World` that deals damage, heals, stuns, pushes and shoots."""

import numpy as np
from numpy.typing import ArrayLike

from hordegrid.netcode.replication.publish.world_columns import NO_ATTACK, NO_ENTITY
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.movement import FULL_SPEED, MAX_SPEED_SCALE
from hordegrid.server.api.base import WorldBase
from hordegrid.server.horde.combat.statuses import STUN
from hordegrid.server.state import arguments
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column


class CombatCalls(WorldBase):
    def attack(self, name: str) -> int:
        """Return the number that hits give an attack, or a projectile that no attack fired."""
        return arguments.choice("attack", name, self.scenario.attack_names)

    def used(self, attack: str) -> Column:
        """Return the ids of the players who used an attack on this tick."""
        number, roster = (
            arguments.choice("attack", attack, list(self.scenario.attacks)),
            self._sim.roster,
        )
        states, ids = roster.states[: roster.slots_used], roster.used_table["id"]
        is_now = (states["used_attack"] == number) & (states["used_attack_tick"] == self._sim.tick)
        return np.asarray(ids[is_now & (ids != NO_ENTITY)])

    @property
    def hits(self) -> dict[str, Column]:
        """Those of the last whole tick: `id`, `attacker` (or -1), `damage` and `attack`."""
        hits = self._sim.population.hits
        return {name: hits[name] for name in ("id", "attacker", "damage", "attack")}

    @property
    def deaths(self) -> dict[str, Column]:
        """Those of the last whole tick: `id`, `kind`, `killer` (or -1), `x` and `y`."""
        removals = self._sim.population.removals
        died = removals[removals["reason"] == codec.DIED]
        places = {axis: died[axis] / UNITS_PER_M for axis in "xy"}
        return {name: died[name] for name in ("id", "kind", "killer")} | places

    @property
    def impacts(self) -> dict[str, Column]:
        """Those of the last whole tick: `id`, `kind`, `attacker`, `target` (or -1), `x` and `y`."""
        impacts = self._sim.combat.projectiles.impacts
        places = {axis: impacts[axis] / UNITS_PER_M for axis in "xy"}
        return {name: impacts[name] for name in ("id", "kind", "attacker", "target")} | places

    def damage(
        self,
        ids: ArrayLike,
        amount: ArrayLike,
        attacker: ArrayLike = NO_ENTITY,
        attack: str | None = None,
    ) -> None:
        """Hit entities. Clients are told, monsters turn on the attacker, and 0 health kills."""
        targets = arguments.ids(ids)
        amounts = arguments.integers("amount", amount, len(targets), least=0)
        attackers = arguments.optional_ids("attacker", attacker, len(targets))
        number = NO_ATTACK if attack is None else self.attack(attack)
        self._edits.damage(targets, amounts, attackers, number)

    def heal(self, ids: ArrayLike, amount: ArrayLike) -> None:
        """Restore health, up to the full amount. It does not undo a lethal hit."""
        targets = arguments.ids(ids)
        self._edits.heal(targets, arguments.integers("amount", amount, len(targets), least=0))

    def push(self, ids: ArrayLike, offsets: ArrayLike, duration_s: ArrayLike = 0.2) -> None:
        """Knock entities back by one offset, or by (n, 2) of them."""
        targets = arguments.ids(ids)
        units = arguments.offsets(offsets, len(targets), "offsets") * UNITS_PER_M
        # Any number has always been taken, so this is wider than a stun's range.
        lengths_s = arguments.numbers("duration_s", duration_s, len(targets), -1e300, 1e300)
        ticks = np.rint(lengths_s * self.scenario.world.tick_rate).clip(1, 1 << 27)
        self._edits.push(targets, units, ticks.astype(np.int64))

    def stun(self, ids: ArrayLike, duration_s: ArrayLike) -> None:
        """Keep entities from moving and attacking. Of several stuns, the last to end counts."""
        targets = arguments.ids(ids)
        ticks = arguments.ticks(duration_s, len(targets), self.scenario)
        self._edits.add_effects("stun", targets, np.full(len(targets), STUN, np.int64), ticks)

    def scale_speed(self, ids: ArrayLike, factor: ArrayLike, duration_s: ArrayLike) -> None:
        """Slow or hasten entities. The strongest slow and the strongest haste multiply."""
        targets = arguments.ids(ids)
        factors = arguments.numbers("factor", factor, len(targets), 0, MAX_SPEED_SCALE)
        ticks = arguments.ticks(duration_s, len(targets), self.scenario)
        scales = np.rint(factors * FULL_SPEED).astype(np.int64)
        self._edits.add_effects("scale_speed", targets, scales, ticks)

    def cleanse(self, ids: ArrayLike) -> None:
        """End stuns and changes of speed at once."""
        self._edits.clear_effects(arguments.ids(ids))

    def shoot(
        self, projectile: str, xy: ArrayLike, aims: ArrayLike, attacker: ArrayLike = NO_ENTITY
    ) -> Column:
        """Fire from points along directions, and return the projectiles' ids.

        Each hits the foes of its attacker. One with no attacker hits anything.
        """
        number = arguments.choice("projectile", projectile, list(self.scenario.projectiles))
        counts = (np.size(xy) // 2, np.size(aims) // 2, np.size(attacker))
        count = next((each for each in counts if each != 1), 1)
        starts, directions = arguments.pairs("xy", xy, count), arguments.pairs("aims", aims, count)
        attackers = arguments.optional_ids("attacker", attacker, count)
        projectiles = self._sim.combat.projectiles
        shots = projectiles.aim(number, starts, directions, attackers)
        if len(shots) < count:  # The kernel checks the values, and these say what was wrong.
            arguments.points(starts, self.scenario)
            arguments.directions("aims", directions, count)
        return projectiles.spawn(shots) if count else attackers
