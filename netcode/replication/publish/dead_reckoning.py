"""Dead reckoning: each entity has one trajectory, which is renewed only when it drifts off it.

Every broadcast, `publish_changes` gives a new record to each entity that has drifted, migrated or
changed, and adds it to its cell's delta while it is still in the cache. The records stand still
between broadcasts, so every client's send pass sees the same version.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish import cells, encoder, members
from hordegrid.netcode.replication.publish.cells import COST_DECAY, NONE, Tree
from hordegrid.netcode.replication.publish.encoder import BlockArena
from hordegrid.netcode.replication.publish.world_columns import (
    BATCH_ROWS,
    EMITTED,
    HIT,
    NO_ATTACK,
    NO_ENTITY,
    RowAudiences,
    WorldColumns,
)
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import PUBLIC, Geometry, quantum_shift, root_count
from hordegrid.spatial.jit import (
    Column,
    Record,
    Records,
    helper,
    inline,
    int32,
    int64,
    kernel,
    layout,
    records,
    uint64,
)
from hordegrid.spatial.jit.arrays import copy_into
from hordegrid.spatial.jit.prefetch import prefetch_record

_TYPICAL_RECORD_BYTES = 10
_TYPICAL_EVENT_BYTES = 6
_TYPICAL_FIELDS_BYTES = 3
_TYPICAL_BLOCK_BYTES = 10

# All that the encoder needs lies here, in one place.
RECORD = layout(
    id="i8",
    version="i8",
    x="i4",
    y="i4",
    vx="i2",
    vy="i2",
    has_fields="?",
    removal_reason="u1",  # why the entity left the world, once it has
    cell="i4",
    member_index="i4",  # see members.py
    hash="u4",
)
CHANGE = layout(id="i8", row="i4", is_record="?")
"""A record or a removal in a delta. Only audits read these."""
MAX_HITS, MAX_EMITTED = 1 << 16, 1 << 14
"""In one broadcast. Any more are counted, and not sent."""
_COUNTS = layout(
    changes="i8", deltas="i8", hits="i8", hits_dropped="i8", emitted="i8", names_attacks="?"
)


class RecordTable(NamedTuple):
    """By row. What every broadcast scans lies in columns; the rest is in `records`."""

    id: Column
    x_at_zero: Column  # the trajectory traced back to tick 0, modulo 2**32
    y_at_zero: Column
    vx: Column
    vy: Column
    cell_x: Column
    cell_y: Column
    cell_shift: Column
    audience: Column
    fields: Column
    is_due: Column
    due_rows: Column  # of the current batch
    records: Records
    member_lists: Column  # see members.py
    listed_rows: Column  # of one cell
    changes: Records  # this broadcast's
    changed_cells: Column  # by change
    delta_cells: Column  # the cells that have a delta in this broadcast
    hits: Records  # since the last broadcast
    emitted: Records  # likewise
    counts: Records
    defaults: Column


class PublisherState(NamedTuple):
    geometry: Geometry
    tree: Tree
    table: RecordTable
    deltas: BlockArena


def new_record_table(
    rows: int, cell_count: int, defaults: Column, old: RecordTable | None = None
) -> RecordTable:
    """Return a table of `rows` rows that holds all that `old` did."""
    new = RecordTable(
        id=np.full(rows, NO_ENTITY, np.int64),
        x_at_zero=np.zeros(rows, np.int32),
        y_at_zero=np.zeros(rows, np.int32),
        vx=np.zeros(rows, np.int16),
        vy=np.zeros(rows, np.int16),
        cell_x=np.zeros(rows, np.int32),
        cell_y=np.zeros(rows, np.int32),
        cell_shift=np.zeros(rows, np.uint8),
        audience=np.zeros(rows, np.int32),
        fields=np.zeros((len(defaults), rows), np.int32),
        is_due=np.zeros(rows, np.bool_),
        due_rows=np.zeros(BATCH_ROWS, np.int32),
        records=records(rows, RECORD),
        member_lists=members.new_member_lists(rows, cell_count),
        listed_rows=np.zeros(rows, np.int32),
        changes=records(2 * rows, CHANGE),  # a row gives a removal and a record at most
        changed_cells=np.zeros(2 * rows, np.int32),
        delta_cells=np.zeros(cell_count, np.int32),
        hits=records(MAX_HITS, HIT),
        emitted=records(MAX_EMITTED, EMITTED),
        counts=records(1, _COUNTS),
        defaults=defaults.copy(),
    )
    new.records["id"] = NO_ENTITY
    if old is not None:
        new.fields[len(old.fields) :] = defaults[len(old.fields) :, None]
        for target, column in zip(new, old, strict=True):
            copy_into(target[: len(column)], column)
    return new


@kernel
def queue_events(table: RecordTable, removals: Records, hits: Records) -> None:
    """Remember who was hit and why entities left, until the next broadcast reports it."""
    counts = table.counts[0]
    kept = min(len(hits), MAX_HITS - counts.hits)
    for index in range(kept):
        table.hits[counts.hits + index] = hits[index]
    counts.hits += kept
    counts.hits_dropped += len(hits) - kept
    for index in range(len(removals)):
        removal = removals[index]
        if table.id[removal.row] == removal.id:
            table.records[removal.row].removal_reason = removal.reason


@kernel
def publish_changes(
    state: PublisherState,
    world: WorldColumns,
    audiences: RowAudiences,
    rows: int,
    version: int,
    tolerance: int,
) -> int:
    """Renew every record that is due, and encode the deltas. Return how many were renewed.

    It goes through the rows in batches, so that those found due are still in the cache.
    """
    geometry, table = state.geometry, state.table
    table.counts[0].changes = table.counts[0].deltas = state.deltas.fill[0] = 0
    has_audiences = len(audiences.audience) > 0
    _publish_hits(state, version)
    _publish_emitted(state, version)
    _merge_sparse_cells(geometry, state.tree, table, version)
    count = 0
    for first in range(0, rows, BATCH_ROWS):
        end = min(first + BATCH_ROWS, rows)
        if has_audiences:
            if not audiences.is_batch_used[first // BATCH_ROWS]:
                continue
            _mark_new_audiences(table, audiences, first, end)
        _mark_due(table, world, first, end, version * geometry.period_ticks, tolerance)
        for at in range(_list_due(table, first, end)):
            count += _publish_row(state, world, audiences, uint64(table.due_rows[at]), version)
    if has_audiences:
        _publish_hits(state, version)  # on those that have only now appeared to their audience
        cells.free_idle_secret_roots(geometry, state.tree, version)
    table.counts[0].hits = 0
    _finish_deltas(state)
    return count


@inline
def _finish_deltas(state: PublisherState) -> None:
    for at in range(state.table.counts[0].deltas):
        cell = state.tree.cells[state.table.delta_cells[at]]
        encoder.finish(state.deltas, cell, cell.delta)


@helper
def _mark_due(
    table: RecordTable, world: WorldColumns, first: int, end: int, tick: int, tolerance: int
) -> None:
    """Mark every row that needs a new record. The loops vectorise."""
    is_due = table.is_due
    limit = np.float32(tolerance) * np.float32(tolerance)
    for row in range(uint64(first), uint64(end)):
        x, y = world.x[row], world.y[row]
        dx = np.float32(int32(x - table.x_at_zero[row] - table.vx[row] * int32(tick)))
        dy = np.float32(int32(y - table.y_at_zero[row] - table.vy[row] * int32(tick)))
        outside = int32((x - table.cell_x[row]) | (y - table.cell_y[row]))
        moved = (dx * dx + dy * dy > limit) | (outside >> table.cell_shift[row] != 0)
        is_due[row] |= (world.id[row] != table.id[row]) | (moved & (world.id[row] != NO_ENTITY))
    for field in range(len(table.defaults)):
        now, then = world.fields[field], table.fields[field]
        for row in range(uint64(first), uint64(end)):
            is_due[row] |= now[row] != then[row]


@inline
def _mark_new_audiences(table: RecordTable, audiences: RowAudiences, first: int, end: int) -> None:
    for row in range(uint64(first), uint64(end)):
        table.is_due[row] |= audiences.audience[row] != table.audience[row]


@inline
def _list_due(table: RecordTable, first: int, end: int) -> int:
    count = 0
    for row in range(uint64(first), uint64(end)):
        table.due_rows[uint64(count)] = row
        count += table.is_due[row]
    for at in range(count):
        prefetch_record(table.records, int64(table.due_rows[at]))
    return count


@helper
def _publish_hits(state: PublisherState, version: int) -> None:
    """Put each hit in the cell where clients last saw its victim, so a fatal one is seen too.

    Those whose victims have no record yet are kept.
    """
    table, counts = state.table, state.table.counts[0]
    hits, counts.hits = table.hits[: counts.hits], 0
    for index in range(len(hits)):
        prefetch_record(table.records, int64(hits[index].row))
    for index in range(len(hits)):
        hit = hits[index]
        record = table.records[hit.row]
        is_shown = hit.audience == PUBLIC or hit.audience == table.audience[hit.row]
        if record.id != hit.id or not is_shown:
            hits[counts.hits] = hit
            counts.hits += 1
        elif _note_change(state, int64(record.cell), int64(_TYPICAL_EVENT_BYTES), version):
            hit.attack = hit.attack if counts.names_attacks else NO_ATTACK
            encoder.add_hit(state.deltas, state.tree.cells[record.cell], hit)


@helper
def _publish_emitted(state: PublisherState, version: int) -> None:
    """Call this before any cell splits, because new quarters have no subscribers yet."""
    geometry, tree, counts = state.geometry, state.tree, state.table.counts[0]
    for number in range(counts.emitted):
        event = state.table.emitted[number]
        index = cells.root_at(geometry, event.x, event.y)
        if event.audience != PUBLIC:
            index = cells.secret_root(geometry, tree, index, int64(event.audience), version)
        while index != NONE and tree.cells[index].is_split:
            index = cells.quarter_at(tree.cells[index], event.x, event.y)
        size_bytes = _TYPICAL_EVENT_BYTES + int64(event.name_bytes)
        if index != NONE and _note_change(state, index, size_bytes, version):
            encoder.add_emitted(geometry, state.deltas, tree.cells[index], event)
    counts.emitted = 0


@inline
def _publish_row(
    state: PublisherState, world: WorldColumns, audiences: RowAudiences, row: int, version: int
) -> int:
    geometry, tree, table = state.geometry, state.tree, state.table
    record, entity = table.records[row], world.id[row]
    is_same, audience = entity == table.id[row], int64(PUBLIC)
    if len(audiences.audience):
        audience, record.removal_reason = audiences.audience[row], audiences.removal_reason[row]
        is_same &= audience == table.audience[row]
        table.audience[row] = audience
    cell_index = int64(NONE)
    if entity != NO_ENTITY:
        x, y = world.x[row], world.y[row]
        cell_index = _cell_for(geometry, tree, table, audience, x, y, version)
        if cell_index == NONE:  # It stays due, until a cell is free for it.
            entity, is_same = NO_ENTITY, False
    stays = is_same and cell_index == record.cell
    if table.id[row] != NO_ENTITY:
        old_cell = tree.cells[record.cell]
        old_cell.checksum -= record.hash
        if not stays:
            code = int64(record.removal_reason)
            if is_same:
                code = codec.MIGRATED + codec.zigzag(tree.cells[cell_index].key - old_cell.key)
            if _note_change(state, int64(record.cell), int64(_TYPICAL_EVENT_BYTES), version):
                encoder.add_event(state.deltas, old_cell, record.id, code)
                _list_change(table, row, int64(record.cell), False)
            moved_row = members.remove(table.member_lists, old_cell, int64(record.member_index))
            table.records[moved_row].member_index = record.member_index

    table.id[row] = record.id = entity
    record.has_fields = False
    for field in range(len(table.defaults)):
        table.fields[field, row] = world.fields[field, row]
        record.has_fields |= world.fields[field, row] != table.defaults[field]
    table.is_due[row] = False
    if entity == NO_ENTITY:
        return 0
    cell = tree.cells[cell_index]
    if not stays:
        _join_cell(table, cell, cell_index, row)
    _write_record(geometry, table, world, cell, row, version)
    cell.checksum += record.hash
    size_bytes = _TYPICAL_RECORD_BYTES + _TYPICAL_FIELDS_BYTES * record.has_fields
    if _note_change(state, cell_index, size_bytes, version):
        fields = table.fields[:, row], table.defaults
        encoder.add_record(geometry, state.deltas, cell, cell.delta, record, *fields)
        _list_change(table, row, cell_index, True)
    return 1


@inline
def _write_record(
    geometry: Geometry,
    table: RecordTable,
    world: WorldColumns,
    cell: Record,
    row: int,
    version: int,
) -> None:
    record, tick = table.records[row], version * geometry.period_ticks
    vx = min(max(world.vx[row], -codec.MAX_SPEED), codec.MAX_SPEED)
    vy = min(max(world.vy[row], -codec.MAX_SPEED), codec.MAX_SPEED)
    record.version, record.vx, record.vy = version, vx, vy
    record.x = _quantise(geometry, world.x[row], cell.x, cell.shift)
    record.y = _quantise(geometry, world.y[row], cell.y, cell.shift)
    record.removal_reason = codec.DESPAWNED
    partial_hash = codec.trajectory_hash(world.id[row], version, record.x, record.y, vx, vy)
    record.hash = codec.fold_fields(partial_hash, table.fields[:, row], table.defaults)
    table.vx[row], table.vy[row] = vx, vy
    table.x_at_zero[row] = record.x - vx * tick
    table.y_at_zero[row] = record.y - vy * tick


@inline
def _quantise(geometry: Geometry, position: int, corner: int, shift: int) -> int:
    """Return the middle of the wire's step that holds a position, so it stays in its cell."""
    step = quantum_shift(geometry)
    offset = min(max(position - corner, 0), (1 << shift) - 1)
    return corner + (offset >> step << step) + (1 << step >> 1)


