"""Dead reckoning: each entity has one trajectory, which is renewed only when it drifts off it.

Every broadcast, `renew_records` gives a new record to each entity that has drifted, migrated or
changed. It writes only to its own rows, so it runs on any number of threads. The records stand
still between broadcasts, so every client's send pass sees the same version.

The scan waits for memory, so it reads only what may have changed since the last one.
"""

import numpy as np

from hordegrid.netcode.replication.publish.record_table import RecordTable
from hordegrid.netcode.replication.publish.world_columns import (
    BATCH_ROWS,
    CHUNK_ROWS,
    CHUNK_SHIFT,
    NO_ENTITY,
    RowAudiences,
    WorldColumns,
)
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import Geometry, quantum_shift
from hordegrid.netcode.replication.wire.packed_entries import COARSE_BITS, is_short_velocity
from hordegrid.spatial.jit import Record, Records, helper, inline, int32, int64, kernel, uint64
from hordegrid.spatial.jit.intrinsics import lowest_bit, matches_in_64
from hordegrid.spatial.jit.prefetch import prefetch, prefetch_record
from hordegrid.spatial.jit.threads import Part, acquire_gil, release_gil

# The bits of `is_due`
_DRIFTED = 1
NEEDS_CELL = 2  # its cell has split or merged
EDITED = 4  # it has another id or field

_COARSE_STEPS_PER_TOLERANCE = 4
"""A moving entity's position is rounded for a short record if the tolerance is this much wider."""


