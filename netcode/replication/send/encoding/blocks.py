"""Encodes cells as blocks. A delta or keyframe is encoded once for all of a cell's subscribers.

    block    key varint, flags u8, body, [parts varint], [checksum u32]
    body     entry count u8, entries            (deltas and keyframes)
    entry    (id * 2) varint, record
             (id * 2 + 1) varint, event code varint, [what the event's code calls for]
    record   [root column and row, in a private cell]
             u24 of x, y and two flags; vx, vy signed; [age varint]; [field mask, values]

A long body is cut into parts, each a block that can be applied alone. The last part carries the
number of parts and the checksum.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.cells import NONE
from hordegrid.netcode.replication.publish.world_columns import NO_ATTACK
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import POSITION_BITS, Geometry, quantum_shift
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
from hordegrid.spatial.jit.arrays import copy_into
from hordegrid.spatial.jit.prefetch import prefetch_bytes

FULL_PART_BYTES = 360
"""A part ends with the entry that takes it past this, so that three fit in a datagram."""
MAX_BLOCK_BYTES = 448
"""It fits the smallest state packet, so parts end sooner in a world of very many fields."""
_MAX_HEAD_BYTES = _MAX_TRAILER_BYTES = 8
_MAX_BARE_ENTRY_BYTES, _MAX_FIELD_BYTES = 35, 5
ENTRIES_PER_EMITTED = 2
"""With its name, an emitted event may need the room of so many."""
_POSITION_MASK = (1 << POSITION_BITS) - 1

_PART = layout(next="i4", size="i2", flags_at="i2")


class BlockArena(NamedTuple):
    """Encoded blocks of the current broadcast. Block `i` is `data[i, :parts[i].size]`."""

    data: Bytes
    parts: Records
    fill: Column


def new_arena(
    entries: int, bodies: int, field_count: int, old: BlockArena | None = None
) -> BlockArena:
    """Return room for so many entries in so many deltas or keyframes, holding all that `old` did.

    Pages cost nothing until they are written.
    """
    entry_bytes = _MAX_BARE_ENTRY_BYTES + _MAX_FIELD_BYTES * field_count
    full_bytes = min(FULL_PART_BYTES, MAX_BLOCK_BYTES - _MAX_TRAILER_BYTES - entry_bytes)
    count = bodies + entries * entry_bytes // (full_bytes - _MAX_HEAD_BYTES)
    data = np.zeros((count, MAX_BLOCK_BYTES), np.uint8)
    arena = BlockArena(data, records(count, _PART), np.zeros(1, np.int64))
    if old is not None:
        used = arena.fill[0] = old.fill[0]
        arena.data[:used] = old.data[:used]
        copy_into(arena.parts, old.parts[:used])
    return arena


@inline
def has_room(arena: BlockArena, entries: int, field_count: int) -> bool:
    entry_bytes = _MAX_BARE_ENTRY_BYTES + _MAX_FIELD_BYTES * field_count
    parts = entries * entry_bytes // (_full_part_bytes(field_count) - _MAX_HEAD_BYTES)
    return bool(arena.fill[0] + parts < len(arena.parts))


@inline
def _full_part_bytes(field_count: int) -> int:
    """Return the size from which a part may have no room for another record."""
    entry_bytes = _MAX_BARE_ENTRY_BYTES + _MAX_FIELD_BYTES * field_count
    return min(FULL_PART_BYTES, MAX_BLOCK_BYTES - _MAX_TRAILER_BYTES - entry_bytes)


@helper
def begin(arena: BlockArena, cell: Record, blocks: Record, flags: int, version: int) -> None:
    """Start a cell's delta or keyframe. The caller has made sure of room for all of it."""
    blocks.version = version
    blocks.first = arena.fill[0]
    blocks.count = blocks.size = 0
    _open_part(arena, cell, blocks, flags)


@inline
def add_event(arena: BlockArena, cell: Record, entity: int, code: int) -> None:
    data, at = _add_entry(arena, cell, cell.delta, 2 * entity + 1, FULL_PART_BYTES)
    arena.parts[uint64(cell.delta.last)].size = codec.write_varint(data, at, code)


@inline
def add_hit(arena: BlockArena, cell: Record, hit: Record) -> None:
    data, at = _add_entry(arena, cell, cell.delta, 2 * hit.id + 1, FULL_PART_BYTES)
    code = codec.HIT if hit.attack == NO_ATTACK else codec.ATTACK_HIT
    for value in (int64(code), hit.attacker + 1, int64(hit.damage)):
        at = codec.write_varint(data, at, value)
    if code == codec.ATTACK_HIT:
        at = codec.write_varint(data, at, int64(hit.attack))
    arena.parts[uint64(cell.delta.last)].size = at


@helper
def add_emitted(geometry: Geometry, arena: BlockArena, cell: Record, event: Record) -> None:
    data, at = _add_entry(arena, cell, cell.delta, 1, FULL_PART_BYTES)
    data[at] = codec.EMITTED
    at = codec.write_fixed(data, at + 1, _position_bits(geometry, cell, event), 3)
    at = codec.write_signed(data, at, int64(event.value))
    data[at] = event.name_bytes
    at = codec.copy_bytes(data, at + 1, event.name[: event.name_bytes])
    arena.parts[uint64(cell.delta.last)].size = at


