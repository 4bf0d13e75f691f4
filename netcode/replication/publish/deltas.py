"""Brings the cells up to date with a broadcast: their members, checksums, costs and deltas.

A delta is a list of changes. Senders encode it, once for each protocol that its subscribers speak.
"""

from hordegrid.netcode.replication.publish import cells, members
from hordegrid.netcode.replication.publish.cells import COST_DECAY, NONE
from hordegrid.netcode.replication.publish.dead_reckoning import EDITED, NEEDS_CELL
from hordegrid.netcode.replication.publish.record_table import MAX_HITS, PublisherState
from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import PUBLIC, root_count
from hordegrid.spatial.jit import Record, Records, helper, inline, int64, kernel, uint64
from hordegrid.spatial.jit.prefetch import prefetch, prefetch_record

# In protocol 1
_TYPICAL_RECORD_BYTES = 10
_TYPICAL_EVENT_BYTES = 6
_TYPICAL_FIELDS_BYTES = 3
_TYPICAL_BLOCK_BYTES = 10
_PREFETCH_RENEWALS = 24


@kernel
def queue_events(state: PublisherState, removals: Records, hits: Records) -> None:
    """Remember who was hit and why entities left, until the next broadcast reports it."""
    table, counts = state.table, state.changes.counts[0]
    kept = min(len(hits), MAX_HITS - counts.queued_hits)
    for index in range(kept):
        state.changes.queued_hits[counts.queued_hits + index] = hits[index]
    counts.queued_hits += kept
    for index in range(len(removals)):
        removal = removals[index]
        if table.id[removal.row] == removal.id:
            table.records[removal.row].removal_reason = removal.reason


@kernel
def begin_broadcast(state: PublisherState, version: int, first_team_row: int) -> None:
    """Call this before any record is renewed, with the last broadcast's `first_team_row`."""
    counts = state.changes.counts[0]
    counts.previous_version, counts.version = counts.version, version
    counts.hits = counts.changes = counts.deltas = 0
    _publish_hits(state, first_team_row)
    _publish_emitted(state)
    _merge_sparse_cells(state)


