"""Decodes a state packet into blocks and entries, and validates all of it before any is applied."""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.datagrams import ROW_BYTES
from hordegrid.netcode.replication.receive.replica import (
    BASELINE,
    PART_SLOTS,
    Replica,
    layer_bits,
    prefetch_entity,
)
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import (
    MAX_PRIVATE_CELLS,
    POSITION_BITS,
    PRIVATE,
    Geometry,
    audience_of,
    key_count,
    notice_key,
    private_key,
    quantum_shift,
    square_of,
)
from hordegrid.netcode.replication.wire.movement_notice import MOVEMENT_NOTICE, read_movement
from hordegrid.spatial.jit import (
    Bytes,
    Column,
    Record,
    Records,
    helper,
    inline,
    int32,
    int64,
    layout,
    records,
    uint64,
)
from hordegrid.spatial.jit.hash_table import first_slot
from hordegrid.spatial.jit.intrinsics import copy_memory, lowest_bit
from hordegrid.spatial.jit.prefetch import prefetch, prefetch_bytes

IS_RECORD, IS_UNKNOWN = -1, -2
NO_ATTACK = -1
PREFETCH_LAG_ENTRIES = 16
"""An entity is prefetched this many entries after its bucket. The caller does the last few."""
_MAX_ITEMS = ROW_BYTES // 2  # no block or entry is under two bytes
_LONG_FORM_BITS = codec.HAS_AGE | 0x8080 << 24
"""Bits of a record's first bytes that mean an age, or a velocity of over a byte on an axis."""
_MAX_LENGTH = 1 << 30
_MAX_PARTS = 1 << 20
_MAX_NAMES = 4096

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
    migrations="i8",
    unknown_items="i8",
    has_notice="?",
    baseline=BASELINE,  # the notice's part of it
)
NAME = layout(size="i8", text=("u1", codec.MAX_EVENT_NAME_BYTES))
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
    code="i8",  # IS_RECORD, or an entity event's code
    version="i8",
    destination="i8",
    attacker="i8",
    damage="i8",  # or an emitted event's value
    attack="i8",  # or the number of its name
    mask="i8",  # which fields the record carries
    hash="i8",
    bucket="i4",  # how far the search of the replica's id index has got
    x="i4",
    y="i4",
    vx="i2",
    vy="i2",
)


class DecodedPacket(NamedTuple):
    """One state packet, decoded."""

    header: Records
    blocks: Records
    entries: Records
    fields: Column  # [entry, field]
    defaults: Column
    data: Bytes  # a padded copy of the packet, so that only whole entries need a length check
    names: Records  # of all the emitted events so far; the rest have no size


def new_decoded(defaults: Column) -> DecodedPacket:
    fields = np.zeros((_MAX_ITEMS, len(defaults)), np.int32)
    blocks, entries = records(_MAX_ITEMS, BLOCK), records(_MAX_ITEMS, ENTRY)
    data = np.zeros(ROW_BYTES + codec.SPARE_BYTES, np.uint8)
    return DecodedPacket(
        records(1, HEADER), blocks, entries, fields, defaults, data, records(_MAX_NAMES, NAME)
    )


@helper
def decode_header(geometry: Geometry, data: Bytes, header: Record) -> int:
    """Return where the blocks start, which is past the end if the header is malformed."""
    header.number, at = codec.read_varint(data, int64(1))
    span, at = codec.read_varint(data, at)
    header.tick, at = codec.read_varint(data, at)
    header.rtt_ms, at = codec.read_varint(data, at)
    header.input_ticks, at = codec.read_varint(data, at)
    header.speed, at = codec.read_varint(data, at)
    header.view_x, at = codec.read_signed(data, at)
    header.view_y, at = codec.read_signed(data, at)
    header.granted, at = codec.read_varint(data, at)
    header.oldest_kept = header.number - span
    header.version = header.tick // geometry.period_ticks
    header.blocks = header.entries = header.migrations = header.unknown_items = 0
    header.has_notice = False
    is_valid = (
        max(abs(header.view_x), abs(header.view_y), header.granted, header.speed) < _MAX_LENGTH
    )
    return at if is_valid and span <= header.number else len(data) + 1


