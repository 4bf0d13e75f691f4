"""The kernels that turn each socket's bytes into datagrams, and back, as in RFC 6455.

    frame   FIN, 3 reserved bits, opcode (4) | masked (1), length (7) | [length u16] | [mask] | data

A length of 126 means that a big-endian u16 follows. A client masks its frames, and a server does
not. The kernels check every length, since the bytes come from the peer.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.datagrams import MAX_DATAGRAM_BYTES, NO_PEER, Datagrams
from hordegrid.netcode.io.websocket import FIRST_PORT
from hordegrid.spatial.jit import (
    Bytes,
    Record,
    Records,
    helper,
    inline,
    int64,
    kernel,
    layout,
    records,
)
from hordegrid.spatial.jit.intrinsics import copy_memory

MAX_FRAMES_PER_READ = 64
"""Of one socket at a server. The rest wait for the next tick."""
MAX_BLOCKED_S = 0.25
"""A socket that has been unable to send for so long drops new datagrams, as a full link does."""
FRAMES_PER_S, BURST_FRAMES = 2000, 4000
JOINING_FRAMES = 1000
"""All that a client may send until the server has a connection for it."""

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10
NO_FAULT, PEER_LEFT, MALFORMED, NOT_BINARY, TOO_LARGE, TOO_FAST = range(6)
NO_DESCRIPTOR = -1
_FINAL = _MASKED = 0x80
_RESERVED = 0x70
_MAX_SHORT_BYTES, _LENGTH_FOLLOWS = 125, 126
_MAX_HEADER_BYTES = 8
_WAIT = -1

SOCKET = layout(
    is_open="?",
    has_joined="?",
    is_blocked="?",  # its last write left bytes in the outbox
    is_fragmented="?",  # a message has begun
    fault="i4",
    descriptor="i4",  # if kernels read and write it themselves
    inbox_bytes="i4",
    outbox_bytes="i4",
    message_bytes="i4",
    # The address that its datagrams come from, as an envelope holds it
    port="i4",
    host_high="i8",
    host_low="i8",
    mask="i8",  # a generator's state
    allowed_frames="f8",
    refilled_s="f8",
    served_s="f8",  # when it opened, or was last sent a connection's packet
    blocked_s="f8",
)
_STATE = layout(is_client="?", used="i8", next_to_read="i8", faults="i8", dropped="i8")


class Streams(NamedTuple):
    """By socket. Only the first `state.used` sockets can be open."""

    sockets: Records
    inboxes: Bytes
    outboxes: Bytes
    messages: Bytes  # the one that is being put together from its frames
    state: Records


def new_streams(capacity: int, inbox_bytes: int, outbox_bytes: int, is_client: bool) -> Streams:
    sizes = inbox_bytes, outbox_bytes, MAX_DATAGRAM_BYTES + _MAX_SHORT_BYTES
    inboxes, outboxes, messages = (np.zeros((capacity, size), np.uint8) for size in sizes)
    state = records(1, _STATE)
    state["is_client"] = is_client
    return Streams(records(capacity, SOCKET), inboxes, outboxes, messages, state)


@kernel
def read_frames(streams: Streams, batch: Datagrams, end_row: int, now_s: float) -> None:
    """Append the inboxes' whole messages, up to `end_row`. The next call goes on from there."""
    state = streams.state[0]
    for _ in range(state.used):
        if batch.fill[0] >= end_row:
            return
        index = state.next_to_read = (state.next_to_read + 1) % state.used
        socket = streams.sockets[index]
        if socket.is_open and socket.inbox_bytes:
            refill = (now_s - socket.refilled_s) * FRAMES_PER_S * socket.has_joined
            socket.allowed_frames = min(socket.allowed_frames + refill, BURST_FRAMES)
            socket.refilled_s = now_s
            _read_inbox(streams, index, batch, end_row)


@kernel
def write_frames(streams: Streams, batch: Datagrams, first_row: int, now_s: float) -> int:
    """Move the rows that are for WebSockets to their outboxes, and give those rows size 0.

    Return the row at which an outbox must first be flushed, or the number of rows.
    """
    state = streams.state[0]
    for row in range(first_row, batch.fill[0]):
        envelope = batch.envelopes[row]
        index = int64(envelope.peer if state.is_client else envelope.port - FIRST_PORT)
        if envelope.size <= 0 or not 0 <= index < len(streams.sockets):
            continue
        socket = streams.sockets[index]
        if socket.is_open and (state.is_client or socket.host_low == envelope.host_low):
            datagram = batch.data[row, envelope.start : envelope.start + envelope.size]
            if socket.is_blocked and now_s - socket.blocked_s > MAX_BLOCKED_S:
                state.dropped += 1
            elif not _write_frame(streams, index, int64(BINARY), datagram):
                if not socket.is_blocked:
                    return row
                state.dropped += 1
            if envelope.peer != NO_PEER:
                socket.has_joined, socket.served_s = True, now_s
        envelope.size = 0
    return int64(batch.fill[0])


