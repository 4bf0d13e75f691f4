"""Monster AI: one kernel runs every kind's compiled behaviour tree."""

import math

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import NO_ATTACK
from hordegrid.netcode.replication.wire.traits import facing_of
from hordegrid.server.horde import separation
from hordegrid.server.horde.combat.damage import strike
from hordegrid.server.horde.combat.shots import queue_shot
from hordegrid.server.horde.combat.statuses import unscale
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.sleeping import list_awake
from hordegrid.server.horde.state import MAX_THREATS, HordeState
from hordegrid.server.horde.threat import (
    defend_leader,
    has_line_of_sight,
    is_within,
    offset_to,
    perceive,
    target_row,
)
from hordegrid.server.horde.turns import runs_in_turn
from hordegrid.server.scenario.behaviour_tree import (
    ATTACK,
    CALL,
    CHANCE,
    CHASE,
    END,
    EQUAL,
    FAR_FROM_HOME,
    FLEE,
    FLOAT_FIELD,
    FOLLOW,
    GO_HOME,
    GREATER,
    HURT,
    ID_FIELD,
    LEADER_WITHIN,
    LESS,
    ONLY_IF_SENT,
    PATROL,
    SEES_FOE,
    SHOOT,
    STAND,
    WANDER,
    WHOLE,
)
from hordegrid.server.state.entities import HEALTH, KIND, NO_ROW, Entities, is_alive, row_of
from hordegrid.spatial.jit import (
    Column,
    Record,
    helper,
    inline,
    int64,
    kernel,
    rng,
    spliced,
    uint64,
)
from hordegrid.spatial.jit.prefetch import prefetch
from hordegrid.spatial.jit.threads import Part, acquire_gil, release_gil
from hordegrid.spatial.paths.sight import is_line_open

_PREFETCH_ROWS = 16
_STOP_SHARE = 0.75
"""A chaser stops this far into its reach."""
_ARRIVAL_TILES = 0.25
"""On a map, even the fastest monster comes this near to a point before it is there."""


@kernel
def decide(rules: HordeRules, entities: Entities, horde: HordeState) -> int:
    """Let this tick's share of the monsters perceive and act. Return how many of them fight."""
    rows, awake, fighting = entities.counts[0].rows, horde.awake_rows, 0
    runs = runs_in_turn(rules.turns, entities.counts[0].tick, 0, rows)
    for at in range(len(runs)):
        count = list_awake(rules, entities, horde, runs[at:], rows, awake)
        fighting += _decide_for_all(rules, entities, horde, awake[:count])
    separation.flush(rules, entities, horde)
    return fighting


@kernel
def decide_alone(
    rules: HordeRules, entities: Entities, horde: HordeState, deferred: Column, part: Part
) -> int:
    """Do one thread's part of `decide`, for the monsters that affect no other.

    List the rest from `deferred[part.first]` on, and return how many they are. The result is that
    of `decide` only if no monster can attack another, or reach a named node.
    """
    thread_state = release_gil(part)
    listed = part.first
    runs = runs_in_turn(rules.turns, entities.counts[0].tick, part.first, part.end)
    for at in range(len(runs)):
        awake = deferred[listed:]
        count = list_awake(rules, entities, horde, runs[at:], part.end, awake)
        others = _put_alone_last(entities, horde, awake[:count])
        _decide_for_all(rules, entities, horde, awake[others:count])
        listed += others
    acquire_gil(thread_state)
    return listed - part.first


@kernel
def decide_deferred(rules: HordeRules, entities: Entities, horde: HordeState, rows: Column) -> int:
    """Finish what `decide_alone` began. Return how many fight."""
    fighting = _decide_for_all(rules, entities, horde, rows)
    separation.flush(rules, entities, horde)
    return fighting


@inline
def _put_alone_last(entities: Entities, horde: HordeState, rows: Column) -> int:
    """Return how many others there are. They keep their order."""
    for row in rows:
        prefetch(entities.traits, row)
        prefetch(entities.id, row)
    others = 0
    for at in range(len(rows)):
        row = uint64(rows[at])
        ai = horde.ai[row]
        has_company = (ai.candidate & ai.pending_sighting & ai.occupancy_cell) != NO_ROW
        if has_company or ai.threat_count or entities.traits[row].has_status:
            rows[at], rows[others] = rows[others], row
            others += 1
    return others