@helper
def decode_blocks(
    geometry: Geometry, data: Bytes, at: int, decoded: DecodedPacket, replica: Replica
) -> bool:
    """Return False if anything is malformed. It also prefetches what applying will read."""
    header = decoded.header[0]
    if len(data) > ROW_BYTES:
        return False
    copy_memory(decoded.data, data)
    while at < len(data):
        if _is_padding(data, at):
            return True
        block = decoded.blocks[header.blocks]
        block.key, at = codec.read_varint(data, at)
        flags, at = codec.read_fixed(data, at, 1)
        if block.key >= private_key(geometry, MAX_PRIVATE_CELLS):
            return False
        if notice_key(geometry, 0) <= block.key < private_key(geometry, 0):
            at = _decode_notice(header, block.key - notice_key(geometry, 0), data, at, flags)
            continue
        header.blocks += 1
        slot = first_slot(replica.cells, block.key)
        prefetch_bytes(replica.cells[slot:], 2 * replica.cells.itemsize)
        block.kind, block.gap = flags & codec.KIND_MASK, flags >> codec.GAP_SHIFT
        block.first_entry, block.entries, block.parts = header.entries, 0, 0
        if block.kind == codec.DELTA or block.kind == codec.KEYFRAME:
            block.entries, at = codec.read_fixed(data, at, 1)
            at = _decode_entries(geometry, decoded, at, len(data), block, replica)
        if block.kind != codec.DROP and not flags & codec.MORE_PARTS:
            block.parts = 1
            if flags & codec.LAST_PART:
                block.parts, at = codec.read_varint(data, at)
                prefetch(replica.parts[slot], header.version % PART_SLOTS)
            block.checksum, at = codec.read_fixed(data, at, 4)
            if not 1 <= block.parts <= _MAX_PARTS:
                return False
    return at == len(data)


@inline
def _decode_notice(header: Record, notice: int, data: Bytes, at: int, size: int) -> int:
    if notice != MOVEMENT_NOTICE:
        header.unknown_items += 1
    elif at + size <= len(data):
        header.has_notice = True
        if not read_movement(
            data[at : at + size], header.baseline.movement, header.baseline.status
        ):
            return len(data) + 1
    return at + size


@inline
def _is_padding(data: Bytes, at: int) -> bool:
    while at < len(data) and data[uint64(at)] == 0:
        at += 1
    return at == len(data)


@inline
def _decode_entries(
    geometry: Geometry, decoded: DecodedPacket, at: int, end: int, block: Record, replica: Replica
) -> int:
    header, data = decoded.header[0], decoded.data
    square = square_of(geometry, block.key)
    first = uint64(header.entries)
    version = int64(header.version)
    audience = audience_of(geometry, block.key)
    first_key, layer = audience * key_count(geometry), layer_bits(audience)
    keys = 0 if audience == PRIVATE else key_count(geometry)
    for index in range(first, first + uint64(block.entries)):
        if at >= end:
            return end + 1
        entry = decoded.entries[index]
        tagged, at = codec.read_long_varint(data, at)
        entry.id = tagged >> 1 | layer
        entry.bucket = first_slot(replica.buckets, tagged >> 1 | layer)
        prefetch(replica.buckets, entry.bucket)
        if int64(index) >= PREFETCH_LAG_ENTRIES:
            prefetch_entity(replica, decoded.entries[index - uint64(PREFETCH_LAG_ENTRIES)])
        if tagged & 1:
            code, at = codec.read_short_varint(data, at)
            entry.code = code
            is_valid = code != codec.MIGRATED
            if code == codec.HIT or code == codec.ATTACK_HIT:
                at = _decode_hit(data, at, entry)
            elif codec.EMITTED <= code < codec.MIGRATED:
                at = _decode_other_event(geometry, decoded, at, end, entry, square)
            elif code > codec.MIGRATED:
                entry.destination = block.key + codec.unzigzag(code - codec.MIGRATED)
                is_valid = 0 <= entry.destination - first_key < keys
                header.migrations += 1
                prefetch(replica.cells, first_slot(replica.cells, entry.destination))
        else:
            at, is_valid = _decode_record(geometry, decoded, at, index, square, version)
        if not is_valid or tagged >> 1 > codec.MAX_ID:
            return end + 1
    header.entries += block.entries
    return at


@inline
def _decode_hit(data: Bytes, at: int, entry: Record) -> int:
    attacker, at = codec.read_long_varint(data, at)
    entry.damage, at = codec.read_short_varint(data, at)
    entry.attacker, entry.attack = attacker - 1, NO_ATTACK
    if entry.code == codec.ATTACK_HIT:
        entry.attack, at = codec.read_short_varint(data, at)
    entry.code = codec.HIT
    return at


