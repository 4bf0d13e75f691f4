"""What the blocks of both protocols share: their heads and trailers, and the arena they lie in.

    block    key varint, flags u8, [entries], [parts varint], [checksum]

A long delta or keyframe is cut into parts, each a block that can be applied alone. The last part
carries the number of parts and the checksum.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.cells import NONE
from hordegrid.netcode.replication.wire import codec
from hordegrid.spatial.jit import (
    Bytes,
    Column,
    Record,
    Records,
    inline,
    int64,
    layout,
    records,
    uint64,
)
from hordegrid.spatial.jit.arrays import copy_into
from hordegrid.spatial.jit.prefetch import LINE_BYTES, prefetch_bytes

FULL_PART_BYTES = 360
"""A part ends with the entry that takes it past this, so that three fit in a datagram."""
MAX_BLOCK_BYTES = 448
"""It fits the smallest state packet, so parts end sooner in a world of very many fields."""
_MAX_HEAD_BYTES, _MAX_TRAILER_BYTES = 16, 9
_MAX_BARE_ENTRY_BYTES, _MAX_WORD_BYTES = 52, 5

BLOCKS = layout(frame_number="i8", first="i4", last="i4", count="i4", size="i4")
"""A delta or keyframe, as parts in a block arena."""
_PART = layout(next="i4", size="i2", flags_at="i2")


class BlockArena(NamedTuple):
    """Encoded blocks of the current broadcast. Block `i` is `data[i, :parts[i].size]`."""

    data: Bytes
    parts: Records
    fill: Column


def new_arena(entries: int, bodies: int, words: int, old: BlockArena | None = None) -> BlockArena:
    """Return room for so many entries in so many deltas or keyframes, holding all that `old` did.

    Pages cost nothing until they are written.
    """
    entry_bytes = _MAX_BARE_ENTRY_BYTES + _MAX_WORD_BYTES * words
    full_bytes = min(FULL_PART_BYTES, MAX_BLOCK_BYTES - _MAX_TRAILER_BYTES - entry_bytes)
    count = bodies + entries * entry_bytes // (full_bytes - _MAX_HEAD_BYTES)
    data = np.zeros((count, MAX_BLOCK_BYTES + codec.SPARE_BYTES), np.uint8)
    arena = BlockArena(data, records(count, _PART), np.zeros(1, np.int64))
    if old is not None:
        used = arena.fill[0] = old.fill[0]
        arena.data[:used] = old.data[:used]
        copy_into(arena.parts, old.parts[:used])
    return arena


@inline
def has_room(arena: BlockArena, entries: int, words: int) -> bool:
    entry_bytes = _MAX_BARE_ENTRY_BYTES + _MAX_WORD_BYTES * words
    parts = entries * entry_bytes // (full_part_bytes(words) - _MAX_HEAD_BYTES)
    return bool(arena.fill[0] + parts < len(arena.parts))


@inline
def full_part_bytes(words: int) -> int:
    """Return the size from which a part may have no room for another entry."""
    entry_bytes = _MAX_BARE_ENTRY_BYTES + _MAX_WORD_BYTES * words
    return min(FULL_PART_BYTES, MAX_BLOCK_BYTES - _MAX_TRAILER_BYTES - entry_bytes)


@inline
def open_part(arena: BlockArena, blocks: Record, key: int, flags: int) -> tuple[Bytes, int]:
    """Return the bytes of the next part, and where its entries go."""
    index = arena.fill[0]
    arena.fill[0] += 1
    if blocks.count:
        before = arena.parts[uint64(blocks.last)]
        before.next = index
        arena.data[uint64(blocks.last), before.flags_at] |= codec.MORE_PARTS
    else:
        blocks.first = index
    blocks.last, blocks.count = index, blocks.count + 1
    part, data = arena.parts[uint64(index)], arena.data[uint64(index)]
    prefetch_bytes(arena.data[uint64(min(index + 2, len(arena.data) - 1))], LINE_BYTES)
    part.next, part.flags_at = NONE, codec.write_varint(data, 0, key)
    data[part.flags_at] = flags
    return data, part.flags_at + 1


@inline
def close_part(arena: BlockArena, blocks: Record, size: int) -> None:
    arena.parts[uint64(blocks.last)].size = size
    blocks.size += size


@inline
def add_trailer(arena: BlockArena, blocks: Record, checksum: int, size: int) -> None:
    part, data = arena.parts[uint64(blocks.last)], arena.data[uint64(blocks.last)]
    at = int64(part.size)
    blocks.size -= at
    if blocks.count > 1:
        data[part.flags_at] |= codec.LAST_PART
        at = codec.write_varint(data, at, int64(blocks.count))
    close_part(arena, blocks, codec.write_fixed(data, at, checksum, size))


@inline
def prefetch_blocks(arena: BlockArena, blocks: Record) -> None:
    index = int64(blocks.first)
    while index != NONE:
        part = arena.parts[uint64(index)]
        prefetch_bytes(arena.data[uint64(index)], int64(part.size))
        index = int64(part.next)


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
