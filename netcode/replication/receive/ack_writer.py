"""Writes the ack packet that a client sends every broadcast period."""

from hordegrid.netcode.replication.receive.cell_versions import STALL_WAIT_S
from hordegrid.netcode.replication.receive.replica import INPUT_HISTORY, Replica
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import Geometry
from hordegrid.netcode.replication.wire.inputs import (
    INPUT_BYTES,
    INPUT_WORD_BYTES,
    MAX_INPUTS_PER_ACK,
)
from hordegrid.spatial.jit import Bytes, Record, Records, helper, inline, int64

REQUEST_AGAIN_S = 0.25
"""How long until a keyframe request is repeated."""
_INPUTS_HEAD_BYTES = 12
_MAX_KEY_BYTES = 6
_MIN_REQUESTS = 8


@helper
def write_ack(
    geometry: Geometry, replica: Replica, loss: tuple[int, bool], data: Bytes, now_s: float
) -> int:
    """Write an ack packet into `data`, and return its size.

    `loss` has the share in 256ths, and whether it comes in bursts.
    """
    state = replica.state[0]
    span = state.packets_end - state.packets_floor
    data[0] = codec.ACK_PACKET
    at = codec.write_varint(data, int64(1), state.packets_floor)
    at = codec.write_varint(data, at, span)
    for bit in range(span):
        is_received = replica.received[(state.packets_floor + bit) % codec.PACKET_WINDOW]
        data[at + (bit >> 3)] = (data[at + (bit >> 3)] if bit & 7 else 0) | is_received << (bit & 7)
    held_ms = int64((now_s - state.newest_packet_s) * 1000) if state.packets_end else 0
    at = codec.write_varint(data, at + (span + 7) // 8, max(held_ms, 0))
    at = _write_keyframe_requests(state, replica.cells, data, at, now_s)
    at = _write_inputs(geometry, replica, data, at)
    share, is_bursty = loss
    at = codec.write_fixed(data, at, share, int64(share > 0))
    has_flags = share > 0 and is_bursty and state.protocol > 1
    return codec.write_fixed(data, at, codec.LOSS_IS_BURSTY, int64(has_flags))


@inline
def _write_keyframe_requests(
    state: Record, cells: Records, data: Bytes, count_at: int, now_s: float
) -> int:
    """Requests that would make the packet too large for a small MTU wait for the next one."""
    at = count_at + 1
    count = 0
    input_bytes = _INPUTS_HEAD_BYTES + MAX_INPUTS_PER_ACK * (INPUT_BYTES + state.extra_input_bytes)
    if now_s >= state.request_at_s:
        state.request_at_s = now_s + STALL_WAIT_S
        for index in range(len(cells)):
            cell = cells[index]
            fits = at + _MAX_KEY_BYTES + input_bytes <= codec.BASE_PAYLOAD_BYTES
            has_room = count < (codec.MAX_REQUESTS if fits else _MIN_REQUESTS)
            if cell.is_held and cell.request_at_s <= now_s and has_room:
                at = codec.write_varint(data, at, cell.key)
                cell.request_at_s = now_s + REQUEST_AGAIN_S
                count += 1
            if cell.is_held:
                state.request_at_s = min(state.request_at_s, cell.request_at_s)
    data[count_at] = count
    return at


@inline
def _write_inputs(geometry: Geometry, replica: Replica, data: Bytes, at: int) -> int:
    state = replica.state[0]
    unapplied = state.inputs_made - state.input_ticks // geometry.period_ticks
    count = min(max(unapplied, 0), MAX_INPUTS_PER_ACK)
    data[at] = count
    at = codec.write_varint(data, at + 1, state.inputs_made - count)
    size = INPUT_BYTES + int64(state.extra_input_bytes)
    for number in range(state.inputs_made - count, state.inputs_made):
        kept = number % INPUT_HISTORY
        at = codec.write_fixed(data, at, state.inputs[kept], min(size, INPUT_WORD_BYTES))
        if size > INPUT_WORD_BYTES:
            at = codec.write_fixed(data, at, state.controls[kept], size - INPUT_WORD_BYTES)
    return at
