"""Dead reckoning: extrapolates a replica's entities to a tick, with optional error smoothing."""

import math
from typing import NamedTuple

from hordegrid.netcode.replication.receive.replica import (
    GONE,
    SCAN_SLOTS,
    Replica,
    is_top_layer,
    position_at,
    scan_selected,
    select_all,
    selected_slot,
)
from hordegrid.netcode.replication.wire import codec, traits
from hordegrid.netcode.replication.wire.grid import Geometry
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column, Record, inline, kernel, uint64

SMOOTHING_S = 0.15
"""A correction is spread over this long, so that nothing jumps."""
SNAP_DISTANCE_UNITS = 8 * UNITS_PER_M
"""A longer correction is shown at once."""


class EntityColumns(NamedTuple):
    id: Column
    x: Column  # metres
    y: Column
    fields: Column  # [word, entity]
    facing: Column  # radians
    team: Column
    is_hidden: Column
    is_stunned: Column


@inline
def _remaining_share(geometry: Geometry, offset: Record, tick: float) -> float:
    return float(min(max(1 - (tick - offset.tick) / (SMOOTHING_S * geometry.tick_rate), 0.0), 1.0))


@inline
def set_smoothing_offset(
    geometry: Geometry, offset: Record, entity: Record, entry: Record, tick: float
) -> None:
    """Before a new record replaces the old, store how far from it the entity is being drawn."""
    share = _remaining_share(geometry, offset, tick)
    old_x, old_y = position_at(geometry, entity, tick)
    new_x, new_y = position_at(geometry, entry, tick)
    dx, dy = old_x + offset.x * share - new_x, old_y + offset.y * share - new_y
    if entity.state == GONE or dx * dx + dy * dy > SNAP_DISTANCE_UNITS**2:
        dx = dy = 0.0
    offset.x, offset.y, offset.tick = dx, dy, tick


@kernel
def extrapolate(
    geometry: Geometry, replica: Replica, tick: float, smoothed: bool, out: EntityColumns
) -> int:
    """Fill `out` with the entities that the user can see. Return how many there are."""
    count = 0
    select_all(replica.scan[0])
    for first in range(0, replica.state[0].entities_used, SCAN_SLOTS):
        listed = scan_selected(replica, first)
        for at in range(listed):
            slot, row = selected_slot(replica, at, listed), uint64(count)
            entity = replica.entities[slot]
            if not is_top_layer(entity):
                continue
            x, y = position_at(geometry, entity, tick)
            if smoothed and len(replica.smoothing_offsets):
                offset = replica.smoothing_offsets[slot]
                share = _remaining_share(geometry, offset, tick)
                x, y = x + offset.x * share, y + offset.y * share
            out.id[row] = entity.key & codec.MAX_ID
            out.x[row], out.y[row] = x / UNITS_PER_M, y / UNITS_PER_M
            for field in range(len(out.fields)):
                out.fields[field, row] = replica.fields[slot, field]
            _unpack_traits(entity, replica.fields[slot], out, row)
            count += 1
    return count


@inline
def _unpack_traits(entity: Record, words: Column, out: EntityColumns, row: int) -> None:
    kind, word = words[0], words[len(words) - 1]
    team, facing = word & traits.PART_MASK, word >> traits.FACING_SHIFT & traits.PART_MASK
    if facing:
        facing -= 1
    else:
        is_moving = entity.vx | entity.vy
        facing = traits.facing_of(entity.vx, entity.vy) if is_moving else entity.last_facing
    out.facing[row] = facing * (math.tau / traits.FACINGS)
    out.team[row] = team - 1 if team else traits.default_team(kind)
    out.is_hidden[row], out.is_stunned[row] = word & traits.IS_HIDDEN, word & traits.IS_STUNNED
