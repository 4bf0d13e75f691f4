"""Forward error correction: sums of recent state packets, from which a client rebuilds a lost one.

    FEC packet   FEC_PACKET u8, row u8, first number varint, one bit per packet from it varint, sum
    term         a state packet's size u16, the packet, then zeros

Each covers the last broadcast's packets as well as this one's. So what one broadcast's FEC packets
cannot repair, the next one's nearly always do, and few are needed. Where loss comes in bursts, each
covers all that is unacknowledged, so the packets after a burst repair it without a round trip.
"""

from hordegrid.netcode.datagrams import PAYLOAD_START, add_payload, room
from hordegrid.netcode.replication.publish.cells import NONE
from hordegrid.netcode.replication.send import congestion
from hordegrid.netcode.replication.send.packet_writer import TRANSPORT_BYTES, PacketWriter
from hordegrid.netcode.replication.wire import codec, fec
from hordegrid.netcode.replication.wire.fec import factor_of
from hordegrid.spatial.jit import Record, helper, inline, int64
from hordegrid.spatial.jit.prefetch import prefetch_bytes, prefetch_record

_UNREPAIRED_SHARE = 0.028
"""This share of all packets may be left for the next broadcast's FEC to repair..."""
_UNREPAIRED_LOSS_SHARE = 0.3
"""...and this share of the lost ones, so that a light loss is repaired too."""
_BURSTY_DATAGRAMS = 8
"""The least that a broadcast is sent in, where loss comes in bursts."""


@inline
def expects_bursts(client: Record) -> bool:
    """A full queue loses packets in bursts too, and more of them would only make that worse."""
    return bool(client.has_bursts and client.loss and not congestion.is_rate_limited(client))


@inline
def prefetch_covered(writer: PacketWriter, client: Record, steps: int) -> None:
    """Ask for a client's first few packets in flight, and the content of those that FEC will cover.

    Each step needs the one before to have arrived, so call it early with few, and again with more.
    """
    pool, index = writer.pool, int64(client.oldest_packet)
    for _ in range(steps):
        if index == NONE:
            return
        packet = pool.packets[index]
        if packet.version >= writer.scratch[0].previous_version:
            prefetch_bytes(pool.data[index], int64(packet.size))
        index = int64(packet.next)
    prefetch_record(pool.packets, index)


@helper
def send_fec_packets(writer: PacketWriter, client: Record, packets: int) -> None:
    """Follow the client's latest state packets with as many FEC packets as its loss needs."""
    count = fec_packets_needed(packets, client.loss)
    if expects_bursts(client):
        count = max(count, (3 * packets + 1) // 2, _BURSTY_DATAGRAMS - packets)
    for _ in range(count):
        if not _send_fec_packet(writer, client, client.next_packet):
            return


@helper
def fec_packets_needed(packets: int, loss: float) -> int:
    """A lost packet is rebuilt if as many other datagrams arrive as there are state packets."""
    allowed = min(_UNREPAIRED_SHARE / loss, _UNREPAIRED_LOSS_SHARE)
    # The chances that exactly `count - 1`, and at most so many, are lost before `packets` arrive.
    exactly = at_most = (1 - loss) ** packets
    count = 1
    while 1 - at_most > allowed and count <= 2 * packets:
        exactly *= loss * (packets + count - 1) / count
        at_most += exactly
        count += 1
    return count


@inline
def _send_fec_packet(writer: PacketWriter, client: Record, end: int) -> bool:
    """Return False if there is nothing to cover, or no room or budget for it."""
    pool, outbox = writer.pool, writer.outbox
    oldest = int64(client.oldest_packet)
    while oldest != NONE and not _is_recent(writer, client, pool.packets[oldest], end):
        oldest = int64(pool.packets[oldest].next)
    if oldest == NONE or not room(outbox):
        return False
    first = pool.packets[oldest].number
    covered = longest = 0
    index = oldest
    while index != NONE and pool.packets[index].number < end:
        packet = pool.packets[index]
        if not packet.is_probe and packet.size <= client.path.packet_bytes:
            covered |= 1 << packet.number - first
            longest = max(longest, packet.size)
        index = int64(packet.next)

    data = outbox.data[outbox.fill[0], PAYLOAD_START:]
    row = client.fec_row
    data[0], data[1] = codec.FEC_PACKET, row
    at = codec.write_varint(data, codec.write_varint(data, int64(2), first), covered)
    size = at + codec.TERM_SIZE_BYTES + longest
    if not (covered and _can_afford(client, size + TRANSPORT_BYTES)):
        return False
    total = data[at:size]
    fec.clear(total)
    index = oldest
    while index != NONE and pool.packets[index].number < end:
        packet = pool.packets[index]
        if covered >> packet.number - first & 1:
            term = pool.data[index, : codec.TERM_SIZE_BYTES + packet.size]
            fec.add_multiple(total, term, factor_of(int64(row), packet.number))
        index = int64(packet.next)
    add_payload(outbox, writer.scratch[0].slot, size)
    client.fec_row = row + 1
    writer.totals[0].fec_packets += 1
    return True


@inline
def _is_recent(writer: PacketWriter, client: Record, packet: Record, end: int) -> bool:
    is_near = packet.number >= end - codec.MAX_FEC_SPAN
    is_new = packet.version >= writer.scratch[0].previous_version
    return bool(is_near and (is_new or expects_bursts(client)))


@inline
def _can_afford(client: Record, cost_bytes: int) -> bool:
    """FEC leaves some of the repair budget for resends, and on a congested link it comes last."""
    if client.repair_tokens - cost_bytes < client.bucket_bytes // 4:
        return False
    if not congestion.take_optional_bytes(client, cost_bytes):
        return False
    client.repair_tokens -= cost_bytes
    return True
