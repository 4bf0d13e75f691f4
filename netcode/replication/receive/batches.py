"""The kernels that go through all the replicas of a `ReplicaSet` in one call."""

from hordegrid.netcode.datagrams import (
    MAX_PAYLOAD_BYTES,
    NO_PEER,
    PAYLOAD_START,
    Datagrams,
    add_payload,
    room,
)
from hordegrid.netcode.replication.receive import maintenance
from hordegrid.netcode.replication.receive.ack_writer import write_ack
from hordegrid.netcode.replication.receive.apply import apply_payload
from hordegrid.netcode.replication.receive.decoding.decoded import DecodedPacket
from hordegrid.netcode.replication.receive.fec_decoder import (
    HOT_FEC_DECODER_BYTES,
    measure_loss,
)
from hordegrid.netcode.replication.receive.replica import (
    INPUT_HISTORY,
    STATE,
    Replica,
)
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import Geometry
from hordegrid.netcode.replication.wire.inputs import MOVE_MASK
from hordegrid.spatial.jit import (
    Column,
    Records,
    descriptors,
    inline,
    int64,
    kernel,
)
from hordegrid.spatial.jit.prefetch import prefetch_bytes

NO_INPUT = -1
_PREFETCH_AHEAD_PEERS = 2
_HOT_STATE_BYTES = STATE.fields["inputs"][1]  # type: ignore[index]


@kernel
def maintain(geometry: Geometry, replica: Replica, defaults: Column, now_s: float) -> None:
    maintenance.maintain(geometry, replica, defaults, now_s)


@kernel
def put_descriptor(replicas: Column, peer: int, replica: Replica) -> None:
    descriptors.put(replicas, peer, replica)


@inline
def _prefetch_peer(replicas: Column, states: Records, fec_decoders: Records, peer: int) -> None:
    prefetch_bytes(replicas[peer:], replicas.strides[0])
    prefetch_bytes(states[peer:], _HOT_STATE_BYTES)
    prefetch_bytes(fec_decoders[peer:], HOT_FEC_DECODER_BYTES)


@kernel
def apply_packets(
    geometry: Geometry,
    replicas: Column,
    prototype: Replica,
    states: Records,
    fec_decoders: Records,
    decoded: DecodedPacket,
    batch: Datagrams,
    first_row: int,
    peers: tuple[int, int],
    has_received: Column,
    now_s: float,
) -> int:
    """Return the row whose replica needs larger tables, or the batch's fill when all are done."""
    for row in range(first_row, batch.fill[0]):
        envelope = batch.envelopes[row]
        if not peers[0] <= envelope.peer < peers[1]:
            continue
        upcoming = batch.envelopes[min(row + _PREFETCH_AHEAD_PEERS, batch.fill[0] - 1)].peer
        if upcoming != envelope.peer and upcoming != NO_PEER:
            _prefetch_peer(replicas, states, fec_decoders, int64(upcoming))
        if batch.data[row, envelope.start] not in (codec.STATE_PACKET, codec.FEC_PACKET):
            continue
        # A packet that arrives before the welcome is not acknowledged, and so is resent.
        if states[envelope.peer].is_open:
            replica = descriptors.get(replicas, envelope.peer, prototype)
            data = batch.data[row, envelope.start : envelope.start + envelope.size]
            fec_decoder = fec_decoders[envelope.peer]
            if not apply_payload(geometry, replica, fec_decoder, decoded, data, now_s):
                return row
            has_received[envelope.peer] = True
        envelope.peer = NO_PEER
    return int(batch.fill[0])


@kernel
def maintain_and_ack(
    geometry: Geometry,
    replicas: Column,
    prototype: Replica,
    states: Records,
    fec_decoders: Records,
    defaults: Column,
    has_received: Column,
    listed: Column,
    next_inputs: Column,
    out: Datagrams,
    now_s: float,
) -> None:
    period_s = geometry.period_ticks / geometry.tick_rate
    count = 0
    for peer in range(len(states)):
        listed[count] = peer
        count += states[peer].is_open & ((now_s >= states[peer].ack_at_s) | has_received[peer])
    for at in range(count):
        _prefetch_peer(
            replicas, states, fec_decoders, listed[min(at + _PREFETCH_AHEAD_PEERS, count - 1)]
        )
        peer = listed[at]
        state = states[peer]
        has_received[peer] = False
        is_due = now_s >= state.ack_at_s and room(out) > 0
        replica = descriptors.get(replicas, peer, prototype)
        maintenance.maintain(geometry, replica, defaults, now_s)
        if is_due:
            # A late frame makes up for its missed inputs, but a long freeze does not.
            state.ack_at_s = max(state.ack_at_s, now_s - 4 * period_s)
            while state.ack_at_s <= now_s:
                state.ack_at_s += period_s
                if next_inputs[peer] != NO_INPUT:
                    state.inputs[state.inputs_made % INPUT_HISTORY] = next_inputs[peer]
                    if state.extra_input_bytes:
                        controls = state.held_controls | state.pressed_controls
                        state.controls[state.inputs_made % INPUT_HISTORY] = controls
                        state.pressed_controls = 0
                    state.inputs_made += 1
                    next_inputs[peer] &= MOVE_MASK  # an attack happens once
            data = out.data[out.fill[0], PAYLOAD_START : PAYLOAD_START + MAX_PAYLOAD_BYTES]
            loss = measure_loss(fec_decoders[peer]), fec_decoders[peer].is_bursty
            add_payload(out, peer, write_ack(geometry, replica, loss, data, now_s))
