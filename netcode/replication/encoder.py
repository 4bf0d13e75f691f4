"""Cells to bytes. A delta or keyframe is encoded once, when its first watcher needs it.

    block    key varint, flags u8, body, [parts varint], [checksum u32]
    body     entry count u8, entries            (deltas and keyframes)
    entry    (id * 2) varint, record
             (id * 2 + 1) varint, notice code varint, [attacker, damage]
    record   u24 of x, y and two flags; vx, vy signed; [age varint]; [field mask, values]

A long body is cut into parts, each a block that can be applied alone. The last part carries the
number of parts and the checksum.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication import wire
from hordegrid.netcode.replication.cells import NONE
from hordegrid.netcode.replication.grid import POSITION_BITS, Geometry, quantum_shift
from hordegrid.netcode.replication.publisher import NEW_RECORD, Published
from hordegrid.spatial.jit import Bytes, Column, Record, helper, inline, int64
from hordegrid.spatial.prefetch import prefetch

FULL_PART_BYTES = 360
"""A part ends with the entry that takes it past this, so that three fit in a datagram."""
MAX_BLOCK_BYTES = 600
"""FULL_PART_BYTES, one more entry with every field at its longest, and the trailer."""


class Shelf(NamedTuple):
    """The blocks of the current broadcast. Block `i` is `data[ends[i]:ends[i + 1]]`."""

    data: Bytes
    ends: Column
    fill: Column


def new_shelf(rows: int, field_count: int) -> Shelf:
    """Return room for a delta and a keyframe of everything. Pages cost nothing until written."""
    size = (4 << 20) + rows * (64 + 12 * field_count)
    return Shelf(np.zeros(size, np.uint8), np.zeros(size // 16, np.int64), np.zeros(1, np.int64))


@helper
def encode(
    geometry: Geometry, published: Published, shelf: Shelf, cell: Record, kind: int, version: int
) -> bool:
    """See that the cell's delta or keyframe is on the shelf. Return False if the shelf is full."""
    blocks = cell.delta if kind == wire.DELTA else cell.keyframe
    if blocks.version == version:
        return True
    first = shelf.fill[0]
    link = int64(cell.first_change if kind == wire.DELTA else cell.first_member)
    if kind == wire.DELTA:
        _fetch_ahead(published, link)
    while link != NONE or shelf.fill[0] == first:
        index = shelf.fill[0]
        if index + 1 == len(shelf.ends) or shelf.ends[index] + MAX_BLOCK_BYTES > len(shelf.data):
            shelf.fill[0] = first
            return False
        block = shelf.data[shelf.ends[index] :]
        size, link = _write_part(
            geometry, published, block, cell, kind, version, link, index - first
        )
        shelf.ends[index + 1] = shelf.ends[index] + size
        shelf.fill[0] += 1
    blocks.version, blocks.first, blocks.count = version, first, shelf.fill[0] - first
    blocks.size = shelf.ends[shelf.fill[0]] - shelf.ends[first]
    return True


@inline
def _fetch_ahead(published: Published, link: int) -> None:
    while link != NONE:
        row = published.changes[link].row
        prefetch(published.records, row)
        prefetch(published.records["has_fields"], row)  # a record may span two cache lines
        link = int64(published.changes[link].next)


@inline
def _write_part(
    geometry: Geometry,
    published: Published,
    block: Bytes,
    cell: Record,
    kind: int,
    version: int,
    link: int,
    earlier_parts: int,
) -> tuple[int, int]:
    """Write entries from `link` on. Return the block's size and where the next part starts."""
    flags_at = wire.write_varint(block, 0, cell.key)
    at, entries = flags_at + 2, 0
    while link != NONE and at < FULL_PART_BYTES:
        if kind == wire.DELTA:
            change = published.changes[link]
            entity, row, code, link = change.id, int64(change.row), change.code, int64(change.next)
        else:
            entity, row, code = published.records[link].id, link, NEW_RECORD
            link = int64(published.records[row].next)
        at = wire.write_varint(block, at, 2 * entity + (code != NEW_RECORD))
        if code == NEW_RECORD:
            at = _write_record(geometry, published, block, at, cell, row, version)
        else:
            at = wire.write_varint(block, at, code)
        if code == wire.HIT:
            at = wire.write_varint(block, at, published.sent_hits[row].attacker + 1)
            at = wire.write_varint(block, at, int64(published.sent_hits[row].damage))
        entries += 1

    flags = kind
    if kind == wire.DELTA:
        flags |= min(version - cell.base_version, wire.MAX_GAP) << wire.GAP_SHIFT
    if link != NONE:
        flags |= wire.MORE_PARTS
    else:
        if earlier_parts:
            flags |= wire.LAST_PART
            at = wire.write_varint(block, at, earlier_parts + 1)
        at = wire.write_fixed(block, at, cell.checksum, 4)
    block[flags_at], block[flags_at + 1] = flags, entries
    return at, link


@inline
def _write_record(
    geometry: Geometry,
    published: Published,
    block: Bytes,
    at: int,
    cell: Record,
    row: int,
    version: int,
) -> int:
    record, step = published.records[row], quantum_shift(geometry)
    mask = 0
    for field in range(len(published.defaults) if record.has_fields else 0):
        mask |= int64(published.fields[field, row] != published.defaults[field]) << field
    head = (record.x - cell.x) >> step | ((record.y - cell.y) >> step) << POSITION_BITS
    head |= (wire.HAS_FIELDS if mask else 0) | (wire.HAS_AGE if record.version != version else 0)

    at = wire.write_fixed(block, at, head, 3)
    at = wire.write_signed(block, at, int64(record.vx))
    at = wire.write_signed(block, at, int64(record.vy))
    if head & wire.HAS_AGE:
        at = wire.write_varint(block, at, version - record.version)
    if mask:
        at = wire.write_varint(block, at, mask)
        for field in range(len(published.defaults)):
            if mask >> field & 1:
                offset = int64(published.fields[field, row]) - published.defaults[field]
                at = wire.write_signed(block, at, offset)
    return at


@inline
def write_confirmation(block: Bytes, cell: Record, version: int) -> int:
    """Write the block that says a cell has not changed lately. Return its size."""
    at = wire.write_varint(block, 0, cell.key)
    block[at] = wire.CONFIRM | min(version - cell.changed_version, wire.MAX_GAP) << wire.GAP_SHIFT
    return wire.write_fixed(block, at + 1, cell.checksum, 4)


@inline
def write_drop(block: Bytes, key: int) -> int:
    """Write the block that says a cell is no longer watched. Return its size."""
    at = wire.write_varint(block, 0, key)
    block[at] = wire.DROP
    return at + 1