@kernel
def apply_renewals(state: PublisherState, renewals: Records) -> int:
    """Return how many of them are records, and not just removals."""
    count = 0
    for at in range(len(renewals)):
        _prefetch_for(state, renewals[min(at + _PREFETCH_RENEWALS, len(renewals) - 1)])
        _prefetch_members(state, renewals[min(at + _PREFETCH_RENEWALS // 2, len(renewals) - 1)])
        renewal = renewals[at]
        index = int64(renewal.old_cell)
        if renewal.old_id != NO_ENTITY:
            state.tree.cells[uint64(index)].checksum -= renewal.old_hash
        if not renewal.stays or cells.is_crowded(state.geometry, state.tree.cells[uint64(index)]):
            index = _move_to_cell(state, renewal)
        if index != NONE:
            state.tree.cells[uint64(index)].checksum += renewal.hash
            size_bytes = _TYPICAL_RECORD_BYTES + _TYPICAL_FIELDS_BYTES * renewal.has_fields
            _add_change(state, index, renewal.id, renewal.row, codec.RECORD, size_bytes)
            count += 1
    return count


@kernel
def end_broadcast(state: PublisherState, first_team_row: int) -> None:
    counts = state.changes.counts[0]
    if first_team_row:
        _publish_hits(state, first_team_row)  # on those that an audience has only now seen
        cells.free_idle_secret_roots(state.geometry, state.tree, counts.version)
    counts.queued_hits = 0
    _sort_by_cell(state)


@inline
def _prefetch_for(state: PublisherState, renewal: Record) -> None:
    prefetch_record(state.tree.cells, int64(renewal.old_cell))
    if not renewal.stays:
        table, row = state.table, int64(renewal.row)
        prefetch_record(table.records, row)
        prefetch(table.audience, row)
        prefetch(table.cell_x, row)
        prefetch(table.cell_y, row)
        prefetch(table.cell_shift, row)


@inline
def _prefetch_members(state: PublisherState, renewal: Record) -> None:
    """This needs what `_prefetch_for` asked for."""
    if not renewal.stays:
        lists, record = state.changes.member_lists, state.table.records[uint64(renewal.row)]
        prefetch(lists, record.member_index)
        prefetch(lists, state.tree.cells[uint64(renewal.old_cell)].last_member_index)
        prefetch_record(state.tree.cells, cells.root_at(state.geometry, record.x, record.y))


@inline
def _move_to_cell(state: PublisherState, renewal: Record) -> int:
    """Return the cell that now has the row, or NONE."""
    table, lists, row = state.table, state.changes.member_lists, uint64(renewal.row)
    record, index = table.records[row], int64(NONE)
    if renewal.id != NO_ENTITY:
        index = _cell_for(state, int64(table.audience[row]), int64(record.x), int64(record.y))
    is_same = renewal.is_same and index != NONE
    if is_same and index == renewal.old_cell:
        return index
    if renewal.old_id != NO_ENTITY:
        old_cell, code = state.tree.cells[uint64(renewal.old_cell)], int64(renewal.removal_reason)
        if is_same:
            code = codec.MIGRATED + codec.zigzag(state.tree.cells[index].key - old_cell.key)
        _add_change(state, renewal.old_cell, renewal.old_id, row, code, _TYPICAL_EVENT_BYTES)
        moved_row = members.remove(lists, old_cell, int64(record.member_index))
        table.records[moved_row].member_index = record.member_index
    table.is_due[row] = 0  # Its old cell may have split since the row was renewed.
    if index == NONE:  # If it has an entity, it stays due until a cell is free for it.
        table.id[row] = record.id = NO_ENTITY
        table.cell_shift[row], table.is_due[row] = 0, EDITED * (renewal.id != NO_ENTITY)
    else:
        cell = state.tree.cells[uint64(index)]
        record.cell, record.member_index = index, members.add(lists, cell, int64(row))
        table.cell_x[row], table.cell_y[row], table.cell_shift[row] = cell.x, cell.y, cell.shift
    return index


@inline
def _cell_for(state: PublisherState, audience: int, x: int, y: int) -> int:
    geometry, tree, version = state.geometry, state.tree, state.changes.counts[0].version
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
            _mark_members_due(state, cell)
        index = cells.quarter_at(cell, x, y)
    return index


@helper
def _publish_hits(state: PublisherState, first_team_row: int) -> None:
    """Put each hit in the cell where clients last saw its victim, so a fatal one is seen too.

    Those whose victims have no record yet are kept.
    """
    table, counts = state.table, state.changes.counts[0]
    queued, counts.queued_hits = state.changes.queued_hits[: counts.queued_hits], 0
    for index in range(len(queued)):
        prefetch_record(table.records, int64(queued[index].row))
    for index in range(len(queued)):
        hit = queued[index]
        row = hit.row + first_team_row * (hit.audience != PUBLIC)
        record = table.records[row]
        is_shown = hit.audience == PUBLIC or hit.audience == table.audience[row]
        if record.id != hit.id or not is_shown:
            queued[counts.queued_hits] = hit
            counts.queued_hits += 1
        else:
            state.changes.hits[counts.hits] = hit
            _add_change(state, record.cell, hit.id, counts.hits, codec.HIT, _TYPICAL_EVENT_BYTES)
            counts.hits += 1


@inline
def _publish_emitted(state: PublisherState) -> None:
    """Call this before any cell splits, because new quarters have no subscribers yet."""
    geometry, tree, counts = state.geometry, state.tree, state.changes.counts[0]
    for number in range(counts.queued_emitted):
        event = state.changes.emitted[number] = state.changes.queued_emitted[number]
        index = cells.root_at(geometry, event.x, event.y)
        if event.audience != PUBLIC:
            index = cells.secret_root(geometry, tree, index, int64(event.audience), counts.version)
        while index != NONE and tree.cells[index].is_split:
            index = cells.quarter_at(tree.cells[index], event.x, event.y)
        if index != NONE:
            size_bytes = _TYPICAL_EVENT_BYTES + int64(event.name_bytes)
            _add_change(state, index, 0, number, codec.EMITTED, size_bytes)
    counts.queued_emitted = 0


@inline
def _merge_sparse_cells(state: PublisherState) -> None:
    tree, version = state.tree, state.changes.counts[0].version
    for quad in range(tree.pool[0].used):
        first = root_count(state.geometry) + 4 * quad
        if tree.cells[first].key == NONE or tree.cells[first].parent == NONE:
            continue
        if cells.should_merge(tree, first, version):
            parent = tree.cells[tree.cells[first].parent]
            parent.is_split = False
            parent.merged_version = version
            for index in range(first, first + 4):
                _mark_members_due(state, tree.cells[index])
        cells.free_if_unused(state.geometry, tree, first, version)


@helper
def _mark_members_due(state: PublisherState, cell: Record) -> None:
    rows = state.changes.listed_rows
    for at in range(members.list_rows(state.changes.member_lists, cell, rows)):
        state.table.is_due[rows[at]] |= NEEDS_CELL


@inline
def _add_change(
    state: PublisherState, cell_index: int, entity: int, row: int, code: int, size_bytes: int
) -> None:
    """Add to a cell's cost, and to its delta if it has subscribers."""
    changes, counts = state.changes, state.changes.counts[0]
    cell, version = state.tree.cells[uint64(cell_index)], counts.version
    if cell.changed_version != version:
        if cell.subscribed_version >= counts.previous_version:
            cell.delta.version, cell.delta.count = version, 0
            cell.delta.gap = version - cell.changed_version
            changes.delta_cells[counts.deltas] = cell_index
            counts.deltas += 1
        cell.cost = cells.cost_of(cell, version) + _TYPICAL_BLOCK_BYTES * (1 - COST_DECAY)
        cell.changed_version = version
    cell.cost += size_bytes * (1 - COST_DECAY)
    if cell.delta.version == version:
        change = changes.unsorted[uint64(counts.changes)]
        change.id, change.row, change.code = entity, row, code
        changes.unsorted_cells[uint64(counts.changes)] = cell_index
        counts.changes += 1
        cell.delta.count += 1


@inline
def _sort_by_cell(state: PublisherState) -> None:
    """A counting sort, which keeps each cell's changes in the order in which they happened."""
    changes, counts, end = state.changes, state.changes.counts[0], 0
    for at in range(counts.deltas):
        delta = state.tree.cells[uint64(changes.delta_cells[at])].delta
        delta.first = end = end + delta.count
    for at in range(counts.changes - 1, -1, -1):
        delta = state.tree.cells[uint64(changes.unsorted_cells[uint64(at)])].delta
        delta.first -= 1
        changes.by_cell[uint64(delta.first)] = changes.unsorted[uint64(at)]
