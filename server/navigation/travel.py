"""A scenario's `[travel]`: keep a share of the monsters travelling, in groups."""

import math

import numpy as np

from hordegrid.server.horde.horde import Horde
from hordegrid.server.horde.state import HordeState
from hordegrid.server.scenario.model import Group, Travel
from hordegrid.server.state.change_ticks import mark_changed
from hordegrid.server.state.entities import KIND, Entities, is_alive, is_monster, row_of
from hordegrid.server.state.index.stale import StaleIndex
from hordegrid.server.state.placement import TRAVEL_DRAW, Placement
from hordegrid.server.state.population import Population
from hordegrid.server.state.rules import WorldRules
from hordegrid.spatial.fixed import UNITS_PER_M, to_units
from hordegrid.spatial.grid.cursor import within_radius
from hordegrid.spatial.grid.index import Index
from hordegrid.spatial.jit import Column, inline, int64, kernel
from hordegrid.spatial.paths.terrain import Terrain, component_at

TOP_UP_EVERY_S = 0.25
_GROUPS_PER_START = 50
"""A top-up starts at most one group for each this many that should be travelling."""
_TRIES_PER_GROUP = 4
_GOALS_DRAWN = 16
_FIRST_RADIUS, _LAST_RADIUS = 8 * UNITS_PER_M, 512 * UNITS_PER_M


class Travellers:
    def __init__(
        self,
        travel: Travel,
        horde: Horde,
        population: Population,
        terrain: Terrain,
        placement: Placement,
        stale_index: StaleIndex,
    ) -> None:
        self._travel, self._horde, self._population = travel, horde, population
        self._terrain, self._placement, self._stale_index = terrain, placement, stale_index
        self._goals = Group(count=_GOALS_DRAWN, areas=travel.to)

    def precompile(self) -> None:
        self._send_group(0, np.zeros((0, 2)))

    def top_up(self, *, all_at_once: bool = False) -> None:
        count, travel = self._population.count, self._travel
        wanted = travel.share * count("monsters") / travel.group
        missing = round(wanted - self._count_travellers() / travel.group)
        if not all_at_once:
            missing = min(missing, math.ceil(wanted / _GROUPS_PER_START))
        if missing <= 0:
            return
        random = self._placement.random(TRAVEL_DRAW, count("tick"))
        for leader in random.integers(count("rows"), size=missing * _TRIES_PER_GROUP):
            goals_m = random.permutation(self._placement.group_points(self._goals, random))
            missing -= self._send_group(int(leader), goals_m)
            if not missing:
                return

    def _count_travellers(self) -> int:
        is_monster = self._population.entities.fields[KIND] >= 0
        return int(np.count_nonzero(self._horde.state.ai["is_travelling"] & is_monster))

    def _send_group(self, leader: int, goals_m: Column) -> bool:
        world = self._horde.rules.world, self._population.entities, self._horde.state
        goals = (goals_m * UNITS_PER_M).astype(np.int64)
        size, beyond = self._travel.group, to_units(self._travel.beyond)
        index = self._stale_index.index
        return _send_group(*world, index, self._terrain, leader, goals, size, beyond)


@kernel
def _send_group(
    rules: WorldRules,
    entities: Entities,
    horde: HordeState,
    index: Index,
    terrain: Terrain,
    leader: int,
    goals: Column,
    size: int,
    beyond: int,
) -> bool:
    """Send the monsters around a leader to the first goal that suits it. Say whether any did."""
    x, y = int64(entities.x[leader]), int64(entities.y[leader])
    for number in range(len(goals)):
        goal_x, goal_y = goals[number, 0], goals[number, 1]
        if not _can_go(rules, entities, horde, terrain, leader, goal_x, goal_y, beyond):
            continue
        radius = int64(_FIRST_RADIUS)
        while size and radius <= _LAST_RADIUS:
            for at in within_radius(index, x, y, radius):
                row = row_of(index.ids[at])
                if (
                    size
                    and is_alive(entities, index.ids[at])
                    and _can_go(rules, entities, horde, terrain, row, goal_x, goal_y, beyond)
                ):
                    ai = horde.ai[row]
                    ai.home_x, ai.home_y, ai.is_travelling = goal_x, goal_y, True
                    mark_changed(entities, row)
                    size -= 1
            radius *= 2
        return True
    return False


@inline
def _can_go(
    rules: WorldRules,
    entities: Entities,
    horde: HordeState,
    terrain: Terrain,
    row: int,
    x: int,
    y: int,
    beyond: int,
) -> bool:
    from_x, from_y, tile = entities.x[row], entities.y[row], rules.tile
    return bool(
        is_monster(entities, row)
        and not (horde.ai[row].is_travelling or horde.ai[row].is_following)
        and not entities.traits[row].is_untargetable
        and (x - from_x) ** 2 + (y - from_y) ** 2 > beyond**2
        and component_at(terrain, x // tile, y // tile)
        == component_at(terrain, from_x // tile, from_y // tile)
    )
