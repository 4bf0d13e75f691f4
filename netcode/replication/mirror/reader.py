"""A gateway's end of the mirror: it rebuilds a `PublishedFrame`, for an ordinary sender to serve.

Only the cells under this frame's views are up to date. No send pass reads any other.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.mirror import format as fmt
from hordegrid.netcode.replication.publish import members
from hordegrid.netcode.replication.publish.cells import NONE, new_tree
from hordegrid.netcode.replication.publish.frame import PublishedFrame, read_only
from hordegrid.netcode.replication.publish.record_table import (
    CHANGE,
    MAX_EMITTED,
    MAX_HITS,
    RECORD,
    max_changes,
)
from hordegrid.netcode.replication.publish.world_columns import EMITTED, HIT, NO_ENTITY
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.codec import read_fixed, read_signed, read_varint
from hordegrid.netcode.replication.wire.grid import (
    MAX_PRIVATE_CELLS,
    Geometry,
    audience_of,
    private_key,
    quantum_shift,
    square_of,
)
from hordegrid.spatial.jit import (
    Bytes,
    Column,
    Record,
    Records,
    helper,
    inline,
    int64,
    kernel,
    layout,
    records,
    uint64,
)
from hordegrid.spatial.jit.unchecked import unchecked

_COUNTS = layout(version="i8", changes="i8", hits="i8", emitted="i8")
_MALFORMED = 1 << 40
"""As a position, it is past the end of any data."""


class _Tables(NamedTuple):
    """As in `PublishedFrame`, but writable."""

    cells: Records
    private_cells: Column
    records: Records
    fields: Column
    defaults: Column
    member_lists: Column
    changes: Records
    hits: Records
    emitted: Records
    # The reader's own
    counts: Records
    cost: Column  # one float...
    cost_bits: Column  # ...and the same memory as an integer


class Mirror:
    frame: PublishedFrame

    def __init__(self, geometry: Geometry, defaults: Column) -> None:
        self._geometry, self._defaults = geometry, defaults
        self._read_cells, self._read_views = unchecked(_read_cells), unchecked(_read_views)
        # An empty array of two dimensions would have another type.
        self._allocate(2, 2)

    def follow(self, version: int, previous: int, periods: int, words: int, rows: int) -> None:
        """Take the outline of the world's latest frame. Call this before `read`."""
        if (words, rows) != self._tables.fields.shape:
            if words > len(self._defaults):
                raise ValueError(f"a frame has {words} words, and the grid {len(self._defaults)}")
            self._allocate(words, rows)
        if version != self.frame.version:
            self._tables.counts[0] = version, 0, 0, 0
            self.frame = self.frame._replace(
                version=version, previous_version=previous, periods=periods
            )

    def read(self, cells: bytes, views: bytes, sender: Sender, session_numbers: Column) -> None:
        """Apply what a `MirrorWriter` wrote. A view is for a slot that has the same session."""
        clients = sender.views, sender.input_queues, sender.notices, session_numbers
        if not (
            self._read_cells(self._geometry, self._tables, np.frombuffer(cells, np.uint8))
            and self._read_views(self._tables, *clients, np.frombuffer(views, np.uint8))
        ):
            raise ValueError("the world's cells or views are malformed")

    def _allocate(self, words: int, rows: int) -> None:
        tree, cost = new_tree(self._geometry), np.zeros(1, np.float32)
        self._tables = tables = _Tables(
            cells=tree.cells,
            private_cells=tree.private_cells,
            records=records(rows, RECORD),
            fields=np.zeros((words, rows), np.int32),
            defaults=self._defaults,
            member_lists=members.new_member_lists(rows, len(tree.cells)),
            changes=records(max_changes(rows), CHANGE),
            hits=records(MAX_HITS, HIT),
            emitted=records(MAX_EMITTED, EMITTED),
            counts=records(1, _COUNTS),
            cost=cost,
            cost_bits=cost.view(np.uint32),
        )
        tables.records["id"] = NO_ENTITY
        shared = {
            n: read_only(a) for n, a in tables._asdict().items() if n in PublishedFrame._fields
        }
        self.frame = PublishedFrame(self._geometry, NONE, NONE, 1, **shared)


