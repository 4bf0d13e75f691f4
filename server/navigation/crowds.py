"""Keeping crowds of chasers moving among walls. This runs after steering, and corrects it.

Most chasers need only `separation`, which costs least, and a check of their progress now and then.
One that stalls beside a wall, or out of sight of its target, keeps to `right_of_way` until it is in
the open again. One that stays stalled also looks for `free_ground` and, if nobody ahead is going
its way, keeps to right of way for a while wherever it is.
"""

import math

from hordegrid.server.horde import separation
from hordegrid.server.horde.ai import chase_speed
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import HordeState
from hordegrid.server.horde.threat import offset_to, target_row
from hordegrid.server.navigation.free_ground import find_spot
from hordegrid.server.navigation.right_of_way import (
    choose_velocity,
    nearest_leader,
    waits_for_itself,
)
from hordegrid.server.scenario.behaviour_tree import CHASE
from hordegrid.server.state.entities import KIND, NO_ROW, Entities, is_monster
from hordegrid.spatial.jit import Column, Record, Records, inline, int64, kernel
from hordegrid.spatial.jit.prefetch import prefetch_record
from hordegrid.spatial.paths.sight import is_line_open

_CHECK_EVERY_DECISIONS = 12
_STALLS_AMONG_WALLS, _STALLS_IN_THE_OPEN = 2, 4
"""It acts after this many checks in a row. Shorter stalls are common, and clear by themselves."""
_STALLED_BELOW = 0.2
"""A share of the ground that it would have gained alone."""
_PASS_DECISIONS = 20
_PREFETCH_AHEAD_ROWS = 12
_TARGET_DRIFT_SPACINGS = 3
"""A chaser gives up its spot once the target has moved this far."""


@kernel
def keep_moving(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    chases: Records,
    paths: Records,
    sight_ttl: Column,
    steered_rows: Column,
) -> None:
    """It overwrites `steered_rows`."""
    tick, count = entities.counts[0].tick, 0
    for at in range(len(steered_rows)):
        coming = int64(steered_rows[min(at + _PREFETCH_AHEAD_ROWS, len(steered_rows) - 1)])
        prefetch_record(chases, coming)
        prefetch_record(horde.ai, coming)
        row = int64(steered_rows[at])
        ai, chase = horde.ai[row], chases[row]
        is_held = ai.is_knocked_back or entities.traits[row].is_stunned
        if ai.action != CHASE or is_held or not is_monster(entities, row):
            continue
        is_carrying_on = chase.steered_at == tick - rules.decision_ticks
        sees_target = sight_ttl[row] > 0
        is_due = tick - chase.checked_at >= _CHECK_EVERY_DECISIONS * rules.decision_ticks
        if not is_carrying_on:
            chase.has_spot, chase.passes_for = False, 0
        if is_carrying_on or is_due:
            _set_course(rules, entities, horde, chase, paths[row], row, sees_target)
            if is_due:
                _count_stalls(rules, entities, chase, row)
            is_wary = is_carrying_on or chase.stalls >= _STALLS_AMONG_WALLS
            is_confined = is_wary and (not sees_target or _is_by_wall(rules, entities, row))
            if is_due and chase.stalls and (is_confined or chase.stalls % _STALLS_IN_THE_OPEN == 0):
                _look_for_a_way(rules, entities, horde, chases, row, sees_target)
            is_passing = chase.has_spot or chase.passes_for > 0
            chase.passes_for -= chase.passes_for > 0
            if chase.speed and (is_confined or is_passing):
                if is_carrying_on:  # Its neighbours must see its actual velocity.
                    entities.vx[row], entities.vy[row] = chase.vx, chase.vy
                sight_ttl[row], steered_rows[count] = 0, row
                count += 1
                continue
        vx, vy = entities.vx[row], entities.vy[row]
        if not sees_target and (vx or vy):  # Steering has replaced what separation gave it.
            speed = rules.kinds[entities.fields[KIND, row]].speed
            separation.add(rules, entities, horde, row, vx, vy, speed)
    separation.flush(rules, entities, horde)
    for at in range(count):
        row = int64(steered_rows[at])
        choose_velocity(rules, entities, horde, chases, row)
        chase = chases[row]
        chase.steered_at, chase.vx, chase.vy = tick, entities.vx[row], entities.vy[row]


