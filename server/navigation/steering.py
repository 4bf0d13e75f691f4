"""Steering: monsters decide as if the ground were open, and this corrects them for walls."""

import math
from typing import NamedTuple

from hordegrid.server.horde import separation
from hordegrid.server.horde.ai import is_at, patrol_point
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import RUN_ROWS, HordeState
from hordegrid.server.horde.threat import target_row
from hordegrid.server.horde.turns import runs_in_turn
from hordegrid.server.navigation.path_following import (
    AIMED,
    NEAR_TILES,
    clear_corner,
    follow_field,
    follow_path,
    skip_waypoint,
)
from hordegrid.server.scenario.behaviour_tree import CHASE, FOLLOW, GO_HOME, PATROL, WANDER
from hordegrid.server.state.change_ticks import mark_changed
from hordegrid.server.state.collision import is_short_move_open, open_point_near, tile_inverse
from hordegrid.server.state.entities import KIND, Entities, is_monster, row_of
from hordegrid.spatial.jit import Column, Record, Records, inline, int64, kernel
from hordegrid.spatial.jit.prefetch import prefetch, prefetch_record
from hordegrid.spatial.paths import requests
from hordegrid.spatial.paths.flow import GAVE_UP, NO_WAY, NOT_YET
from hordegrid.spatial.paths.flow_store import Flows
from hordegrid.spatial.paths.routes import Queue
from hordegrid.spatial.paths.sight import is_line_open
from hordegrid.spatial.paths.terrain import Terrain, same_component

_SEARCH_COOLDOWN_DECISIONS = 10
_PREFETCH_AHEAD_ROWS = 6
_SIGHT_TTL_DECISIONS = 3
"""A chaser that sees its target looks again after this many. Until then it slides along walls."""


class NavCaches(NamedTuple):
    terrain: Terrain
    queue: Queue
    near: Flows  # for chases and detours: many small fields
    far: Flows  # for travellers: a few large ones
    path_states: Records  # by row
    sight_ttl: Column  # by row: decisions for which a chaser goes on without looking


@kernel
def turn_wanderers(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    tickets: Column,
    sight_ttl: Column,
    steered_rows: Column,
) -> int:
    """Turn wanderers from walls. List the rows that need steering or hold a path; count them."""
    rows, count, inverse = entities.counts[0].rows, 0, tile_inverse(rules.world)
    for start in runs_in_turn(rules.turns, entities.counts[0].tick, 0, rows):
        for row in range(start, min(start + RUN_ROWS, rows)):
            ai = horde.ai[row]
            if ai.action == WANDER and not ai.is_knocked_back:
                _bounce(rules, entities, inverse, row)
            sight_ttl[row] = max(sight_ttl[row] - 1, 0) * (ai.action == CHASE)
            steered_rows[count] = row
            count += (_has_goal(ai) & (sight_ttl[row] == 0)) | (tickets[row] >= 0)
    return count


@kernel
def steer_to_goals(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    caches: NavCaches,
    steered_rows: Column,
    fallback_tile: int,
) -> None:
    for at in range(len(steered_rows)):
        coming = int64(steered_rows[min(at + _PREFETCH_AHEAD_ROWS, len(steered_rows) - 1)])
        _prefetch(rules, entities, horde, caches, coming)
        row = int64(steered_rows[at])
        if not (is_monster(entities, row) and _has_goal(horde.ai[row])):
            requests.cancel(caches.queue, row)
        elif not (horde.ai[row].is_knocked_back or entities.traits[row].is_stunned):
            _steer(rules, entities, horde, caches, row, fallback_tile)
            mark_changed(entities, row)
    separation.flush(rules, entities, horde)


