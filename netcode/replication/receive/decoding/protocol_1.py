"""Decodes a block's entries in protocol 1."""

from hordegrid.netcode.replication.receive.decoding.decoded import (
    NO_ATTACK,
    DecodedPacket,
    set_migration,
    set_position,
    set_trajectory,
    set_word,
    start_entry,
)
from hordegrid.netcode.replication.receive.replica import Replica
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import (
    POSITION_BITS,
    Geometry,
    key_count,
    quantum_shift,
    square_of,
)
from hordegrid.spatial.jit import Record, helper, inline, int32, uint64
from hordegrid.spatial.jit.intrinsics import lowest_bit

_POSITION_MASK = (1 << POSITION_BITS) - 1


@helper
def read_entries(
    geometry: Geometry, decoded: DecodedPacket, replica: Replica, block: Record, at: int, end: int
) -> int:
    """Return where they end, which is past `end` if any is malformed."""
    header, data, square = decoded.header[0], decoded.data, square_of(geometry, block.key)
    count, at = codec.read_fixed(data, at, 1)
    for index in range(header.entries, header.entries + count):
        if at >= end or block.key >= key_count(geometry):
            return end + 1
        tagged, at = codec.read_long_varint(data, at)
        entry, is_valid = start_entry(decoded, replica, index, tagged >> 1), True
        if tagged & 1:
            entry.code, at = codec.read_short_varint(data, at)
            if entry.code == codec.HIT:
                attacker, at = codec.read_long_varint(data, at)
                entry.damage, at = codec.read_short_varint(data, at)
                entry.attacker, entry.attack = attacker - 1, NO_ATTACK
            elif entry.code > codec.MIGRATED:
                destination = block.key + codec.unzigzag(entry.code - codec.MIGRATED)
                set_migration(header, replica, entry, destination)
                is_valid = 0 <= destination < key_count(geometry)
            else:
                is_valid = entry.code < codec.HIT
        else:
            at, is_valid = _read_record(geometry, decoded, index, square, at)
        if not is_valid or tagged >> 1 > codec.MAX_ID:
            return end + 1
    header.entries += count
    return at


@inline
def _read_record(
    geometry: Geometry, decoded: DecodedPacket, index: int, square: tuple[int, int, int], at: int
) -> tuple[int, bool]:
    entry, data, (left, top, shift) = decoded.entries[uint64(index)], decoded.data, square
    head = codec.read_word(data, at)
    x, y = head & _POSITION_MASK, head >> POSITION_BITS & _POSITION_MASK
    set_position(geometry, entry, left, top, x, y)
    vx, at = codec.read_short_varint(data, at + 3)
    vy, at = codec.read_short_varint(data, at)
    age, at = codec.read_varint(data, at) if head & codec.HAS_AGE else (0, at)
    version = decoded.header[0].version - age
    is_valid = set_trajectory(entry, version, codec.unzigzag(vx), codec.unzigzag(vy))
    if head & codec.HAS_FIELDS:
        entry.mask, at = codec.read_varint(data, at)
        if entry.mask >> len(decoded.defaults):
            return at, False
    unread = entry.mask
    while unread:
        field, unread = lowest_bit(unread), unread & unread - 1
        offset, at = codec.read_short_varint(data, at)
        set_word(decoded, index, field, int32(decoded.defaults[field] + codec.unzigzag(offset)))
    return at, is_valid and (x | y) >> shift - quantum_shift(geometry) == 0