@kernel
def renew_records(
    geometry: Geometry,
    table: RecordTable,
    world: WorldColumns,
    audiences: RowAudiences,
    version: int,
    tolerance: int,
    scanned_tick: int,
    part: Part,
) -> int:
    """List the renewals from `table.renewals[part.first]` on, and return how many they are.

    It goes through the rows in batches, and renews those found due in one after marking the next.
    Their columns are still in the cache then, and their records have had time to arrive.
    """
    thread_state = release_gil(part)
    has_audiences = len(audiences.audience) > 0
    listed = renewed = part.first
    tick = version * geometry.period_ticks
    coarse_step = 1 << quantum_shift(geometry) + COARSE_BITS
    coarse_bits = COARSE_BITS * (_COARSE_STEPS_PER_TOLERANCE * coarse_step <= tolerance)
    for first in range(part.first, part.end, BATCH_ROWS):
        end = min(first + BATCH_ROWS, part.end)
        if has_audiences:
            if not audiences.is_batch_used[first // BATCH_ROWS]:
                continue
            _mark_new_audiences(table, audiences, first, end)
        _mark_due(table, world, first, end, tick, tolerance, scanned_tick)
        earlier, renewed = table.renewals[renewed:listed], listed
        listed += _list_due(table, world, first, end, table.renewals[listed:])
        _renew_all(geometry, table, world, audiences, earlier, version, coarse_bits)
    last = table.renewals[renewed:listed]
    _renew_all(geometry, table, world, audiences, last, version, coarse_bits)
    acquire_gil(thread_state)
    return listed - part.first


@helper
def _mark_due(
    table: RecordTable,
    world: WorldColumns,
    first_row: int,
    end_row: int,
    tick: int,
    tolerance: int,
    scanned_tick: int,
) -> None:
    """Mark every row that needs a new record."""
    is_tracked = len(world.changed_ticks) > 0
    for first in range(first_row, end_row, CHUNK_ROWS):
        chunk, end = uint64(first >> CHUNK_SHIFT), min(first + CHUNK_ROWS, end_row)
        if not (is_tracked and world.edited_ticks[chunk] < scanned_tick):
            _mark_edited(table, world, first, end)
        if not (
            is_tracked and world.changed_ticks[chunk] < scanned_tick and table.is_dormant[chunk]
        ):
            table.is_dormant[chunk] = not _mark_drifted(table, world, first, end, tick, tolerance)


@inline
def _mark_edited(table: RecordTable, world: WorldColumns, first: int, end: int) -> None:
    for row in range(uint64(first), uint64(end)):
        table.is_due[row] |= EDITED * (world.id[row] != table.id[row])
    for field in range(len(table.defaults)):
        now, then = world.fields[field], table.fields[field]
        for row in range(uint64(first), uint64(end)):
            table.is_due[row] |= EDITED * (now[row] != then[row])


@inline
def _mark_drifted(
    table: RecordTable, world: WorldColumns, first: int, end: int, tick: int, tolerance: int
) -> bool:
    """Return whether any of these records has a velocity. The loop vectorises."""
    limit, has_velocity = np.float32(tolerance) * np.float32(tolerance), False
    for row in range(uint64(first), uint64(end)):
        x, y, vx, vy = world.x[row], world.y[row], table.vx[row], table.vy[row]
        dx = np.float32(int32(x - table.x_at_zero[row] - vx * int32(tick)))
        dy = np.float32(int32(y - table.y_at_zero[row] - vy * int32(tick)))
        outside = int32((x - table.cell_x[row]) | (y - table.cell_y[row]))
        has_record = table.cell_shift[row] != 0
        moved = (dx * dx + dy * dy > limit) | (outside >> table.cell_shift[row] != 0)
        table.is_due[row] |= _DRIFTED * (moved & has_record)
        has_velocity |= ((vx | vy) != 0) & has_record
    return has_velocity


@inline
def _mark_new_audiences(table: RecordTable, audiences: RowAudiences, first: int, end: int) -> None:
    for row in range(uint64(first), uint64(end)):
        table.is_due[row] |= EDITED * (audiences.audience[row] != table.audience[row])


@inline
def _list_due(
    table: RecordTable, world: WorldColumns, first: int, end: int, renewals: Records
) -> int:
    count, whole_end = 0, end - (end - first) % 64
    for start in range(first, whole_end, 64):
        due = ~matches_in_64(table.is_due, start, 0)
        while due:
            renewals[uint64(count)].row = start + lowest_bit(due)
            due, count = due & due - 1, count + 1
    for row in range(whole_end, end):
        renewals[uint64(count)].row = row
        count += table.is_due[row] != 0
    for at in range(count):
        prefetch_record(table.records, int64(renewals[at].row))
        prefetch(world.vx, renewals[at].row)
        prefetch(world.vy, renewals[at].row)
    return count


@helper
def _renew_all(
    geometry: Geometry,
    table: RecordTable,
    world: WorldColumns,
    audiences: RowAudiences,
    renewals: Records,
    version: int,
    coarse_bits: int,
) -> None:
    for at in range(len(renewals)):
        _renew(geometry, table, world, audiences, renewals[at], version, coarse_bits)


@inline
def _renew(
    geometry: Geometry,
    table: RecordTable,
    world: WorldColumns,
    audiences: RowAudiences,
    renewal: Record,
    version: int,
    coarse_bits: int,
) -> None:
    row = uint64(renewal.row)
    record, is_edited = table.records[row], table.is_due[row] & EDITED
    entity = world.id[row] if is_edited else record.id
    renewal.old_id, renewal.old_cell, renewal.old_hash = record.id, record.cell, record.hash
    renewal.removal_reason, renewal.is_same = record.removal_reason, entity == record.id
    if len(audiences.audience):
        renewal.removal_reason = audiences.removal_reason[row]
        renewal.is_same &= audiences.audience[row] == table.audience[row]
        table.audience[row] = audiences.audience[row]
    outside = (world.x[row] - table.cell_x[row]) | (world.y[row] - table.cell_y[row])
    is_inside = outside >> table.cell_shift[row] == 0 and not table.is_due[row] & NEEDS_CELL
    renewal.stays = renewal.is_same and is_inside and entity != NO_ENTITY
    table.is_due[row], table.is_dormant[row >> uint64(CHUNK_SHIFT)] = 0, False

    renewal.id = entity
    if is_edited:
        table.id[row], record.id, record.has_fields = entity, entity, False
        for field in range(len(table.defaults)):
            table.fields[field, row] = world.fields[field, row]
            record.has_fields |= world.fields[field, row] != table.defaults[field]
    if entity != NO_ENTITY:
        _write_trajectory(geometry, table, world, row, version, coarse_bits)
    renewal.hash, renewal.has_fields = record.hash, record.has_fields


@inline
def _write_trajectory(
    geometry: Geometry,
    table: RecordTable,
    world: WorldColumns,
    row: int,
    version: int,
    coarse_bits: int,
) -> None:
    record, tick = table.records[row], version * geometry.period_ticks
    vx = min(max(world.vx[row], -codec.MAX_SPEED), codec.MAX_SPEED)
    vy = min(max(world.vy[row], -codec.MAX_SPEED), codec.MAX_SPEED)
    dropped_bits = coarse_bits * is_short_velocity(vx, vy)
    record.version, record.vx, record.vy = version, vx, vy
    record.x = _quantise(geometry, world.x[row], geometry.origin_x, geometry.columns, dropped_bits)
    record.y = _quantise(geometry, world.y[row], geometry.origin_y, geometry.rows, dropped_bits)
    record.removal_reason = codec.DESPAWNED
    partial_hash = codec.trajectory_hash(record.id, version, record.x, record.y, vx, vy)
    words = table.fields[:, row] if record.has_fields else table.defaults
    record.hash = codec.fold_fields(partial_hash, words, table.defaults)
    table.vx[row], table.vy[row] = vx, vy
    table.x_at_zero[row] = record.x - vx * tick
    table.y_at_zero[row] = record.y - vy * tick


@inline
def _quantise(geometry: Geometry, position: int, origin: int, roots: int, dropped_bits: int) -> int:
    """Return the middle of one of the wire's steps, in the same cell as the position."""
    shift = quantum_shift(geometry)
    step = min(max(position - origin, 0), (roots << geometry.root_shift) - 1) >> shift
    step = step >> dropped_bits << dropped_bits | 1 << dropped_bits >> 1
    return origin + (step << shift) + (1 << shift >> 1)
