"""`Combat`: its phases of the tick, and what a game can ask of it."""

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import HIT
from hordegrid.server.horde.combat import attacks, bodies, damage, healing, knockback, statuses
from hordegrid.server.horde.combat.bodies import Bodies, BodyFinder
from hordegrid.server.horde.combat.projectiles import Projectiles
from hordegrid.server.horde.combat.target_grid import USE_INDEX
from hordegrid.server.horde.horde import Horde
from hordegrid.server.state.entities import Entities
from hordegrid.server.state.index.stale import StaleIndex
from hordegrid.server.state.players.roster import Roster
from hordegrid.server.state.warn_once import WarnOnce
from hordegrid.spatial.jit import Column, Records, records
from hordegrid.spatial.jit.arrays import copy_of
from hordegrid.spatial.jit.unchecked import entry_point, unchecked


class Combat:
    def __init__(
        self, horde: Horde, roster: Roster, stale_index: StaleIndex, warn: WarnOnce
    ) -> None:
        self._horde, self._warn = horde, warn
        self._roster, self._population = roster, roster.population
        self.projectiles = Projectiles(horde.rules, roster.population)
        self.statuses_until = -1
        """No status effect lasts beyond this tick."""
        size = roster.scenario.world.width, roster.scenario.world.height
        self._finder = BodyFinder(*size, stale_index)
        self._hits_foes = bool(horde.rules.attacks["hits_foes"].any())
        self.retune()
        self._has_projectiles = len(horde.rules.projectiles) > 0
        self._resolve_attacks = unchecked(attacks.resolve_attacks)
        self._apply_hits = unchecked(damage.apply_hits)
        self._count_down_knockbacks = unchecked(knockback.count_down)
        self._is_any_healed = unchecked(healing.is_any_healed)
        self._scale_decided = unchecked(statuses.scale_decided)
        self._add_effects = unchecked(statuses.add_effects)
        self._clear_effects = unchecked(statuses.clear_effects)
        self._heal_all = unchecked(healing.heal_all)
        self._knock_back_all = unchecked(knockback.knock_back_all)
        self._end_effects = unchecked(statuses.end_effects)

    def retune(self) -> None:
        """Take up the horde's rules as they are now."""
        self._rules = self.projectiles.rules = self._horde.rules
        self._longest_push_ticks = int(self._rules.attacks["knockback_ticks"].max(initial=0))

    def precompile(self, has_game: bool) -> None:
        """Compile every kernel that this world can need. It changes nothing."""
        entities, state, nobody = self._entities, self._horde.state, np.zeros(0, np.int64)
        entry_point(knockback.count_down, entities, state)
        self._is_any_healed(entities)
        self._attack(self._finder.none(), 0)
        if self._hits_foes or self._has_projectiles:
            self.projectiles.precompile(
                state, self._finder.all(entities, state, self._roster.table)
            )
        if has_game or self._hits_foes or self._has_statuses:
            entry_point(statuses.scale_decided, entities, state)
            entry_point(statuses.end_effects, entities, state)
        if has_game:
            self._apply_hits(self._rules, entities, state, records(0, HIT))
            self.knock_back(nobody, np.zeros((0, 2)), 1)
            self.heal(nobody, nobody)
            self.add_effects(nobody, nobody, nobody)
            self.clear_effects(nobody)
            self.note_teleported(nobody)

    # Phases of the tick

    def before_movement(self) -> None:
        if self._horde.count("unscaled_rows"):
            self._scale_decided(self._entities, self._horde.state)

    def after_movement(self) -> None:
        self._count_down_knockbacks(self._entities, self._horde.state)
        if self._has_statuses:
            self._end_effects(self._entities, self._horde.state)

    def attack_and_fly(self) -> None:
        """Carry out the players' attacks, and move the projectiles."""
        has_players = bool(self._roster.by_slot)
        if not (has_players or (self._has_projectiles and len(self.projectiles.in_flight))):
            return
        found = self._find_bodies(has_players)
        if has_players:
            self._attack(found, self._roster.slots_used)
            if self._hits_foes:  # One of them may have been knocked back.
                self._note_status(self._longest_push_ticks)
        if self._has_projectiles:
            self.projectiles.fly(self._horde.state, found)

    def spawn_shots(self) -> None:
        if not self._has_projectiles:
            return
        fired, room = self._horde.take_count("shots"), self.projectiles.room
        if self._horde.take_count("lost_shots") or fired > room:
            self._warn("some shots were not fired, because there were too many projectiles")
        if fired and room:
            self.projectiles.spawn(copy_of(self._horde.state.shots[: min(fired, room)]))
        self.projectiles.end_tick()

    def take_queued_hits(self) -> Records:
        if self._horde.take_count("lost_hits"):
            self._warn("some hits did no damage, because there were too many for on_hits in a tick")
        return copy_of(self._horde.state.queued_hits[: self._horde.take_count("queued_hits")])

    def cancel_healed_deaths(self) -> None:
        if self._population.heeds_pending and self._is_any_healed(self._entities):
            healing.cancel_healed_deaths(self._rules, self._population, self._warn)

    # What a game can ask for

    def apply_hits(self, hits: Records) -> None:
        self.cancel_healed_deaths()  # or one that was healed would shrug off this hit
        self._apply_hits(self._rules, self._entities, self._horde.state, hits)

    def heal(self, ids: Column, amounts: Column) -> None:
        self._heal_all(self._rules, self._entities, ids, amounts)

    def knock_back(self, ids: Column, offsets: Column, ticks: int) -> None:
        """A client of protocol 1 could not predict it, so only under protocol 2 do players move."""
        moves_players = self._roster.protocol.version >= 2
        self._knock_back_all(self._entities, self._horde.state, ids, offsets, ticks, moves_players)
        if moves_players and len(ids):
            self._note_status(ticks)

    def add_effects(self, ids: Column, scales: Column, ticks: Column) -> None:
        self._add_effects(self._entities, self._horde.state, ids, scales, ticks)
        if len(ids):
            self._note_status(int(ticks.max()))

    def clear_effects(self, ids: Column) -> None:
        self._clear_effects(self._entities, self._horde.state, ids)

    def note_teleported(self, rows: Column) -> None:
        bodies.note_teleported(self._entities, self._horde.state, rows)

    @property
    def _entities(self) -> Entities:
        return self._population.entities

    @property
    def _has_statuses(self) -> bool:
        return self._population.count("tick") <= self.statuses_until

    def _note_status(self, ticks: int) -> None:
        self.statuses_until = max(self.statuses_until, self._population.count("tick") + ticks)

    def _find_bodies(self, has_players: bool) -> Bodies:
        if not (self._has_projectiles or self._hits_foes):
            players, commands = self._roster.used_table, self._roster.commands
            return self._finder.stale_only(
                self._rules, self._entities, players, commands[: len(players)]
            )
        nobody = self._finder.none()
        if has_players or self.projectiles.grid_margin(nobody.top_speed) == USE_INDEX:
            return self._finder.all(self._entities, self._horde.state, self._roster.used_table)
        return nobody

    def _attack(self, found: Bodies, slots: int) -> None:
        roster = self._roster
        tables = roster.table[:slots], roster.states[:slots], roster.commands[:slots]
        self._resolve_attacks(self._rules, self._entities, self._horde.state, found, *tables)
