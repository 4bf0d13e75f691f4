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
)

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
    header = decoded.header[0]
    square = square_of(geometry, block.key)
    for _ in range(block.entries):
        if at >= len(data):
            return len(data) + 1
        entry = decoded.entries[header.entries]
        tagged, at = wire.read_varint(data, at)
        entry.id = tagged >> 1
        if tagged & 1:
            entry.code, at = wire.read_varint(data, at)
            is_valid = entry.code <= wire.HIT
            if entry.code == wire.HIT:
                attacker, at = wire.read_varint(data, at)
                entry.attacker = attacker - 1
                entry.damage, at = wire.read_varint(data, at)
            elif entry.code > wire.CROSSED:
                entry.destination = block.key + wire.unzigzag(entry.code - wire.CROSSED)
                is_valid = 0 <= entry.destination < key_count(geometry)
                header.crossings += 1
        else:
            at, is_valid = _decode_record(geometry, data, at, decoded, square)
        if not is_valid or entry.id > wire.MAX_ID:
            return len(data) + 1
        header.entries += 1
    return at


@inline
def _decode_record(
    geometry: Geometry, data: Bytes, at: int, decoded: Decoded, square: tuple[int, int, int]
) -> tuple[int, bool]:
    header, step = decoded.header[0], quantum_shift(geometry)
    entry, (left, top, shift) = decoded.entries[header.entries], square
    head, at = wire.read_fixed(data, at, 3)
    vx, at = wire.read_signed(data, at)
    vy, at = wire.read_signed(data, at)
    age = mask = 0
    if head & wire.HAS_AGE:
        age, at = wire.read_varint(data, at)
    if head & wire.HAS_FIELDS:
        mask, at = wire.read_varint(data, at)
    for field in range(len(decoded.defaults)):
        offset = 0
        if mask >> field & 1:
            offset, at = wire.read_signed(data, at)
        decoded.fields[header.entries, field] = decoded.defaults[field] + offset

    x = (head & (1 << POSITION_BITS) - 1) << step
    y = (head >> POSITION_BITS & (1 << POSITION_BITS) - 1) << step
    entry.x, entry.y = left + x + (1 << step >> 1), top + y + (1 << step >> 1)
    entry.code, entry.version = IS_RECORD, header.version - age
    entry.vx, entry.vy = vx, vy
    is_in_range = (x | y) >> shift == 0 and max(abs(vx), abs(vy)) <= wire.MAX_SPEED
    return at, is_in_range and age <= header.version and mask >> len(decoded.defaults) == 0