@helper
def _decide_for_all(rules: HordeRules, entities: Entities, horde: HordeState, rows: Column) -> int:
    stream, fighting = rng.draw(rules.world.seed, entities.counts[0].tick), 0
    for at in range(-_PREFETCH_ROWS if len(rows) else 0, len(rows)):
        soon = rows[uint64(min(at + _PREFETCH_ROWS, len(rows) - 1))]
        prefetch(horde.threats, soon * MAX_THREATS * (horde.ai[uint64(soon)].threat_count > 0))
        prefetch(entities.traits, soon)
        prefetch(entities.id, soon)
        if at >= 0:
            fighting += _decide_for(rules, entities, horde, int64(rows[uint64(at)]), stream)
    return fighting


@spliced
def _decide_for(
    rules: HordeRules, entities: Entities, horde: HordeState, row: int, stream: int
) -> bool:
    ai, kind = horde.ai[row], rules.kinds[entities.fields[KIND, row]]
    if ai.is_following:
        defend_leader(rules, entities, horde, row)
    perceive(rules.world, entities, horde, kind, row)
    ai.attack_in -= ai.attack_in > 0
    ai.turn_in -= ai.turn_in > 0
    if not (ai.is_knocked_back or entities.traits[row].is_stunned):
        if entities.traits[row].has_status:
            unscale(entities, horde, row)
        vx, vy = entities.vx[row], entities.vy[row]
        _run_tree(rules, entities, horde, kind, row, stream)
        _update_facing(entities, horde, row, vx, vy)
        if ai.action == STAND and rules.forgets_turns:
            ai.turn_in = 0
        if ai.action >= CHASE and rules.spacing:
            # Its neighbours must see its actual velocity, not the one that it desires.
            desired_vx, desired_vy = entities.vx[row], entities.vy[row]
            entities.vx[row], entities.vy[row] = vx, vy
            separation.add(rules, entities, horde, row, desired_vx, desired_vy, kind.speed)
        else:
            separation.leave_cell(horde, ai, row)
    return bool(CHASE <= ai.action <= SHOOT)


@inline
def _update_facing(entities: Entities, horde: HordeState, row: int, vx: int, vy: int) -> None:
    """Face the target of an attack, or else note the way that it went, in case it stops."""
    traits = entities.traits[row]
    traits.holds_facing = ATTACK <= horde.ai[row].action <= SHOOT
    x, y = int64(vx), int64(vy)
    if traits.holds_facing:
        x, y = offset_to(entities, row, target_row(horde, row))
    traits.facing = facing_of(x, y) if x | y else traits.facing


@spliced
def _run_tree(
    rules: HordeRules, entities: Entities, horde: HordeState, kind: Record, row: int, stream: int
) -> None:
    """A monster whose tree reaches no action stands still."""
    at, has_acted = kind.follower_start if horde.ai[row].is_following else kind.start, False
    while at != END:
        step = rules.program[at]
        if step.op < STAND:
            succeeded = _check_condition(entities, horde, kind, step, row, stream + at)
        else:
            succeeded = _run_action(rules, entities, horde, kind, step, row, stream)
        if succeeded and step.op >= STAND:
            horde.ai[row].action, has_acted = step.op, True
        at = step.on_success if succeeded else step.on_failure
    if not has_acted:
        entities.vx[row] = entities.vy[row] = 0
        horde.ai[row].action = STAND


@inline
def _check_condition(
    entities: Entities, horde: HordeState, kind: Record, step: Record, row: int, stream: int
) -> bool:
    ai = horde.ai[row]
    if step.op == SEES_FOE:
        return bool(ai.threat_count > 0)
    if step.op < SEES_FOE:
        return _ask_game(entities, horde, step, row)
    if step.op == FAR_FROM_HOME:
        limit = step.second if ai.action == GO_HOME else step.first
        squared = (ai.home_x - entities.x[row]) ** 2 + (ai.home_y - entities.y[row]) ** 2
        return bool(squared > limit**2 or ai.is_travelling)
    if step.op == HURT:
        return bool(entities.fields[HEALTH, row] * WHOLE < kind.health * step.first)
    if step.op == CHANCE:
        return bool(rng.between(rng.draw(stream, entities.id[row]), 1, WHOLE) <= step.first)
    return bool(
        ai.threat_count > 0 and is_within(entities, row, target_row(horde, row), step.first)
    )


