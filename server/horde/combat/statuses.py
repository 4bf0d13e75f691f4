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
from hordegrid.server.state.change_ticks import mark_changed
from hordegrid.server.state.entities import Entities, faces_velocity, is_alive, is_monster, row_of
from hordegrid.spatial.jit import Column, Record, inline, int32, int64, kernel
from hordegrid.spatial.jit.scans import list_equal, ticks_to_next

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
    for run in range(-(-rows // RUN_ROWS)):
        if horde.run_status_ticks[run] != tick:
            continue
        ends = horde.status_ticks[run * RUN_ROWS : min((run + 1) * RUN_ROWS, rows)]
        for at in range(list_equal(ends, int32(tick), horde.awake_rows)):
            row = int64(run * RUN_ROWS + horde.awake_rows[at])
            if entities.traits[row].has_status:
                refresh(entities, horde, row)
        horde.run_status_ticks[run] = tick + ticks_to_next(ends, tick)


@inline
def unscale(entities: Entities, horde: HordeState, row: int) -> None:
    """Give a monster that is about to decide its own velocity, until `scale_decided`."""
    entities.vx[row], entities.vy[row] = _own_velocity(entities, row)
    horde.unscaled_rows[horde.counts[0].unscaled_rows] = row
    horde.counts[0].unscaled_rows += 1


@kernel
def scale_decided(entities: Entities, horde: HordeState) -> None:
    for row in horde.unscaled_rows[: horde.counts[0].unscaled_rows]:
        status = entities.statuses[row]
        status.own_vx, status.own_vy = entities.vx[row], entities.vy[row]
        entities.vx[row], entities.vy[row] = _scaled(status, entities.counts[0].tick)
    horde.counts[0].unscaled_rows = 0


@inline
def _own_velocity(entities: Entities, row: int) -> tuple[int, int]:
    """An idle wanderer may have bounced off a wall since it last decided."""
    status = entities.statuses[row]
    vx = -status.own_vx if status.own_vx * entities.vx[row] < 0 else status.own_vx
    return vx, -status.own_vy if status.own_vy * entities.vy[row] < 0 else status.own_vy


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


@inline
def refresh(entities: Entities, horde: HordeState, row: int) -> None:
    """Bring an entity's traits and velocity in line with its status, from the next tick on."""
    status, traits, tick = entities.statuses[row], entities.traits[row], entities.counts[0].tick + 1
    soonest = _sooner(_sooner(_NEVER, status.stunned_until, tick), status.pushed_until, tick)
    for effect in range(MAX_SPEED_EFFECTS):
        soonest = _sooner(soonest, status.scaled_until[effect], tick)
    horde.status_ticks[row], run = int32(soonest), row // RUN_ROWS
    horde.run_status_ticks[run] = _sooner(soonest, horde.run_status_ticks[run], tick)
    traits.has_status, traits.is_stunned = soonest != _NEVER, tick <= status.stunned_until
    if not is_monster(entities, row):
        return
    if horde.knockbacks[row].ticks:
        horde.knockbacks[row].vx, horde.knockbacks[row].vy = _scaled(status, tick)
        return
    if faces_velocity(entities, row):
        traits.facing = facing_of(entities.vx[row], entities.vy[row])
    status.own_vx, status.own_vy = _own_velocity(entities, row)
    entities.vx[row], entities.vy[row] = _scaled(status, tick)
    mark_changed(entities, row)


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
