"""Decodes a block's entries in protocol 2. Positions in the stream count bits."""

from hordegrid.netcode.replication.receive.decoding.decoded import (
    NO_NAME,
    DecodedPacket,
    number_of_name,
    set_migration,
    set_position,
    set_trajectory,
    set_word,
    start_entry,
)
from hordegrid.netcode.replication.receive.replica import Replica, layer_bits
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire import packed_entries as packed
from hordegrid.netcode.replication.wire.bits import (
    MALFORMED,
    bit_length,
    read_bits,
    read_golomb,
    read_unary,
)
from hordegrid.netcode.replication.wire.fields import ID_LOW_BITS
from hordegrid.netcode.replication.wire.grid import (
    MAX_LEVEL,
    Geometry,
    audience_of,
    key_count,
    key_of,
    square_of,
)
from hordegrid.spatial.jit import Bytes, Record, Records, helper, inline, int32, int64, uint64
from hordegrid.spatial.jit.intrinsics import lowest_bit

_NOTHING = -1
_MAX_GENERATION = codec.MAX_ID >> ID_LOW_BITS


@helper
def read_entries(
    geometry: Geometry, decoded: DecodedPacket, replica: Replica, block: Record, at: int, end: int
) -> int:
    """Return the byte at which they end, which is past `end` if any is malformed."""
    header, data, square = decoded.header[0], decoded.data, square_of(geometry, block.key)
    audience = audience_of(geometry, block.key)
    layer, has_ages = layer_bits(audience), block.kind == codec.KEYFRAME
    gap_order, at = read_bits(data, 8 * at, packed.ORDER_BITS)
    lowest_generation, at = read_golomb(data, at, 0)
    index, order, low = header.entries, int64(packed.FIRST_ID_ORDER), 0
    word_sets, last_hit = 0, int64(_NOTHING)
    while at < 8 * end and index < len(decoded.entries):
        kind, at = read_unary(data, at)
        if kind == packed.END:
            header.entries = index
            return (at + 7) // 8
        if kind >= packed.EMITTED:
            entry = start_entry(decoded, replica, index, 0)
            at, is_known = _read_other(geometry, decoded, entry, kind, square, at)
            index, header.unknown_items = index + is_known, header.unknown_items + (not is_known)
            continue
        gap, at = read_golomb(data, at, order)
        generation, at = read_golomb(data, at, 0)
        order, low, generation = gap_order, low + gap, generation + lowest_generation
        if low > packed.ID_LOW_MASK or generation > _MAX_GENERATION:
            break
        entry = start_entry(decoded, replica, index, generation << ID_LOW_BITS | low | layer)
        if kind == packed.MIGRATION:
            key, at = _read_destination(geometry, square, data, at)
            if key == _NOTHING:
                break
            set_migration(header, replica, entry, audience * key_count(geometry) + key)
        elif kind == packed.REMOVAL:
            entry.code, at = read_bits(data, at, packed.REMOVAL_BITS)
            if entry.code == codec.HIT:
                break
        elif kind == packed.HIT:
            at, last_hit = _read_hit(decoded.entries, index, last_hit, data, at), index
        else:
            is_short = kind == packed.SHORT_RECORD
            at = _read_trajectory(geometry, decoded, entry, square, is_short, has_ages, at)
            at, word_sets = _read_words(decoded, index, word_sets, at)
        index += 1
    return end + 1


@inline
def _read_destination(
    geometry: Geometry, square: tuple[int, int, int], data: Bytes, at: int
) -> tuple[int, int]:
    """Return its key among the public cells, or _NOTHING if there is no such cell."""
    left, top, own_shift = square
    levels, at = read_golomb(data, at, 0)
    columns, at = read_golomb(data, at, 0)
    rows, at = read_golomb(data, at, 0)
    shift = own_shift - codec.unzigzag(levels)
    level = geometry.root_shift - shift
    if own_shift > geometry.root_shift or not 0 <= level <= MAX_LEVEL:
        return int64(_NOTHING), at
    column = (left - geometry.origin_x >> shift) + codec.unzigzag(columns)
    row = (top - geometry.origin_y >> shift) + codec.unzigzag(rows)
    is_inside = 0 <= column >> level < geometry.columns and 0 <= row >> level < geometry.rows
    return key_of(geometry, column, row, level) if is_inside else _NOTHING, at


@inline
def _read_position(
    geometry: Geometry,
    entry: Record,
    square: tuple[int, int, int],
    dropped_bits: int,
    data: Bytes,
    at: int,
) -> int:
    left, top, shift = square
    if shift > geometry.root_shift:
        column, at = read_golomb(data, at, packed.ROOT_ORDER)
        row, at = read_golomb(data, at, packed.ROOT_ORDER)
        if column >= geometry.columns or row >= geometry.rows:
            return MALFORMED
        left, top = left + (column << geometry.root_shift), top + (row << geometry.root_shift)
    width, dropped = packed.position_bits(geometry, shift) - dropped_bits, 1 << dropped_bits >> 1
    both, at = read_bits(data, at, 2 * width)
    x, y = (both & (1 << width) - 1) << dropped_bits, both >> width << dropped_bits
    set_position(geometry, entry, left, top, x | dropped, y | dropped)
    return at


