"""Stuns and changes of speed. `netcode/replication/wire/movement.py` says how they stack.

A monster's velocity column always holds its true, scaled velocity. Its AI knows nothing of scales:
it gets its own velocity back just before it decides, and the result is scaled again.
"""

from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.movement import (
    FULL_SPEED,
    MAX_SPEED_EFFECTS,
    speed_scale_at,
)
from hordegrid.netcode.replication.wire.traits import facing_of
from hordegrid.server.horde.state import RUN_ROWS, HordeState
from hordegrid.server.state.entities import Entities, faces_velocity, is_alive, is_monster, row_of
from hordegrid.spatial.jit import Column, Record, helper, inline, int32, int64, kernel, uint64
from hordegrid.spatial.jit.prefetch import prefetch_record
from hordegrid.spatial.jit.scans import list_equal

STUN = -1
"""In place of a scale."""
_NEVER = 1 << 62


@kernel
def add_effects(
    entities: Entities, horde: HordeState, ids: Column, scales: Column, ticks: Column
) -> None:
    now = entities.counts[0].tick
    for at in range(len(ids)):
        row = row_of(ids[at])
        if is_alive(entities, ids[at]) and not entities.traits[row].is_untargetable:
            status = start_status(entities, horde, row)
            if scales[at] == STUN:
                status.stunned_until = max(status.stunned_until, now + ticks[at])
            else:
                _add_scale(status, scales[at], now + ticks[at], now)
            refresh(entities, horde, row)


@kernel
def clear_effects(entities: Entities, horde: HordeState, ids: Column) -> None:
    for entity in ids:
        row = row_of(entity)
        if is_alive(entities, entity) and entities.traits[row].has_status:
            entities.statuses[row].stunned_until = 0
            for effect in range(MAX_SPEED_EFFECTS):
                entities.statuses[row].scaled_until[effect] = 0
            refresh(entities, horde, row)


@kernel
def end_effects(entities: Entities, horde: HordeState) -> None:
    """Call this after movement."""
    tick, rows = entities.counts[0].tick, entities.counts[0].rows
    for first in range(0, rows, RUN_ROWS):
        due = horde.status_ticks[first : min(first + RUN_ROWS, rows)]
        for at in range(list_equal(due, int32(tick), horde.awake_rows)):
            if entities.traits[first + horde.awake_rows[at]].has_status:
                refresh(entities, horde, int64(first + horde.awake_rows[at]))


@kernel
def swap_velocities(
    entities: Entities, horde: HordeState, decision_ticks: int, have_decided: bool
) -> None:
    """Give the monsters that decide on this tick their own velocities, or afterwards scale them."""
    tick, rows = entities.counts[0].tick, entities.counts[0].rows
    stride, listed = decision_ticks * RUN_ROWS, horde.awake_rows
    for start in range(tick * RUN_ROWS % stride, rows, stride):
        count = 0
        for row in range(uint64(start), uint64(min(start + RUN_ROWS, rows))):
            listed[uint64(count)] = row
            count += entities.traits[row].has_status & ~entities.traits[row].is_stunned
        for at in range(count):
            prefetch_record(entities.statuses, int64(listed[at]))
        for at in range(count):
            row = uint64(listed[at])
            status = entities.statuses[row]
            if not is_monster(entities, row) or horde.ai[row].is_knocked_back:
                continue
            if have_decided:
                status.own_vx, status.own_vy = entities.vx[row], entities.vy[row]
                entities.vx[row], entities.vy[row] = _scaled(status, tick)
            else:
                entities.vx[row], entities.vy[row] = status.own_vx, status.own_vy


@inline
def start_status(entities: Entities, horde: HordeState, row: int) -> Record:
    """Return an entity's status, to change it. Call `refresh` afterwards."""
    status, traits = entities.statuses[row], entities.traits[row]
    if not traits.has_status:
        status.own_vx, status.own_vy = entities.vx[row], entities.vy[row]
        if horde.knockbacks[row].ticks:
            status.own_vx, status.own_vy = horde.knockbacks[row].vx, horde.knockbacks[row].vy
    traits.has_status = True
    return status


@helper
def refresh(entities: Entities, horde: HordeState, row: int) -> None:
    """Bring an entity's traits and velocity in line with its status, from the next tick on."""
    status, traits, tick = entities.statuses[row], entities.traits[row], entities.counts[0].tick + 1
    soonest = _sooner(_sooner(_NEVER, status.stunned_until, tick), status.pushed_until, tick)
    for effect in range(MAX_SPEED_EFFECTS):
        soonest = _sooner(soonest, status.scaled_until[effect], tick)
    horde.status_ticks[row] = int32(soonest)
    traits.has_status, traits.is_stunned = soonest != _NEVER, tick <= status.stunned_until
    if not is_monster(entities, row):
        return
    if horde.knockbacks[row].ticks:
        horde.knockbacks[row].vx, horde.knockbacks[row].vy = _scaled(status, tick)
        return
    if faces_velocity(entities, row):
        traits.facing = facing_of(entities.vx[row], entities.vy[row])
    entities.vx[row], entities.vy[row] = _scaled(status, tick)


@inline
def _sooner(soonest: int, until: int, tick: int) -> int:
    return min(soonest, until) if until >= tick else soonest


@inline
def _scaled(status: Record, tick: int) -> tuple[int, int]:
    scale = speed_scale_at(status, tick) / FULL_SPEED
    vx = min(max(round(status.own_vx * scale), -codec.MAX_SPEED), codec.MAX_SPEED)
    return vx, min(max(round(status.own_vy * scale), -codec.MAX_SPEED), codec.MAX_SPEED)


@inline
def _add_scale(status: Record, scale: int, until: int, now: int) -> None:
    """Take the place of an effect that can no longer matter, or else of a weaker one."""
    if until <= now or scale == FULL_SPEED:
        return
    chosen, least = -1, abs(scale - FULL_SPEED)
    for at in range(MAX_SPEED_EFFECTS):
        its_scale, its_until = int64(status.scales[at]), status.scaled_until[at]
        if _outlasts(its_scale, its_until, scale, until):
            return
        is_spent = its_until <= now or _outlasts(scale, until, its_scale, its_until)
        strength = -1 if is_spent else abs(its_scale - FULL_SPEED)
        if strength < least:
            chosen, least = at, strength
    if chosen >= 0:
        status.scales[chosen], status.scaled_until[chosen] = scale, until


@inline
def _outlasts(scale: int, until: int, other_scale: int, other_until: int) -> bool:
    """Say whether an effect is of the same sort as another, and no weaker or shorter."""
    is_stronger = scale <= other_scale < FULL_SPEED or scale >= other_scale > FULL_SPEED
    return is_stronger and until >= other_until
