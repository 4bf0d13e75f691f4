"""The client side of the transport, for one connection or for a swarm's thousands."""

import math
import struct
from dataclasses import dataclass

import numpy as np

from hordegrid.netcode.datagrams import (
    Address,
    Datagrams,
    address_of,
    content_of,
    new_batch,
)
from hordegrid.netcode.transport.endpoint import (
    Connected,
    Disconnected,
    Endpoint,
    PackedAddress,
    address_in,
    pack_address,
)
from hordegrid.netcode.transport.failover import Failover
from hordegrid.netcode.transport.packets import (
    CHALLENGE,
    DENIED,
    KEEP_ALIVE,
    REQUEST,
    RESPONSE,
    protocol_header,
)
from hordegrid.netcode.transport.receiving import receive_as_client
from hordegrid.netcode.transport.resumption import RESUME_AFTER_S, Resumption
from hordegrid.netcode.transport.table import (
    CONNECTED,
    SEND_INTERVAL_S,
    SENDING_REQUEST,
    SENDING_RESPONSE,
    TIMED_OUT,
)
from hordegrid.netcode.transport.tokens import ConnectToken, TokenError, read_token, request_packet
from hordegrid.spatial.jit import Column

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass(slots=True)
class _Attempt:
    token: ConnectToken
    servers: list[Address]  # the one being tried, then those left to try
    expires_s: float
    challenge: bytes = b""
    ticket: ConnectToken | None = None
    fallback: ConnectToken | None = None

    @property
    def server(self) -> str:
        host, port = self.servers[0]
        return f"the server at [{host}]:{port}" if ":" in host else f"the server at {host}:{port}"