@inline
def _read_trajectory(
    geometry: Geometry,
    decoded: DecodedPacket,
    entry: Record,
    square: tuple[int, int, int],
    is_short: bool,
    has_age: bool,
    at: int,
) -> int:
    data = decoded.data
    at = _read_position(geometry, entry, square, packed.COARSE_BITS * is_short, data, at)
    if is_short:
        vx, at = read_bits(data, at, packed.SHORT_VELOCITY_BITS)
        vy, at = read_bits(data, at, packed.SHORT_VELOCITY_BITS)
    else:
        is_moving, at = read_bits(data, at, 1)
        vx, at = read_golomb(data, at, packed.VELOCITY_ORDER) if is_moving else (0, at)
        vy, at = read_golomb(data, at, packed.VELOCITY_ORDER) if is_moving else (0, at)
    age, at = read_golomb(data, at, packed.AGE_ORDER) if has_age else (0, at)
    version = decoded.header[0].version - age
    is_valid = set_trajectory(entry, version, codec.unzigzag(vx), codec.unzigzag(vy))
    return at if is_valid else MALFORMED


@inline
def _read_words(decoded: DecodedPacket, index: int, word_sets: int, at: int) -> tuple[int, int]:
    """Also return how many word sets the block has now."""
    entry, data = decoded.entries[uint64(index)], decoded.data
    choice, at = read_bits(data, at, bit_length(word_sets + 1))
    if choice >= packed.FIRST_WORD_SET + word_sets:
        return MALFORMED, word_sets
    if choice >= packed.FIRST_WORD_SET:
        source = uint64(decoded.word_sets[uint64(choice - packed.FIRST_WORD_SET)])
        unread = entry.mask = decoded.entries[source].mask
        while unread:
            word, unread = lowest_bit(unread), unread & unread - 1
            set_word(decoded, index, word, decoded.fields[source, uint64(word)])
    elif choice == packed.NEW_WORDS:
        entry.mask, at = read_bits(data, at, len(decoded.defaults))
        unread = entry.mask
        while unread:
            word, unread = lowest_bit(unread), unread & unread - 1
            size_class, at = read_bits(data, at, packed.WORD_CLASS_BITS)
            offset, at = read_bits(data, at, packed.WORD_CLASSES[size_class])
            set_word(decoded, index, word, int32(decoded.defaults[word] + codec.unzigzag(offset)))
        if word_sets < packed.MAX_WORD_SETS:
            decoded.word_sets[word_sets], word_sets = index, word_sets + 1
    return at, word_sets


@inline
def _read_hit(entries: Records, index: int, last_hit: int, data: Bytes, at: int) -> int:
    entry = entries[index]
    entry.code = codec.HIT
    is_repeat, at = read_bits(data, at, 1)
    if is_repeat:
        last = entries[max(last_hit, 0)]
        entry.attacker, entry.damage, entry.attack = last.attacker, last.damage, last.attack
        return MALFORMED if last_hit == _NOTHING else at
    low, at = read_golomb(data, at, packed.FIRST_ID_ORDER)
    high, at = read_golomb(data, at, 0)
    entry.damage, at = read_golomb(data, at, packed.DAMAGE_ORDER)
    attack, at = read_golomb(data, at, 0)
    entry.attacker, entry.attack = (high << ID_LOW_BITS) + low - 1, attack - 1
    return at


@helper
def _read_other(
    geometry: Geometry,
    decoded: DecodedPacket,
    entry: Record,
    kind: int,
    square: tuple[int, int, int],
    at: int,
) -> tuple[int, bool]:
    """Read an emitted event, or skip an entry of a later release. Also say whether to keep it."""
    data = decoded.data
    if kind != packed.EMITTED:
        size_bits, at = read_golomb(data, at, packed.SIZE_ORDER)
        return at + size_bits, False
    at = _read_position(geometry, entry, square, 0, data, at)
    value, at = read_golomb(data, at, 0)
    last_byte, at = read_bits(data, at, packed.NAME_SIZE_BITS)
    name = decoded.name[: last_byte + 1]
    for index in range(len(name)):
        name[index], at = read_bits(data, at, 8)
    entry.code, entry.damage = codec.EMITTED, codec.unzigzag(value)
    entry.attack = number_of_name(decoded.names, name) if at < MALFORMED else NO_NAME
    return at, bool(entry.attack != NO_NAME)