@helper
def _decode_other_event(
    geometry: Geometry,
    decoded: DecodedPacket,
    at: int,
    end: int,
    entry: Record,
    square: tuple[int, int, int],
) -> int:
    """Read an emitted event, or skip one of a later release."""
    data, is_known = decoded.data[:end], entry.code == codec.EMITTED
    if is_known:
        head, at = codec.read_fixed(data, at, 3)
        entry.x, entry.y, _ = _position(geometry, head, square)
        entry.damage, at = codec.read_signed(data, at)
    size, at = codec.read_varint(data, at)
    if at + size > end or (is_known and not 0 < size <= codec.MAX_EVENT_NAME_BYTES):
        return end + 1
    entry.attack = _number_of_name(decoded.names, data[at : at + size]) if is_known else NO_ATTACK
    if entry.attack == NO_ATTACK:
        entry.code = IS_UNKNOWN
        decoded.header[0].unknown_items += 1
    return at + size


@inline
def _number_of_name(names: Records, text: Bytes) -> int:
    """Find or add a name. Return NO_ATTACK if the table is full."""
    for number in range(len(names)):
        name = names[number]
        if not name.size:
            name.size = codec.copy_bytes(name.text, int64(0), text)
        is_same = name.size == len(text)
        for at in range(len(text) if is_same else 0):
            is_same &= name.text[at] == text[at]
        if is_same:
            return number
    return NO_ATTACK


@inline
def _position(geometry: Geometry, head: int, square: tuple[int, int, int]) -> tuple[int, int, bool]:
    """Also return whether it lies in the cell."""
    (left, top, shift), step = square, quantum_shift(geometry)
    x = (head & (1 << POSITION_BITS) - 1) << step
    y = (head >> POSITION_BITS & (1 << POSITION_BITS) - 1) << step
    return left + x + (1 << step >> 1), top + y + (1 << step >> 1), (x | y) >> shift == 0


@inline
def _decode_record(
    geometry: Geometry,
    decoded: DecodedPacket,
    at: int,
    index: int,
    square: tuple[int, int, int],
    version: int,
) -> tuple[int, bool]:
    entry, data = decoded.entries[index], decoded.data
    left, top, shift = square
    if shift > geometry.root_shift:
        column, at = codec.read_short_varint(data, at)
        row, at = codec.read_short_varint(data, at)
        if column >= geometry.columns or row >= geometry.rows:
            return at, False
        left, top = left + (column << geometry.root_shift), top + (row << geometry.root_shift)
    head = codec.read_word(data, at)
    x, y, is_valid = _position(geometry, head, (left, top, shift))
    if head & _LONG_FORM_BITS:
        vx, at = codec.read_signed(data, at + 3)
        vy, at = codec.read_signed(data, at)
        age, at = codec.read_varint(data, at) if head & codec.HAS_AGE else (0, at)
        is_valid &= max(abs(vx), abs(vy)) <= codec.MAX_SPEED and age <= version
        version -= age
    else:
        vx, vy = codec.unzigzag(head >> 24 & 0xFF), codec.unzigzag(head >> 32 & 0xFF)
        at += 5
    entry.code, entry.version, entry.mask = IS_RECORD, version, 0
    entry.x, entry.y, entry.vx, entry.vy = x, y, vx, vy
    entry.hash = codec.trajectory_hash(entry.id & codec.MAX_ID, version, x, y, vx, vy)
    if head & codec.HAS_FIELDS:
        entry.mask, at = codec.read_varint(data, at)
        if entry.mask >> len(decoded.defaults):
            return at, False
        at = _decode_fields(decoded, at, index)
    return at, is_valid


@inline
def _decode_fields(decoded: DecodedPacket, at: int, index: int) -> int:
    entry = decoded.entries[index]
    unread = entry.mask
    while unread:
        field, unread = uint64(lowest_bit(unread)), unread & unread - 1
        offset, at = codec.read_short_varint(decoded.data, at)
        value = decoded.fields[index, field] = int32(
            decoded.defaults[field] + codec.unzigzag(offset)
        )
        entry.hash = codec.fold_field(entry.hash, int64(field), value, decoded.defaults[field])
    return at
