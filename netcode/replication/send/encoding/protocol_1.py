"""Encodes a cell's entries for protocol 1.

entries  count u8, and so many of these
entry    (id * 2) varint, record
         (id * 2 + 1) varint, event code varint, [attacker, damage]
record   u24 of x, y and two flags; vx, vy signed; [age varint]; [field mask, values]
"""

from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.send.encoding.blocks import (
    BlockArena,
    close_part,
    full_part_bytes,
    open_part,
)
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import POSITION_BITS, quantum_shift
from hordegrid.spatial.jit import Bytes, Record, Records, helper, inline, int64, uint64


@helper
def write_entries(
    frame: PublishedFrame,
    arena: BlockArena,
    blocks: Record,
    cell: Record,
    flags: int,
    entries: Records,
) -> None:
    full_bytes, done = full_part_bytes(len(frame.defaults)), 0
    while done < len(entries) or not blocks.count:
        data, count_at = open_part(arena, blocks, cell.key, flags)
        at, first = count_at + 1, done
        while done < len(entries) and at < full_bytes:
            at = _write_entry(frame, cell, entries[uint64(done)], data, at)
            done += 1
        data[count_at] = done - first
        close_part(arena, blocks, at)


@inline
def _write_entry(frame: PublishedFrame, cell: Record, entry: Record, data: Bytes, at: int) -> int:
    at = codec.write_varint(data, at, 2 * entry.id + (entry.code != codec.RECORD))
    if entry.code == codec.RECORD:
        return _write_record(frame, cell, uint64(entry.row), data, at)
    at = codec.write_varint(data, at, int64(entry.code))
    if entry.code == codec.HIT:
        at = codec.write_varint(data, at, frame.hits[entry.row].attacker + 1)
        at = codec.write_varint(data, at, int64(frame.hits[entry.row].damage))
    return at


@inline
def _write_record(frame: PublishedFrame, cell: Record, row: int, data: Bytes, at: int) -> int:
    record, step = frame.records[row], quantum_shift(frame.geometry)
    age, mask = frame.version - record.version, 0
    for field in range(len(frame.fields) if record.has_fields else 0):
        mask |= int64(frame.fields[field, row] != frame.defaults[field]) << field
    head = (record.x - cell.x) >> step | (record.y - cell.y) >> step << POSITION_BITS
    head |= (codec.HAS_FIELDS if mask else 0) | (codec.HAS_AGE if age else 0)

    at = codec.write_fixed(data, at, head, 3)
    at = codec.write_signed(data, at, int64(record.vx))
    at = codec.write_signed(data, at, int64(record.vy))
    if age:
        at = codec.write_varint(data, at, age)
    if mask:
        at = codec.write_varint(data, at, mask)
        for field in range(len(frame.fields)):
            if mask >> field & 1:
                difference = int64(frame.fields[field, row]) - frame.defaults[field]
                at = codec.write_signed(data, at, difference)
    return at