@inline
def _position_bits(geometry: Geometry, cell: Record, place: Record) -> int:
    step = quantum_shift(geometry)
    x, y = (place.x - cell.x) >> step & _POSITION_MASK, (place.y - cell.y) >> step & _POSITION_MASK
    return int64(x | y << POSITION_BITS)


@inline
def add_record(
    geometry: Geometry,
    arena: BlockArena,
    cell: Record,
    blocks: Record,
    record: Record,
    values: Column,
    defaults: Column,
) -> None:
    data, at = _add_entry(arena, cell, blocks, 2 * record.id, _full_part_bytes(len(defaults)))
    if cell.shift > geometry.root_shift:
        at = codec.write_varint(data, at, int64(record.x - cell.x) >> geometry.root_shift)
        at = codec.write_varint(data, at, int64(record.y - cell.y) >> geometry.root_shift)
    age = blocks.version - record.version
    mask = 0
    for field in range(len(defaults) if record.has_fields else 0):
        mask |= int64(values[field] != defaults[field]) << field
    head = _position_bits(geometry, cell, record)
    head |= (codec.HAS_FIELDS if mask else 0) | (codec.HAS_AGE if age else 0)

    at = codec.write_fixed(data, at, head, 3)
    at = codec.write_signed(data, at, int64(record.vx))
    at = codec.write_signed(data, at, int64(record.vy))
    if age:
        at = codec.write_varint(data, at, age)
    if mask:
        at = codec.write_varint(data, at, mask)
        for field in range(len(defaults)):
            if mask >> field & 1:
                at = codec.write_signed(data, at, int64(values[field]) - defaults[field])
    arena.parts[uint64(blocks.last)].size = at


@inline
def prefetch_blocks(arena: BlockArena, blocks: Record) -> None:
    index = int64(blocks.first)
    while index != NONE:
        part = arena.parts[uint64(index)]
        prefetch_bytes(arena.data[uint64(index)], int64(part.size))
        index = int64(part.next)


@helper
def finish(arena: BlockArena, cell: Record, blocks: Record) -> None:
    """Add the trailer to the last part, and total the size."""
    part, data = arena.parts[blocks.last], arena.data[blocks.last]
    if blocks.count > 1:
        data[part.flags_at] |= codec.LAST_PART
        part.size = codec.write_varint(data, int64(part.size), int64(blocks.count))
    part.size = codec.write_fixed(data, int64(part.size), cell.checksum, 4)
    index = int64(blocks.first)
    while index != NONE:
        blocks.size += arena.parts[index].size
        index = int64(arena.parts[index].next)


@inline
def _add_entry(
    arena: BlockArena, cell: Record, blocks: Record, tagged_id: int, full_bytes: int
) -> tuple[Bytes, int]:
    """Return the bytes of the part that takes the entry, and where the rest of the entry goes."""
    if arena.parts[uint64(blocks.last)].size >= full_bytes:
        part, data = arena.parts[blocks.last], arena.data[blocks.last]
        part.next = arena.fill[0]
        _open_part(arena, cell, blocks, int64(data[part.flags_at]))
        data[part.flags_at] |= codec.MORE_PARTS
    part, data = arena.parts[uint64(blocks.last)], arena.data[uint64(blocks.last)]
    data[uint64(part.flags_at + 1)] += 1
    return data, codec.write_varint(data, int64(part.size), tagged_id)


@helper
def _open_part(arena: BlockArena, cell: Record, blocks: Record, flags: int) -> None:
    blocks.last = arena.fill[0]
    blocks.count += 1
    arena.fill[0] += 1
    part, data = arena.parts[blocks.last], arena.data[blocks.last]
    part.flags_at = at = codec.write_varint(data, 0, cell.key)
    data[at], data[at + 1] = flags, 0
    part.next, part.size = NONE, at + 2


@inline
def write_keep_alive(block: Bytes, cell: Record, version: int) -> int:
    """Write the block that says a cell has not changed lately. Return its size."""
    at = codec.write_varint(block, 0, cell.key)
    block[at] = codec.KEEP_ALIVE | gap_flags(version - cell.changed_version)
    return codec.write_fixed(block, at + 1, cell.checksum, 4)


@inline
def write_drop(block: Bytes, key: int) -> int:
    """Write the block that says a cell is no longer subscribed to. Return its size."""
    at = codec.write_varint(block, 0, key)
    block[at] = codec.DROP
    return at + 1


@inline
def write_notice(block: Bytes, key: int, content: Bytes) -> int:
    """Return the block's size."""
    at = codec.write_varint(block, 0, key)
    block[at] = len(content)
    return codec.copy_bytes(block, at + 1, content)


@inline
def gap_flags(versions: int) -> int:
    return min(versions, codec.MAX_GAP) << codec.GAP_SHIFT
