"""Bytes to blocks and entries. A parcel is checked whole before any of it is applied."""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.datagrams import ROW_BYTES
from hordegrid.netcode.replication import wire
from hordegrid.netcode.replication.grid import (
    POSITION_BITS,
    Geometry,
    key_count,
    quantum_shift,
    square_of,
)
from hordegrid.netcode.replication.replica import PART_SLOTS, Replica, fetch_entity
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
from hordegrid.spatial.prefetch import prefetch, prefetch_bytes
from hordegrid.spatial.tables import first_slot
from hordegrid.spatial.words import copy_memory, lowest_bit

IS_RECORD = -1
FETCH_LAG_ENTRIES = 16
"""An entity is fetched this long after its print. The last few are left to the caller."""
_MAX_ITEMS = ROW_BYTES // 2  # no block or entry is under two bytes
_MAX_LENGTH = 1 << 30
_MAX_PARTS = 1 << 20

HEADER = layout(
    number="i8",
    oldest_kept="i8",
    tick="i8",
    version="i8",
    rtt_ms="i8",
    input_ticks="i8",
    speed="i8",
    view_x="i8",
    view_y="i8",
    granted="i8",
    blocks="i8",
    entries="i8",
    crossings="i8",
)
BLOCK = layout(
    key="i8",
    kind="i8",
    gap="i8",
    parts="i8",  # 0 unless this is the last part, or the only one
    checksum="u4",
    first_entry="i4",
    entries="i4",
)
ENTRY = layout(
    id="i8",
    code="i8",  # IS_RECORD, or a notice's
    version="i8",
    destination="i8",
    attacker="i8",
    damage="i8",
    slot="i4",  # where the replica is likely to hold it
    x="i4",
    y="i4",
    vx="i2",
    vy="i2",
)


class Decoded(NamedTuple):
    """One parcel, taken apart."""

    header: Records
    blocks: Records
    entries: Records
    fields: Column  # [entry, field]
    defaults: Column
    data: Bytes  # the parcel, with room after it, so that only whole entries need a length check


def new_decoded(defaults: Column) -> Decoded:
    fields = np.zeros((_MAX_ITEMS, len(defaults)), np.int32)
    blocks, entries = records(_MAX_ITEMS, BLOCK), records(_MAX_ITEMS, ENTRY)
    data = np.zeros(ROW_BYTES + wire.SPARE_BYTES, np.uint8)
    return Decoded(records(1, HEADER), blocks, entries, fields, defaults, data)


@helper
def decode_header(geometry: Geometry, data: Bytes, header: Record) -> int:
    """Return where the blocks start, which is past the end if the header is malformed."""
    header.number, at = wire.read_varint(data, int64(1))
    span, at = wire.read_varint(data, at)
    header.tick, at = wire.read_varint(data, at)
    header.rtt_ms, at = wire.read_varint(data, at)
    header.input_ticks, at = wire.read_varint(data, at)
    header.speed, at = wire.read_varint(data, at)
    header.view_x, at = wire.read_signed(data, at)
    header.view_y, at = wire.read_signed(data, at)
    header.granted, at = wire.read_varint(data, at)
    header.oldest_kept = header.number - span
    header.version = header.tick // geometry.period_ticks
    header.blocks = header.entries = header.crossings = 0
    is_valid = (
        max(abs(header.view_x), abs(header.view_y), header.granted, header.speed) < _MAX_LENGTH
    )
    return at if is_valid and span <= header.number else len(data) + 1


