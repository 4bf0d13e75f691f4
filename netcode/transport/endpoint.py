"""The base class of the server's and the client's transport.

A token's keys outlive a connection: the token can connect again, also to a restarted server. So
that no nonce is used twice, a connection's sequence numbers do not start at zero. They start from
the clock, counted in units far shorter than the time between packets, and above every number that a
closed connection has used. Receivers accept any start, so other implementations are not affected.
"""

import math
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from hordegrid.netcode.datagrams import NO_HOST, PAYLOAD_START, Address, Datagrams, pack_host
from hordegrid.netcode.transport.packets import DISCONNECT, seal_packet
from hordegrid.netcode.transport.sending import run_timers, seal_payloads
from hordegrid.netcode.transport.table import CONNECTION, FREE, new_connection_table
from hordegrid.spatial.jit import Record, Records, records

REDUNDANT_DISCONNECT_PACKETS = 10
SEQUENCES_PER_S = 1 << 16

PackedAddress: TypeAlias = tuple[int, int, int]
"""Port and the two halves of the host, as an envelope holds them."""
Path: TypeAlias = tuple[int, int, int, int, int]
"""The same, followed by the two halves of the local address."""

_BLANK = records(1, CONNECTION)[0]


@dataclass(frozen=True, slots=True)
class Connected:
    """A connection opened. A client cannot read its token's id and data: it sees 0 and b""."""

    slot: int
    client_id: int
    user_data: bytes


@dataclass(frozen=True, slots=True)
class Disconnected:
    """A connection closed, or an attempt failed."""

    slot: int
    reason: str
    was_forgotten: bool = False
    """The server denied its resume ticket."""


@dataclass(frozen=True, slots=True)
class Resumed:
    """A connection moved to another address. If it used its newest ticket, it needs another."""

    slot: int
    needs_ticket: bool


TransportEvent: TypeAlias = Connected | Disconnected | Resumed


class Endpoint(ABC):
    """A connection table, with queues of events and of outgoing datagrams."""

    def __init__(self, capacity: int, spare: int = 0) -> None:
        if capacity < 1:
            raise ValueError(f"a transport needs room for at least 1 connection, not {capacity}")
        self._table = new_connection_table(capacity + spare)
        self.connections: Records = self._table.connections[:capacity]
        """A record for each slot. Its counters stay after it closes, until it is used again."""
        self._events: list[TransportEvent] = []
        self._outbox: deque[tuple[bytes, int, Path]] = deque(
            maxlen=REDUNDANT_DISCONNECT_PACKETS * (capacity + spare)
        )
        self._next_due_s = -math.inf
        self._sequence_floor = 0

    def seal(self, batch: Datagrams, now_s: float) -> None:
        """Turn payloads into addressed datagrams, in place. One that cannot go gets size 0."""
        seal_payloads(self._table, batch, float(now_s))

    def update(self, out: Datagrams, now_s: float) -> None:
        """Time connections out, and append what the transport itself has to send, while it fits.

        Send `out` before the payloads of the same tick.
        """
        if now_s >= self._next_due_s:
            self._next_due_s = run_timers(self._table, out, float(now_s))
            for kind, index, _ in self._take_kernel_events():
                self._on_timer(kind, index, now_s)
        if self._outbox:
            self._drain_outbox(out)

    def take_events(self) -> list[TransportEvent]:
        """Return what has happened to connections since the last call, in order."""
        events = self._events
        self._events = []
        return events

    def totals(self) -> dict[str, int]:
        """Return lifetime counts, handshakes included. Rejected packets add no bytes."""
        totals = self._table.totals
        return dict(zip(totals.dtype.names or (), totals[0].item(), strict=True))

    @abstractmethod
    def _on_timer(self, kind: int, index: int, now_s: float) -> None:
        """Handle a timer event: a timeout, or a handshake packet that is due."""

    def _take_kernel_events(self) -> list[tuple[int, int, int]]:
        count = self._table.event_count[0]
        if not count:
            return []
        self._next_due_s = -math.inf
        events: list[tuple[int, int, int]] = self._table.events[:count].tolist()
        return events

    def _slot(self, slot: int) -> Record:
        if not 0 <= slot < len(self.connections):
            raise ValueError(
                f"there is no connection {slot}: the last is {len(self.connections) - 1}"
            )
        return self.connections[slot]

    def _open(
        self, index: int, address: PackedAddress, header: bytes, send_key: bytes, receive_key: bytes
    ) -> Record:
        """Clear a record and give it its address and keys."""
        self._table.connections[index] = _BLANK
        connection = self._table.connections[index]
        connection["port"], connection["host_high"], connection["host_low"] = address
        connection["associated"] = np.frombuffer(header + b"\0", np.uint8)
        self._set_keys(connection, send_key, receive_key)
        return connection

    def _set_keys(self, connection: Record, send_key: bytes, receive_key: bytes) -> None:
        connection["send_key"] = np.frombuffer(send_key, np.uint8)
        connection["receive_key"] = np.frombuffer(receive_key, np.uint8)
        self._next_due_s = -math.inf

    def _start_sequence(self, connection: Record, clock_s: float) -> None:
        connection["next_sequence"] = max(int(clock_s * SEQUENCES_PER_S), self._sequence_floor)

    def _close(self, connection: Record) -> None:
        connection["state"] = FREE
        self._sequence_floor = max(self._sequence_floor, int(connection["next_sequence"]))

    def _queue_disconnect_packets(self, slot: int) -> None:
        for _ in range(REDUNDANT_DISCONNECT_PACKETS):
            self._queue_packet(slot, DISCONNECT, b"")

    def _queue_packet(
        self,
        slot: int,
        kind: int,
        body: bytes,
        key: bytes | None = None,
        address: PackedAddress | None = None,
    ) -> None:
        connection = self.connections[slot]
        sequence = int(connection["next_sequence"])
        connection["next_sequence"] = sequence + 1
        header = connection["associated"][:-1].tobytes()
        key = key or connection["send_key"].tobytes()
        self._queue_datagram(slot, seal_packet(kind, sequence, body, header, key), address)

    def _queue_datagram(self, slot: int, datagram: bytes, address: PackedAddress | None) -> None:
        """It goes to the connection's own address, unless another is given."""
        connection = self.connections[slot]
        count_sent(connection, len(datagram))
        path = (*address, *NO_HOST) if address else path_in(connection)
        self._outbox.append((datagram, slot, path))

    def _drain_outbox(self, out: Datagrams) -> None:
        first = int(out.fill[0])
        totals = self._table.totals[0]
        for row in range(first, min(first + len(self._outbox), len(out.envelopes))):
            datagram, peer, path = self._outbox.popleft()
            size = len(datagram)
            out.data[row, PAYLOAD_START : PAYLOAD_START + size] = np.frombuffer(datagram, np.uint8)
            out.envelopes[row] = (PAYLOAD_START, size, peer, *path)
            out.fill[0] = row + 1
            count_sent(totals, size)


def pack_address(address: Address) -> PackedAddress:
    return address[1], *pack_host(address[0])


def address_in(record: Record) -> PackedAddress:
    """Return the address in a connection or an envelope."""
    return int(record["port"]), int(record["host_high"]), int(record["host_low"])


def path_in(record: Record) -> Path:
    return *address_in(record), int(record["local_high"]), int(record["local_low"])


def count_sent(counters: Record, size: int) -> None:
    counters["packets_sent"] += 1
    counters["bytes_sent"] += size
    if size > counters["largest_datagram_bytes"]:
        counters["largest_datagram_bytes"] = size