@kernel
def _read_cells(geometry: Geometry, tables: _Tables, data: Bytes) -> bool:
    at = int64(0)
    while at < len(data):
        head, at = read_varint(data, at)
        if head >> 1 >= len(tables.cells):
            return False
        if head & 1:
            at = _read_members(geometry, tables, head >> 1, data, at)
        else:
            at = _read_cell(geometry, tables, head >> 1, data, at)
    return at == len(data)


@inline
def _read_cell(geometry: Geometry, tables: _Tables, index: int, data: Bytes, at: int) -> int:
    cell, counts = tables.cells[index], tables.counts[0]
    key, at = read_varint(data, at)
    quarters, at = read_signed(data, at)
    next_root, at = read_signed(data, at)
    are_links_valid = min(quarters, next_root) >= NONE and (
        max(quarters + 3, next_root) < len(tables.cells)
    )
    if not are_links_valid or key >= private_key(geometry, MAX_PRIVATE_CELLS):
        return _MALFORMED
    cell.key, cell.quarters, cell.next_root = key, quarters, next_root
    cell.audience = audience_of(geometry, key)
    _prepare_list(cell)
    cell.x, cell.y, cell.shift = square_of(geometry, key)
    unchanged, at = read_varint(data, at)
    flags, at = read_fixed(data, at, 1)
    cell.checksum, at = read_fixed(data, at, 4)
    tables.cost_bits[0], at = read_fixed(data, at, 4)
    cell.changed_version, cell.cost = counts.version - unchanged, tables.cost[0]
    cell.opened_version = counts.version if flags & fmt.IS_NEW else NONE
    cell.delta.version = NONE
    if not flags & fmt.HAS_DELTA:
        return at
    cell.delta.gap, at = read_varint(data, at)
    count, at = read_varint(data, at)
    if count > len(tables.changes) - counts.changes:
        return _MALFORMED
    cell.delta.version, cell.delta.first, cell.delta.count = counts.version, counts.changes, count
    for _ in range(count):
        at = _read_change(geometry, tables, index, tables.changes[uint64(counts.changes)], data, at)
        counts.changes += 1
    return at


@inline
def _read_change(
    geometry: Geometry, tables: _Tables, index: int, change: Record, data: Bytes, at: int
) -> int:
    head, at = read_varint(data, at)
    row, kind = head >> 2, head & 3
    if kind == fmt.HIT:
        return _read_hit(tables, change, row > 0, data, at)
    if kind == fmt.EMITTED:
        return _read_emitted(tables, change, data, at)
    if row >= len(tables.records):
        return _MALFORMED
    change.row = row
    if kind == fmt.RECORD:
        at = _read_record(geometry, tables, index, row, tables.counts[0].version, data, at)
        change.id, change.code = tables.records[row].id, codec.RECORD
        return at
    change.id, at = fmt.read_id(data, at, row)
    code, at = read_varint(data, at)
    change.code = code
    if tables.records[row].cell == index:  # Its new cell may have been read first.
        _remove(tables, row)
    return _MALFORMED if code in (codec.HIT, codec.EMITTED) or code >> 31 else at


@inline
def _read_hit(tables: _Tables, change: Record, is_repeat: bool, data: Bytes, at: int) -> int:
    counts = tables.counts[0]
    if not int64(is_repeat) <= counts.hits < len(tables.hits):
        return _MALFORMED
    hit = tables.hits[counts.hits]
    change.row, change.code = counts.hits, codec.HIT
    change.id, at = fmt.read_id(data, at, int64(0))
    if is_repeat:
        tables.hits[counts.hits] = tables.hits[counts.hits - 1]
    else:
        hit.attacker, at = read_signed(data, at)
        hit.damage, at = read_signed(data, at)
        hit.attack, at = read_signed(data, at)
    counts.hits += 1
    return at


@inline
def _read_emitted(tables: _Tables, change: Record, data: Bytes, at: int) -> int:
    counts = tables.counts[0]
    if counts.emitted == len(tables.emitted):
        return _MALFORMED
    event = tables.emitted[counts.emitted]
    change.id, change.row, change.code = 0, counts.emitted, codec.EMITTED
    event.value, at = read_signed(data, at)
    event.x, at = read_signed(data, at)
    event.y, at = read_signed(data, at)
    size, at = read_fixed(data, at, 1)
    if size > len(event.name) or at + size > len(data):
        return _MALFORMED
    event.name_bytes = size
    counts.emitted += 1
    return at + codec.copy_bytes(event.name, int64(0), data[at : at + size])


