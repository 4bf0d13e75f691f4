"""When and where players come into the world: at first, after a death, and after being held."""

import heapq
import itertools
from typing import TYPE_CHECKING

import numpy as np

from hordegrid.server.state.entities import PLAYER_KIND
from hordegrid.server.state.placement import PLAYER_DRAW, Placement
from hordegrid.server.state.players.player import Player
from hordegrid.spatial.jit import Column

if TYPE_CHECKING:
    from hordegrid.server.state.players.roster import Roster


class Respawns:
    def __init__(self, roster: "Roster", placement: Placement) -> None:
        self.held: set[int] = set()
        """The ids of the players that stay outside the world until the game lets them enter."""
        self.moved_slots: set[int] = set()
        """Those whose respawn point has been chosen since terrain was last sent ahead."""
        self.returned: list[Player] = []
        """Those that came back in this tick."""
        self._roster, self._placement = roster, placement
        self._chosen_points: dict[int, Column] = {}  # by id, in metres
        self._due_ticks: dict[int, int] = {}  # by id
        self._queue: list[tuple[int, int, int]] = []  # a heap of the tick, the order and the id
        self._order = itertools.count()

    def hold(self, player: Player) -> None:
        self.held.add(player.id)
        self._due_ticks.pop(player.id, None)
        self._chosen_points.pop(player.id, None)
        if player.is_alive or player in self._roster.unspawned:
            self._roster.population.despawn(np.array([player.id]))

    def enter(self, player: Player, xy: Column | None) -> None:
        if player.id in self.held or not (player.is_alive or player in self._roster.unspawned):
            self.held.discard(player.id)
            self._schedule(player.id, self._roster.tick)
            if xy is not None:
                self.choose_point(player, xy)

    def choose_point(self, player: Player, xy: Column) -> None:
        self._chosen_points[player.id] = xy
        if player in self._roster.slots:
            self.moved_slots.add(self._roster.slots[player])

    def forget(self, player: Player) -> None:
        self.held.discard(player.id)
        self._chosen_points.pop(player.id, None)
        self._due_ticks.pop(player.id, None)

    def next_point(self, slot: int) -> Column | None:
        """Return where a slot's dead player is due to return, in metres."""
        entity = int(self._roster.table["id"][slot])
        if entity in self._chosen_points:
            return np.asarray(self._chosen_points[entity][0])
        if entity in self._due_ticks:
            return np.asarray(self.spawn_point(slot, self._due_ticks[entity])[0])
        return None

    def spawn_point(self, slot: int, tick: int | None = None) -> Column:
        roster = self._roster
        if slot in roster.by_slot and (home := roster.by_slot[slot].home):
            return np.array([home])
        random = self._placement.random(PLAYER_DRAW, tick or roster.tick, slot)
        return self._placement.points(roster.scenario.players.area, 1, random)

    def spawn_due(self) -> None:
        roster, self.returned = self._roster, []
        while self._queue and self._queue[0][0] <= roster.tick:
            tick, _, entity = heapq.heappop(self._queue)
            if self._due_ticks.get(entity) != tick:
                continue
            player = roster.present.get(entity)
            if player is None or player.is_alive:  # It has yet to appear, or to be taken out.
                self._schedule(entity, roster.tick + 1)
                continue
            del self._due_ticks[entity]
            start = self._chosen_points.pop(entity, None)
            start = self.spawn_point(roster.slots[player]) if start is None else start
            roster.population.respawn(entity, PLAYER_KIND, start)
            self.returned.append(player)

    def note_removals(self, gone_for_good: set[int]) -> None:
        roster, removals = self._roster, self._roster.population.removals
        if not (roster.slots_used and len(removals)):
            return
        for entity in removals["id"][removals["kind"] == PLAYER_KIND].tolist():
            if not (entity in self.held or entity in self._due_ticks or entity in gone_for_good):
                wait_ticks = max(1, roster.scenario.ticks(roster.scenario.players.respawn_after))
                self._schedule(entity, roster.tick + wait_ticks)

    def _schedule(self, entity: int, tick: int) -> None:
        if self._due_ticks.get(entity) != tick:
            self._due_ticks[entity] = tick
            heapq.heappush(self._queue, (tick, next(self._order), entity))