@helper
def _ask_game(entities: Entities, horde: HordeState, step: Record, row: int) -> bool:
    """Run a leaf that depends on what the game has set: a leader, a field or a named node."""
    if step.op == LEADER_WITHIN:
        leader = _leader_row(entities, horde, row)
        return leader != NO_ROW and is_within(entities, row, leader, step.first)
    if step.op == CALL:
        if not horde.called_nodes[row]:
            horde.calling_rows[horde.counts[0].calling_rows] = row
            horde.counts[0].calling_rows += 1
        horde.called_nodes[row] |= 1 << step.first
        return True
    if step.op == ID_FIELD:
        value = float(entities.id_fields[step.first, row])
    elif step.op == FLOAT_FIELD:
        value = float(np.int32(entities.fields[step.first, row]).view(np.float32))
    else:
        value = float(entities.fields[step.first, row])
    order = LESS if value < step.value else GREATER if value > step.value else EQUAL
    return bool(order & step.second)


@inline
def _leader_row(entities: Entities, horde: HordeState, row: int) -> int:
    has_leader = horde.ai[row].is_following and is_alive(entities, horde.leaders[row])
    return row_of(horde.leaders[row]) if has_leader else NO_ROW


@inline
def _run_action(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    kind: Record,
    step: Record,
    row: int,
    stream: int,
) -> bool:
    ai = horde.ai[row]
    if step.op == WANDER:
        _wander(rules, entities, ai, kind, row, stream)
    elif step.op == FOLLOW:
        return _follow(rules, entities, horde, kind, step.first, row)
    elif step.op == SHOOT:
        return bool(ai.threat_count > 0 and _shoot(rules, entities, horde, kind, step.first, row))
    elif step.op >= CHASE:
        return bool(ai.threat_count > 0 and _fight(rules, entities, horde, kind, step.op, row))
    elif step.op == GO_HOME:
        if step.first == ONLY_IF_SENT and not ai.is_travelling:
            return False
        # If it wanders next, it keeps this heading for the usual time.
        bits = rng.draw(stream, entities.id[row])
        ai.turn_in = rng.between(bits, kind.shortest_turn, kind.longest_turn)
        is_away = _walk_to(rules, entities, kind, row, ai.home_x, ai.home_y)
        ai.is_travelling &= is_away
        if rules.is_wall_aware and not is_away:
            ai.turn_in = 0  # It may have slowed down to arrive, and must not wander on so slowly.
        return is_away
    elif step.op == PATROL:
        _patrol(rules, entities, horde, kind, step, row)
    else:
        entities.vx[row] = entities.vy[row] = 0
    return True


@inline
def _wander(
    rules: HordeRules, entities: Entities, ai: Record, kind: Record, row: int, stream: int
) -> None:
    if not ai.turn_in or (ai.action != WANDER and ai.action != GO_HOME):
        bits = rng.draw(stream, entities.id[row])
        ai.turn_in = rng.between(bits, kind.shortest_turn, kind.longest_turn)
        entities.vx[row], entities.vy[row] = rng.heading(bits, kind.speed)
    if not 0 <= entities.x[row] + entities.vx[row] * rules.decision_ticks <= rules.world.max_x:
        entities.vx[row] = -entities.vx[row]
    if not 0 <= entities.y[row] + entities.vy[row] * rules.decision_ticks <= rules.world.max_y:
        entities.vy[row] = -entities.vy[row]


@inline
def _patrol(
    rules: HordeRules, entities: Entities, horde: HordeState, kind: Record, step: Record, row: int
) -> None:
    ai = horde.ai[row]
    for _ in range(2):
        point = step.first + ai.waypoint % step.second
        horde.patrol_points[row] = point
        x, y = patrol_point(rules, ai, point)
        if _walk_to(rules, entities, kind, row, x, y):
            return
        ai.waypoint = (ai.waypoint + 1) % step.second
    entities.vx[row] = entities.vy[row] = 0