@inline
def _cell_for(
    geometry: Geometry, tree: Tree, table: RecordTable, audience: int, x: int, y: int, version: int
) -> int:
    index = cells.root_at(geometry, x, y)
    if audience != PUBLIC:
        index = cells.secret_root(geometry, tree, index, audience, version)
    while index != NONE:
        cell = tree.cells[index]
        if not cell.is_split:
            if not (
                cells.is_crowded(geometry, cell) and cells.split(geometry, tree, index, version)
            ):
                return index
            _mark_members_due(table, cell)
        index = cells.quarter_at(cell, x, y)
    return index


@helper
def _merge_sparse_cells(geometry: Geometry, tree: Tree, table: RecordTable, version: int) -> None:
    for quad in range(tree.pool[0].used):
        first = root_count(geometry) + 4 * quad
        if tree.cells[first].key == NONE or tree.cells[first].parent == NONE:
            continue
        if cells.should_merge(tree, first, version):
            parent = tree.cells[tree.cells[first].parent]
            parent.is_split = False
            parent.merged_version = version
            for index in range(first, first + 4):
                _mark_members_due(table, tree.cells[index])
        cells.free_if_unused(geometry, tree, first, version)


@helper
def _mark_members_due(table: RecordTable, cell: Record) -> None:
    for at in range(members.list_rows(table.member_lists, cell, table.listed_rows)):
        table.is_due[table.listed_rows[at]] = True


