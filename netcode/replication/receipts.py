"""Receipts: the one payload that a client sends every broadcast period, written and read.

    receipt   RECEIPT u8, floor varint, span varint, one bit per parcel of the span, held_ms varint,
              request count u8, cell keys varint, input count u8, first input number varint, inputs,
              [loss u8]

A receipt repeats all that is still open, so losing one costs only time.
"""

from hordegrid.netcode.datagrams import NO_PEER, Datagrams
from hordegrid.netcode.replication import parcels, wire
from hordegrid.netcode.replication.grid import Geometry, key_count
from hordegrid.netcode.replication.inputs import INPUT_BYTES, MAX_INPUTS_PER_RECEIPT
from hordegrid.netcode.replication.parcels import Post
from hordegrid.netcode.replication.replica import INPUT_HISTORY, Replica
from hordegrid.netcode.replication.versions import STALL_WAIT_S
from hordegrid.netcode.replication.viewers import BUSY_VIEWER_BYTES, INPUT_QUEUE
from hordegrid.spatial.jit import Bytes, Record, Records, helper, inline, int64, kernel
from hordegrid.spatial.prefetch import prefetch_bytes, prefetch_record

ASK_AGAIN_S = 0.25
_FETCHED_PARCELS = 10
_MAX_INPUT_NUMBER = 1 << 48
_MAX_INPUT_BYTES = 11 + MAX_INPUTS_PER_RECEIPT * INPUT_BYTES


@helper
def write_receipt(
    geometry: Geometry, replica: Replica, loss: int, data: Bytes, now_s: float
) -> int:
    """Write a receipt into a payload's room, and return its size. `loss` is in 256ths."""
    state = replica.state[0]
    span = state.parcels_end - state.parcels_floor
    data[0] = wire.RECEIPT
    at = wire.write_varint(data, int64(1), state.parcels_floor)
    at = wire.write_varint(data, at, span)
    for bit in range(span):
        is_received = replica.received[(state.parcels_floor + bit) % wire.PARCEL_WINDOW]
        data[at + (bit >> 3)] = (data[at + (bit >> 3)] if bit & 7 else 0) | is_received << (bit & 7)
    held_ms = int64((now_s - state.newest_parcel_s) * 1000) if state.parcels_end else 0
    at = wire.write_varint(data, at + (span + 7) // 8, max(held_ms, 0))
    at = _write_requests(state, replica.cells, data, at, now_s)
    at = _write_inputs(geometry, replica, data, at)
    return wire.write_fixed(data, at, loss, int64(loss > 0))


@inline
def _write_requests(state: Record, cells: Records, data: Bytes, count_at: int, now_s: float) -> int:
    at, count = count_at + 1, 0
    if now_s >= state.ask_at_s:
        state.ask_at_s = now_s + STALL_WAIT_S
        for index in range(len(cells)):
            cell = cells[index]
            has_room = count < wire.MAX_REQUESTS and at + 5 + _MAX_INPUT_BYTES <= len(data)
            if cell.is_held and cell.ask_at_s <= now_s and has_room:
                at = wire.write_varint(data, at, cell.key)
                cell.ask_at_s = now_s + ASK_AGAIN_S
                count += 1
            if cell.is_held:
                state.ask_at_s = min(state.ask_at_s, cell.ask_at_s)
    data[count_at] = count
    return at


@inline
def _write_inputs(geometry: Geometry, replica: Replica, data: Bytes, at: int) -> int:
    state = replica.state[0]
    unapplied = state.inputs_made - state.input_ticks // geometry.period_ticks
    count = min(max(unapplied, 0), MAX_INPUTS_PER_RECEIPT)
    data[at] = count
    at = wire.write_varint(data, at + 1, state.inputs_made - count)
    for number in range(state.inputs_made - count, state.inputs_made):
        at = wire.write_fixed(data, at, state.inputs[number % INPUT_HISTORY], INPUT_BYTES)
    return at


@kernel
def read_receipts(
    geometry: Geometry, post: Post, viewers: Records, batch: Datagrams, repairs: bool, now_s: float
) -> int:
    """Apply a batch's receipts and clear their `peer`. Return how many were malformed."""
    _fetch_parcels(post, viewers, batch.envelopes[: batch.fill[0]])
    malformed = 0
    for row in range(batch.fill[0]):
        envelope = batch.envelopes[row]
        if envelope.peer == NO_PEER or batch.data[row, envelope.start] != wire.RECEIPT:
            continue
        viewer = viewers[envelope.peer]
        envelope.peer = NO_PEER
        if viewer.is_active:
            data = batch.data[row, envelope.start : envelope.start + envelope.size]
            malformed += not _read_receipt(geometry, post, viewer, data, now_s)
            if not repairs:
                viewer.has_losses, viewer.request_count = False, 0
                viewer.loss = viewer.throttle.strain = 0
    return malformed


@inline
def _fetch_parcels(post: Post, viewers: Records, envelopes: Records) -> None:
    """Follow all the senders' lists in step, so that their cache misses are waited for together."""
    for row in range(len(envelopes)):
        prefetch_bytes(viewers[max(envelopes[row].peer, 0) :], BUSY_VIEWER_BYTES)
    for step in range(_FETCHED_PARCELS):
        for row in range(len(envelopes)):
            if envelopes[row].peer != NO_PEER:
                viewer = viewers[envelopes[row].peer]
                slot = post.parcels[max(viewer.fetched, 0)].next if step else viewer.oldest
                viewer.fetched = slot
                prefetch_record(post.parcels, int64(slot))


@inline
def _read_receipt(
    geometry: Geometry, post: Post, viewer: Record, data: Bytes, now_s: float
) -> bool:
    floor, at = wire.read_varint(data, int64(1))
    span, bits_at = wire.read_varint(data, at)
    if span > wire.PARCEL_WINDOW or floor + span > viewer.next_parcel:
        return False
    held_ms, at = wire.read_varint(data, bits_at + (span + 7) // 8)
    request_count, at = wire.read_fixed(data, at, 1)
    if at > len(data):
        return False
    parcels.acknowledge(post, viewer, floor, floor + span, data[bits_at:], held_ms / 1000, now_s)

    for _ in range(request_count):
        key, at = wire.read_varint(data, at)
        if at > len(data) or key >= key_count(geometry):
            return False
        if viewer.request_count < wire.MAX_REQUESTS:
            viewer.requests[viewer.request_count] = key
            viewer.request_count += 1
    return _read_inputs(geometry, viewer, data, at)


@inline
def _read_inputs(geometry: Geometry, viewer: Record, data: Bytes, at: int) -> bool:
    count, at = wire.read_fixed(data, at, 1)
    first, at = wire.read_varint(data, at)
    loss_bytes = len(data) - at - count * INPUT_BYTES
    if count > MAX_INPUTS_PER_RECEIPT or first > _MAX_INPUT_NUMBER or not 0 <= loss_bytes <= 1:
        return False
    viewer.loss = data[len(data) - 1] / 256 * loss_bytes
    if first > viewer.inputs_received:
        # The ones between were lost for good. Those still queued are as old, so they go too.
        viewer.inputs_received, viewer.input_ticks = first, first * geometry.period_ticks
    ring_end = viewer.input_ticks // geometry.period_ticks + INPUT_QUEUE
    for number in range(first, first + count):
        packed, at = wire.read_fixed(data, at, INPUT_BYTES)
        if number == viewer.inputs_received and number < ring_end:
            viewer.inputs[number % INPUT_QUEUE] = packed
            viewer.inputs_received += 1
    return True
