"""Packs a frame's cells for mirrors. Each is packed once, however many gateways want it."""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.mirror import format as fmt
from hordegrid.netcode.replication.publish import members
from hordegrid.netcode.replication.publish.cells import NONE
from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.publish.record_table import max_changes
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.codec import write_fixed, write_signed, write_varint
from hordegrid.netcode.replication.wire.grid import quantum_shift
from hordegrid.spatial.jit import (
    Bytes,
    Column,
    Record,
    Records,
    helper,
    inline,
    int64,
    layout,
    records,
    uint64,
)
from hordegrid.spatial.jit.prefetch import prefetch, prefetch_record

CHANGES, MEMBERS = 0, 1
_PACKED = layout(frame_number="i8", start="i8", end="i8")
_STATE = layout(frame_number="i8", fill="i8")


class PackedCells(NamedTuple):
    by_cell: Records  # [cell, CHANGES or MEMBERS]
    data: Bytes
    state: Records
    listed_rows: Column
    cost: Column  # one float...
    cost_bits: Column  # ...and the same memory as an integer


def max_packed_bytes(frame: PublishedFrame, cell_count: int) -> int:
    words, rows = frame.fields.shape
    entry_bytes = fmt.MAX_ENTRY_BYTES + fmt.MAX_WORD_BYTES * words
    return int((rows + max_changes(rows)) * entry_bytes + cell_count * fmt.MAX_CELL_BYTES)


def new_packed_cells(frame: PublishedFrame, cell_count: int) -> PackedCells:
    """Pages cost nothing until they are written."""
    cost = np.zeros(1, np.float32)
    return PackedCells(
        by_cell=records(2 * cell_count, _PACKED).reshape(cell_count, 2),
        data=np.zeros(max_packed_bytes(frame, cell_count), np.uint8),
        state=np.array([(1, 0)], _STATE),
        listed_rows=np.zeros(len(frame.records), np.int32),
        cost=cost,
        cost_bits=cost.view(np.uint32),
    )


def start_frame(packed: PackedCells) -> None:
    packed.state[0] = packed.state["frame_number"][0] + 1, 0


@helper
def copy_cell(frame: PublishedFrame, packed: PackedCells, index: int, part: int, out: Bytes) -> int:
    """Write a cell's CHANGES or MEMBERS to `out`, and return their size."""
    entry, state = packed.by_cell[index, part], packed.state[0]
    if entry.frame_number != state.frame_number:
        entry.frame_number, entry.start = state.frame_number, state.fill
        at = write_varint(packed.data, state.fill, 2 * index + part)
        if part == CHANGES:
            entry.end = _write_cell(frame, packed, frame.cells[index], at)
        else:
            entry.end = _write_members(frame, packed, frame.cells[index], at)
        state.fill = entry.end
    return codec.copy_bytes(out, int64(0), packed.data[entry.start : entry.end])


@inline
def _write_cell(frame: PublishedFrame, packed: PackedCells, cell: Record, at: int) -> int:
    data, has_delta = packed.data, cell.delta.version == frame.version
    at = write_varint(data, at, cell.key)
    at = write_signed(data, write_signed(data, at, int64(cell.quarters)), int64(cell.next_root))
    at = write_varint(data, at, frame.version - cell.changed_version)
    data[at] = fmt.HAS_DELTA * has_delta | fmt.IS_NEW * (cell.opened_version == frame.version)
    packed.cost[0] = cell.cost
    at = write_fixed(data, at + 1, int64(cell.checksum), 4)
    at = write_fixed(data, at, int64(packed.cost_bits[0]), 4)
    if not has_delta:
        return at
    changes = frame.changes[cell.delta.first :][: cell.delta.count]
    at = write_varint(data, write_varint(data, at, cell.delta.gap), len(changes))
    for number in range(len(changes)):
        _prefetch_row(frame, int64(changes[number].row))
    last_hit = int64(NONE)
    for number in range(len(changes)):
        change = changes[number]
        if change.code == codec.HIT:
            at, last_hit = _write_hit(frame.hits, change, last_hit, data, at), int64(change.row)
        else:
            at = _write_change(frame, cell, change, data, at)
    return at


@inline
def _write_members(frame: PublishedFrame, packed: PackedCells, cell: Record, at: int) -> int:
    data, rows = packed.data, packed.listed_rows
    count = members.list_rows(frame.member_lists, cell, rows)
    at = write_varint(data, at, count)
    for number in range(count):
        _prefetch_row(frame, int64(rows[number]))
    for number in range(count - 1, -1, -1):  # The mirror's list is then in the same order.
        row = int64(rows[number])
        at = write_varint(data, at, row)
        at = write_varint(data, at, frame.version - frame.records[row].version)
        at = _write_record(frame, cell, row, data, at)
    return at


@inline
def _prefetch_row(frame: PublishedFrame, row: int) -> None:
    prefetch_record(frame.records, row)
    for word in range(len(frame.fields)):
        prefetch(frame.fields[word], row)


@inline
def _write_hit(hits: Records, change: Record, last_hit: int, data: Bytes, at: int) -> int:
    hit, last = hits[change.row], hits[max(last_hit, 0)]
    is_alike = (hit.attacker, hit.damage, hit.attack) == (last.attacker, last.damage, last.attack)
    is_repeat = is_alike and last_hit != NONE
    at = fmt.write_id(data, write_varint(data, at, 4 * is_repeat + fmt.HIT), change.id, int64(0))
    if is_repeat:
        return at
    at = write_signed(data, write_signed(data, at, hit.attacker), int64(hit.damage))
    return write_signed(data, at, int64(hit.attack))


@inline
def _write_change(frame: PublishedFrame, cell: Record, change: Record, data: Bytes, at: int) -> int:
    row = int64(change.row)
    if change.code == codec.RECORD:
        return _write_record(frame, cell, row, data, write_varint(data, at, 4 * row + fmt.RECORD))
    if change.code == codec.EMITTED:
        event = frame.emitted[row]
        at = write_signed(data, write_varint(data, at, fmt.EMITTED), int64(event.value))
        at = write_signed(data, write_signed(data, at, int64(event.x)), int64(event.y))
        data[at] = event.name_bytes
        return codec.copy_bytes(data, at + 1, event.name[: event.name_bytes])
    at = fmt.write_id(data, write_varint(data, at, 4 * row + fmt.REMOVAL), change.id, row)
    return write_varint(data, at, int64(change.code))


@helper
def _write_record(frame: PublishedFrame, cell: Record, row: int, data: Bytes, at: int) -> int:
    record, step = frame.records[uint64(row)], quantum_shift(frame.geometry)
    at = fmt.write_id(data, at, record.id, row)
    at = write_signed(data, at, (record.x - cell.x) >> step)
    at = write_signed(data, at, (record.y - cell.y) >> step)
    at = write_signed(data, write_signed(data, at, int64(record.vx)), int64(record.vy))
    mask, words = 0, len(frame.fields) * record.has_fields
    for word in range(words):
        mask |= int64(frame.fields[word, row] != frame.defaults[word]) << word
    at = write_varint(data, at, mask)
    for word in range(words):
        if mask >> word & 1:
            at = write_signed(data, at, int64(frame.fields[word, row]))
    return at
