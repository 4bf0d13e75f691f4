"""A sender's deltas and keyframes. Each is encoded from the frame when a client first needs it.

A partial keyframe is for one client, and lists only some of a cell's members. Its checksum covers
just those, so to the client it is the keyframe of a smaller crowd.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish import members, nearest
from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.publish.nearest import MAX_NEAREST, NearestSearch
from hordegrid.netcode.replication.publish.record_table import CHANGE, max_changes
from hordegrid.netcode.replication.send.encoding import protocol_1, protocol_2
from hordegrid.netcode.replication.send.encoding.blocks import (
    BLOCKS,
    BlockArena,
    add_trailer,
    gap_flags,
    has_room,
    new_arena,
    prefetch_blocks,
)
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.fields import MAX_WORDS
from hordegrid.netcode.replication.wire.grid import NEWEST_PROTOCOL
from hordegrid.spatial.jit import (
    Column,
    Record,
    Records,
    helper,
    inline,
    int64,
    records,
    spliced,
    uint64,
)
from hordegrid.spatial.jit.prefetch import prefetch, prefetch_record

_MAX_BODIES = 1 << 19
"""Deltas and keyframes in one broadcast. A cell that finds no room gets a keyframe later."""
MAX_PARTIAL_CELLS = 64
"""In one send pass."""


class BlockCache(NamedTuple):
    by_cell: Records  # [cell, protocol - 1, kind of block]; only this frame's are in the arena
    frame_number: Column  # it counts from 1, so that `by_cell` can start as zeros
    arena: BlockArena
    # Of the cell being encoded
    listed_rows: Column
    entries: Records
    scratch: protocol_2.Scratch
    # The partial keyframes of the send pass in progress
    search: NearestSearch
    partial_arena: BlockArena
    partial_blocks: Records


def new_block_cache(cell_count: int) -> BlockCache:
    return BlockCache(
        by_cell=records(cell_count * NEWEST_PROTOCOL * 2, BLOCKS).reshape(cell_count, -1, 2),
        frame_number=np.ones(1, np.int64),
        arena=new_arena(0, 1, 0),
        listed_rows=np.zeros(0, np.int32),
        entries=records(0, CHANGE),
        scratch=protocol_2.new_scratch(0),
        search=nearest.new_nearest_search(0, 0),
        partial_arena=new_arena(MAX_NEAREST, MAX_PARTIAL_CELLS, MAX_WORDS),
        partial_blocks=records(1, BLOCKS),
    )


def with_room_for(cache: BlockCache, frame: PublishedFrame) -> BlockCache:
    """Return the same cache, with room for all of a frame's rows."""
    rows = len(frame.records)
    bodies = min(cache.by_cell.size, _MAX_BODIES)
    return cache._replace(
        arena=new_arena(rows + max_changes(rows), bodies, len(frame.defaults), cache.arena),
        listed_rows=np.zeros(rows, np.int32),
        entries=records(rows, CHANGE),
        scratch=protocol_2.new_scratch(max_changes(rows)),
        search=nearest.new_nearest_search(rows, len(cache.by_cell)),
    )


def start_frame(cache: BlockCache) -> None:
    cache.frame_number[0] += 1
    cache.arena.fill[0] = 0


@inline
def blocks_of(cache: BlockCache, cell_index: int, protocol: int, kind: int) -> Record:
    return cache.by_cell[uint64(cell_index), uint64(protocol - 1), kind]


@inline
def prefetch_delta(
    frame: PublishedFrame, cache: BlockCache, cell_index: int, protocol: int
) -> None:
    prefetch(cache.by_cell, 2 * (cell_index * NEWEST_PROTOCOL + protocol - 1) + codec.DELTA)
    prefetch(frame.changes, frame.cells[uint64(cell_index)].delta.first)


@spliced
def prepare(
    frame: PublishedFrame, cache: BlockCache, cell_index: int, protocol: int, kind: int
) -> int:
    """Put a cell's delta or keyframe in the arena. Return its size, or 0 if there is no room."""
    blocks = blocks_of(cache, cell_index, protocol, kind)
    if blocks.frame_number == cache.frame_number[0]:
        prefetch_blocks(cache.arena, blocks)
        return int64(blocks.size)
    return _encode_whole(frame, cache, int64(cell_index), int64(protocol), int64(kind))


@helper
def _encode_whole(
    frame: PublishedFrame, cache: BlockCache, cell_index: int, protocol: int, kind: int
) -> int:
    cell, blocks = frame.cells[cell_index], blocks_of(cache, cell_index, protocol, kind)
    count = int64(cell.members if kind == codec.KEYFRAME else cell.delta.count)
    if not has_room(cache.arena, count, len(frame.defaults)):
        return 0
    if kind == codec.KEYFRAME:
        members.list_rows(frame.member_lists, cell, cache.listed_rows)
    _encode(frame, cache, cache.arena, blocks, cell, protocol, kind, count)
    add_trailer(cache.arena, blocks, cell.checksum, codec.checksum_bytes(protocol, kind))
    blocks.frame_number = cache.frame_number[0]
    return int64(blocks.size)


@helper
def encode_partial_keyframe(
    frame: PublishedFrame, cache: BlockCache, cell_index: int, protocol: int
) -> int:
    """Add a keyframe of the members that the search found to the partial arena. Return its size."""
    blocks, found, count, checksum = cache.partial_blocks[0], cache.search.found, 0, 0
    for at in range(cache.search.state[0].found):
        if found[at].cell == cell_index:
            cache.listed_rows[count] = found[at].row
            checksum += frame.records[found[at].row].hash
            count += 1
    arena, cell = cache.partial_arena, frame.cells[cell_index]
    _encode(frame, cache, arena, blocks, cell, protocol, int64(codec.KEYFRAME), int64(count))
    add_trailer(arena, blocks, checksum, codec.checksum_bytes(protocol, codec.KEYFRAME))
    return int64(blocks.size)


@inline
def _list_records(frame: PublishedFrame, cache: BlockCache, rows: Column) -> None:
    for at in range(len(rows)):
        prefetch_record(frame.records, int64(rows[at]))
    for at in range(len(rows)):
        entry = cache.entries[at]
        entry.id, entry.row, entry.code = frame.records[uint64(rows[at])].id, rows[at], codec.RECORD


@helper
def _encode(
    frame: PublishedFrame,
    cache: BlockCache,
    arena: BlockArena,
    blocks: Record,
    cell: Record,
    protocol: int,
    kind: int,
    count: int,
) -> None:
    """Encode the cell's delta, or a keyframe of the listed rows."""
    flags, entries = kind | gap_flags(cell.delta.gap), frame.changes[cell.delta.first :][:count]
    if kind == codec.KEYFRAME:
        _list_records(frame, cache, cache.listed_rows[:count])
        flags, entries = kind, cache.entries[:count]
    for at in range(len(entries)):
        prefetch_record(frame.records, int64(entries[at].row))
        for word in range(len(frame.fields)):
            prefetch(frame.fields[word], entries[at].row)
    blocks.count = blocks.size = 0
    if protocol == 1:
        protocol_1.write_entries(frame, arena, blocks, cell, flags, entries)
    else:
        protocol_2.write_entries(frame, arena, blocks, cell, flags, entries, cache.scratch)
