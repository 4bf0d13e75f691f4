"""A game's changes to entities, once `World` has checked the arguments. Lengths are in units.

A change takes effect, or a warning says why it could not. One to an entity that has yet to spawn
takes effect when it appears.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import HIT
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.traits import MONSTERS_TEAM
from hordegrid.server.api.unspawned import Unspawned
from hordegrid.server.simulation import Simulation
from hordegrid.server.state.change_ticks import mark_rows
from hordegrid.server.state.entities import HEALTH, KIND, PLAYER_KIND, ROW_MASK
from hordegrid.server.state.lag_compensation import reset_histories
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column, Records, records

_PUSH_TOLERANCE = UNITS_PER_M // 4


class Edits:
    def __init__(
        self, sim: Simulation, unspawned: Unspawned, resolve_hits: Callable[[Records], None]
    ) -> None:
        self._sim, self._unspawned, self._resolve_hits = sim, unspawned, resolve_hits

    def damage(self, ids: Column, amounts: Column, attackers: Column, attack: int) -> None:
        self._unspawned.apply(partial(self._damage, attack=attack), ids, amounts, attackers)
        if self._sim.population.pending_spawns:
            is_new = self._unspawned.contains(attackers)
            if is_new.any():  # A monster can turn on such an attacker only once it has appeared.
                blows = _hits(ids[is_new], 0, attackers[is_new], attack)
                self._sim.population.after_spawns.append(
                    partial(self._sim.combat.apply_hits, blows)
                )

    def heal(self, ids: Column, amounts: Column) -> None:
        self._unspawned.apply(self._heal, ids, amounts)

    def add_effects(self, call: str, ids: Column, scales: Column, ticks: Column) -> None:
        self._unspawned.apply(partial(self._add_effects, call), ids, scales, ticks)

    def clear_effects(self, ids: Column) -> None:
        self._unspawned.apply(self._sim.combat.clear_effects, ids)

    def set_traits(self, ids: Column, **traits: Column) -> None:
        for name, values in traits.items():
            self._unspawned.apply(partial(self._set_trait, name), ids, values)

    def set_targets(self, ids: Column, targets: Column) -> None:
        self._unspawned.apply_to_pairs(self._set_targets, ids, targets)

    def follow(self, ids: Column, leaders: Column) -> None:
        self._unspawned.apply_to_pairs(self._follow, ids, leaders)

    def push(self, ids: Column, offsets: Column, ticks: Column) -> None:
        for each in np.unique(ticks).tolist():
            push = partial(self._push, ticks=each)
            self._unspawned.apply(push, ids[ticks == each], offsets[ticks == each])

    def teleport(self, ids: Column, x: Column, y: Column) -> None:
        self._unspawned.note(ids, x=x, y=y)
        self._unspawned.apply(self._teleport, ids, x, y)

    def send_to(self, ids: Column, x: Column, y: Column) -> None:
        self._unspawned.note(ids, is_travelling=np.ones(len(ids), np.bool_))
        self._unspawned.apply(self._send_to, ids, x, y)

    def set_field(self, number: int, ids: Column, values: Column) -> None:
        self._unspawned.apply(partial(self._set_field, number), ids, values)

    def _damage(self, ids: Column, amounts: Column, attackers: Column, attack: int) -> None:
        self._warn_of_dead("damage", ids)
        self._resolve_hits(_hits(ids, amounts, attackers, attack))

    def _heal(self, ids: Column, amounts: Column) -> None:
        self._warn_of_dead("heal", ids)
        self._sim.combat.heal(ids, amounts)

    def _add_effects(self, call: str, ids: Column, scales: Column, ticks: Column) -> None:
        self._warn_of_dead(call, ids)
        if not self._sim.protocol.feature and self._players_among(ids):
            self._sim.protocol.use(f"{call} on a player")
        self._sim.combat.add_effects(ids, scales, ticks)

    def _set_trait(self, name: str, ids: Column, values: Column) -> None:
        self._sim.entities.traits[name][ids & ROW_MASK] = values

    def _set_targets(self, ids: Column, targets: Column) -> None:
        self._warn_of_players("set_target", ids)
        is_untargetable = self._sim.entities.traits["is_untargetable"]
        if (is_prop := (targets >= 0) & is_untargetable[targets.clip(0) & ROW_MASK]).any():
            self._sim.warn(
                "set_target ignores entity %d, which nothing can hit", targets[is_prop][0]
            )
        self._sim.horde.order_targets(ids[~is_prop], targets[~is_prop])

    def _follow(self, ids: Column, leaders: Column) -> None:
        self._warn_of_players("follow", ids)
        sim = self._sim
        kinds = sim.entities.fields[KIND, ids & ROW_MASK]
        is_monster = (kinds >= 0) & (kinds < len(sim.scenario.kinds))
        rows, leaders, kinds = ids[is_monster] & ROW_MASK, leaders[is_monster], kinds[is_monster]
        if (cannot := (leaders >= 0) & ~sim.horde.can_follow[kinds]).any():
            sim.warn(
                'follow cannot move monsters of kind %r: a follower needs a speed, and "follow" in '
                "its behaviour",
                sim.scenario.kind_names[kinds[cannot][0]],
            )
        sim.horde.set_leaders(rows, leaders)
        # Otherwise a wild monster would be the foe of its own leader.
        teams = sim.entities.traits["team"]
        joins = (leaders >= 0) & (teams[rows] == MONSTERS_TEAM)
        teams[rows[joins]] = teams[leaders[joins] & ROW_MASK]

    def _push(self, ids: Column, offsets: Column, ticks: int) -> None:
        self._warn_of_dead("push", ids)
        if not self._sim.protocol.feature:
            self._warn_of_players("push", ids, ", unless the game needs protocol 2")
        velocities = np.rint(offsets / ticks).clip(-codec.MAX_SPEED, codec.MAX_SPEED)
        if (abs(velocities * ticks - offsets) > _PUSH_TOLERANCE).any():
            self._sim.warn(
                "a push over %d ticks missed its offset: in each tick it moves a whole number of "
                "1/1024 m, and less than 32 m. Give it another duration_s",
                ticks,
            )
        self._sim.combat.knock_back(ids, offsets, ticks)

    def _teleport(self, ids: Column, x: Column, y: Column) -> None:
        sim, rows = self._sim, ids & ROW_MASK
        sim.entities.x[rows], sim.entities.y[rows] = x, y
        for at in np.flatnonzero(~sim.population.contains(ids)):
            if sim.population.heeds_pending and (player := sim.roster.present.get(int(ids[at]))):
                sim.roster.respawns.choose_point(player, np.array([[x[at], y[at]]]) / UNITS_PER_M)
        reset_histories(sim.entities, rows)
        mark_rows(sim.entities, rows)
        sim.combat.note_teleported(rows)
        sim.invalidate_exact_grid()
        sim.depenetrate()

    def _send_to(self, ids: Column, x: Column, y: Column) -> None:
        self._warn_of_players("send_to", ids)
        sim, rows = self._sim, ids & ROW_MASK
        kinds = sim.entities.fields[KIND, rows]
        if (cannot := (kinds >= 0) & ~sim.horde.can_travel.take(kinds, mode="clip")).any():
            sim.warn(
                "send_to cannot move monsters of kind %r: a traveller needs a speed, and "
                '"travel" or "go_home" in its behaviour',
                sim.scenario.kind_names[kinds[cannot][0]],
            )
        sim.horde.set_home(rows, x, y)

    def _set_field(self, number: int, ids: Column, values: Column) -> None:
        self._sim.population.field_column(number)[ids & ROW_MASK] = values
        mark_rows(self._sim.entities, ids & ROW_MASK)
        if number == HEALTH:
            self._warn_of_dead("set(health=...)", ids)
            self._sim.population.cancel_deaths(ids[values > 0])

    def _warn_of_dead(self, call: str, ids: Column) -> None:
        if not self._sim.population.contains_all(ids):
            dead = ids[~self._sim.population.contains(ids)]
            self._sim.warn(f"{call} has no effect on entity %d, which is not alive", dead[0])

    def _warn_of_players(self, call: str, ids: Column, unless: str = "") -> None:
        if players := self._players_among(ids):
            template = f"{call} moves only monsters{unless}, and entity %d is a player"
            self._sim.warn(template, min(players))

    def _players_among(self, ids: Column) -> list[int]:
        kinds = self._sim.entities.fields[KIND].take(ids & ROW_MASK, mode="clip")
        dead = self._sim.roster.present.keys() & ids[kinds < PLAYER_KIND].tolist()
        return [*ids[(kinds == PLAYER_KIND) & self._sim.population.contains(ids)].tolist(), *dead]


def _hits(ids: Column, amounts: Column | int, attackers: Column, attack: int) -> Records:
    hits = records(len(ids), HIT)
    hits["id"], hits["row"], hits["attacker"] = ids, ids & ROW_MASK, attackers
    hits["damage"], hits["attack"] = amounts, attack
    return hits
