"""Starts state packets, which are numbered datagrams of blocks, and copies them to the outbox.

state packet   STATE_PACKET u8, number varint, span varint, tick varint, rtt_ms varint,
               input ticks varint, speed varint, view x, y signed, granted radius varint,
               [lag varint], blocks, zeros
"""

from typing import NamedTuple

from hordegrid.netcode.datagrams import PAYLOAD_START, Datagrams, add_payload, room
from hordegrid.netcode.replication.publish.cells import NONE
from hordegrid.netcode.replication.send import packet_pool
from hordegrid.netcode.replication.send.packet_pool import CONTENT_AT, GROUP_PACKETS, PacketPool
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.movement_notice import MAX_NOTICE_BYTES
from hordegrid.spatial.jit import Record, Records, helper, inline, int64, layout, records

TRANSPORT_BYTES = 23
"""What netcode adds to a payload, with a sequence number of six bytes."""

_SCRATCH = layout(
    # The tick in progress
    tick="i8",
    version="i8",
    previous_version="i8",
    lag="i8",  # how many periods ago the frame was published
    now_s="f8",
    keyframe_bytes_left="i8",
    view_share="f8",  # of each requested radius: under 1 only in an overload
    # The client being served, and what its packets' headers say
    slot="i8",
    input_ticks="i8",
    speed="i8",
    view_x="i8",
    view_y="i8",
    view_radius="i8",
    # The group of packets being filled
    opened="i8",
    pool_indexes=("i4", GROUP_PACKETS),
    sizes=("i4", GROUP_PACKETS),
    target_sizes=("i4", GROUP_PACKETS),
    packet_bytes="i8",  # the most that each may hold
    even_bytes="i8",  # the size at which to end a packet early
    even_packets="i8",  # how many more may be ended so
    short_block=("u1", 16 + MAX_NOTICE_BYTES),  # a keep-alive, a drop or a notice
)
TOTALS = layout(sent="i8", resent="i8", given_up="i8", fec_packets="i8")


class PacketWriter(NamedTuple):
    pool: PacketPool
    scratch: Records
    totals: Records
    outbox: Datagrams


def new_packet_writer(pool: PacketPool, outbox: Datagrams) -> PacketWriter:
    return PacketWriter(pool, records(1, _SCRATCH), records(1, TOTALS), outbox)


@helper
def open_packet(writer: PacketWriter, client: Record, spare: int) -> int:
    """Start the client's next packet, and return its index in the pool."""
    pool, scratch = writer.pool, writer.scratch[0]
    index = packet_pool.allocate(pool, spare)
    packet, data = pool.packets[index], pool.data[index, CONTENT_AT:]
    has_none_in_flight = client.oldest_packet == NONE
    oldest = client.next_packet if has_none_in_flight else pool.packets[client.oldest_packet].number
    data[0] = codec.STATE_PACKET
    at = 1
    for value in (
        client.next_packet,
        client.next_packet - oldest,
        scratch.tick,
        int64(client.rtt_s * 1000) if client.rtt_samples else 0,
        scratch.input_ticks,
        scratch.speed,
        codec.zigzag(scratch.view_x),
        codec.zigzag(scratch.view_y),
        int64(client.granted_radius),
    ):
        at = codec.write_varint(data, at, value)
    if client.protocol > 1:
        at = codec.write_varint(data, at, scratch.lag)
    packet.number = client.next_packet
    packet.version = scratch.version
    packet.first_sent_s = packet.sent_s = scratch.now_s
    packet.size = at
    packet.next = NONE
    packet.is_lost = packet.is_probe = False
    client.next_packet += 1
    packet.next_sent_number = client.next_packet
    client.tokens -= at + TRANSPORT_BYTES
    if index != spare:
        if has_none_in_flight:
            client.oldest_packet = index
        else:
            pool.packets[client.newest_packet].next = index
        client.newest_packet = index
    return index


@inline
def send_packet(writer: PacketWriter, index: int) -> None:
    codec.write_fixed(writer.pool.data[index], 0, writer.pool.packets[index].size, CONTENT_AT)
    copy_to_outbox(writer, index)
    writer.totals[0].sent += 1


@helper
def copy_to_outbox(writer: PacketWriter, index: int) -> None:
    # With the outbox full the packet is as good as lost, and is repaired as such.
    if room(writer.outbox):
        size = int64(writer.pool.packets[index].size)
        row = add_payload(writer.outbox, writer.scratch[0].slot, size)
        content = writer.pool.data[index, CONTENT_AT:][:size]
        codec.copy_bytes(writer.outbox.data[row], int64(PAYLOAD_START), content)