@inline
def _set_course(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    chase: Record,
    path: Record,
    row: int,
    sees_target: bool,
) -> None:
    """Set the heading and the speed that it would have if it were alone."""
    kind, target = rules.kinds[entities.fields[KIND, row]], target_row(horde, row)
    chase.has_spot = chase.has_spot and _is_spot_good(rules, entities, chase, row, target)
    if chase.has_spot:
        distance = _head_along(
            chase, chase.spot_x - entities.x[row], chase.spot_y - entities.y[row]
        )
        chase.speed = min(kind.speed, distance / rules.decision_ticks)
    elif sees_target:
        dx, dy = offset_to(entities, row, target)
        chase.speed = chase_speed(rules, kind, _head_along(chase, dx, dy))
    else:
        chase.speed = _head_along(chase, int64(path.vx), int64(path.vy))


@inline
def _head_along(chase: Record, dx: int, dy: int) -> float:
    """Return the length of dx, dy."""
    length = math.sqrt(dx * dx + dy * dy)
    scale = 1 / max(length, 1.0)
    chase.heading_x, chase.heading_y = dx * scale, dy * scale
    return length


@inline
def _is_spot_good(
    rules: HordeRules, entities: Entities, chase: Record, row: int, target: int
) -> bool:
    x, y = int64(entities.x[row]), int64(entities.y[row])
    spot_x, spot_y = int64(chase.spot_x), int64(chase.spot_y)
    drift = max(abs(entities.x[target] - chase.target_x), abs(entities.y[target] - chase.target_y))
    return bool(
        drift <= _TARGET_DRIFT_SPACINGS * rules.spacing
        and max(abs(spot_x - x), abs(spot_y - y)) > rules.spacing
        and is_line_open(rules.world.walls, rules.world.tile, x, y, spot_x, spot_y)
    )


@inline
def _count_stalls(rules: HordeRules, entities: Entities, chase: Record, row: int) -> None:
    """Compare with the last check. Being jostled about does not count as progress."""
    tick, period = entities.counts[0].tick, _CHECK_EVERY_DECISIONS * rules.decision_ticks
    elapsed = tick - chase.checked_at
    dx, dy = entities.x[row] - chase.checked_x, entities.y[row] - chase.checked_y
    chase.checked_at, chase.checked_x, chase.checked_y = tick, entities.x[row], entities.y[row]
    gained = dx * chase.heading_x + dy * chase.heading_y
    is_same_chase = elapsed < 2 * period
    if is_same_chase and chase.speed and gained < _STALLED_BELOW * chase.speed * elapsed:
        chase.stalls += 1
    else:
        chase.stalls, chase.leader = 0, NO_ROW
    chase.is_in_cycle = False


@inline
def _look_for_a_way(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    chases: Records,
    row: int,
    sees_target: bool,
) -> None:
    chase = chases[row]
    chase.leader = NO_ROW
    if not chase.has_spot:
        chase.has_spot = find_spot(rules, entities, horde, chase, row)
        chase.leader = nearest_leader(rules, entities, horde, chases, row)
        # Those that see the target all head for one point, so they form no cycle on their own.
        chase.is_in_cycle = not sees_target and waits_for_itself(horde, chases, row)
        if chase.leader == NO_ROW:
            chase.passes_for = _PASS_DECISIONS


@inline
def _is_by_wall(rules: HordeRules, entities: Entities, row: int) -> bool:
    world, x, y = rules.world, int64(entities.x[row]), int64(entities.y[row])
    margin = min(rules.spacing, world.tile)
    if min(x, y, world.max_x - x, world.max_y - y) < margin:
        return True
    for line in range((y - margin) // world.tile, (y + margin) // world.tile + 1):
        for column in range((x - margin) // world.tile, (x + margin) // world.tile + 1):
            if world.walls[line, column]:
                return True
    return False
