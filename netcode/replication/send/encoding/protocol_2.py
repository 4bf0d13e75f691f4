"""Encodes a cell's entries for protocol 2, as a bit stream in the order of their ids.

    entries  gap order, lowest generation, then a type and its content until END
    record   id, position, velocity, [age], words
    id       the gap from the last id's low bits, and its generation above the lowest

Neighbours have nearby ids and tend to have the same words, so each entry leans on those before it
in its block. None leans on another block, which may be lost.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.send.encoding.blocks import (
    BlockArena,
    close_part,
    full_part_bytes,
    open_part,
)
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire import packed_entries as packed
from hordegrid.netcode.replication.wire.bits import (
    bit_length,
    write_bits,
    write_golomb,
    write_unary,
)
from hordegrid.netcode.replication.wire.fields import ID_LOW_BITS
from hordegrid.netcode.replication.wire.grid import (
    POSITION_BITS,
    Geometry,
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
    int32,
    int64,
    layout,
    records,
    sorting,
    uint64,
)

_NOTHING = -1
_INDEX_MASK = (1 << sorting.KEY_SHIFT) - 1
_CONTEXT = layout(
    gap_order="i8",
    lowest_generation="i8",
    # Of the part being written
    last_id_low="i8",
    last_hit="i8",
    word_sets="i8",
    word_set_rows=("i4", packed.MAX_WORD_SETS),
)


class Scratch(NamedTuple):
    order: Column  # an id's low bits, and below them its entry's index
    for_sorting: Column
    context: Records


def new_scratch(entries: int) -> Scratch:
    for_sorting = np.zeros(sorting.scratch_length(entries), np.int64)
    return Scratch(np.zeros(entries, np.int64), for_sorting, records(1, _CONTEXT))


@helper
def write_entries(
    frame: PublishedFrame,
    arena: BlockArena,
    blocks: Record,
    cell: Record,
    flags: int,
    entries: Records,
    scratch: Scratch,
) -> None:
    _sort_by_id(entries, scratch)
    order, context = scratch.order, scratch.context[0]
    has_ages = flags & codec.KIND_MASK == codec.KEYFRAME
    full_bits, done = 8 * full_part_bytes(len(frame.defaults)), 0
    while done < len(entries) or not blocks.count:
        data, start = open_part(arena, blocks, cell.key, flags)
        at = write_bits(data, 8 * start, context.gap_order, packed.ORDER_BITS)
        at = write_golomb(data, at, context.lowest_generation, 0)
        context.last_id_low, context.last_hit, context.word_sets = _NOTHING, _NOTHING, 0
        while done < len(entries) and at < full_bits:
            entry = entries[uint64(order[uint64(done)] & _INDEX_MASK)]
            if entry.code == codec.RECORD:
                at = _write_record(frame, cell, context, entry, has_ages, data, at)
            else:
                at = _write_event(frame, cell, context, entry, data, at)
            done += 1
        close_part(arena, blocks, (write_unary(data, at, packed.END) + 7) // 8)


@inline
def _sort_by_id(entries: Records, scratch: Scratch) -> None:
    """Also choose the codes that suit these ids."""
    order, context, lowest_id = scratch.order[: len(entries)], scratch.context[0], codec.MAX_ID
    for index in range(len(entries)):
        entry = entries[index]
        order[index] = (entry.id & packed.ID_LOW_MASK) << sorting.KEY_SHIFT | index
        lowest_id = min(lowest_id, entry.id)
    sorting.sort_by_key(order, scratch.for_sorting)
    gap_bits = 0
    for index in range(1, len(entries)):
        low, lower = order[index] >> sorting.KEY_SHIFT, order[index - 1] >> sorting.KEY_SHIFT
        gap_bits += bit_length(low - lower)
    mean_bits = gap_bits // max(len(entries) - 1, 1)
    context.gap_order = min(max(mean_bits - 1, 0), (1 << packed.ORDER_BITS) - 1)
    context.lowest_generation = lowest_id >> ID_LOW_BITS if len(entries) else 0


@inline
def _write_id(context: Record, entity: int, data: Bytes, at: int) -> int:
    low, last = entity & packed.ID_LOW_MASK, context.last_id_low
    order = packed.FIRST_ID_ORDER if last == _NOTHING else context.gap_order
    at = write_golomb(data, at, low - max(last, 0), order)
    context.last_id_low = low
    return write_golomb(data, at, (entity >> ID_LOW_BITS) - context.lowest_generation, 0)


@inline
def _write_record(
    frame: PublishedFrame,
    cell: Record,
    context: Record,
    entry: Record,
    has_age: bool,
    data: Bytes,
    at: int,
) -> int:
    record, step = frame.records[uint64(entry.row)], quantum_shift(frame.geometry)
    x, y = (record.x - cell.x) >> step, (record.y - cell.y) >> step
    dropped = (x ^ packed.COARSE_STEP | y ^ packed.COARSE_STEP) & (1 << packed.COARSE_BITS) - 1
    is_short = not dropped and packed.is_short_velocity(record.vx, record.vy)
    at = write_unary(data, at, packed.SHORT_RECORD if is_short else packed.FULL_RECORD)
    at = _write_id(context, entry.id, data, at)
    at = _write_position(frame.geometry, cell, x, y, packed.COARSE_BITS * is_short, data, at)
    vx, vy = codec.zigzag(int64(record.vx)), codec.zigzag(int64(record.vy))
    if is_short:
        width = packed.SHORT_VELOCITY_BITS
        at = write_bits(data, at, vx | vy << width, 2 * width)
    else:
        at = write_bits(data, at, int64(vx | vy != 0), 1)
        if vx | vy:
            at = write_golomb(data, at, vx, packed.VELOCITY_ORDER)
            at = write_golomb(data, at, vy, packed.VELOCITY_ORDER)
    if has_age:
        at = write_golomb(data, at, frame.version - record.version, packed.AGE_ORDER)
    return _write_words(frame, context, uint64(entry.row), data, at)


@inline
def _write_position(
    geometry: Geometry, cell: Record, x: int, y: int, dropped_bits: int, data: Bytes, at: int
) -> int:
    """`x` and `y` count steps from the cell's corner."""
    if cell.shift > geometry.root_shift:
        at = write_golomb(data, at, x >> POSITION_BITS, packed.ROOT_ORDER)
        at = write_golomb(data, at, y >> POSITION_BITS, packed.ROOT_ORDER)
    width = packed.position_bits(geometry, cell.shift) - dropped_bits
    mask = (1 << width) - 1
    both = x >> dropped_bits & mask | (y >> dropped_bits & mask) << width
    return write_bits(data, at, both, 2 * width)