@helper
def decode_blocks(
    geometry: Geometry, data: Bytes, at: int, decoded: Decoded, replica: Replica
) -> bool:
    """Return False if anything is malformed. What the replica will need is fetched meanwhile."""
    header = decoded.header[0]
    if len(data) > ROW_BYTES:
        return False
    copy_memory(decoded.data, data)
    while at < len(data):
        if _is_padding(data, at):
            return True
        block = decoded.blocks[header.blocks]
        header.blocks += 1
        block.key, at = wire.read_varint(data, at)
        flags, at = wire.read_fixed(data, at, 1)
        if block.key >= key_count(geometry):
            return False
        slot = first_slot(replica.cells, block.key)
        prefetch_bytes(replica.cells[slot:], 2 * replica.cells.itemsize)
        block.kind, block.gap = flags & wire.KIND_MASK, flags >> wire.GAP_SHIFT
        block.first_entry, block.entries, block.parts = header.entries, 0, 0
        if block.kind == wire.DELTA or block.kind == wire.KEYFRAME:
            block.entries, at = wire.read_fixed(data, at, 1)
            at = _decode_entries(geometry, decoded, at, len(data), block, replica)
        if block.kind != wire.DROP and not flags & wire.MORE_PARTS:
            block.parts = 1
            if flags & wire.LAST_PART:
                block.parts, at = wire.read_varint(data, at)
                prefetch(replica.parts[slot], header.version % PART_SLOTS)
            block.checksum, at = wire.read_fixed(data, at, 4)
            if not 1 <= block.parts <= _MAX_PARTS:
                return False
    return at == len(data)


@inline
def _is_padding(data: Bytes, at: int) -> bool:
    while at < len(data) and data[uint64(at)] == 0:
        at += 1
    return at == len(data)


@inline
def _decode_entries(
    geometry: Geometry, decoded: Decoded, at: int, end: int, block: Record, replica: Replica
) -> int:
    header, data, square = decoded.header[0], decoded.data, square_of(geometry, block.key)
    first, version, keys = uint64(header.entries), int64(header.version), key_count(geometry)
    for index in range(first, first + uint64(block.entries)):
        if at >= end:
            return end + 1
        entry = decoded.entries[index]
        tagged, at = wire.read_long_varint(data, at)
        entry.id, entry.slot = tagged >> 1, first_slot(replica.entities, tagged >> 1)
        prefetch(replica.prints, entry.slot)
        if int64(index) >= FETCH_LAG_ENTRIES:
            fetch_entity(replica, decoded.entries[index - uint64(FETCH_LAG_ENTRIES)])
        if tagged & 1:
            code, at = wire.read_short_varint(data, at)
            entry.code, is_valid = code, code <= wire.HIT
            if code == wire.HIT:
                attacker, at = wire.read_long_varint(data, at)
                entry.attacker = attacker - 1
                entry.damage, at = wire.read_short_varint(data, at)
            elif code > wire.CROSSED:
                entry.destination = block.key + wire.unzigzag(code - wire.CROSSED)
                is_valid = 0 <= entry.destination < keys
                header.crossings += 1
                prefetch(replica.cells, first_slot(replica.cells, entry.destination))
        else:
            at, is_valid = _decode_record(geometry, decoded, at, index, square, version)
        if not is_valid or tagged >> 1 > wire.MAX_ID:
            return end + 1
    header.entries += block.entries
    return at


@inline
def _decode_record(
    geometry: Geometry,
    decoded: Decoded,
    at: int,
    index: int,
    square: tuple[int, int, int],
    version: int,
) -> tuple[int, bool]:
    entry, fields, step = decoded.entries[index], decoded.fields[index], quantum_shift(geometry)
    data, (left, top, shift) = decoded.data, square
    head, age = wire.read_word(data, at), 0
    vx, at = wire.read_short_varint(data, at + 3)
    vy, at = wire.read_short_varint(data, at)
    vx, vy = wire.unzigzag(vx), wire.unzigzag(vy)
    if head & wire.HAS_AGE:
        age, at = wire.read_short_varint(data, at)
    for field in range(len(fields)):
        fields[field] = decoded.defaults[field]
    mask = 0
    if head & wire.HAS_FIELDS:
        mask, at = wire.read_short_varint(data, at)
        unread = mask & (1 << len(fields)) - 1
        while unread:
            offset, at = wire.read_short_varint(data, at)
            fields[uint64(lowest_bit(unread))] += wire.unzigzag(offset)
            unread &= unread - 1

    x = (head & (1 << POSITION_BITS) - 1) << step
    y = (head >> POSITION_BITS & (1 << POSITION_BITS) - 1) << step
    entry.x, entry.y = left + x + (1 << step >> 1), top + y + (1 << step >> 1)
    entry.code, entry.version, entry.vx, entry.vy = IS_RECORD, version - age, vx, vy
    is_in_range = ((x | y) >> shift == 0) & (max(abs(vx), abs(vy)) <= wire.MAX_SPEED)
    return at, is_in_range & (age <= version) & (mask >> len(fields) == 0)
