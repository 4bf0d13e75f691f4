"""The connection table, which the kernels and the Python of both ends share."""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.datagrams import Datagrams
from hordegrid.netcode.transport.packets import ASSOCIATED_DATA_BYTES, KEY_BYTES, NONCE_BYTES
from hordegrid.netcode.transport.replay import WINDOW_WORDS
from hordegrid.spatial.jit import Column, Records, inline, layout, records
from hordegrid.spatial.jit.prefetch import prefetch_bytes

# While a client is in the two SENDING states, the server's record of it is PENDING.
FREE, SENDING_REQUEST, SENDING_RESPONSE, PENDING, CONNECTED = range(5)

CONNECTION = layout(
    state="i4",
    confirmed="?",  # the other end is known to count itself connected
    heard_s="f8",
    timeout_s="f8",
    linger_s="f8",  # after the timeout, it is sent nothing but can still come back for this long
    send_due_s="f8",
    host_high="i8",
    host_low="i8",
    local_high="i8",  # on a server, the address of its own that the client sends to
    local_low="i8",
    port="i4",
    client_index="u4",
    max_clients="u4",
    next_sequence="u8",
    min_sequence="u8",  # anything lower was sent before this connection began
    first_sequence="u8",
    newest_sequence="u8",
    bytes_sent="i8",
    bytes_received="i8",
    packets_sent="i8",
    packets_received="i8",  # those that replay protection covers, so not the handshake
    largest_datagram_bytes="i8",
    send_key=("u1", KEY_BYTES),
    receive_key=("u1", KEY_BYTES),
    associated=("u1", ASSOCIATED_DATA_BYTES),
    nonce=("u1", NONCE_BYTES),
    replay_window=("u8", WINDOW_WORDS),
)
_HOT_BYTES = CONNECTION.itemsize - CONNECTION["replay_window"].itemsize
_PREFETCH_ROWS = 2

TOTALS = layout(
    bytes_sent="i8",
    bytes_received="i8",
    packets_sent="i8",
    packets_received="i8",
    packets_rejected="i8",
    largest_datagram_bytes="i8",
)

# An event's kind is the type of a packet that arrived, or one of these timer events.
TIMED_OUT, RESEND_DUE = 16, 17
EVENT = layout(kind="i4", index="i4", row="i4")

SEND_INTERVAL_S = 0.1
MAX_HANDSHAKES = 32
"""The most requests and responses that a server takes from one batch. The rest are sent again."""
MAX_TIMER_EVENTS = 128
"""The most timeouts and resends that one update queues for Python. The rest wait for the next."""


class ConnectionTable(NamedTuple):
    """`events[:event_count[0]]` are what the last kernel queued for Python to handle."""

    connections: Records
    totals: Records
    events: Records
    event_count: Column
    keep_alive_s: Column  # after a packet, how long until a keep-alive is due


def new_connection_table(capacity: int) -> ConnectionTable:
    # In one batch a connection can be challenged, open and close.
    events = records(max(MAX_HANDSHAKES, MAX_TIMER_EVENTS) + 3 * capacity, EVENT)
    connections, totals = records(capacity, CONNECTION), records(1, TOTALS)
    keep_alive_s = np.array([SEND_INTERVAL_S])
    return ConnectionTable(connections, totals, events, np.zeros(1, np.int64), keep_alive_s)


@inline
def prefetch_connection(table: ConnectionTable, batch: Datagrams, row: int) -> None:
    """Prefetch the connection of a row a little further on."""
    upcoming = batch.envelopes[min(row + _PREFETCH_ROWS, batch.fill[0] - 1)].peer
    prefetch_bytes(table.connections[max(upcoming, 0) :], _HOT_BYTES)


@inline
def add_event(table: ConnectionTable, kind: int, index: int, row: int) -> None:
    event = table.events[table.event_count[0]]
    event.kind = kind
    event.index = index
    event.row = row
    table.event_count[0] += 1
