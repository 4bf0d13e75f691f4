"""Knockback: for a few ticks it replaces an entity's velocity, and AI or inputs stand aside."""

from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.traits import facing_of
from hordegrid.server.horde.combat.statuses import refresh, start_status
from hordegrid.server.horde.state import HordeState
from hordegrid.server.state.change_ticks import mark_changed
from hordegrid.server.state.entities import (
    KIND,
    PLAYER_KIND,
    Entities,
    faces_velocity,
    is_alive,
    is_monster,
    row_of,
)
from hordegrid.spatial.jit import Column, helper, inline, kernel


@helper
def knock_back(
    entities: Entities, horde: HordeState, row: int, dx: float, dy: float, ticks: int
) -> None:
    """Move an entity by this much over the coming ticks. A later knockback replaces an earlier."""
    vx = min(max(round(dx / ticks), -codec.MAX_SPEED), codec.MAX_SPEED)
    vy = min(max(round(dy / ticks), -codec.MAX_SPEED), codec.MAX_SPEED)
    traits = entities.traits[row]
    if faces_velocity(entities, row):
        traits.facing = facing_of(entities.vx[row], entities.vy[row])
    traits.holds_facing = True
    if is_monster(entities, row):
        _take_over_monster(entities, horde, row, ticks)
    else:
        status = start_status(entities, horde, row)
        status.pushed_until, status.push_vx, status.push_vy = (
            entities.counts[0].tick + ticks,
            vx,
            vy,
        )
        refresh(entities, horde, row)
    entities.vx[row], entities.vy[row] = vx, vy
    mark_changed(entities, row)


@inline
def _take_over_monster(entities: Entities, horde: HordeState, row: int, ticks: int) -> None:
    knockback, counts = horde.knockbacks[row], horde.counts[0]
    if not knockback.ticks:
        knockback.vx, knockback.vy = entities.vx[row], entities.vy[row]
    if not horde.ai[row].is_knocked_back:
        horde.ai[row].is_knocked_back = True
        horde.knocked_back_rows[counts.knocked_back_rows] = row
        counts.knocked_back_rows += 1
    knockback.ticks = ticks


@kernel
def knock_back_all(
    entities: Entities,
    horde: HordeState,
    ids: Column,
    offsets: Column,
    ticks: int,
    moves_players: bool,
) -> None:
    for index in range(len(ids)):
        row = row_of(ids[index])
        if is_alive(entities, ids[index]) and (
            is_monster(entities, row)
            or (moves_players and entities.fields[KIND, row] == PLAYER_KIND)
        ):
            knock_back(entities, horde, row, offsets[index, 0], offsets[index, 1], ticks)


@kernel
def count_down(entities: Entities, horde: HordeState) -> None:
    """Call this after movement. A monster whose knockback ends gets its own velocity back."""
    counts, kept = horde.counts[0], 0
    for index in range(counts.knocked_back_rows):
        row = horde.knocked_back_rows[index]
        knockback = horde.knockbacks[row]
        if knockback.ticks == 1:
            entities.vx[row], entities.vy[row] = knockback.vx, knockback.vy
            entities.traits[row].holds_facing = False
            mark_changed(entities, row)
        knockback.ticks = max(knockback.ticks - 1, 0)
        horde.ai[row].is_knocked_back = knockback.ticks > 0
        horde.knocked_back_rows[kept] = row
        kept += knockback.ticks > 0
    counts.knocked_back_rows = kept
