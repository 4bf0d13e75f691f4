"""`Navigator`: the tick's phases for a world that has a map."""

import contextlib

import numpy as np
from numpy.typing import ArrayLike

from hordegrid.server.horde.horde import Horde
from hordegrid.server.navigation import crowds, steering
from hordegrid.server.navigation.path_following import NEAR_TILES, PATH_STATE
from hordegrid.server.navigation.right_of_way import CHASE_STATE
from hordegrid.server.navigation.travel import TOP_UP_EVERY_S, Travellers
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.state.collision import Collision
from hordegrid.server.state.index.stale import StaleIndex
from hordegrid.server.state.placement import DOOR_DRAW, Placement
from hordegrid.server.state.population import Population
from hordegrid.spatial.jit import Records, records
from hordegrid.spatial.jit.unchecked import unchecked
from hordegrid.spatial.paths import PathQueue, flow
from hordegrid.spatial.paths.flow_store import new_flows
from hordegrid.spatial.paths.terrain import STRAIGHT, Terrain

SEARCH_WORK, NEAR_FIELD_WORK, FAR_FIELD_WORK = 30_000, 3000, 5000
"""The most that one tick spends on each."""
_FAR_PAGES = 16_384  # of 4 KB
_MAX_FRONTIER = 32_768


class Navigator:
    """Its caches start empty, and no snapshot holds them."""

    def __init__(
        self,
        scenario: Scenario,
        collision: Collision,
        horde: Horde,
        population: Population,
        placement: Placement,
        stale_index: StaleIndex,
    ) -> None:
        self._scenario, self._collision, self._horde = scenario, collision, horde
        self._population, self._placement = population, placement
        self._live_map = live_map = collision.live_map
        self.paths = PathQueue(live_map.finder, requesters=1)
        self.caches = _new_caches(live_map.terrain, self.paths, scenario)
        self._steered_rows = np.zeros(0, np.int32)
        self._turn_wanderers = unchecked(steering.turn_wanderers)
        self._steer_to_goals = unchecked(steering.steer_to_goals)
        self._chase_states = records(0, CHASE_STATE)
        self._keep_moving = unchecked(crowds.keep_moving)
        self._travellers = scenario.travel and Travellers(
            scenario.travel, horde, population, live_map.terrain, placement, stale_index
        )

    def precompile(self) -> None:
        flow.note_change(self._live_map.terrain, self.caches.far, -2, -2, -2, -2)
        if self._travellers:
            self._travellers.precompile()

    def start_travel(self) -> None:
        if self._travellers:
            self._travellers.top_up(all_at_once=True)

    def run_map_events(self) -> None:
        """Open or shut a door, and send off travellers, when they are due."""
        settings, tick = self._scenario.map, self._population.count("tick")
        if settings and settings.door_every and self._is_due(settings.door_every, tick):
            self._toggle_a_door(tick)
        # A tick before the doors', so that the two costs fall on different ticks.
        if self._travellers and self._is_due(TOP_UP_EVERY_S, tick + 1):
            self._travellers.top_up()

    def steer(self) -> None:
        self._make_room()
        rules = self._horde.rules
        world = rules, self._population.entities, self._horde.state
        caches, rows = self.caches, self._steered_rows
        flow.start_round(caches.near, NEAR_FIELD_WORK)
        flow.start_round(caches.far, FAR_FIELD_WORK)
        count = self._turn_wanderers(*world, caches.queue.tickets, caches.sight_ttl, rows)
        self._steer_to_goals(*world, caches, rows[:count], self._live_map.fallback_tile)
        if rules.is_wall_aware and rules.spacing:
            self._keep_moving(
                *world, self._chase_states, caches.path_states, caches.sight_ttl, rows[:count]
            )
        self.paths.work(SEARCH_WORK)

    def set_blocked(self, x: int, y: int, mask: ArrayLike) -> None:
        terrain = self._live_map.terrain
        if box := self._live_map.paste(x, y, mask):
            for flows in (self.caches.near, self.caches.far):
                flow.note_change(terrain, flows, *box)
            if box.of(terrain.blocked).any():
                self._collision.depenetrate()

    def _is_due(self, period_s: float, tick: int) -> bool:
        return tick % max(1, self._scenario.ticks(period_s)) == 0

    def _toggle_a_door(self, tick: int) -> None:
        if len(doors := self._live_map.map_data.doors):
            x, y, width, height = self._placement.random(DOOR_DRAW, tick).choice(doors).tolist()
            is_shut = self._live_map.terrain.blocked[y, x]
            with contextlib.suppress(ValueError):  # The last open tiles of a map stay open.
                self.set_blocked(x, y, np.full((height, width), not is_shut))

    def _make_room(self) -> None:
        rows, caches = len(self._population.entities.id), self.caches
        if more := rows - len(self._steered_rows):
            self._steered_rows = np.zeros(rows, np.int32)
            self._chase_states = _lengthened(self._chase_states, more)
            self.paths.reserve(rows)
            self.caches = caches._replace(
                queue=self.paths.queue,
                path_states=_lengthened(caches.path_states, more),
                sight_ttl=np.pad(caches.sight_ttl, (0, more)),
            )


def _lengthened(states: Records, more: int) -> Records:
    return np.concatenate([states, records(more, states.dtype)], dtype=states.dtype)


def _new_caches(terrain: Terrain, paths: PathQueue, scenario: Scenario) -> steering.NavCaches:
    sectors = len(terrain.sectors)
    near = new_flows(
        terrain,
        fields=512,
        pages=2048,
        frontier=1024,
        reach=2 * NEAR_TILES * STRAIGHT,
        keep_rounds=scenario.ticks(0.2),
    )
    far = new_flows(
        terrain,
        fields=256,
        pages=max(min(256 * sectors, _FAR_PAGES), 2 * sectors),
        frontier=min(8 * (terrain.width + terrain.height) + 1024, _MAX_FRONTIER),
        reach=flow.MAX_REACH,
        keep_rounds=scenario.ticks(5),
    )
    return steering.NavCaches(
        terrain, paths.queue, near, far, records(0, PATH_STATE), np.zeros(0, np.int8)
    )
