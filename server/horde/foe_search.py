"""How monsters find hostile monsters. (Players are few, so `threat` starts from them instead.)

Most monsters have only friends around them. A coarse grid therefore notes which teams stand in each
cell, and a search reads the index only in cells that may hold a foe nearer than it has found.
"""

import math
from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.replication.wire.grid import squared_distance_to_square
from hordegrid.netcode.replication.wire.traits import MAX_TEAMS
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import RUN_ROWS, HordeState
from hordegrid.server.horde.threat import DISTANCE_SHIFT, has_line_of_sight, is_within
from hordegrid.server.horde.turns import runs_in_turn
from hordegrid.server.state.change_ticks import mark_changed
from hordegrid.server.state.entities import KIND, NO_ROW, Entities, is_monster, row_of
from hordegrid.server.state.index.stale import StaleIndex
from hordegrid.server.state.rules import WorldRules
from hordegrid.server.state.teams import can_target
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.grid.cursor import bounds_of, runs_in_box
from hordegrid.spatial.grid.index import Index
from hordegrid.spatial.jit import Column, helper, inline, int64, kernel, uint64
from hordegrid.spatial.jit.unchecked import entry_point, unchecked

_SMALLEST_SHIFT = (8 * UNITS_PER_M).bit_length() - 1
_MAX_CELLS = 1 << 20
_MAX_MARGIN = 4 * UNITS_PER_M
"""A foe that has come further than this since the index was built is found after the next."""


class TeamGrid(NamedTuple):
    """A team is the bit `team % 64`, so a set of teams may seem to hold more than it does."""

    shift: int
    cells: Column  # [line, column]: the teams whose monsters can be targeted there
    entry_teams: Column  # by entry of the index: its team, or 0 if it cannot be targeted
    foes: Column  # by team: the hostile teams that have such monsters anywhere
    is_present: Column  # by team, with one to spare


class FoeSearch:
    def __init__(self, rules: HordeRules, stale_index: StaleIndex) -> None:
        self.rules, self._stale_index = rules, stale_index
        shift, size = _SMALLEST_SHIFT, np.array([rules.world.max_y, rules.world.max_x])
        while np.prod((size >> shift) + 1) > _MAX_CELLS:
            shift += 1
        self._grid = TeamGrid(
            shift,
            cells=np.zeros((size >> shift) + 1, np.int64),
            entry_teams=np.zeros(0, np.int64),
            foes=np.zeros(MAX_TEAMS, np.int64),
            is_present=np.zeros(MAX_TEAMS + 1, np.bool_),
        )
        self._fill_grid, self._find_foes = unchecked(_fill_grid), unchecked(_find_foes)
        self._list_foes = unchecked(_list_foes)
        self._rebuilds, self._is_war = -1, False

    def precompile(self, entities: Entities, horde: HordeState) -> None:
        index = self._stale_index.index
        entry_point(_list_foes, self.rules.world, entities, self._grid)
        entry_point(_fill_grid, entities, index, self._grid)
        entry_point(_find_foes, self.rules, entities, horde, index, self._grid, 0)

    def find_candidates(self, entities: Entities, horde: HordeState, margin: int) -> None:
        """Tell each monster that decides on this tick, and has no target, which foe is nearest."""
        stale, rules = self._stale_index, self.rules
        if self._rebuilds != stale.rebuilds:
            self._rebuilds = stale.rebuilds
            self._is_war = self._list_foes(rules.world, entities, self._grid)
            if self._is_war:
                if len(self._grid.entry_teams) < len(stale.index.ids):
                    entry_teams = np.zeros(len(stale.index.ids), np.int64)
                    self._grid = self._grid._replace(entry_teams=entry_teams)
                self._fill_grid(entities, stale.index, self._grid)
        if self._is_war:
            self._find_foes(
                rules, entities, horde, stale.index, self._grid, min(margin, _MAX_MARGIN)
            )


@kernel
def _list_foes(rules: WorldRules, entities: Entities, grid: TeamGrid) -> bool:
    """Return whether any monster has a foe among the monsters."""
    for team in range(len(grid.is_present)):
        grid.is_present[team] = False
    for row in range(uint64(entities.counts[0].rows)):
        traits = entities.traits[row]
        is_counted = (entities.fields[KIND, row] >= 0) & ~traits.is_untargetable
        grid.is_present[uint64(traits.team if is_counted else MAX_TEAMS)] = True
    is_war = False
    for team in range(MAX_TEAMS):
        grid.foes[team] = 0
        for other in range(MAX_TEAMS if grid.is_present[team] else 0):
            is_foe = rules.hostility[team, other] and grid.is_present[other]
            grid.foes[team] |= int64(is_foe) << (other & 63)
        is_war |= grid.foes[team] != 0
    return is_war


