"""A sender's keyframes. Each is encoded from the frame's records when a client first needs it.

A partial keyframe is for one client, and lists only some of a cell's members. Its checksum covers
just those, so to the client it is the keyframe of a smaller crowd.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish import encoder, members, nearest
from hordegrid.netcode.replication.publish.cells import BLOCKS, CELL, NONE
from hordegrid.netcode.replication.publish.encoder import BlockArena, new_arena
from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.publish.nearest import MAX_NEAREST, NearestSearch
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.fields import MAX_WORDS
from hordegrid.spatial.jit import Column, Records, helper, int64, records, uint64
from hordegrid.spatial.jit.prefetch import prefetch, prefetch_record

_MAX_KEYFRAMES = 1 << 18
"""In one broadcast. Any more wait for the next."""
MAX_PARTIAL_CELLS = 64
"""In one send pass."""


class Keyframes(NamedTuple):
    by_cell: Records  # of BLOCKS; only those of the frame's version are in the arena
    arena: BlockArena
    listed_rows: Column  # of the cell being encoded
    # The partial keyframes of the send pass in progress
    search: NearestSearch
    partial_arena: BlockArena
    partial_cell: Records  # a copy of the cell being encoded, with its own checksum


def new_keyframes(cell_count: int) -> Keyframes:
    by_cell = records(cell_count, BLOCKS)
    by_cell["version"] = NONE
    return Keyframes(
        by_cell=by_cell,
        arena=new_arena(0, 1, 0),
        listed_rows=np.zeros(0, np.int32),
        search=nearest.new_nearest_search(0, 0),
        partial_arena=new_arena(MAX_NEAREST, MAX_PARTIAL_CELLS, MAX_WORDS),
        partial_cell=records(1, CELL),
    )


def with_room_for(keyframes: Keyframes, frame: PublishedFrame) -> Keyframes:
    """Return the same keyframes, with room for all of a frame's rows."""
    rows = len(frame.records)
    count = min(len(keyframes.by_cell), _MAX_KEYFRAMES)
    return keyframes._replace(
        arena=new_arena(rows, count, len(frame.defaults), keyframes.arena),
        listed_rows=np.zeros(rows, np.int32),
        search=nearest.new_nearest_search(rows, len(keyframes.by_cell)),
    )


@helper
def encode_keyframe(frame: PublishedFrame, keyframes: Keyframes, cell_index: int) -> bool:
    """Make sure that a cell's keyframe is in the arena. Return False if there is no room."""
    cell, blocks = frame.cells[cell_index], keyframes.by_cell[cell_index]
    if blocks.version == frame.version:
        return True
    arena = keyframes.arena
    if not encoder.has_room(arena, int64(cell.members), len(frame.defaults)):
        return False
    rows = keyframes.listed_rows
    count = members.list_rows(frame.member_lists, cell, rows)
    for at in range(count):
        prefetch_record(frame.records, int64(rows[at]))
        for field in range(len(frame.defaults)):
            prefetch(frame.fields[field], rows[at])
    encoder.begin(arena, cell, blocks, int64(codec.KEYFRAME), frame.version)
    for at in range(count):
        record, values = frame.records[uint64(rows[at])], frame.fields[:, uint64(rows[at])]
        encoder.add_record(frame.geometry, arena, cell, blocks, record, values, frame.defaults)
    encoder.finish(arena, cell, blocks)
    return True


@helper
def encode_partial_keyframe(frame: PublishedFrame, keyframes: Keyframes, cell_index: int) -> int:
    """Add a keyframe of the members that the search found to the partial arena. Return its size."""
    keyframes.partial_cell[0] = frame.cells[cell_index]
    arena, cell = keyframes.partial_arena, keyframes.partial_cell[0]
    blocks, found = cell.delta, keyframes.search.found
    cell.checksum = 0
    encoder.begin(arena, cell, blocks, int64(codec.KEYFRAME), frame.version)
    for at in range(keyframes.search.state[0].found):
        if found[at].cell == cell_index:
            record, values = frame.records[found[at].row], frame.fields[:, uint64(found[at].row)]
            encoder.add_record(frame.geometry, arena, cell, blocks, record, values, frame.defaults)
            cell.checksum += record.hash
    encoder.finish(arena, cell, blocks)
    return int64(blocks.size)
