"""Decodes a state packet into blocks and entries, and validates all of it before any is applied."""

from hordegrid.netcode.datagrams import ROW_BYTES
from hordegrid.netcode.replication.receive.decoding import protocol_1, protocol_2
from hordegrid.netcode.replication.receive.decoding.decoded import DecodedPacket
from hordegrid.netcode.replication.receive.replica import PART_SLOTS, Replica
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import (
    MAX_PRIVATE_CELLS,
    Geometry,
    notice_key,
    private_key,
)
from hordegrid.netcode.replication.wire.movement_notice import MOVEMENT_NOTICE, read_movement
from hordegrid.spatial.jit import Bytes, Record, helper, inline, int64, uint64
from hordegrid.spatial.jit.hash_table import first_slot
from hordegrid.spatial.jit.intrinsics import copy_memory
from hordegrid.spatial.jit.prefetch import prefetch, prefetch_bytes

_MAX_LENGTH = 1 << 30
_MAX_PARTS = 1 << 20


@helper
def decode_header(geometry: Geometry, protocol: int, data: Bytes, header: Record) -> int:
    """Return where the blocks start, which is past the end if the header is malformed."""
    header.number, at = codec.read_varint(data, int64(1))
    span, at = codec.read_varint(data, at)
    header.tick, at = codec.read_varint(data, at)
    header.rtt_ms, at = codec.read_varint(data, at)
    header.input_ticks, at = codec.read_varint(data, at)
    header.speed, at = codec.read_varint(data, at)
    header.view_x, at = codec.read_signed(data, at)
    header.view_y, at = codec.read_signed(data, at)
    header.granted, at = codec.read_varint(data, at)
    lag, at = codec.read_varint(data, at) if protocol > 1 else (0, at)
    header.oldest_kept = header.number - span
    header.version = header.tick // geometry.period_ticks - lag
    header.blocks = header.entries = header.migrations = header.unknown_items = 0
    header.has_notice = False
    is_valid = (
        max(abs(header.view_x), abs(header.view_y), header.granted, header.speed) < _MAX_LENGTH
    )
    return at if is_valid and span <= header.number and header.version >= 0 else len(data) + 1


@helper
def decode_blocks(
    geometry: Geometry, data: Bytes, at: int, decoded: DecodedPacket, replica: Replica
) -> bool:
    """Return False if anything is malformed. It also prefetches what applying will read."""
    header = decoded.header[0]
    if len(data) > ROW_BYTES:
        return False
    copy_memory(decoded.data, data)
    while at < len(data):
        if _is_padding(data, at):
            return True
        block = decoded.blocks[header.blocks]
        block.key, at = codec.read_varint(data, at)
        flags, at = codec.read_fixed(data, at, 1)
        if block.key >= private_key(geometry, MAX_PRIVATE_CELLS):
            return False
        if notice_key(geometry, 0) <= block.key < private_key(geometry, 0):
            at = _decode_notice(header, block.key - notice_key(geometry, 0), data, at, flags)
            continue
        header.blocks += 1
        slot = first_slot(replica.cells, block.key)
        prefetch_bytes(replica.cells[slot:], 2 * replica.cells.itemsize)
        block.kind, block.gap = flags & codec.KIND_MASK, flags >> codec.GAP_SHIFT
        block.first_entry, block.entries, block.parts = header.entries, 0, 0
        if block.kind == codec.DELTA or block.kind == codec.KEYFRAME:
            if replica.state[0].protocol == 1:
                at = protocol_1.read_entries(geometry, decoded, replica, block, at, len(data))
            else:
                at = protocol_2.read_entries(geometry, decoded, replica, block, at, len(data))
            block.entries = header.entries - block.first_entry
        if block.kind != codec.DROP and not flags & codec.MORE_PARTS:
            block.parts = 1
            if flags & codec.LAST_PART:
                block.parts, at = codec.read_varint(data, at)
                prefetch(replica.parts[slot], header.version % PART_SLOTS)
            size = codec.checksum_bytes(replica.state[0].protocol, block.kind)
            block.checksum, at = codec.read_fixed(data, at, size)
            block.checksum_mask = (1 << 8 * size) - 1
            if not 1 <= block.parts <= _MAX_PARTS:
                return False
    return at == len(data)


@inline
def _decode_notice(header: Record, notice: int, data: Bytes, at: int, size: int) -> int:
    if notice != MOVEMENT_NOTICE:
        header.unknown_items += 1
    elif at + size <= len(data):
        header.has_notice = True
        if not read_movement(
            data[at : at + size], header.baseline.movement, header.baseline.status
        ):
            return len(data) + 1
    return at + size


@inline
def _is_padding(data: Bytes, at: int) -> bool:
    while at < len(data) and data[uint64(at)] == 0:
        at += 1
    return at == len(data)
