"""Players move by their commands, and monsters by their velocities."""

import math

from hordegrid.netcode.replication.publish.world_columns import CHUNK_ROWS
from hordegrid.netcode.replication.wire.inputs import MOVE_MASK
from hordegrid.netcode.replication.wire.movement import (
    count_steps,
    is_pushed,
    start_attack,
    velocity_at,
)
from hordegrid.netcode.replication.wire.traits import facing_of
from hordegrid.netcode.terrain.sliding import slide
from hordegrid.server.state.change_ticks import chunk_of, mark_changed
from hordegrid.server.state.entities import KIND, Entities, is_alive, row_of
from hordegrid.server.state.lag_compensation import NO_FRAME, frame_to_record, record_history
from hordegrid.server.state.rules import WorldRules
from hordegrid.spatial.jit import Record, Records, helper, inline, int32, int64, kernel, uint64
from hordegrid.spatial.jit.threads import Part, acquire_gil, release_gil


@kernel
def move_players(
    rules: WorldRules, entities: Entities, players: Records, states: Records, commands: Records
) -> None:
    """Also take from each command an attack that may not go ahead."""
    tick = entities.counts[0].tick
    for slot in range(len(players)):
        player, state, command = players[slot], states[slot], commands[slot]
        movement = state.movement
        if not is_alive(entities, player.id):
            movement.dash_steps, movement.steps = 0, movement.steps + command.steps
            continue
        row = row_of(player.id)
        status = entities.statuses[row]
        if not start_attack(movement, status, rules.dashes, command.input, tick):
            command.input &= MOVE_MASK
        x, y = state.start_x, state.start_y = int64(entities.x[row]), int64(entities.y[row])
        is_forced = is_pushed(status, tick)
        for _ in range(1 if is_forced else command.steps):
            vx, vy = _velocity(rules, player, movement, status, command.input, x, y, tick)
            x, y = min(max(x + vx, 0), rules.max_x), min(max(y + vy, 0), rules.max_y)
            count_steps(movement, status, command.steps if is_forced else 1, tick)
        # The velocity of the next step is the best forecast for dead reckoning, even while the
        # player's inputs are late.
        vx, vy = _velocity(rules, player, movement, status, command.input, x, y, tick + 1)
        entities.x[row], entities.y[row], entities.vx[row], entities.vy[row] = x, y, vx, vy
        mark_changed(entities, row)
        traits = entities.traits[row]
        traits.holds_facing = is_pushed(status, tick + 1) or tick < state.aims_until
        if (vx or vy) and not traits.holds_facing:
            traits.facing = facing_of(vx, vy)


@helper
def _velocity(
    rules: WorldRules,
    player: Record,
    movement: Record,
    status: Record,
    packed: int,
    x: int,
    y: int,
    tick: int,
) -> tuple[int, int]:
    vx, vy = velocity_at(movement, status, packed, player.speed, tick)
    return slide(rules.walls, rules.tile, x, y, vx, vy) if rules.tile else (vx, vy)


@kernel
def move_monsters(
    rules: WorldRules, entities: Entities, moved_tick: int, part: Part
) -> tuple[int, int]:
    """Return how many changed position, and an upper bound on their speed in units per tick.

    A chunk that has not changed since the last call, on `moved_tick`, has none with a velocity.
    """
    thread_state = release_gil(part)
    moved, fastest_squared, frame = 0, 0, frame_to_record(rules, entities)
    for first in range(part.first, part.end, CHUNK_ROWS):
        end = min(first + CHUNK_ROWS, part.end)
        if entities.changed_ticks[chunk_of(first)] >= moved_tick:
            count, squared = _move_chunk(rules, entities, first, end)
            moved, fastest_squared = moved + count, max(fastest_squared, squared)
            if squared:
                mark_changed(entities, first)
        if frame != NO_FRAME:
            record_history(rules, entities, first, end, frame)
    acquire_gil(thread_state)
    return moved, int(math.sqrt(fastest_squared)) + 1


@inline
def _move_chunk(rules: WorldRules, entities: Entities, first: int, end: int) -> tuple[int, int]:
    """Return how many changed position, and the square of the top speed."""
    moved, fastest_squared, kinds = int32(0), int32(0), entities.fields[KIND]
    max_x, max_y = int32(rules.max_x), int32(rules.max_y)
    monster_kinds = int32(entities.counts[0].monster_kinds)
    for row in range(uint64(first), uint64(end)):
        x, y = entities.x[row], entities.y[row]
        is_monster = (kinds[row] >= 0) & (kinds[row] < monster_kinds)
        vx, vy = entities.vx[row] * is_monster, entities.vy[row] * is_monster
        fastest_squared = max(fastest_squared, int32(vx * vx + vy * vy))
        new_x = min(max(int32(x + vx), int32(0)), max_x)
        new_y = min(max(int32(y + vy), int32(0)), max_y)
        entities.x[row], entities.y[row] = new_x, new_y
        moved = int32(moved + ((new_x != x) | (new_y != y)))
    return int64(moved), int64(fastest_squared)
