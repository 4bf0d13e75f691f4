"""How cells and views travel from the world to a gateway. Numbers are varints unless sized.

    cell      2 x index, key, signed quarters, signed next root, versions unchanged, flags u8,
              checksum u32, cost f32, [gap, count, entries]
    members   2 x index + 1, count, then for each: row, versions since it was made, record
    entry     4 x row + kind, then a record; an id and a code; a hit; or an event at a place
    hit       id, and unless its row is 1 for "like the last": signed attacker, damage and attack
    record    id, signed x and y in steps from the cell's corner, signed vx and vy,
              a mask of the words that differ from their defaults, and each of those, signed
    view      slot, session number, signed x and y, radius, speed, consumed input ticks, flags u8,
              signed player row, team audience, private cell and its index, notice size, notice

Cells and rows keep the indexes that they have in the world.
"""

from hordegrid.netcode.replication.wire.codec import read_varint, write_varint
from hordegrid.netcode.replication.wire.fields import ID_LOW_BITS
from hordegrid.netcode.replication.wire.packed_entries import ID_LOW_MASK
from hordegrid.spatial.jit import Bytes, inline, int64

# A cell's flags
HAS_DELTA, IS_NEW = 1, 2
# The kinds of entry
RECORD, REMOVAL, HIT, EMITTED = range(4)
# A view's flags
IS_WAITING, WAITS_FOR_TERRAIN, HAS_PLAYER_RECORD = 1, 2, 4

MAX_CELL_BYTES, MAX_ENTRY_BYTES, MAX_WORD_BYTES, MAX_VIEW_BYTES = 64, 64, 5, 192


@inline
def write_id(data: Bytes, at: int, entity: int, row: int) -> int:
    """An id's low bits are usually its row, and are then left out."""
    low = entity & ID_LOW_MASK
    at = write_varint(data, at, entity >> ID_LOW_BITS << 1 | int64(low != row))
    return write_varint(data, at, low) if low != row else at


@inline
def read_id(data: Bytes, at: int, row: int) -> tuple[int, int]:
    high, at = read_varint(data, at)
    low = row
    if high & 1:
        low, at = read_varint(data, at)
    return high >> 1 << ID_LOW_BITS | low, at
