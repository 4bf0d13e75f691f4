"""Perception and the threat table (the aggro list), which together choose a monster's target.

A foe enters the table when the monster sees it at two decisions in a row, or is hit by it. It
leaves after several decisions in a row beyond the give-up distance. The highest threat is the
target, unless the game has ordered another.
"""

from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import MAX_THREATS, HordeState
from hordegrid.server.state.change_ticks import mark_changed
from hordegrid.server.state.entities import NO_ROW, Entities, is_alive, is_monster, row_of
from hordegrid.server.state.rules import WorldRules
from hordegrid.server.state.teams import can_target
from hordegrid.spatial.jit import Column, Record, helper, inline, int64, kernel
from hordegrid.spatial.paths.sight import is_line_open

MISSES_TO_FORGET = 3
SIGHT_THREAT = 1
_MAX_THREAT = 1 << 30
DISTANCE_SHIFT = 6
"""From units to those of `candidate_distance`."""


@inline
def perceive(
    rules: WorldRules, entities: Entities, horde: HordeState, kind: Record, row: int
) -> None:
    """Run a monster's sight check, and bring its threat table up to date."""
    ai = horde.ai[row]
    if ai.threat_count:
        _update_table(rules, entities, horde, kind, row)
    if _sees(rules, entities, row, int64(ai.pending_sighting), kind.sight):
        foe = entities.id[ai.pending_sighting]
        add_threat(horde, row, foe, int64(SIGHT_THREAT), int64(MISSES_TO_FORGET))
    is_seen = not ai.threat_count and _sees(rules, entities, row, int64(ai.candidate), kind.sight)
    ai.pending_sighting, ai.candidate = ai.candidate if is_seen else NO_ROW, NO_ROW


@inline
def defend_leader(rules: HordeRules, entities: Entities, horde: HordeState, row: int) -> None:
    """Have a follower turn on whomever its leader has lately fought."""
    leader = horde.leaders[row]
    if is_alive(entities, leader):
        opponent = horde.opponents[row_of(leader)]
        is_recent = entities.counts[0].tick - opponent.tick <= rules.decision_ticks
        if opponent.tick and is_recent:
            retaliate(rules, entities, horde, row, opponent.id, int64(SIGHT_THREAT))


@inline
def retaliate(
    rules: HordeRules, entities: Entities, horde: HordeState, row: int, attacker: int, threat: int
) -> None:
    hostility = rules.world.hostility
    if is_alive(entities, attacker) and can_target(hostility, entities, row, row_of(attacker)):
        add_threat(horde, row, attacker, threat, rules.threat_memory)
        mark_changed(entities, row)


@kernel
def order_targets(entities: Entities, horde: HordeState, ids: Column, targets: Column) -> None:
    """Empty monsters' threat tables, and give each its target, if it has one."""
    for at in range(len(ids)):
        row = row_of(ids[at])
        if is_alive(entities, ids[at]) and is_monster(entities, row):
            horde.ai[row].threat_count, horde.has_target[row] = 0, False
            if is_alive(entities, targets[at]) and targets[at] != ids[at]:
                add_threat(horde, row, targets[at], int64(SIGHT_THREAT), int64(MISSES_TO_FORGET))
                horde.threats[row * MAX_THREATS].is_ordered = True
                mark_changed(entities, row)


@inline
def offset_to(entities: Entities, row: int, other: int) -> tuple[int, int]:
    return entities.x[other] - entities.x[row], entities.y[other] - entities.y[row]


@inline
def target_row(horde: HordeState, row: int) -> int:
    """The monster must have a target."""
    return row_of(horde.threats[row * MAX_THREATS].id)


@helper
def add_threat(horde: HordeState, row: int, foe: int, threat: int, forget_in: int) -> None:
    """In a full table, a new foe replaces the lowest threat that is not the target."""
    ai, table, first = horde.ai[row], horde.threats, row * MAX_THREATS
    at = first
    while at < first + ai.threat_count and table[at].id != foe:
        at += 1
    if at == first + ai.threat_count:
        if ai.threat_count < MAX_THREATS:
            ai.threat_count, horde.has_target[row] = ai.threat_count + 1, True
        else:
            at = first + 1
            for other in range(first + 2, first + MAX_THREATS):
                at = other if table[other].threat < table[at].threat else at
        table[at].id, table[at].threat, table[at].forget_in = foe, 0, 0
        table[at].is_ordered = False
    table[at].threat = min(table[at].threat + threat, _MAX_THREAT)
    table[at].forget_in = max(table[at].forget_in, forget_in)


@inline
def has_line_of_sight(rules: WorldRules, entities: Entities, row: int, other: int) -> bool:
    if not rules.tile:
        return True
    x, y = int64(entities.x[row]), int64(entities.y[row])
    other_x, other_y = int64(entities.x[other]), int64(entities.y[other])
    return is_line_open(rules.walls, rules.tile, x, y, other_x, other_y)


@inline
def _sees(rules: WorldRules, entities: Entities, row: int, other: int, distance: int) -> bool:
    return (
        other != NO_ROW
        and is_within(entities, row, other, distance)
        and entities.id[other] != NO_ENTITY
        and can_target(rules.hostility, entities, row, other)
        and has_line_of_sight(rules, entities, row, other)
    )


@inline
def is_within(entities: Entities, row: int, other: int, distance: int) -> bool:
    dx, dy = offset_to(entities, row, other)
    return dx * dx + dy * dy <= distance * distance


@inline
def _is_still_a_threat(
    rules: WorldRules, entities: Entities, horde: HordeState, row: int, entry: Record
) -> bool:
    other = row_of(entry.id)
    if not is_alive(entities, entry.id) or entities.traits[other].is_hidden:
        return False
    is_foe = not horde.counts[0].has_teams or can_target(rules.hostility, entities, row, other)
    return bool(entry.is_ordered or (is_foe and entry.forget_in > 0))


@inline
def _update_table(
    rules: WorldRules, entities: Entities, horde: HordeState, kind: Record, row: int
) -> None:
    """Drop the foes that are gone. Walls do not hide one that is already in the table."""
    ai, table, first = horde.ai[row], horde.threats, row * MAX_THREATS
    kept = best = first
    for at in range(first, first + ai.threat_count):
        entry = table[at]
        entry.forget_in -= not entry.is_ordered
        if is_within(entities, row, row_of(entry.id), kind.give_up):
            entry.forget_in = max(entry.forget_in, MISSES_TO_FORGET)
        if _is_still_a_threat(rules, entities, horde, row, entry):
            table[kept] = entry
            best = kept if _outranks(table[kept], table[best]) else best
            kept += 1
    ai.threat_count, horde.has_target[row] = kept - first, kept > first
    # Hysteresis: the target changes only for a threat that is a tenth higher.
    target, rival = table[first], table[best]
    if ai.threat_count and not target.is_ordered and 10 * rival.threat > 11 * target.threat:
        target.id, rival.id = rival.id, target.id
        target.threat, rival.threat = rival.threat, target.threat
        target.forget_in, rival.forget_in = rival.forget_in, target.forget_in


@inline
def _outranks(entry: Record, other: Record) -> bool:
    is_tied = entry.threat == other.threat
    return bool(entry.threat > other.threat or (is_tied and entry.id < other.id))