@inline
def _read_members(geometry: Geometry, tables: _Tables, index: int, data: Bytes, at: int) -> int:
    cell = tables.cells[index]
    _prepare_list(cell)
    while cell.members:
        _remove(tables, int64(tables.member_lists[cell.last_member_index]))
    count, at = read_varint(data, at)
    for _ in range(count):
        row, at = read_varint(data, at)
        age, at = read_varint(data, at)
        if row >= len(tables.records) or at > len(data):
            return _MALFORMED
        at = _read_record(geometry, tables, index, row, tables.counts[0].version - age, data, at)
    return at


@helper
def _read_record(
    geometry: Geometry, tables: _Tables, index: int, row: int, version: int, data: Bytes, at: int
) -> int:
    cell, record, step = tables.cells[index], tables.records[row], quantum_shift(geometry)
    if record.id == NO_ENTITY or record.cell != index:
        _remove(tables, row)
        record.cell, record.member_index = index, members.add(tables.member_lists, cell, row)
    entity, at = fmt.read_id(data, at, row)
    x, at = read_signed(data, at)
    y, at = read_signed(data, at)
    record.vx, at = read_signed(data, at)
    record.vy, at = read_signed(data, at)
    record.id, record.version, middle = entity & codec.MAX_ID, version, 1 << step >> 1
    record.x, record.y = cell.x + (x << step) + middle, cell.y + (y << step) + middle
    mask, at = read_varint(data, at)
    record.has_fields = mask != 0
    folded = codec.trajectory_hash(record.id, version, record.x, record.y, record.vx, record.vy)
    for word in range(len(tables.fields)):
        value = int64(tables.defaults[word])
        if mask >> word & 1:
            value, at = read_signed(data, at)
        tables.fields[word, row] = value
        folded = codec.fold_field(folded, word, value, tables.defaults[word])
    record.hash = folded
    return at


@inline
def _prepare_list(cell: Record) -> None:
    """The table starts as zeros, so that the cells that are never used take no memory."""
    if not cell.members:
        cell.last_member_index = NONE


@inline
def _remove(tables: _Tables, row: int) -> None:
    record = tables.records[row]
    if record.id != NO_ENTITY:
        cell = tables.cells[record.cell]
        moved_row = members.remove(tables.member_lists, cell, int64(record.member_index))
        tables.records[moved_row].member_index = record.member_index
        record.id = NO_ENTITY


@kernel
def _read_views(
    tables: _Tables,
    views: Records,
    input_queues: Records,
    notices: Bytes,
    session_numbers: Column,
    data: Bytes,
) -> bool:
    at = int64(0)
    while at < len(data):
        slot, at = read_varint(data, at)
        session, at = read_varint(data, at)
        x, at = read_signed(data, at)
        y, at = read_signed(data, at)
        radius, at = read_varint(data, at)
        speed, at = read_varint(data, at)
        input_ticks, at = read_varint(data, at)
        flags, at = read_fixed(data, at, 1)
        row, at = read_signed(data, at)
        team_audience, at = read_signed(data, at)
        private_number, at = read_signed(data, at)
        private_index, at = read_signed(data, at)
        notice_bytes, notice_at = read_varint(data, at)
        at = notice_at + notice_bytes
        if not (
            at <= len(data)
            and slot < len(views)
            and notice_bytes <= notices.shape[1]
            and NONE <= row < len(tables.records)
            and NONE <= private_number < len(tables.private_cells)
            and NONE <= private_index < len(tables.cells)
        ):
            return False
        if session != session_numbers[slot]:
            continue
        view = views[slot]
        view.x, view.y, view.radius, view.speed, view.player_row = x, y, radius, speed, row
        view.is_waiting = flags & fmt.IS_WAITING
        view.waits_for_terrain = flags & fmt.WAITS_FOR_TERRAIN
        view.team_audience, view.private_cell = team_audience, private_number
        view.notice_bytes = codec.copy_bytes(notices[slot], int64(0), data[notice_at:at])
        input_queues[slot].cursor_ticks = input_ticks
        if private_number != NONE:
            tables.private_cells[private_number] = private_index
        if row != NONE and not flags & fmt.HAS_PLAYER_RECORD:
            _remove(tables, row)  # It may be left over in a cell that is no longer mirrored.
    return at == len(data)