@inline
def set_fault(streams: Streams, socket: Record, fault: int) -> None:
    if socket.fault == NO_FAULT:
        socket.fault = fault
        streams.state[0].faults += 1


@inline
def discard_front(data: Bytes, count: int, end: int) -> int:
    """Move `data[count:end]` to the front, and return its size."""
    for at in range(end - count if count else 0):
        data[at] = data[count + at]
    return end - count


@inline
def _read_inbox(streams: Streams, index: int, batch: Datagrams, end_row: int) -> None:
    socket, is_client = streams.sockets[index], streams.state[0].is_client
    inbox, at = streams.inboxes[index, : socket.inbox_bytes], int64(0)
    for _ in range(len(inbox) if is_client else MAX_FRAMES_PER_READ):
        size = _read_frame(streams, index, inbox[at:], batch) if batch.fill[0] < end_row else _WAIT
        if size == _WAIT:
            break
        at += size
        socket.allowed_frames -= not is_client
    if socket.allowed_frames < 0:
        set_fault(streams, socket, int64(TOO_FAST))
    socket.inbox_bytes = discard_front(inbox, at, len(inbox))


@inline
def _read_frame(streams: Streams, index: int, data: Bytes, batch: Datagrams) -> int:
    """Act on the frame at the start of `data`, and return its size, or _WAIT."""
    socket, is_masked = streams.sockets[index], not streams.state[0].is_client
    if len(data) < 2 or (data[1] & 0x7F == _LENGTH_FOLLOWS and len(data) < 4):
        return _WAIT
    head, size, start = int64(data[0]), int64(data[1]) & 0x7F, 2
    if size == _LENGTH_FOLLOWS:
        size, start = int64(data[2]) << 8 | int64(data[3]), 4
    elif size > _LENGTH_FOLLOWS:
        size = 1 << 16
    fault = _fault_in(socket, head, size) if (data[1] >= _MASKED) == is_masked else MALFORMED
    if fault != NO_FAULT:
        set_fault(streams, socket, fault)
    start += 4 * is_masked
    if fault != NO_FAULT or len(data) < start + size:
        return _WAIT

    content = streams.messages[index, socket.message_bytes : socket.message_bytes + size]
    copy_memory(content, data[start:])
    for at in range(size * is_masked):
        content[at] ^= data[start - 4 + (at & 3)]
    opcode = head & 0x0F
    if opcode == CLOSE:  # It stays in the inbox, for its reason.
        set_fault(streams, socket, int64(PEER_LEFT))
        return _WAIT
    if opcode == PING:
        _write_frame(streams, index, int64(PONG), content)
    elif opcode != PONG:
        socket.message_bytes += size
        socket.is_fragmented = not head & _FINAL
        if not socket.is_fragmented:
            _append_message(streams, index, batch)
    return start + size


@inline
def _fault_in(socket: Record, head: int, size: int) -> int:
    opcode = head & 0x0F
    if head & _RESERVED:
        return MALFORMED
    if CLOSE <= opcode <= PONG:
        return NO_FAULT if head & _FINAL and size <= _MAX_SHORT_BYTES else MALFORMED
    if opcode == TEXT:
        return NOT_BINARY
    if opcode != (CONTINUATION if socket.is_fragmented else BINARY):
        return MALFORMED
    return TOO_LARGE if socket.message_bytes + size > MAX_DATAGRAM_BYTES else NO_FAULT


@inline
def _append_message(streams: Streams, index: int, batch: Datagrams) -> None:
    socket, row = streams.sockets[index], int64(batch.fill[0])
    copy_memory(batch.data[row], streams.messages[index, : socket.message_bytes])
    envelope = batch.envelopes[row]
    envelope.start, envelope.size = 0, socket.message_bytes
    envelope.peer = index if streams.state[0].is_client else NO_PEER
    envelope.port = socket.port
    envelope.host_high, envelope.host_low = socket.host_high, socket.host_low
    envelope.local_high = envelope.local_low = 0
    batch.fill[0] = row + (socket.message_bytes > 0)
    socket.message_bytes = 0


@helper
def _write_frame(streams: Streams, index: int, opcode: int, content: Bytes) -> bool:
    """Return whether the outbox had room."""
    socket, size = streams.sockets[index], len(content)
    out = streams.outboxes[index, socket.outbox_bytes :]
    if _MAX_HEADER_BYTES + size > len(out):
        return False
    out[0], out[1], start = _FINAL | opcode, size, 2
    if size > _MAX_SHORT_BYTES:
        out[1], out[2], out[3], start = _LENGTH_FOLLOWS, size >> 8, size & 0xFF, 4
    if streams.state[0].is_client:
        socket.mask = socket.mask * 6364136223846793005 + 1442695040888963407
        out[1] |= _MASKED
        for at in range(4):
            out[start + at] = socket.mask >> 32 + 8 * at
        start += 4
        for at in range(size):
            out[start + at] = content[at] ^ out[start - 4 + (at & 3)]
    else:
        copy_memory(out[start:], content)
    socket.outbox_bytes += start + size
    return True
