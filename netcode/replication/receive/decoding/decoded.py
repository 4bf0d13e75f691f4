"""A decoded state packet, and the steps of decoding that both protocols share."""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.datagrams import ROW_BYTES
from hordegrid.netcode.replication.receive.replica import BASELINE, Replica, prefetch_entity
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import (
    Geometry,
    quantum_shift,
)
from hordegrid.netcode.replication.wire.packed_entries import MAX_WORD_SETS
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
from hordegrid.spatial.jit.hash_table import first_slot
from hordegrid.spatial.jit.prefetch import prefetch

NO_ATTACK = NO_NAME = -1
PREFETCH_LAG_ENTRIES = 16
"""An entity is prefetched this many entries after its bucket. The caller does the last few."""
_MAX_ITEMS = ROW_BYTES  # no block or entry is under a byte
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
    checksum_mask="u4",  # the bits that it has
    first_entry="i4",
    entries="i4",
)
ENTRY = layout(
    id="i8",
    code="i8",  # codec.RECORD, or an event's code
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
    name: Bytes  # of the emitted event being read
    word_sets: Column  # the entries of the block being read whose words may be referred to


def new_decoded(defaults: Column) -> DecodedPacket:
    fields = np.zeros((_MAX_ITEMS, len(defaults)), np.int32)
    blocks, entries = records(_MAX_ITEMS, BLOCK), records(_MAX_ITEMS, ENTRY)
    data = np.zeros(ROW_BYTES + codec.SPARE_BYTES, np.uint8)
    names, name = records(_MAX_NAMES, NAME), np.zeros(codec.MAX_EVENT_NAME_BYTES, np.uint8)
    word_sets = np.zeros(MAX_WORD_SETS, np.int64)
    return DecodedPacket(
        records(1, HEADER), blocks, entries, fields, defaults, data, names, name, word_sets
    )


@inline
def start_entry(decoded: DecodedPacket, replica: Replica, index: int, key: int) -> Record:
    """`key` is the id, with its layer. This prefetches what applying will read."""
    entry = decoded.entries[uint64(index)]
    entry.id, entry.bucket = key, first_slot(replica.buckets, key)
    prefetch(replica.buckets, entry.bucket)
    if index >= PREFETCH_LAG_ENTRIES:
        prefetch_entity(replica, decoded.entries[uint64(index - PREFETCH_LAG_ENTRIES)])
    return entry


@inline
def set_position(geometry: Geometry, entry: Record, left: int, top: int, x: int, y: int) -> None:
    """`x` and `y` count steps from a corner."""
    shift = quantum_shift(geometry)
    middle = 1 << shift >> 1
    entry.x, entry.y = left + (x << shift) + middle, top + (y << shift) + middle


@inline
def set_trajectory(entry: Record, version: int, vx: int, vy: int) -> bool:
    """Make an entry that has its position a record with default words. Say whether it is valid."""
    entry.code, entry.version, entry.mask, entry.vx, entry.vy = codec.RECORD, version, 0, vx, vy
    entry.hash = codec.trajectory_hash(entry.id & codec.MAX_ID, version, entry.x, entry.y, vx, vy)
    return max(abs(vx), abs(vy)) <= codec.MAX_SPEED and version >= 0


@inline
def set_word(decoded: DecodedPacket, index: int, word: int, value: int) -> None:
    entry = decoded.entries[uint64(index)]
    decoded.fields[uint64(index), uint64(word)] = value
    entry.hash = codec.fold_field(entry.hash, word, value, decoded.defaults[uint64(word)])


@inline
def set_migration(header: Record, replica: Replica, entry: Record, destination: int) -> None:
    entry.code, entry.destination = codec.MIGRATED, destination
    header.migrations += 1
    prefetch(replica.cells, first_slot(replica.cells, destination))


@inline
def number_of_name(names: Records, text: Bytes) -> int:
    """Find or add a name. Return NO_NAME if the table is full."""
    for number in range(len(names)):
        name = names[number]
        if not name.size:
            name.size = codec.copy_bytes(name.text, int64(0), text)
        is_same = name.size == len(text)
        for at in range(len(text) if is_same else 0):
            is_same &= name.text[at] == text[at]
        if is_same:
            return number
    return NO_NAME