@kernel
def _fill_grid(entities: Entities, index: Index, grid: TeamGrid) -> None:
    lines, columns = grid.cells.shape
    for line in range(lines):
        for column in range(columns):
            grid.cells[line, column] = 0
    for at in range(index.fill[0].sorted):
        row = uint64(row_of(index.ids[at]))
        traits = entities.traits[row]
        is_seen = is_monster(entities, row) & ~(traits.is_hidden | traits.is_untargetable)
        bit = grid.entry_teams[at] = int64(is_seen) << (traits.team & 63)
        line = min(max(index.y[at] >> grid.shift, 0), lines - 1)
        grid.cells[uint64(line), uint64(min(max(index.x[at] >> grid.shift, 0), columns - 1))] |= bit


@kernel
def _find_foes(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    index: Index,
    grid: TeamGrid,
    margin: int,
) -> None:
    rows = entities.counts[0].rows
    for start in runs_in_turn(rules.turns, entities.counts[0].tick, 0, rows):
        for row in range(start, min(start + RUN_ROWS, rows)):
            if horde.has_target[row] or not is_monster(entities, row):
                continue
            sight = rules.kinds[entities.fields[KIND, row]].sight
            if _may_have_foes(entities, grid, row, sight + margin):
                _offer_nearest(rules.world, entities, horde, index, grid, row, sight, margin)


@inline
def _cells_within(grid: TeamGrid, x: int, y: int, reach: int) -> tuple[int, int, int, int]:
    lines, columns = grid.cells.shape
    left, top = max(x - reach >> grid.shift, 0), max(y - reach >> grid.shift, 0)
    right, bottom = (
        min(x + reach >> grid.shift, columns - 1),
        min(y + reach >> grid.shift, lines - 1),
    )
    return left, top, right, bottom


@inline
def _may_have_foes(entities: Entities, grid: TeamGrid, row: int, reach: int) -> bool:
    foes, teams = grid.foes[entities.traits[row].team], 0
    if foes and not entities.traits[row].is_untargetable:
        left, top, right, bottom = _cells_within(grid, entities.x[row], entities.y[row], reach)
        for line in range(uint64(top), uint64(bottom + 1)):
            for column in range(uint64(left), uint64(right + 1)):
                teams |= grid.cells[line, column]
    return bool(teams & foes)


@helper
def _offer_nearest(
    rules: WorldRules,
    entities: Entities,
    horde: HordeState,
    index: Index,
    grid: TeamGrid,
    row: int,
    sight: int,
    margin: int,
) -> None:
    """Search outwards, ring by ring. Distances are as the index has them, but sight is true."""
    ai, x, y = horde.ai[row], int64(entities.x[row]), int64(entities.y[row])
    sighted = NO_ENTITY if ai.pending_sighting == NO_ROW else entities.id[ai.pending_sighting]
    if sighted != NO_ENTITY and _is_in_sight(rules, entities, row, sighted, sight):
        return  # It is about to take that one.
    foes, side = grid.foes[entities.traits[row].team], 1 << grid.shift
    left, top, right, bottom = _cells_within(grid, x, y, sight + margin)
    own_column, own_line = x >> grid.shift, y >> grid.shift
    nearest, least = int64(NO_ROW), (sight + margin) ** 2 + 1
    ring = 0
    while (max(ring - 1, 0) * side) ** 2 < least:
        for line in range(max(own_line - ring, top), min(own_line + ring, bottom) + 1):
            step = 1 if abs(line - own_line) == ring else 2 * ring
            for column in range(own_column - ring, own_column + ring + 1, step):
                if not (left <= column <= right and grid.cells[line, column] & foes):
                    continue
                from_x, from_y = column << grid.shift, line << grid.shift
                if squared_distance_to_square(x, y, from_x, from_y, grid.shift) >= least:
                    continue
                for run in runs_in_box(index, from_x, from_y, from_x + side - 1, from_y + side - 1):
                    first, stop = bounds_of(run)
                    for at in range(uint64(first), uint64(stop)):
                        squared = (index.x[at] - x) ** 2 + (index.y[at] - y) ** 2
                        is_nearer = (squared < least) & (grid.entry_teams[at] & foes != 0)
                        if is_nearer and _is_in_sight(rules, entities, row, index.ids[at], sight):
                            nearest, least = row_of(index.ids[at]), squared
        ring += 1
    distance = int(math.sqrt(least)) >> DISTANCE_SHIFT
    if nearest != NO_ROW and (ai.candidate == NO_ROW or distance < ai.candidate_distance):
        ai.candidate, ai.candidate_distance = nearest, distance
        mark_changed(entities, row)


@inline
def _is_in_sight(rules: WorldRules, entities: Entities, row: int, foe: int, sight: int) -> bool:
    other = row_of(foe)
    return bool(
        entities.id[other] == foe
        and is_within(entities, row, other, sight)
        and can_target(rules.hostility, entities, row, other)
        and has_line_of_sight(rules, entities, row, other)
    )
