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
from hordegrid.spatial.words import lowest_bit

IS_RECORD = -1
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


def new_decoded(defaults: Column) -> Decoded:
    fields = np.zeros((_MAX_ITEMS, len(defaults)), np.int32)
    blocks, entries = records(_MAX_ITEMS, BLOCK), records(_MAX_ITEMS, ENTRY)
    return Decoded(records(1, HEADER), blocks, entries, fields, defaults)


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
def decode_blocks(geometry: Geometry, data: Bytes, at: int, decoded: Decoded) -> bool:
    """Return False if anything is malformed."""
    header = decoded.header[0]
    while at < len(data):
        block = decoded.blocks[header.blocks]
        header.blocks += 1
        block.key, at = wire.read_varint(data, at)
        flags, at = wire.read_fixed(data, at, 1)
        if block.key >= key_count(geometry):
            return False
        block.kind, block.gap = flags & wire.KIND_MASK, flags >> wire.GAP_SHIFT
        block.first_entry, block.entries, block.parts = header.entries, 0, 0
        if block.kind == wire.DELTA or block.kind == wire.KEYFRAME:
            block.entries, at = wire.read_fixed(data, at, 1)
            at = _decode_entries(geometry, data, at, decoded, block)
        if block.kind != wire.DROP and not flags & wire.MORE_PARTS:
            block.parts = 1
            if flags & wire.LAST_PART:
                block.parts, at = wire.read_varint(data, at)
            block.checksum, at = wire.read_fixed(data, at, 4)
            if not 1 <= block.parts <= _MAX_PARTS:
                return False
    return at == len(data)


@inline
def _decode_entries(
    geometry: Geometry, data: Bytes, at: int, decoded: Decoded, block: Record
) -> int:
    header, square = decoded.header[0], square_of(geometry, block.key)
    first, version, keys = uint64(header.entries), int64(header.version), key_count(geometry)
    for index in range(first, first + uint64(block.entries)):
        if at >= len(data):
            return len(data) + 1
        entry = decoded.entries[index]
        tagged, at = wire.read_long_varint(data, at)
        entry.id = tagged >> 1
        if tagged & 1:
            code, at = wire.read_long_varint(data, at)
            entry.code, is_valid = code, code <= wire.HIT
            if code == wire.HIT:
                attacker, at = wire.read_long_varint(data, at)
                entry.attacker = attacker - 1
                entry.damage, at = wire.read_varint(data, at)
            elif code > wire.CROSSED:
                entry.destination = block.key + wire.unzigzag(code - wire.CROSSED)
                is_valid = 0 <= entry.destination < keys
                header.crossings += 1
        else:
            at, is_valid = _decode_record(geometry, data, at, decoded, index, square, version)
        if not is_valid or tagged >> 1 > wire.MAX_ID:
            return len(data) + 1
    header.entries += block.entries
    return at


@inline
def _decode_record(
    geometry: Geometry,
    data: Bytes,
    at: int,
    decoded: Decoded,
    index: int,
    square: tuple[int, int, int],
    version: int,
) -> tuple[int, bool]:
    entry, fields, step = decoded.entries[index], decoded.fields[index], quantum_shift(geometry)
    left, top, shift = square
    head, at = wire.read_fixed(data, at, 3)
    vx, at = wire.read_signed(data, at)
    vy, at = wire.read_signed(data, at)
    age = mask = 0
    if head & wire.HAS_AGE:
        age, at = wire.read_varint(data, at)
    for field in range(len(fields)):
        fields[field] = decoded.defaults[field]
    if head & wire.HAS_FIELDS:
        mask, at = wire.read_varint(data, at)
    unread = mask & (1 << len(fields)) - 1
    while unread:
        offset, at = wire.read_signed(data, at)
        fields[uint64(lowest_bit(unread))] += offset
        unread &= unread - 1

    x = (head & (1 << POSITION_BITS) - 1) << step
    y = (head >> POSITION_BITS & (1 << POSITION_BITS) - 1) << step
    entry.x, entry.y = left + x + (1 << step >> 1), top + y + (1 << step >> 1)
    entry.code, entry.version, entry.vx, entry.vy = IS_RECORD, version - age, vx, vy
    is_in_range = ((x | y) >> shift == 0) & (max(abs(vx), abs(vy)) <= wire.MAX_SPEED)
    return at, is_in_range & (age <= version) & (mask >> len(fields) == 0)
