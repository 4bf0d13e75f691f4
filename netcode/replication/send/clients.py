"""What a sender keeps for each client, in records that each have their own writer."""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.send.congestion import CONGESTION
from hordegrid.netcode.replication.send.input_queue import INPUT_QUEUE
from hordegrid.netcode.replication.send.path_mtu import PATH
from hordegrid.netcode.replication.wire.codec import MAX_REQUESTS
from hordegrid.netcode.replication.wire.movement_notice import MAX_NOTICE_BYTES
from hordegrid.spatial.jit import Bytes, Record, Records, inline, layout, records

EVERY_TEAM = -1
VIEW = layout(
    x="i4",
    y="i4",
    radius="i4",  # as requested
    player_row="i4",  # NONE for a spectator, and while its player is dead
    speed="i8",  # its player's, while that is alive
    # After a jump, a view may stay behind its player until the client has the terrain there
    player_x="i4",
    player_y="i4",
    has_jumped_or_died="?",
    waits_for_terrain="?",
    is_waiting="?",
    notice_bytes="u1",  # of its movement notice, or 0
    # Whose secrets it sees. These change only with the frame, so that the two always agree.
    team_audience="i4",  # PUBLIC for none, or EVERY_TEAM
    private_cell="i4",  # its number, or NONE
    send_slot="i4",  # the client's slot at its own sender, which decides when it is due
)
"""The world writes it. The sender reads it."""

SEND_STATE = layout(
    is_active="?",
    has_losses="?",
    has_bursts="?",  # of loss, as it reports
    is_on_tcp="?",  # where a stall is no loss, and no packet is too large
    fec_row="u1",
    protocol="u1",
    granted_radius="i4",
    # Token buckets, in bytes with the transport's overhead
    refill_bytes="i8",  # per broadcast
    bucket_bytes="i8",  # the most that can be saved up
    tokens="i8",
    repair_tokens="i8",
    congestion=CONGESTION,
    path=PATH,
    loss="f8",  # the share of its state packets, as it reports it
    # Its part of the subscription list, which its last send pass wrote
    first_subscription="i4",
    subscription_count="i4",
    request_count="i4",
    partial_record_bytes="i4",  # the mean in its last partial keyframes, or 0
    # Packets in flight: a linked list in the packet pool, oldest first
    next_packet="i8",  # a packet number
    oldest_packet="i4",
    newest_packet="i4",
    prefetched_packet="i4",
    rtt_s="f8",
    rtt_deviation_s="f8",
    rtt_samples="i8",
    keyframe_requests=("i8", MAX_REQUESTS),  # cell keys
)
"""Only the sender writes it."""
HOT_SEND_STATE_BYTES = SEND_STATE.itemsize - SEND_STATE["keyframe_requests"].itemsize
"""Every send pass and every ack packet reads this much."""


class Clients(NamedTuple):
    """By slot."""

    views: Records
    send_states: Records
    input_queues: Records
    notices: Bytes  # [slot, byte], written with the views


def phase_of(slot: int, ticks: int) -> int:
    """Return on which of a frame's ticks a slot has its send pass.

    The first gets half as many as each other one, because it also publishes, and encodes the most.
    """
    turn = slot % (2 * ticks - 1)
    return turn if turn < ticks else turn - ticks + 1


phase_in_kernel = inline(phase_of)


@inline
def is_due(frame: PublishedFrame, client: Record, slot: int, tick: int) -> bool:
    """In protocol 1 a packet's tick gives its version, so only the frame's first period will do."""
    period_ticks = frame.geometry.period_ticks
    ticks = period_ticks * (1 if client.protocol == 1 else frame.periods)
    return bool(phase_in_kernel(slot, ticks) == tick - frame.version * period_ticks)


def new_clients(count: int) -> Clients:
    return Clients(
        views=records(count, VIEW),
        send_states=records(count, SEND_STATE),
        input_queues=records(count, INPUT_QUEUE),
        notices=np.zeros((count, MAX_NOTICE_BYTES), np.uint8),
    )