@inline
def _note_change(state: PublisherState, cell_index: int, size_bytes: int, version: int) -> bool:
    """Add to a cell's cost. Return whether to encode the change: only subscribers need deltas."""
    cell = state.tree.cells[uint64(cell_index)]
    if cell.changed_version != version:
        if cell.subscribed_version == version - 1:
            flags = codec.DELTA | encoder.gap_flags(version - cell.changed_version)
            encoder.begin(state.deltas, cell, cell.delta, flags, version)
            counts = state.table.counts[0]
            state.table.delta_cells[counts.deltas] = cell_index
            counts.deltas += 1
        cell.cost = cells.cost_of(cell, version)
        cell.changed_version = version
        size_bytes += _TYPICAL_BLOCK_BYTES
    cell.cost += size_bytes * (1 - COST_DECAY)
    return bool(cell.delta.version == version)


@inline
def _list_change(table: RecordTable, row: int, cell: int, is_record: bool) -> None:
    at = uint64(table.counts[0].changes)
    table.changed_cells[at] = cell
    change = table.changes[at]
    change.id, change.row, change.is_record = table.id[row], row, is_record
    table.counts[0].changes += 1


@inline
def _join_cell(table: RecordTable, cell: Record, index: int, row: int) -> None:
    record = table.records[row]
    record.cell = index
    record.member_index = members.add(table.member_lists, cell, int64(row))
    table.cell_x[row], table.cell_y[row] = cell.x, cell.y
    table.cell_shift[row] = cell.shift