@inline
def _write_words(frame: PublishedFrame, context: Record, row: int, data: Bytes, at: int) -> int:
    choice = _choose_words(frame, context, row)
    at = write_bits(data, at, choice, bit_length(context.word_sets + 1))
    if choice != packed.NEW_WORDS:
        return at
    if context.word_sets < packed.MAX_WORD_SETS:
        context.word_set_rows[context.word_sets] = row
        context.word_sets += 1
    mask = 0
    for word in range(len(frame.fields)):
        mask |= int64(frame.fields[word, row] != frame.defaults[word]) << word
    at = write_bits(data, at, mask, len(frame.defaults))
    for word in range(len(frame.fields)):
        if mask >> word & 1:
            value = codec.zigzag(int64(int32(frame.fields[word, row] - frame.defaults[word])))
            size_class = 0
            for width in packed.WORD_CLASSES:
                size_class += value >> width != 0
            at = write_bits(data, at, size_class, packed.WORD_CLASS_BITS)
            at = write_bits(data, at, value, packed.WORD_CLASSES[size_class])
    return at


@inline
def _choose_words(frame: PublishedFrame, context: Record, row: int) -> int:
    if not frame.records[row].has_fields:
        return packed.DEFAULT_WORDS
    for number in range(context.word_sets):
        other, word = uint64(context.word_set_rows[number]), len(frame.fields) - 1
        while word >= 0 and frame.fields[uint64(word), row] == frame.fields[uint64(word), other]:
            word -= 1
        if word < 0:
            return packed.FIRST_WORD_SET + number
    return packed.NEW_WORDS


@helper
def _write_event(
    frame: PublishedFrame, cell: Record, context: Record, entry: Record, data: Bytes, at: int
) -> int:
    if entry.code == codec.EMITTED:
        at = write_unary(data, at, packed.EMITTED)
        return _write_emitted(frame.geometry, cell, frame.emitted[entry.row], data, at)
    kind = packed.MIGRATION if entry.code > codec.MIGRATED else packed.REMOVAL
    kind = packed.HIT if entry.code == codec.HIT else kind
    at = _write_id(context, entry.id, data, write_unary(data, at, kind))
    if kind == packed.HIT:
        return _write_hit(frame.hits, context, int64(entry.row), data, at)
    if kind == packed.REMOVAL:
        return write_bits(data, at, entry.code, packed.REMOVAL_BITS)
    destination = cell.key + codec.unzigzag(entry.code - codec.MIGRATED)
    return _write_destination(frame.geometry, cell, destination, data, at)


@inline
def _write_destination(geometry: Geometry, cell: Record, key: int, data: Bytes, at: int) -> int:
    """It is nearly always next door and as large, though its key may be far from this cell's."""
    x, y, shift = square_of(geometry, key)
    columns = (x - geometry.origin_x >> shift) - (cell.x - geometry.origin_x >> shift)
    rows = (y - geometry.origin_y >> shift) - (cell.y - geometry.origin_y >> shift)
    for value in (cell.shift - shift, columns, rows):
        at = write_golomb(data, at, codec.zigzag(value), 0)
    return at


@inline
def _write_hit(hits: Records, context: Record, index: int, data: Bytes, at: int) -> int:
    """One attack often hits a crowd, so a hit may say that it is like the last."""
    hit, last = hits[index], hits[max(context.last_hit, 0)]
    is_alike = (hit.attacker, hit.damage, hit.attack) == (last.attacker, last.damage, last.attack)
    is_repeat = is_alike and context.last_hit != _NOTHING
    context.last_hit = index
    at = write_bits(data, at, int64(is_repeat), 1)
    if is_repeat:
        return at
    at = write_golomb(data, at, hit.attacker + 1 & packed.ID_LOW_MASK, packed.FIRST_ID_ORDER)
    at = write_golomb(data, at, hit.attacker + 1 >> ID_LOW_BITS, 0)
    at = write_golomb(data, at, int64(hit.damage), packed.DAMAGE_ORDER)
    return write_golomb(data, at, hit.attack + 1, 0)


@inline
def _write_emitted(geometry: Geometry, cell: Record, event: Record, data: Bytes, at: int) -> int:
    step = quantum_shift(geometry)
    x, y = (event.x - cell.x) >> step, (event.y - cell.y) >> step
    at = _write_position(geometry, cell, x, y, 0, data, at)
    at = write_golomb(data, at, codec.zigzag(int64(event.value)), 0)
    at = write_bits(data, at, event.name_bytes - 1, packed.NAME_SIZE_BITS)
    for index in range(event.name_bytes):
        at = write_bits(data, at, event.name[index], 8)
    return at
