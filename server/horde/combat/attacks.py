"""The players' attacks, which are judged with lag compensation."""

import math

from hordegrid.netcode.replication.wire import inputs
from hordegrid.netcode.replication.wire.inputs import MOVE_MASK, aim_of, attack_of, seen_tick_of
from hordegrid.server.horde.combat.bodies import Bodies, is_current, margin_at
from hordegrid.server.horde.combat.damage import strike
from hordegrid.server.horde.combat.knockback import knock_back
from hordegrid.server.horde.combat.shots import queue_shot
from hordegrid.server.horde.rules import NO_PROJECTILE, HordeRules
from hordegrid.server.horde.state import HordeState
from hordegrid.server.state.entities import NO_ROW, Entities, is_alive, is_monster, row_of
from hordegrid.server.state.lag_compensation import rewound_position
from hordegrid.server.state.teams import can_hurt
from hordegrid.spatial.grid.cursor import within_radius
from hordegrid.spatial.jit import Record, Records, helper, inline, int64, kernel, spliced
from hordegrid.spatial.paths.sight import is_line_open

_BUFFERED_REWIND_SPANS = 2
"""An attack that jitter brings early waits up to this many rewind spans for its cooldown."""


@kernel
def resolve_attacks(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    bodies: Bodies,
    players: Records,
    states: Records,
    commands: Records,
) -> None:
    """Carry out each attack that a player has asked for, once its cooldown allows."""
    tick, rewind_ticks = entities.counts[0].tick, rules.world.rewind_ticks
    for slot in range(len(players)):
        player, command = players[slot], commands[slot]
        if 0 <= attack_of(command.input) < len(rules.attacks):
            player.pending_attack, player.pending_attack_tick = command.input, tick
        command.input = command.input & MOVE_MASK
        number = attack_of(player.pending_attack)
        if number < 0:
            continue
        has_expired = tick - player.pending_attack_tick > _BUFFERED_REWIND_SPANS * rewind_ticks
        is_dash = rules.world.dashes[number].steps > 0  # Movement has checked its cooldown.
        if has_expired or not _can_attack(entities, player, states[slot], number):
            player.pending_attack = 0
        elif is_dash or tick >= player.ready_ticks[number]:
            _use(rules, entities, horde, bodies, player, states[slot], number)
            player.pending_attack = 0
            player.ready_ticks[number] = tick + rules.attacks[number].cooldown_ticks


@inline
def _can_attack(entities: Entities, player: Record, state: Record, number: int) -> bool:
    is_able = is_alive(entities, player.id) and not entities.traits[row_of(player.id)].is_stunned
    return bool(is_able and not state.movement.barred_attacks >> number & 1)


@spliced
def _use(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    bodies: Bodies,
    player: Record,
    state: Record,
    number: int,
) -> None:
    tick, attack, row = entities.counts[0].tick, rules.attacks[number], row_of(player.id)
    seen_tick = seen_tick_of(player.pending_attack, tick)
    seen_tick = min(max(seen_tick, tick - rules.world.rewind_ticks), tick)
    state.used_attack, state.used_attack_tick = number, tick
    state.aims_until = tick + rules.world.aim_hold_ticks
    traits = entities.traits[row]
    traits.facing, traits.holds_facing = inputs.aim_step_of(player.pending_attack), True
    if attack.has_shape:
        _hit_shape(rules, entities, horde, bodies, number, player, seen_tick)
    if attack.projectile != NO_PROJECTILE:
        start = int64(state.start_x), int64(state.start_y)
        aim, lag_ticks = inputs.fine_aim_of(player.pending_attack), tick - seen_tick
        queue_shot(rules, entities, horde, row, attack.projectile, number, start, aim, lag_ticks)


@inline
def _hit_shape(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    bodies: Bodies,
    number: int,
    player: Record,
    seen_tick: int,
) -> None:
    """Judge what is hit from where the attacker is, and where the others were when it aimed."""
    attack, source, now = rules.attacks[number], row_of(player.id), entities.counts[0].tick
    x, y = int64(entities.x[source]), int64(entities.y[source])
    aim_x, aim_y = aim_of(player.pending_attack)
    nearest, nearest_squared = int64(NO_ROW), attack.range**2 + 1
    walls, tile = rules.world.walls, rules.world.tile
    for which in range(len(bodies.indexes) if attack.hits_foes else 1):
        index = bodies.indexes[which]
        margin = margin_at(bodies, which, seen_tick, now, rules.world.frame_ticks)
        for at in within_radius(index, x, y, attack.range + margin):
            row = row_of(index.ids[at])
            if not _is_victim(rules, entities, horde, attack, source, which, index.ids[at]):
                continue
            seen_x, seen_y = rewound_position(rules.world, entities, row, seen_tick)
            dx, dy = seen_x - x, seen_y - y
            squared, ahead = dx * dx + dy * dy, dx * aim_x + dy * aim_y
            if squared > attack.range**2 or ahead < attack.least_cosine * math.sqrt(squared):
                continue
            if tile and not is_line_open(walls, tile, x, y, seen_x, seen_y):
                continue
            if not attack.is_melee:
                _hit(rules, entities, horde, number, player, row)
            elif (squared, entities.id[row]) < (nearest_squared, entities.id[nearest]):
                nearest, nearest_squared = row, squared
    if nearest != NO_ROW:
        _hit(rules, entities, horde, number, player, nearest)


@inline
def _is_victim(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    attack: Record,
    source: int,
    which: int,
    entity: int,
) -> bool:
    """An attack on monsters spares only the attacker's own team, unless that is its own foe."""
    row, team = row_of(entity), entities.traits[source].team
    is_foe = can_hurt(rules.world.hostility, entities, team, row)
    if attack.hits_foes:
        return is_foe and row != source and is_current(entities, horde, which, entity)
    is_stranger = entities.traits[row].team != team and not entities.traits[row].is_untargetable
    return bool(
        entities.id[row] == entity and is_monster(entities, row) and (is_foe or is_stranger)
    )


@helper
def _hit(
    rules: HordeRules, entities: Entities, horde: HordeState, number: int, player: Record, row: int
) -> None:
    attack = rules.attacks[number]
    strike(rules, entities, horde, row, attack.damage, player.id, number)
    if attack.knockback:
        source = row_of(player.id)
        dx = float(entities.x[row] - entities.x[source])
        dy = float(entities.y[row] - entities.y[source])
        if dx == 0 and dy == 0:
            dx, dy = aim_of(player.pending_attack)
        scale = attack.knockback / math.sqrt(dx * dx + dy * dy)
        knock_back(entities, horde, row, dx * scale, dy * scale, attack.knockback_ticks)
