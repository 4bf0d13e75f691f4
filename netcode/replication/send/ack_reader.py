"""Reads ack packets: the one payload that a client sends every broadcast period.

    ack packet   ACK_PACKET u8, floor varint, span varint, one bit per state packet of the span,
                 held_ms varint, request count u8, cell keys varint,
                 input count u8, first input number varint, inputs, [loss u8, [flags u8]]

An ack packet repeats everything that is still outstanding, so losing one costs only time.
"""

from hordegrid.netcode.datagrams import NO_PEER, Datagrams
from hordegrid.netcode.io.websocket import FIRST_PORT
from hordegrid.netcode.replication.send import retransmission
from hordegrid.netcode.replication.send.clients import HOT_SEND_STATE_BYTES, Clients
from hordegrid.netcode.replication.send.input_queue import (
    HOT_INPUT_QUEUE_BYTES,
    append,
    skip_to,
)
from hordegrid.netcode.replication.send.packet_pool import PacketPool
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import MAX_PRIVATE_CELLS, Geometry, private_key
from hordegrid.netcode.replication.wire.inputs import (
    INPUT_BYTES,
    INPUT_WORD_BYTES,
    MAX_INPUTS_PER_ACK,
)
from hordegrid.spatial.jit import Bytes, Record, Records, inline, int64, kernel
from hordegrid.spatial.jit.prefetch import prefetch_bytes, prefetch_record

_LEAST_LOSS = 1 / 256
_PREFETCHED_PACKETS = 10
_MAX_INPUT_NUMBER = 1 << 48


@kernel
def read_acks(
    geometry: Geometry,
    pool: PacketPool,
    clients: Clients,
    batch: Datagrams,
    repairs: bool,
    now_s: float,
) -> int:
    """Apply a batch's ack packets and clear their `peer`. Return how many were malformed."""
    _prefetch_packets(pool, clients, batch.envelopes[: batch.fill[0]])
    malformed = 0
    for row in range(batch.fill[0]):
        envelope = batch.envelopes[row]
        if envelope.peer == NO_PEER or batch.data[row, envelope.start] != codec.ACK_PACKET:
            continue
        slot = int64(envelope.peer)
        client = clients.send_states[slot]
        envelope.peer = NO_PEER
        if client.is_active:
            data = batch.data[row, envelope.start : envelope.start + envelope.size]
            client.is_on_tcp = envelope.port >= FIRST_PORT
            malformed += not _read_ack(geometry, pool, clients, slot, data, now_s)
            if client.is_on_tcp:  # It gets no FEC packets.
                client.loss, client.has_bursts = 0, False
            if not repairs:
                client.has_losses = False
                client.request_count = 0
                client.loss = client.congestion.backlog_score = 0
    return malformed


@inline
def _prefetch_packets(pool: PacketPool, clients: Clients, envelopes: Records) -> None:
    """Follow all the clients' lists in step, so that their cache misses overlap."""
    for row in range(len(envelopes)):
        slot = max(envelopes[row].peer, 0)
        prefetch_bytes(clients.send_states[slot:], HOT_SEND_STATE_BYTES)
        prefetch_bytes(clients.input_queues[slot:], HOT_INPUT_QUEUE_BYTES)
        prefetch_record(clients.views, int64(slot))
    for step in range(_PREFETCHED_PACKETS):
        for row in range(len(envelopes)):
            if envelopes[row].peer != NO_PEER:
                client = clients.send_states[envelopes[row].peer]
                last = max(client.prefetched_packet, 0)
                index = pool.packets[last].next if step else client.oldest_packet
                client.prefetched_packet = index
                prefetch_record(pool.packets, int64(index))


@inline
def _read_ack(
    geometry: Geometry, pool: PacketPool, clients: Clients, slot: int, data: Bytes, now_s: float
) -> bool:
    client = clients.send_states[slot]
    floor, at = codec.read_varint(data, int64(1))
    span, bits_at = codec.read_varint(data, at)
    if span > codec.PACKET_WINDOW or floor + span > client.next_packet:
        return False
    held_ms, at = codec.read_varint(data, bits_at + (span + 7) // 8)
    request_count, at = codec.read_fixed(data, at, 1)
    if at > len(data):
        return False
    is_view_cut = client.granted_radius < clients.views[slot].radius
    retransmission.acknowledge(
        pool, client, floor, floor + span, data[bits_at:], held_ms / 1000, is_view_cut, now_s
    )

    for _ in range(request_count):
        key, at = codec.read_varint(data, at)
        if at > len(data) or key >= private_key(geometry, MAX_PRIVATE_CELLS):
            return False
        if client.request_count < codec.MAX_REQUESTS:
            client.keyframe_requests[client.request_count] = key
            client.request_count += 1
    is_valid = _read_inputs(geometry, client, clients.input_queues[slot], data, at)
    if client.protocol > 1 and retransmission.hears_nothing(pool, client, floor + span, now_s):
        # It cannot report a burst before that has ended, and its first one may outlast its timeout.
        client.has_bursts, client.loss = True, max(client.loss, _LEAST_LOSS)
    return is_valid


@inline
def _read_inputs(geometry: Geometry, client: Record, queue: Record, data: Bytes, at: int) -> bool:
    count, at = codec.read_fixed(data, at, 1)
    first, at = codec.read_varint(data, at)
    size = INPUT_BYTES + queue.extra_bytes
    loss_at = at + count * size
    is_too_long = client.protocol == 1 and loss_at + 1 < len(data)
    if (
        count > MAX_INPUTS_PER_ACK
        or first > _MAX_INPUT_NUMBER
        or loss_at > len(data)
        or is_too_long
    ):
        return False
    client.loss = codec.read_fixed(data, loss_at, 1)[0] / 256
    client.has_bursts = codec.read_fixed(data, loss_at + 1, 1)[0] & codec.LOSS_IS_BURSTY
    skip_to(queue, first, geometry.period_ticks)
    for number in range(first, first + count):
        packed, at = codec.read_fixed(data, at, min(size, INPUT_WORD_BYTES))
        controls, at = codec.read_fixed(data, at, max(size - INPUT_WORD_BYTES, 0))
        append(queue, number, packed, controls, geometry.period_ticks)
    return True
