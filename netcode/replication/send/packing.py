"""Packs a send pass's blocks into state packets, a group of packets at a time.

Each block goes into the first packet with room for it, so small blocks fill the gaps that large
ones leave. The remaining gaps are padded, because segmentation offload needs datagrams of one size.
"""

from hordegrid.netcode.replication.send import (
    congestion,
    fec_encoder,
    packet_writer,
    retransmission,
)
from hordegrid.netcode.replication.send.packet_pool import CONTENT_AT, GROUP_PACKETS
from hordegrid.netcode.replication.send.packet_writer import PacketWriter
from hordegrid.netcode.replication.send.path_mtu import BASE_PACKET_BYTES
from hordegrid.netcode.replication.wire import codec
from hordegrid.spatial.jit import Bytes, Record, helper, inline, int64, uint64

MAX_PADDING_BYTES = 128
_ROUNDED_UP_BYTES = 32
_USUAL_HEADER_BYTES, _USUAL_GAP_BYTES = 24, 78


@inline
def start_packing(writer: PacketWriter, client: Record, block_bytes: int) -> None:
    """An FEC packet is as long as the longest that it covers, so a lossy link gets even sizes."""
    scratch = writer.scratch[0]
    # Smaller packets let more FEC packets fit in the same bytes.
    is_small = fec_encoder.expects_bursts(client)
    scratch.packet_bytes = BASE_PACKET_BYTES if is_small else client.path.packet_bytes
    count = block_bytes // (scratch.packet_bytes - _USUAL_HEADER_BYTES - _USUAL_GAP_BYTES) + 1
    scratch.even_bytes = block_bytes // count + _USUAL_HEADER_BYTES
    scratch.even_packets = count - 1 if client.loss else 0
    _open_packet(writer, client)


@helper
def add_block(writer: PacketWriter, client: Record, block: Bytes, earliest: int) -> int:
    """Pack a block, no earlier in the group than packet `earliest`. Return which packet took it."""
    scratch, at = writer.scratch[0], earliest
    while at < scratch.opened and not _fits(scratch, uint64(at), len(block)):
        at += 1
    if at == scratch.opened:
        if at == GROUP_PACKETS:
            send_group(writer, client)
        at = _open_packet(writer, client)
    content = writer.pool.data[uint64(scratch.pool_indexes[uint64(at)]), CONTENT_AT:]
    scratch.sizes[uint64(at)] = codec.copy_bytes(content, int64(scratch.sizes[uint64(at)]), block)
    client.tokens -= len(block)
    return at


@inline
def limit_gap(writer: PacketWriter, packet: int, bytes_back: int, max_gap: int) -> None:
    """Shorten the gap of the block just added, whose flags lie so far from its end."""
    scratch = writer.scratch[0]
    content = writer.pool.data[uint64(scratch.pool_indexes[uint64(packet)]), CONTENT_AT:]
    at = uint64(scratch.sizes[uint64(packet)] - bytes_back)
    flags = int64(content[at])
    content[at] = flags - (max((flags >> codec.GAP_SHIFT) - max_gap, 0) << codec.GAP_SHIFT)


@helper
def send_group(writer: PacketWriter, client: Record) -> None:
    scratch, longest = writer.scratch[0], 0
    for at in range(scratch.opened):
        longest = max(longest, scratch.sizes[at])
    if longest >= scratch.packet_bytes - _ROUNDED_UP_BYTES:
        longest = max(longest, scratch.packet_bytes)
    for at in range(scratch.opened):
        index = int64(scratch.pool_indexes[at])
        writer.pool.packets[index].size = scratch.sizes[at]
        if at < scratch.opened - 1 and _can_spare_padding(client, scratch.view_radius):
            _pad(writer, client, index, longest)
        packet_writer.send_packet(writer, index)
    if client.loss:
        fec_encoder.send_fec_packets(writer, client, scratch.opened)
    scratch.opened = 0


@inline
def _open_packet(writer: PacketWriter, client: Record) -> int:
    scratch = writer.scratch[0]
    at = int64(scratch.opened)
    retransmission.give_up_on_old(writer, client)
    index = scratch.pool_indexes[at] = packet_writer.open_packet(writer, client, at)
    scratch.sizes[at] = writer.pool.packets[index].size
    is_even = scratch.even_packets > 0
    scratch.target_sizes[at] = scratch.even_bytes if is_even else scratch.packet_bytes
    scratch.even_packets -= 1
    scratch.opened += 1
    return at


@inline
def _fits(scratch: Record, at: int, size: int) -> bool:
    is_nearer_target = scratch.sizes[at] + size // 2 <= scratch.target_sizes[at]
    return bool(is_nearer_target & (scratch.sizes[at] + size <= scratch.packet_bytes))


@inline
def _can_spare_padding(client: Record, view_radius: int) -> bool:
    is_short = client.granted_radius < view_radius or client.tokens < client.bucket_bytes // 2
    return not (is_short or congestion.is_rate_limited(client))


@inline
def _pad(writer: PacketWriter, client: Record, index: int, size: int) -> None:
    packet = writer.pool.packets[index]
    if size - packet.size <= MAX_PADDING_BYTES:
        gap = writer.pool.data[index, CONTENT_AT:][packet.size : size]
        for at in range(len(gap)):
            gap[at] = 0
        client.tokens -= len(gap)
        packet.size = size
