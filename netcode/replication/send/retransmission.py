"""Loss detection and retransmission of state packets.

It knows nothing of cells: a lost packet that FEC did not repair is resent as it was, and the client
drops duplicates by number. One that stays lost is given up, and the client requests keyframes.
"""

from hordegrid.netcode.replication.publish.cells import NONE
from hordegrid.netcode.replication.send import congestion, packet_pool, path_mtu
from hordegrid.netcode.replication.send.packet_pool import PacketPool
from hordegrid.netcode.replication.send.packet_writer import (
    TRANSPORT_BYTES,
    PacketWriter,
    copy_to_outbox,
)
from hordegrid.netcode.replication.wire import codec
from hordegrid.spatial.jit import Bytes, Record, helper, inline, int64

KEPT_VERSIONS = 40
"""Broadcasts for which a packet is worth repairing. It must be inside the client's window."""
RESEND_COPIES = 2
_LONGEST_FIRST_RTT_S = 0.5
"""A first sample may span a stall, and resends would then wait as long again."""
_MIN_LOSS_MARGIN_S = 0.02
_UNHEARD_S = 0.15


@helper
def acknowledge(
    pool: PacketPool,
    client: Record,
    floor: int,
    end: int,
    received: Bytes,
    held_s: float,
    is_view_cut: bool,
    now_s: float,
) -> None:
    """Free what the client has: all below `floor`, and those up to `end` with a bit in `received`.

    A packet that it lacks is lost if it should have arrived by the time of this ack, and a later
    one has. Until then it may only be waiting in a queue, which a resend would lengthen.
    """
    lost_after_s = client.rtt_s + max(3 * client.rtt_deviation_s, _MIN_LOSS_MARGIN_S)
    index, kept = int64(client.oldest_packet), int64(NONE)
    client.oldest_packet = NONE
    largest_bytes = 0
    while index != NONE:
        packet = pool.packets[index]
        following = int64(packet.next)
        bit = packet.number - floor
        is_lost = now_s - packet.sent_s > lost_after_s and packet.next_sent_number < end
        if bit < 0 or (packet.number < end and received[bit >> 3] >> (bit & 7) & 1):
            client.congestion.delivered_bytes += packet.size + TRANSPORT_BYTES
            if packet.number == end - 1:
                rtt_s = max(now_s - packet.first_sent_s - held_s, 0.0)
                oldest = index if client.oldest_packet == NONE else client.oldest_packet
                backlog_s = now_s - pool.packets[oldest].first_sent_s
                congestion.note_round_trip(client, rtt_s, backlog_s, is_view_cut, now_s)
                _sample_rtt(client, rtt_s)
            path_mtu.note_acked(client, packet, now_s)
            packet_pool.free(pool, index)
        elif is_lost and packet.is_probe:
            packet_pool.free(pool, index)
        else:
            is_oversize = packet.size > client.path.packet_bytes
            if is_lost:
                packet.is_lost = client.has_losses = True
                client.path.has_black_hole |= (
                    is_oversize and packet.sent_s > client.path.fell_back_s
                )
            if not (is_oversize or packet.is_probe):
                largest_bytes = max(largest_bytes, packet.size)
            if kept == NONE:
                client.oldest_packet = index
            else:
                pool.packets[kept].next = index
            packet.next = NONE
            kept = index
        index = following
    client.newest_packet = kept
    if not client.is_on_tcp:
        path_mtu.watch_for_black_hole(client, largest_bytes, now_s)


@inline
def hears_nothing(pool: PacketPool, client: Record, end: int, now_s: float) -> bool:
    """Say whether a client's acks have stood still at `end`, though later packets are overdue."""
    index = int64(client.oldest_packet if now_s - client.congestion.heard_s > _UNHEARD_S else NONE)
    while index != NONE and pool.packets[index].number < end:
        index = int64(pool.packets[index].next)
    return index != NONE and now_s - pool.packets[index].first_sent_s > client.rtt_s + _UNHEARD_S


@inline
def _sample_rtt(client: Record, sample_s: float) -> None:
    if client.rtt_samples == 0:
        client.rtt_s = min(sample_s, _LONGEST_FIRST_RTT_S)
        client.rtt_deviation_s = client.rtt_s / 8
    # After a blackout the newest packet may be a late copy. One such sample must not slow repair.
    sample_s = min(sample_s, client.rtt_s + 4 * client.rtt_deviation_s + _MIN_LOSS_MARGIN_S)
    client.rtt_deviation_s += (abs(sample_s - client.rtt_s) - client.rtt_deviation_s) / 16
    client.rtt_s += (sample_s - client.rtt_s) / 8
    client.rtt_samples += 1


@helper
def resend_lost(writer: PacketWriter, client: Record) -> None:
    """Resend the packets that are marked as lost, oldest first, while the repair budget lasts."""
    # One burst would take both copies.
    is_one_enough = client.has_bursts or client.is_on_tcp or congestion.is_rate_limited(client)
    copies = 1 if is_one_enough else RESEND_COPIES
    index = int64(client.oldest_packet)
    while index != NONE:
        packet = writer.pool.packets[index]
        if packet.is_lost:
            cost_bytes = copies * (packet.size + TRANSPORT_BYTES)
            if cost_bytes > client.repair_tokens:
                return
            client.repair_tokens -= cost_bytes
            client.tokens -= cost_bytes * congestion.is_rate_limited(client)
            for _ in range(copies):
                copy_to_outbox(writer, index)
            packet.is_lost = False
            packet.sent_s = writer.scratch[0].now_s
            packet.next_sent_number = client.next_packet
            writer.totals[0].resent += 1
        index = int64(packet.next)
    client.has_losses = False


@helper
def give_up_if_beyond_repair(writer: PacketWriter, client: Record) -> bool:
    """Give up every packet if some are too large for the path, or repair is far behind.

    Keyframes must then replace them.
    """
    if not client.path.has_black_hole:
        if not client.has_losses or client.oldest_packet == NONE:
            return False
        oldest = writer.pool.packets[client.oldest_packet]
        if writer.scratch[0].now_s - oldest.first_sent_s < congestion.BACKLOG_S:
            return False
        client.congestion.has_given_up = True
    while client.oldest_packet != NONE:
        writer.totals[0].given_up += not writer.pool.packets[client.oldest_packet].is_probe
        packet_pool.free_oldest(writer.pool, client)
    client.has_losses = client.path.has_black_hole = False
    return True


@inline
def give_up_on_old(writer: PacketWriter, client: Record) -> None:
    """Give up the packets that are about to leave the client's window."""
    while client.oldest_packet != NONE:
        packet = writer.pool.packets[client.oldest_packet]
        is_recent = writer.scratch[0].version - packet.version <= KEPT_VERSIONS
        if is_recent and client.next_packet - packet.number < codec.PACKET_WINDOW:
            return
        writer.totals[0].given_up += not packet.is_probe
        packet_pool.free_oldest(writer.pool, client)
