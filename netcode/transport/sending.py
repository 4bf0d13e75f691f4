"""The kernels that send, the same at both ends. They encrypt packets in place."""

import math

from hordegrid.netcode.datagrams import PAYLOAD_START, Datagrams, add_payload, room
from hordegrid.netcode.transport.packets import (
    ASSOCIATED_DATA_BYTES,
    KEEP_ALIVE,
    KEEP_ALIVE_BYTES,
    MAX_BODY_BYTES,
    MAX_HEADER_BYTES,
    PAYLOAD,
    TAG_BYTES,
)
from hordegrid.netcode.transport.sodium import NULL, encrypt, pointer
from hordegrid.netcode.transport.table import (
    CONNECTED,
    FREE,
    MAX_TIMER_EVENTS,
    RESEND_DUE,
    SEND_INTERVAL_S,
    TIMED_OUT,
    ConnectionTable,
    add_event,
    prefetch_connection,
)
from hordegrid.spatial.jit import Bytes, Record, inline, int64, kernel, uint64


@kernel
def seal_payloads(table: ConnectionTable, batch: Datagrams, now_s: float) -> None:
    for row in range(batch.fill[0]):
        envelope = batch.envelopes[row]
        prefetch_connection(table, batch, row)
        if (
            0 <= envelope.peer < len(table.connections)
            and table.connections[envelope.peer].state == CONNECTED
            and not _is_lingering(table.connections[envelope.peer], now_s)
            and 0 < envelope.size <= MAX_BODY_BYTES
            and envelope.start >= MAX_HEADER_BYTES
            and envelope.start + envelope.size + TAG_BYTES <= batch.data.shape[1]
        ):
            connection = table.connections[envelope.peer]
            _seal(table, connection, envelope, batch.data[row], int64(PAYLOAD), now_s)
        else:
            envelope.size = 0


@kernel
def run_timers(table: ConnectionTable, out: Datagrams, now_s: float) -> float:
    """Append the keep-alives that are due, and queue events for timeouts and resends.

    Return the earliest time at which there can be more to do.
    """
    table.event_count[0] = 0
    next_due_s = math.inf
    for index in range(len(table.connections)):
        connection = table.connections[index]
        if connection.state == FREE:
            continue
        deadline_s = connection.heard_s + connection.timeout_s + connection.linger_s
        if now_s >= deadline_s:
            _add_timer_event(table, int64(TIMED_OUT), index)
        elif connection.state != CONNECTED:
            if now_s >= connection.send_due_s:
                _add_timer_event(table, int64(RESEND_DUE), index)
        elif _is_lingering(connection, now_s):
            connection.send_due_s = now_s + SEND_INTERVAL_S
        else:
            if (now_s >= connection.send_due_s or not connection.confirmed) and room(out) > 0:
                _append_keep_alive(table, index, out, now_s)
            if not connection.confirmed:
                # A client drops payloads until it has a keep-alive, so each tick sends one first.
                next_due_s = now_s
        next_due_s = min(next_due_s, deadline_s, connection.send_due_s)
    return next_due_s


@inline
def _is_lingering(connection: Record, now_s: float) -> bool:
    """Its address may be somebody else's by now, or it may have given that up."""
    is_late = connection.linger_s > 0 and now_s >= connection.heard_s + connection.timeout_s
    return bool(is_late or connection.port == 0)


@inline
def _add_timer_event(table: ConnectionTable, kind: int, index: int) -> None:
    if table.event_count[0] < MAX_TIMER_EVENTS:
        add_event(table, kind, index, index)


@inline
def _append_keep_alive(table: ConnectionTable, index: int, out: Datagrams, now_s: float) -> None:
    connection = table.connections[index]
    row = add_payload(out, index, KEEP_ALIVE_BYTES)
    data = out.data[row]
    for i in range(4):
        data[PAYLOAD_START + i] = connection.client_index >> 8 * i
        data[PAYLOAD_START + 4 + i] = connection.max_clients >> 8 * i
    _seal(table, connection, out.envelopes[row], data, int64(KEEP_ALIVE), now_s)


@inline
def _seal(
    table: ConnectionTable,
    connection: Record,
    envelope: Record,
    data: Bytes,
    kind: int,
    now_s: float,
) -> None:
    """Turn the body that `envelope` points at into a finished, addressed datagram."""
    sequence = connection.next_sequence
    connection.next_sequence = sequence + uint64(1)
    width = 1
    for i in range(8):
        connection.nonce[4 + i] = sequence >> uint64(8 * i)
        if connection.nonce[4 + i]:
            width = i + 1
    start = envelope.start - 1 - width
    data[start] = connection.associated[ASSOCIATED_DATA_BYTES - 1] = width << 4 | kind
    for i in range(width):
        data[start + 1 + i] = connection.nonce[4 + i]

    body = pointer(data) + envelope.start
    associated = pointer(connection.associated)
    nonce, key = pointer(connection.nonce), pointer(connection.send_key)
    encrypt(body, NULL, body, envelope.size, associated, ASSOCIATED_DATA_BYTES, NULL, nonce, key)

    envelope.start = start
    envelope.size += 1 + width + TAG_BYTES
    envelope.host_high = connection.host_high
    envelope.host_low = connection.host_low
    envelope.local_high = connection.local_high
    envelope.local_low = connection.local_low
    envelope.port = connection.port
    connection.send_due_s = now_s + table.keep_alive_s[0]
    _count_sent(connection, envelope.size)
    _count_sent(table.totals[0], envelope.size)


@inline
def _count_sent(counters: Record, size: int) -> None:
    counters.packets_sent += 1
    counters.bytes_sent += size
    counters.largest_datagram_bytes = max(counters.largest_datagram_bytes, size)
