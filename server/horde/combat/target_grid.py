"""A grid of just the bodies that the projectiles in flight can hurt, rebuilt on every tick.

A query of the index reads friends and foes alike, in cells that are large for an arrow. With many
projectiles in flight, it is quicker to read every row once and make this grid.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.wire.traits import MAX_TEAMS
from hordegrid.server.horde.combat.sweep import MISS, can_hit, touch_time
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.state.entities import NO_ROW, Entities
from hordegrid.server.state.teams import NO_TEAM
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column, Record, Records, inline, int64, layout, records, uint64

USE_INDEX = -1
_ROWS_PER_PROJECTILE = 150
"""With fewer projectiles than one for so many rows, the index is quicker..."""
_MAX_MARGIN = 6 * UNITS_PER_M
"""...and so it is if bodies are this large or this fast."""
_SHIFT = (2 * UNITS_PER_M).bit_length() - 1
_SIDE = 512
"""In cells. The grid wraps round."""
_BATCH_ROWS = 1024
_END = -1
_TARGET = layout(x="i4", y="i4", row="i4", next="i4")


class TargetGrid(NamedTuple):
    """A team is the bit `team % 8`, so a set of teams may seem to hold more than it does."""

    teams: Column  # by cell: those that have targets in it
    heads: Column  # by cell: its first target, if it has any
    targets: Records
    foes: Column  # by team, with NO_TEAM last; -1 for one that has no projectiles
    listed_rows: Column


def new_target_grid(rows: int) -> TargetGrid:
    cells = _SIDE * _SIDE if rows else 0
    return TargetGrid(
        teams=np.zeros(cells, np.uint8),
        heads=np.zeros(cells, np.int32),
        targets=records(rows, _TARGET),
        foes=np.zeros(MAX_TEAMS + 1, np.int64),
        listed_rows=np.zeros(_BATCH_ROWS, np.int32),
    )


def margin_for(rules: HordeRules, top_speed: int, projectiles: int, rows: int) -> int:
    """Return how far a touched body may be from the place of the touch, or else USE_INDEX."""
    margin = rules.largest_radius + top_speed
    is_quicker = projectiles * _ROWS_PER_PROJECTILE >= rows and margin <= _MAX_MARGIN
    return margin if is_quicker else USE_INDEX


@inline
def fill(rules: HordeRules, entities: Entities, grid: TargetGrid, flights: Records) -> None:
    rows, count = entities.counts[0].rows, 0
    wanted = _list_foes(rules, grid, flights)
    for cell in range(len(grid.teams)):
        grid.teams[cell] = 0
    for first in range(0, rows, _BATCH_ROWS):
        listed = 0
        for row in range(uint64(first), uint64(min(first + _BATCH_ROWS, rows))):
            traits, grid.listed_rows[uint64(listed)] = entities.traits[row], row
            listed += wanted >> (traits.team & 7) & 1 & ~int64(traits.is_untargetable)
        for at in range(listed):
            _insert(entities, grid, uint64(grid.listed_rows[at]), count + at)
        count += listed


@inline
def first_in_grid(
    rules: HordeRules,
    entities: Entities,
    grid: TargetGrid,
    flight: Record,
    margin: int,
    speed: float,
) -> tuple[int, float]:
    """As `sweep.first_touched`, for the present tick."""
    reach, foes = rules.projectiles[flight.number].radius + margin, grid.foes[flight.team]
    left, right = flight.x + min(flight.vx, 0) - reach, flight.x + max(flight.vx, 0) + reach
    top, bottom = flight.y + min(flight.vy, 0) - reach, flight.y + max(flight.vy, 0) + reach
    first, soonest = int64(NO_ROW), MISS
    for line in range(top >> _SHIFT, (bottom >> _SHIFT) + 1):
        for column in range(left >> _SHIFT, (right >> _SHIFT) + 1):
            cell = _cell_of(column, line)
            at = grid.heads[cell] if grid.teams[cell] & foes else _END
            while at != _END:
                target = grid.targets[uint64(at)]
                row, at = int64(target.row), target.next
                across = (target.x - flight.x) * flight.vy - (target.y - flight.y) * flight.vx
                is_in_box = (left <= target.x) & (target.x <= right)
                is_in_box &= (top <= target.y) & (target.y <= bottom)
                if is_in_box & (abs(across) <= reach * speed):
                    time = touch_time(rules, entities, flight, row, entities.counts[0].tick)
                    is_first = (time, row) < (soonest, first) and entities.id[row] >= 0
                    if is_first and can_hit(rules, entities, flight, entities.id[row]):
                        first, soonest = row, time
    return first, soonest


@inline
def _cell_of(column: int, line: int) -> int:
    return uint64((line & _SIDE - 1) * _SIDE + (column & _SIDE - 1))


@inline
def _insert(entities: Entities, grid: TargetGrid, row: int, at: int) -> None:
    target, x, y = grid.targets[uint64(at)], entities.x[row], entities.y[row]
    cell = _cell_of(x >> _SHIFT, y >> _SHIFT)
    target.x, target.y, target.row = x, y, row
    target.next, grid.heads[cell] = grid.heads[cell] | -int64(grid.teams[cell] == 0), at
    grid.teams[cell] |= 1 << (entities.traits[row].team & 7)


@inline
def _list_foes(rules: HordeRules, grid: TargetGrid, flights: Records) -> int:
    """Fill in `foes`, and return the teams that any projectile can hurt."""
    for team in range(len(grid.foes)):
        grid.foes[team] = -1
    wanted = 0
    for at in range(len(flights)):
        team = flights[at].team
        if grid.foes[team] < 0:
            grid.foes[team] = 0
            for other in range(MAX_TEAMS):
                is_foe = team == NO_TEAM or rules.world.hostility[team, other]
                grid.foes[team] |= int64(is_foe) << (other & 7)
            wanted |= grid.foes[team]
    return wanted
