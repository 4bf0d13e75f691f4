"""The basic encodings of the protocol: payload kinds, block flags, varints and the record hash.

Readers take a position and return the next one. Reading past the end gives a position beyond
`len(data)` and never touches memory there, so a decoder may check once, after several reads.
"""

from hordegrid.netcode.datagrams import MAX_PAYLOAD_BYTES
from hordegrid.spatial.jit import Bytes, Column, inline, int64, uint64
from hordegrid.spatial.jit.intrinsics import copy_memory, lowest_bit, word_at

# The first byte of a payload. 3 and 4 belong to the reliable channels.
STATE_PACKET = 1
ACK_PACKET = 2
FEC_PACKET = 5

# A block's flags byte: kind, two flags, and the gap back to its base version.
DELTA = 0
KEYFRAME = 1
KEEP_ALIVE = 2
DROP = 3
KIND_MASK = 3
MORE_PARTS = 4
LAST_PART = 8
GAP_SHIFT = 4
MAX_GAP = 15

# Flags above the two coordinates of a record, in protocol 1.
HAS_FIELDS = 1 << 22
HAS_AGE = 1 << 23

# Entity event codes. Above MIGRATED, a code also says which cell the entity went to.
DIED = 0
DESPAWNED = 1
HIT = 2  # not a removal
VANISHED = 3  # it is still there, but this audience may no longer see it
MIGRATED = 8
# The other entries of a block. These two numbers are not on the wire.
RECORD = -1
EMITTED = 5  # an event at a place, of no entity

MAX_EVENT_NAME_BYTES = 32

LOSS_IS_BURSTY = 1
"""A flag of an ack packet, in protocol 2."""
MAX_FRAME_PERIODS = 4
"""An overloaded server leaves out broadcasts, but makes one in at least so many periods."""

MAX_PACKET_BYTES = MAX_PAYLOAD_BYTES - 16
"""The largest state packet. It leaves room for what an FEC packet adds."""
BASE_PAYLOAD_BYTES = 512
"""The largest payload that is sure to fit an MTU of 576, with the IP, UDP and netcode headers."""
TERM_SIZE_BYTES = 2
MAX_FEC_SPAN = 24
"""The state packets that one FEC packet covers lie within this many numbers."""
PACKET_WINDOW = 4096
"""Neither end keeps track of a state packet this far behind the newest."""
VERSION_WINDOW = 60
"""A client ignores a state packet this many broadcasts behind the newest."""
MAX_REQUESTS = 128
"""Keyframe requests in one ack packet."""
MAX_ID = (1 << 53) - 1
MAX_SPEED = 32767

SPARE_BYTES = _MAX_VARINT_BYTES = 8
_LOW_BITS = 0x7F7F7F7F7F7F7F7F
_HASH_MULTIPLIER = uint64(0x9E3779B97F4A7C15)


@inline
def write_varint(data: Bytes, at: int, value: int) -> int:
    while value >= 0x80:
        data[uint64(at)] = value & 0x7F | 0x80
        value >>= 7
        at += 1
    data[uint64(at)] = value
    return at + 1


@inline
def read_varint(data: Bytes, at: int) -> tuple[int, int]:
    if at < len(data) and data[uint64(at)] < 0x80:
        return int64(data[uint64(at)]), at + 1
    value = 0
    for count in range(min(_MAX_VARINT_BYTES, len(data) - at)):
        byte = int64(data[uint64(at + count)])
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, at + count + 1
    return 0, len(data) + 1


@inline
def read_word(data: Bytes, at: int) -> int:
    """This and the next two need `data` to have SPARE_BYTES after its content."""
    return word_at(data, min(at, len(data) - SPARE_BYTES))


@inline
def read_long_varint(data: Bytes, at: int) -> tuple[int, int]:
    """Read a varint without branching on its length, which often cannot be predicted."""
    word = read_word(data, at)
    stops = ~word & ~_LOW_BITS
    if not stops:
        return 0, len(data) + 1
    word &= int64(uint64(stops) ^ uint64(stops) - uint64(1)) & _LOW_BITS
    # Close the gaps between the groups of seven bits: in pairs, in fours, then all eight.
    word = word & 0x007F007F007F007F | (word & 0x7F007F007F007F00) >> 1
    word = word & 0x00003FFF00003FFF | (word & 0x3FFF00003FFF0000) >> 2
    return word & 0x0FFFFFFF | word >> 32 << 28, at + (lowest_bit(stops) >> 3) + 1


@inline
def read_short_varint(data: Bytes, at: int) -> tuple[int, int]:
    """Read a varint that is nearly always one or two bytes long, likewise without branching."""
    word = read_word(data, at)
    if word & 0x8080 == 0x8080:
        return read_long_varint(data, at)
    is_longer = word >> 7 & 1
    return word & 0x7F | word >> 1 & 0x3F80 & -is_longer, at + 1 + is_longer


@inline
def zigzag(value: int) -> int:
    return (value << 1) ^ (value >> 63)


@inline
def unzigzag(value: int) -> int:
    return (value >> 1) ^ -(value & 1)


@inline
def write_signed(data: Bytes, at: int, value: int) -> int:
    return write_varint(data, at, zigzag(value))


@inline
def read_signed(data: Bytes, at: int) -> tuple[int, int]:
    value, at = read_varint(data, at)
    return unzigzag(value), at


@inline
def write_fixed(data: Bytes, at: int, value: int, size: int) -> int:
    for count in range(size):
        data[uint64(at + count)] = (value >> (8 * count)) & 0xFF
    return at + size


@inline
def read_fixed(data: Bytes, at: int, size: int) -> tuple[int, int]:
    if at + size > len(data):
        return 0, len(data) + 1
    value = 0
    for count in range(size):
        value |= int64(data[uint64(at + count)]) << (8 * count)
    return value, at + size


@inline
def copy_bytes(target: Bytes, at: int, source: Bytes) -> int:
    copy_memory(target[at:], source)
    return at + len(source)


@inline
def _fold(state: int, word: int) -> int:
    mixed = (uint64(state) ^ uint64(word)) * _HASH_MULTIPLIER
    return int64(mixed ^ (mixed >> uint64(32)))


@inline
def _pair(high: int, low: int) -> int:
    return (int64(high) << 32) | (int64(low) & 0xFFFFFFFF)


@inline
def checksum_bytes(protocol: int, kind: int) -> int:
    return 2 if protocol > 1 and kind == DELTA else 4


@inline
def trajectory_hash(entity: int, version: int, x: int, y: int, vx: int, vy: int) -> int:
    """Hash a record whose fields hold their defaults. A cell's checksum sums the low 32 bits."""
    return _fold(_fold(_fold(_fold(0, entity), version), _pair(x, y)), _pair(vx, vy))


@inline
def fold_field(state: int, index: int, value: int, default: int) -> int:
    folded = _fold(state, _pair(index, value))
    return folded if value != default else state


@inline
def fold_fields(state: int, values: Column, defaults: Column) -> int:
    for index in range(len(defaults)):
        state = fold_field(state, index, values[index], defaults[index])
    return state