@inline
def patrol_point(rules: HordeRules, ai: Record, point: int) -> tuple[int, int]:
    x = min(max(ai.home_x + rules.waypoints[point, 0], 0), rules.world.max_x)
    y = min(max(ai.home_y + rules.waypoints[point, 1], 0), rules.world.max_y)
    return x, y


@inline
def _fight(
    rules: HordeRules, entities: Entities, horde: HordeState, kind: Record, op: int, row: int
) -> bool:
    """Chase, flee or attack the target. An attack fails if the target is out of reach."""
    ai, target = horde.ai[row], target_row(horde, row)
    dx, dy = offset_to(entities, row, target)
    if op == ATTACK:
        is_in_reach = dx * dx + dy * dy <= kind.reach**2
        if not (is_in_reach and has_line_of_sight(rules.world, entities, row, target)):
            return False
        if not ai.attack_in:
            strike(rules, entities, horde, target, kind.damage, entities.id[row], int64(NO_ATTACK))
            ai.attack_in = kind.cooldown
    if dx == 0 and dy == 0:
        dx, dy = rng.heading(entities.id[row], 16.0)
    distance = math.sqrt(dx * dx + dy * dy)
    speed = -kind.speed if op == FLEE else chase_speed(rules, kind, distance)
    entities.vx[row], entities.vy[row] = round(dx * speed / distance), round(dy * speed / distance)
    return True


@helper
def _shoot(
    rules: HordeRules, entities: Entities, horde: HordeState, kind: Record, number: int, row: int
) -> bool:
    """Stand and shoot at the target. That fails if it is out of range, or behind a wall."""
    ai, target = horde.ai[row], target_row(horde, row)
    is_in_range = is_within(entities, row, target, rules.projectiles[number].range)
    if not (is_in_range and has_line_of_sight(rules.world, entities, row, target)):
        return False
    if not ai.attack_in:
        dx, dy = offset_to(entities, row, target)
        start, attack = (
            (int64(entities.x[row]), int64(entities.y[row])),
            len(rules.attacks) + number,
        )
        queue_shot(rules, entities, horde, row, number, attack, start, (float(dx), float(dy)), 0)
        ai.attack_in = kind.cooldown
    entities.vx[row] = entities.vy[row] = 0
    return True


@helper
def _follow(
    rules: HordeRules, entities: Entities, horde: HordeState, kind: Record, gap: int, row: int
) -> bool:
    """Walk until it is within `gap` of its leader. That fails if it has no living leader."""
    leader = _leader_row(entities, horde, row)
    if leader != NO_ROW:
        dx, dy = offset_to(entities, row, leader)
        distance = max(math.sqrt(dx * dx + dy * dy), 1.0)
        scale = min(max(distance - gap, 0.0) / rules.decision_ticks, kind.speed) / distance
        entities.vx[row], entities.vy[row] = round(dx * scale), round(dy * scale)
    return leader != NO_ROW


@inline
def chase_speed(rules: HordeRules, kind: Record, distance: float) -> float:
    speed = (distance - _STOP_SHARE * kind.reach) / rules.decision_ticks
    return float(min(max(speed, 0.0), kind.speed))


@inline
def _walk_to(rules: HordeRules, entities: Entities, kind: Record, row: int, x: int, y: int) -> bool:
    """Head for a point. Return False, and change nothing, if it is there."""
    dx, dy = x - entities.x[row], y - entities.y[row]
    distance = math.sqrt(dx * dx + dy * dy)
    if distance > kind.speed * rules.decision_ticks:
        scale = kind.speed / distance
    elif rules.is_wall_aware and not is_at(rules, entities, row, x, y):
        scale = 1 / rules.decision_ticks
    else:
        return False
    entities.vx[row], entities.vy[row] = round(dx * scale), round(dy * scale)
    return True


@helper
def is_at(rules: HordeRules, entities: Entities, row: int, x: int, y: int) -> bool:
    """Say whether a monster on a map is close to a point, with no wall between them."""
    walls, tile = rules.world.walls, rules.world.tile
    from_x, from_y = int64(entities.x[row]), int64(entities.y[row])
    is_close = (x - from_x) ** 2 + (y - from_y) ** 2 <= (_ARRIVAL_TILES * tile) ** 2
    return is_close and is_line_open(walls, tile, from_x, from_y, int64(x), int64(y))