@inline
def _prefetch(
    rules: HordeRules, entities: Entities, horde: HordeState, caches: NavCaches, row: int
) -> None:
    walls, tile = rules.world.walls, rules.world.tile
    prefetch_record(caches.path_states, row)
    prefetch_record(horde.ai, row)
    prefetch(walls, entities.y[row] // tile * walls.shape[1] + entities.x[row] // tile)


@inline
def _steer(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    caches: NavCaches,
    row: int,
    fallback_tile: int,
) -> None:
    ai, path = horde.ai[row], caches.path_states[row]
    walls, tile = rules.world.walls, rules.world.tile
    x, y = int64(entities.x[row]), int64(entities.y[row])
    wanted_x, wanted_y = _goal_of(rules, entities, horde, row)
    goal_x, goal_y = open_point_near(walls, tile, wanted_x, wanted_y, fallback_tile)
    is_near = max(abs(goal_x - x), abs(goal_y - y)) <= NEAR_TILES * tile
    if is_near and is_line_open(walls, tile, x, y, goal_x, goal_y):
        requests.cancel(caches.queue, row)
        if goal_x == wanted_x and goal_y == wanted_y:
            caches.sight_ttl[row] = _SIGHT_TTL_DECISIONS
            if rules.is_wall_aware:
                clear_corner(rules.world, entities, row, goal_x - x, goal_y - y)
            return
        is_on_its_tile = goal_x // tile == x // tile and goal_y // tile == y // tile
        if is_on_its_tile or (rules.is_wall_aware and is_at(rules, entities, row, goal_x, goal_y)):
            _accept_nearest(ai, goal_x, goal_y)
        path.aim_x, path.aim_y, path.has_aim, outcome = goal_x, goal_y, False, int64(AIMED)
    else:
        path.x, path.y, tick = x, y, entities.counts[0].tick
        outcome = _aim(rules, caches, ai, path, row, goal_x // tile, goal_y // tile, is_near, tick)
    _set_velocity(rules, entities, horde, path, row, outcome)


@inline
def _set_velocity(
    rules: HordeRules, entities: Entities, horde: HordeState, path: Record, row: int, outcome: int
) -> None:
    ai, tick = horde.ai[row], entities.counts[0].tick
    speed = rules.kinds[entities.fields[KIND, row]].speed
    if outcome == AIMED:
        dx, dy = path.aim_x - entities.x[row], path.aim_y - entities.y[row]
        scale = min(speed / max(math.sqrt(dx * dx + dy * dy), 1.0), 1 / rules.decision_ticks)
        entities.vx[row], entities.vy[row] = round(dx * scale), round(dy * scale)
        if rules.is_wall_aware:
            clear_corner(rules.world, entities, row, dx, dy)
    elif _has_moving_goal(ai):
        if outcome == NO_WAY:
            entities.vx[row] = entities.vy[row] = 0
    else:
        # It walks on until it has a path, so that waiting monsters do not gather along the walls.
        if path.steered_at == tick - rules.decision_ticks and (path.vx or path.vy):
            entities.vx[row], entities.vy[row] = path.vx, path.vy
        _bounce(rules, entities, tile_inverse(rules.world), row)
        ai.waypoint += ai.action == PATROL and outcome == NO_WAY
    if outcome == AIMED and ai.action == CHASE and rules.spacing and not rules.is_wall_aware:
        separation.add(rules, entities, horde, row, entities.vx[row], entities.vy[row], speed)
    path.steered_at, path.vx, path.vy = tick, entities.vx[row], entities.vy[row]


@inline
def _aim(
    rules: HordeRules,
    caches: NavCaches,
    ai: Record,
    path: Record,
    row: int,
    goal_x: int,
    goal_y: int,
    is_near: bool,
    tick: int,
) -> int:
    """By a shared field where many are likely to have this goal, and otherwise by its own path."""
    terrain, queue, tile = caches.terrain, caches.queue, rules.world.tile
    is_chasing = _has_moving_goal(ai)
    column, line = path.x // tile, path.y // tile
    drift = max(abs(goal_x - path.goal_x), abs(goal_y - path.goal_y))
    if not drift and path.has_aim and _is_aim_good(rules, path, tick):
        return AIMED
    path.has_aim = False
    if not same_component(terrain, column, line, goal_x, goal_y):
        return NO_WAY
    # A path to where the target was will do while that is still the general direction.
    if drift > is_chasing * max(abs(goal_x - column), abs(goal_y - line)) // 4:
        requests.cancel(queue, row)
    has_path = queue.tickets[row] >= 0
    if not has_path and (is_near if is_chasing else ai.is_travelling and ai.action == GO_HOME):
        flows = caches.near if is_chasing else caches.far
        outcome = follow_field(terrain, flows, tile, path, goal_x, goal_y)
        path.goal_x, path.goal_y, path.has_aim = goal_x, goal_y, outcome == AIMED
        if outcome != GAVE_UP:
            return outcome
    is_jostled = is_chasing and rules.is_wall_aware
    if has_path and is_jostled:
        skip_waypoint(terrain, queue, tile, path, row)
    outcome = follow_path(terrain, queue, caches.near, tile, path, row, is_jostled)
    if outcome == GAVE_UP and tick >= path.search_at:
        requests.submit(terrain, queue, row, column, line, goal_x, goal_y, int64(is_chasing))
        path.goal_x, path.goal_y, path.waypoint = goal_x, goal_y, 1
        path.search_at = tick + _SEARCH_COOLDOWN_DECISIONS * rules.decision_ticks
        return NOT_YET
    return outcome


@inline
def _is_aim_good(rules: HordeRules, path: Record, tick: int) -> bool:
    x, y, aim_x, aim_y = int64(path.x), int64(path.y), int64(path.aim_x), int64(path.aim_y)
    dx, dy = path.vx * rules.decision_ticks, path.vy * rules.decision_ticks
    return bool(
        path.steered_at == tick - rules.decision_ticks
        and max(abs(aim_x - x), abs(aim_y - y)) > max(rules.world.tile // 2, abs(dx), abs(dy))
        and (
            is_short_move_open(rules.world.walls, tile_inverse(rules.world), x, y, dx, dy)
            or is_line_open(rules.world.walls, rules.world.tile, x, y, aim_x, aim_y)
        )
    )


@inline
def _has_goal(ai: Record) -> bool:
    return bool((ai.action == GO_HOME) | (ai.action == PATROL) | _has_moving_goal(ai))


@inline
def _has_moving_goal(ai: Record) -> bool:
    return bool((ai.action == CHASE) | (ai.action == FOLLOW))


@inline
def _goal_of(rules: HordeRules, entities: Entities, horde: HordeState, row: int) -> tuple[int, int]:
    ai = horde.ai[row]
    if _has_moving_goal(ai):
        target = target_row(horde, row) if ai.action == CHASE else row_of(horde.leaders[row])
        return int64(entities.x[target]), int64(entities.y[target])
    if ai.action == PATROL:
        return patrol_point(rules, ai, int64(horde.patrol_points[row]))
    return int64(ai.home_x), int64(ai.home_y)


@inline
def _accept_nearest(ai: Record, x: int, y: int) -> None:
    """It has come as close as it can to a goal that lies in a wall."""
    if ai.action == PATROL:
        ai.waypoint += 1
    elif ai.action == GO_HOME:
        ai.home_x, ai.home_y = x, y


@inline
def _bounce(rules: HordeRules, entities: Entities, inverse: int, row: int) -> None:
    """If it would meet a wall before it next decides, mirror its heading: it loses no speed."""
    x, y = int64(entities.x[row]), int64(entities.y[row])
    dx, dy = entities.vx[row] * rules.decision_ticks, entities.vy[row] * rules.decision_ticks
    walls, tile = rules.world.walls, rules.world.tile
    if not is_short_move_open(walls, inverse, x, y, dx, dy):
        for mirrors in range(4):
            sign_x, sign_y = 1 - 2 * (mirrors & 1), 1 - (mirrors & 2)
            if is_line_open(walls, tile, x, y, x + sign_x * dx, y + sign_y * dy):
                entities.vx[row] *= sign_x
                entities.vy[row] *= sign_y
                return
