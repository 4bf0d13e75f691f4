"""A client's send pass: once a broadcast, copy its cells' blocks into its state packets."""

from hordegrid.netcode.replication.publish.cells import NONE
from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.send import (
    fec_encoder,
    packing,
    path_mtu,
    retransmission,
    view_budget,
)
from hordegrid.netcode.replication.send.clients import (
    HOT_SEND_STATE_BYTES,
    Clients,
    is_due,
    phase_in_kernel,
)
from hordegrid.netcode.replication.send.encoding.blocks import (
    BlockArena,
    write_drop,
    write_keep_alive,
    write_notice,
)
from hordegrid.netcode.replication.send.encoding.cache import BlockCache, blocks_of
from hordegrid.netcode.replication.send.input_queue import HOT_INPUT_QUEUE_BYTES, consumed_ticks
from hordegrid.netcode.replication.send.interest import (
    EXPIRED,
    LIVE,
    STALE,
    UNSENT,
    Interest,
    subscriptions_end,
)
from hordegrid.netcode.replication.send.packet_writer import PacketWriter
from hordegrid.netcode.replication.wire.codec import DELTA, KEYFRAME, MAX_GAP
from hordegrid.netcode.replication.wire.grid import notice_key, versions_in
from hordegrid.netcode.replication.wire.movement_notice import MOVEMENT_NOTICE
from hordegrid.spatial.jit import Bytes, Record, helper, inline, int64, kernel, spliced, uint64
from hordegrid.spatial.jit.prefetch import prefetch, prefetch_bytes, prefetch_record

KEEP_ALIVE_EVERY_MS = 200
KEYFRAME_BYTES_PER_TICK = 300_000
"""Shared by all of a sender's clients, so that a crowd joining at once cannot make a tick late."""
FLUSH_AT_DATAGRAMS = 256
OUTBOX_DATAGRAMS = 2048
"""Room for FLUSH_AT_DATAGRAMS and the largest send pass."""
_PREFETCHED_SUBSCRIPTIONS = 64
_PREFETCHED_PACKETS = 8
_KEEP_ALIVE_FLAGS_BACK = 5  # its flags, and then its checksum


@kernel
def serve_clients(
    frame: PublishedFrame,
    interest: Interest,
    cache: BlockCache,
    writer: PacketWriter,
    clients: Clients,
    slots: int,
    first: int,
    done: int,
) -> int:
    """Resend every client's lost packets, and run the send passes that are due on this tick.

    It goes round the first `slots` slots from `first`, and stops when the outbox should be sent.
    Return how many slots are done, to pass in again.
    """
    scratch = writer.scratch[0]
    ticks = frame.geometry.period_ticks * frame.periods
    while done < slots and writer.outbox.fill[0] < FLUSH_AT_DATAGRAMS:
        slot = scratch.slot = (first + done) % slots
        client = clients.send_states[slot]
        if client.is_active:
            if client.has_losses:
                retransmission.resend_lost(writer, client)
            if is_due(frame, client, slot, scratch.tick):
                _prefetch_next_clients(interest, writer, clients, slots, slot, ticks)
                view = clients.views[slot]
                _fill_header(scratch, view, clients.input_queues[slot])
                notice = clients.notices[slot, : view.notice_bytes]
                _run_send_pass(frame, interest, cache, writer, client, view, notice)
        done += 1
    return done


@inline
def _prefetch_next_clients(
    interest: Interest, writer: PacketWriter, clients: Clients, slots: int, slot: int, ticks: int
) -> None:
    upcoming, phase = slot + 1, phase_in_kernel(slot, ticks)
    while phase_in_kernel(upcoming, ticks) != phase:
        upcoming += 1
    for later in range(slot + 2 * ticks, upcoming + 2 * ticks):
        prefetch(clients.send_states, later)
    prefetch_bytes(clients.send_states[slot + 2 * ticks - 1 :], HOT_SEND_STATE_BYTES)
    if upcoming < slots:
        prefetch_record(clients.views, upcoming)
        prefetch_bytes(clients.input_queues[upcoming:], HOT_INPUT_QUEUE_BYTES)
        client = clients.send_states[upcoming]
        prefetch_record(writer.pool.packets, int64(client.oldest_packet))
        prefetch_record(writer.pool.packets, int64(client.newest_packet))
        count = min(client.subscription_count, _PREFETCHED_SUBSCRIPTIONS)
        subscriptions = interest.subscriptions[client.first_subscription :]
        prefetch_bytes(subscriptions, count * subscriptions.itemsize)


@inline
def _fill_header(scratch: Record, view: Record, input_queue: Record) -> None:
    scratch.view_x, scratch.view_y = view.x, view.y
    scratch.view_radius = view.radius * scratch.view_share
    scratch.speed = 0 if view.is_waiting else view.speed
    scratch.input_ticks = consumed_ticks(input_queue)