class ClientTransport(Endpoint):
    """Independent connections, numbered from 0. A row's `peer` is that number, in and out."""

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self._attempts: dict[int, _Attempt] = {}
        self._keys_in_use: set[bytes] = set()
        self.resuming: dict[int, Resumption] = {}
        """By peer, the connections that are cut off."""
        self._failovers: dict[int, Failover] = {}
        self._told_to_move: set[int] = set()

        empty = new_batch(0)  # compiles every kernel now, not while a server waits
        self.receive(empty, 0.0)
        self.seal(empty, 0.0)
        self.update(empty, 0.0)

    def connect(self, peer: int, token: bytes, now_s: float, via: Address | None = None) -> None:
        """Start connecting to the token's servers, one after another, or to the one behind `via`.

        An event gives the outcome. A token that cannot be read raises TokenError.
        """
        self._slot(peer)
        if peer in self._attempts:
            raise ValueError(f"connection {peer} is in use: disconnect it first")
        public_token = read_token(token)
        if public_token.client_to_server_key in self._keys_in_use:
            raise TokenError("the connect token is in use by another connection")
        servers = [via] if via else list(public_token.addresses)
        expires_s = now_s + public_token.expires_unix_s - public_token.created_unix_s
        attempt = _Attempt(public_token, servers, expires_s)
        self._start_handshake(peer, attempt, now_s)
        self._attempts[peer] = attempt
        self._keys_in_use.add(public_token.client_to_server_key)

    def receive(self, batch: Datagrams, now_s: float) -> None:
        """Decrypt in place. A payload's row keeps its `peer`, and any other row gets NO_PEER.

        Payloads ahead of a disconnect in the same batch are kept: they may give the reason.
        """
        if self._failovers:
            self._read_answers_to_fallbacks(batch, now_s)
        if self.resuming:
            self._read_answers_to_tickets(batch, now_s)
        receive_as_client(self._table, batch, float(now_s))
        for kind, peer, row in self._take_kernel_events():
            attempt = self._attempts[peer]
            if kind == CHALLENGE:
                attempt.challenge = content_of(batch, row)
            elif kind == KEEP_ALIVE:
                connection = self.connections[peer]
                slot_fields = struct.unpack("<II", content_of(batch, row))
                connection["client_index"], connection["max_clients"] = slot_fields
                self._events.append(Connected(peer, 0, b""))
            elif kind == DENIED:
                self._try_next_server(peer, f"{attempt.server} is full", now_s)
            else:
                self._end(peer, f"{attempt.server} closed the connection")

    def disconnect(self, peer: int) -> None:
        """Disconnect, or stop connecting. The next `update` tells the server."""
        self._slot(peer)
        if attempt := self._attempts.get(peer):
            if attempt.challenge:
                self._queue_disconnect_packets(peer)
            self._end(peer, "the client closed the connection")

    def set_ticket(self, peer: int, ticket: bytes) -> None:
        """Keep a resume ticket, and take on its timeout. A bad one raises TokenError."""
        token = read_token(ticket)
        if attempt := self._attempts.get(peer):
            attempt.ticket = token
            if peer in self.resuming:
                self.resuming[peer] = Resumption(token)
            self.connections["timeout_s"][peer] = (
                token.timeout_s if token.timeout_s > 0 else math.inf
            )

    def set_fallback(self, peer: int, token: bytes, *, is_due: bool) -> None:
        """Keep a fallback token, or raise TokenError. Using it gives another `Connected`."""
        fallback = read_token(token)
        if attempt := self._attempts.get(peer):
            attempt.fallback = fallback
            self._failovers.pop(peer, None)
            if is_due:
                self._told_to_move.add(peer)

    def resume_cut_off(self, is_unheard: Column, now_s: float) -> None:
        """Use the tickets of the connections that are silent, or that the server does not hear.

        Call it every SEND_INTERVAL_S. The server ignores a ticket from the address that it has.
        """
        silent_s = now_s - self.connections["heard_s"]
        is_cut_off = (is_unheard | (silent_s >= RESUME_AFTER_S)) & (
            self.connections["state"] == CONNECTED
        )
        self.resuming = {
            peer: self.resuming.get(peer) or Resumption(ticket)
            for peer in np.flatnonzero(is_cut_off).tolist()
            if (ticket := self._attempts[peer].ticket)
        }
        for peer, resumption in self.resuming.items():
            for kind in resumption.due_packets(silent_s[peer], now_s):
                self._queue_resume_packet(peer, kind)
        self._failovers = {
            peer: self._failovers.get(peer) or Failover(fallback, now_s)
            for peer in sorted({*self.resuming, *self._told_to_move})
            if (fallback := self._attempts[peer].fallback)
        }
        for peer in self._failovers:
            self._queue_failover_packets(peer, now_s)

    def _queue_failover_packets(self, peer: int, now_s: float) -> None:
        failover = self._failovers[peer]
        for kind, address in failover.due_packets(now_s):
            if kind == REQUEST:
                self._queue_request(peer, failover.token, address)
            else:
                key = failover.token.client_to_server_key
                self._queue_packet(peer, RESPONSE, failover.challenge.body, key, address)

    def _read_answers_to_fallbacks(self, batch: Datagrams, now_s: float) -> None:
        peers = batch.envelopes["peer"][: batch.fill[0]]
        for row in np.flatnonzero(np.isin(peers, list(self._failovers))).tolist():
            if failover := self._failovers.get(peer := int(peers[row])):
                source = address_in(batch.envelopes[row])
                kind = failover.read(content_of(batch, row), source, now_s)
                if kind == CHALLENGE:
                    self._queue_failover_packets(peer, now_s)
                elif kind == KEEP_ALIVE:
                    self._fail_over(peer, failover, address_of(batch, row), now_s)

    def _fail_over(self, peer: int, failover: Failover, server: Address, now_s: float) -> None:
        """Start a connection at the handshake's last step, which the kernel then takes."""
        self._forget(peer)
        attempt = self._attempts[peer] = _Attempt(failover.token, [server], math.inf)
        self._keys_in_use.add(failover.token.client_to_server_key)
        self._start_handshake(peer, attempt, now_s)
        attempt.challenge = failover.challenge.body
        self.connections["state"][peer] = SENDING_RESPONSE

    def _queue_resume_packet(self, peer: int, kind: int) -> None:
        resumption = self.resuming[peer]
        if kind == REQUEST:
            self._queue_request(peer, resumption.ticket)
        else:
            key = resumption.ticket.client_to_server_key
            self._queue_packet(peer, RESPONSE, resumption.challenge.body, key)

    def _read_answers_to_tickets(self, batch: Datagrams, now_s: float) -> None:
        """It comes before the kernel, which wipes a packet that it cannot decrypt."""
        peers = batch.envelopes["peer"][: batch.fill[0]]
        for row in np.flatnonzero(np.isin(peers, list(self.resuming))).tolist():
            if resumption := self.resuming.get(peer := int(peers[row])):
                kind, ticket = resumption.read(content_of(batch, row), now_s), resumption.ticket
                if kind == CHALLENGE:
                    self._queue_resume_packet(peer, RESPONSE)
                elif kind == KEEP_ALIVE:
                    keys = ticket.client_to_server_key, ticket.server_to_client_key
                    self._set_keys(self.connections[peer], *keys)
                elif kind == DENIED and not self._may_yet_fail_over(peer, now_s):
                    reason = f"{self._attempts[peer].server} no longer has this connection"
                    self._end(peer, reason, was_forgotten=True)

    def _may_yet_fail_over(self, peer: int, now_s: float) -> bool:
        failover = self._failovers.get(peer)
        return failover is not None and failover.outlasts_denial(now_s)

    def _queue_request(
        self, peer: int, token: ConnectToken, address: PackedAddress | None = None
    ) -> None:
        self._queue_datagram(peer, request_packet(token), address)

    def _start_handshake(self, peer: int, attempt: _Attempt, now_s: float) -> None:
        token = attempt.token
        address = pack_address(attempt.servers[0])
        header = protocol_header(token.protocol_id)
        keys = token.client_to_server_key, token.server_to_client_key
        connection = self._open(peer, address, header, *keys)
        connection["state"] = SENDING_REQUEST
        connection["heard_s"] = connection["send_due_s"] = now_s
        connection["timeout_s"] = token.timeout_s if token.timeout_s > 0 else math.inf
        self._start_sequence(connection, now_s)
        attempt.challenge = b""

    def _on_timer(self, kind: int, index: int, now_s: float) -> None:
        attempt = self._attempts[index]
        state = self.connections[index]["state"]
        server = attempt.server
        timeout = f"{(attempt.ticket or attempt.token).timeout_s} s"
        if state == CONNECTED:
            self._end(index, f"the connection timed out: {server} was silent for {timeout}")
        elif now_s >= attempt.expires_s:
            self._end(index, f"the connect token expired before {server} let the client in")
        elif kind != TIMED_OUT:
            self._send_handshake_packet(index, attempt, now_s)
        elif state == SENDING_REQUEST:
            causes = (
                "it may be down or out of reach, or the token expired or meant for another,"
                " or the network may drop datagrams of 1,078 bytes"
            )
            self._try_next_server(index, f"{server} did not answer in {timeout}: {causes}", now_s)
        else:
            self._try_next_server(
                index, f"{server} did not finish the handshake in {timeout}", now_s
            )

    def _send_handshake_packet(self, peer: int, attempt: _Attempt, now_s: float) -> None:
        connection = self.connections[peer]
        if attempt.challenge:
            self._queue_packet(peer, RESPONSE, attempt.challenge)
        else:
            self._queue_request(peer, attempt.token)
        # Jitter spreads out peers that started together, as a server limits handshakes per tick.
        jitter = 1 - 0.25 * (peer * _GOLDEN_RATIO % 1)
        connection["send_due_s"] = now_s + SEND_INTERVAL_S * jitter

    def _try_next_server(self, peer: int, reason: str, now_s: float) -> None:
        attempt = self._attempts[peer]
        if len(attempt.servers) == 1:
            self._end(peer, reason)
        else:
            self._close(self.connections[peer])
            del attempt.servers[0]
            self._start_handshake(peer, attempt, now_s)

    def _end(self, peer: int, reason: str, *, was_forgotten: bool = False) -> None:
        self._forget(peer)
        self._events.append(Disconnected(peer, reason, was_forgotten))

    def _forget(self, peer: int) -> None:
        self.resuming.pop(peer, None)
        self._failovers.pop(peer, None)
        self._told_to_move.discard(peer)
        self._close(self.connections[peer])
        self._keys_in_use.remove(self._attempts.pop(peer).token.client_to_server_key)