@spliced
def _run_send_pass(
    frame: PublishedFrame,
    interest: Interest,
    cache: BlockCache,
    writer: PacketWriter,
    client: Record,
    view: Record,
    notice: Bytes,
) -> None:
    radius = writer.scratch[0].view_radius
    view_budget.refill_tokens(client, frame.version - frame.previous_version)
    previous = interest.subscriptions[client.first_subscription : subscriptions_end(client)]
    if retransmission.give_up_if_beyond_repair(writer, client):
        for index in range(len(previous)):
            if previous[index].state == LIVE:
                previous[index].state = STALE
    fec_encoder.prefetch_covered(writer, client, int64(client.loss > 0))
    cells_in_view = view_budget.choose_cells(
        frame, interest, client, view, radius, cache.frame_number[0]
    )
    current = interest.subscriptions[client.first_subscription : subscriptions_end(client)]
    fec_encoder.prefetch_covered(writer, client, _PREFETCHED_PACKETS * (client.loss > 0))
    block_bytes = view_budget.spend_budget(frame, cache, writer.scratch[0], client, current)
    partial = cache.partial_arena
    partial.fill[0] = 0
    if client.granted_radius < radius or view.is_waiting:
        block_bytes += view_budget.add_nearest(
            frame, interest, cache, client, view, radius, previous, cells_in_view
        )

    if path_mtu.is_reduced(client):  # Probes go first, since a short queue drops a burst's tail.
        path_mtu.send_probes(writer, client)
    packing.start_packing(writer, client, block_bytes)
    if len(notice):
        block = writer.scratch[0].short_block
        size = write_notice(block, notice_key(frame.geometry, MOVEMENT_NOTICE), notice)
        packing.add_block(writer, client, block[:size], int64(0))
    # These go first, so that an entity which has just migrated to their cells never leaves view.
    packet = int64(0)
    for index in range(partial.fill[0]):
        part = partial.data[index, : partial.parts[index].size]
        packet = packing.add_block(writer, client, part, packet)
    keep_alive_before = frame.version - versions_in(frame.geometry, KEEP_ALIVE_EVERY_MS)
    for index in range(len(current)):
        _send_cell(frame, cache, writer, client, current[index], keep_alive_before)
    for index in range(len(previous)):
        if not previous[index].is_kept and previous[index].state != UNSENT:
            _send_drop(writer, client, previous[index])
    packing.send_group(writer, client)


@inline
def _send_cell(
    frame: PublishedFrame,
    cache: BlockCache,
    writer: PacketWriter,
    client: Record,
    subscription: Record,
    keep_alive_before: int,
) -> None:
    if subscription.state == EXPIRED:
        _send_drop(writer, client, subscription)
    if subscription.state == UNSENT or subscription.is_partial:
        return
    cell = frame.cells[subscription.cell]
    packet = int64(0)
    # A gap that reached back past the keyframe could pass an earlier, partial one off as whole.
    max_gap = max(frame.version - subscription.keyframe_version, 1)
    if subscription.gets_delta:
        delta = blocks_of(cache, subscription.cell, client.protocol, DELTA)
        packet = _send_blocks(cache.arena, writer, client, delta, packet, max_gap)
    if subscription.keyframe_version == frame.version:
        keyframe = blocks_of(cache, subscription.cell, client.protocol, KEYFRAME)
        _send_blocks(cache.arena, writer, client, keyframe, packet, int64(MAX_GAP))
    elif not subscription.gets_delta:
        if subscription.sent_version > keep_alive_before:
            return
        block = writer.scratch[0].short_block
        size = write_keep_alive(block, cell, frame.version)
        packet = packing.add_block(writer, client, block[:size], packet)
        packing.limit_gap(writer, packet, int64(_KEEP_ALIVE_FLAGS_BACK), max_gap)
    subscription.sent_version = frame.version


@helper
def _send_drop(writer: PacketWriter, client: Record, subscription: Record) -> None:
    block = writer.scratch[0].short_block
    size = write_drop(block, int64(subscription.key))
    packing.add_block(writer, client, block[:size], int64(0))
    subscription.state, subscription.is_partial = UNSENT, False


@inline
def _send_blocks(
    arena: BlockArena,
    writer: PacketWriter,
    client: Record,
    blocks: Record,
    packet: int,
    max_gap: int,
) -> int:
    """A cell's blocks stay in order, so that without reordering a client can check it at once."""
    index = int64(blocks.first)
    while index != NONE:
        part = arena.parts[uint64(index)]
        packet = packing.add_block(writer, client, arena.data[uint64(index), : part.size], packet)
        if max_gap < MAX_GAP:
            packing.limit_gap(writer, packet, int64(part.size - part.flags_at), max_gap)
        index = int64(part.next)
    return packet
