"""The server side of the transport: the handshake, and the assignment of client slots."""

import heapq
import math
import secrets
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from hordegrid.netcode.datagrams import NO_PEER, Address, Datagrams, content_of, new_batch
from hordegrid.netcode.io.websocket import FIRST_PORT
from hordegrid.netcode.transport.addresses import index_addresses, new_address_index
from hordegrid.netcode.transport.challenges import ChallengeIssuer
from hordegrid.netcode.transport.endpoint import (
    Connected,
    Disconnected,
    Endpoint,
    PackedAddress,
    Path,
    Resumed,
    address_in,
    count_sent,
    pack_address,
    path_in,
)
from hordegrid.netcode.transport.packets import (
    CHALLENGE,
    DENIED,
    DISCONNECT,
    KEY_BYTES,
    REQUEST,
    REQUEST_BYTES,
    REQUEST_TOKEN_AT,
    RESPONSE,
    TAG_BYTES,
    protocol_header,
    seal_packet,
)
from hordegrid.netcode.transport.receiving import STALE_AFTER_S, TokenKey, receive_as_server
from hordegrid.netcode.transport.table import CONNECTED, PENDING, SEND_INTERVAL_S
from hordegrid.netcode.transport.tickets import (
    TICKET_LIFETIME_S,
    TICKET_USER_DATA,
    Tickets,
    is_ticket,
)
from hordegrid.netcode.transport.tokens import (
    PrivateConnectToken,
    TokenError,
    mint_token,
    read_private_token,
    read_token,
)
from hordegrid.spatial.jit import Bytes

SPARE_PENDING_CONNECTIONS = 256
TOKEN_HISTORY_PER_RECORD = 8
PENDING_TIMEOUT_S = 10.0
"""For a token without a timeout: an unanswered challenge must still free its record."""

_NO_ADDRESS = 0, 0, 0
_pack_listed_address = lru_cache(maxsize=64)(pack_address)


class _PendingConnection(NamedTuple):
    """A client that has been sent a challenge. Its record comes after the client slots."""

    record: int
    token: PrivateConnectToken
    first_challenge_sequence: int


class ServerTransport(Endpoint):
    """Accepts clients whose tokens were made with `key` and list one of `public_addresses`."""

    def __init__(
        self,
        key: bytes,
        protocol_id: int,
        public_addresses: Sequence[Address],
        max_clients: int,
        *,
        allows_takeover: bool = False,
    ) -> None:
        """With `allows_takeover`, a client id can connect again, and the caller closes one."""
        if len(key) != KEY_BYTES:
            raise ValueError(f"the token key must be {KEY_BYTES} bytes, not {len(key)}")
        if not public_addresses:
            raise ValueError("a server needs at least one public address")
        super().__init__(max_clients, spare=max_clients + SPARE_PENDING_CONNECTIONS)
        record_count = len(self._table.connections)
        self._header = protocol_header(protocol_id)
        self._token_key = TokenKey(_as_array(b"\0" + self._header), _as_array(key))
        self._public_addresses = self._web_addresses = set(map(pack_address, public_addresses))
        self._addresses = new_address_index(record_count)
        self._addresses_changed = True
        self._free_slots = list(range(max_clients))
        self._free_records = list(range(max_clients, record_count))
        self._pending: dict[PackedAddress, _PendingConnection] = {}
        self._slot_by_address: dict[PackedAddress, int] = {}
        self._client_ids: dict[int, int] = {}  # by slot
        self._slots_by_client_id: dict[int, list[int]] = {}  # oldest first
        self._allows_takeover = allows_takeover
        self.ignores: Callable[[bytes], bool] = lambda user_data: False
        """It may leave a token's requests unanswered."""
        self._mint = partial(mint_token, key, protocol_id, addresses=public_addresses)
        self._tickets = Tickets()
        self._pending_by_key: dict[bytes, _PendingConnection] = {}
        self._token_history: OrderedDict[bytes, PackedAddress] = OrderedDict()
        self._challenges = ChallengeIssuer()
        # Replies share a key with the connection, and with other servers that the token lists.
        self._reply_sequence = 1 << 63 | secrets.randbits(62)

        empty = new_batch(0)  # compiles every kernel now, not while clients wait
        self.receive(empty, 0.0, 0.0)
        self.seal(empty, 0.0)
        self.update(empty, 0.0)

    def receive(self, batch: Datagrams, now_s: float, unix_s: float) -> None:
        """Decrypt in place. A payload's row gets its slot as `peer`, and any other row NO_PEER.

        The payloads of a client that disconnects in the same batch are dropped.
        """
        if self._addresses_changed:
            index_addresses(self._addresses, self._table.connections)
            self._addresses_changed = False
        receive_as_server(
            self._table, self._addresses, self._token_key, batch, float(now_s), int(unix_s)
        )
        events = self._take_kernel_events()
        # Disconnects come first: the kernel has already marked their records free.
        for kind, slot, _ in events:
            if kind == DISCONNECT:
                self._free_slot(slot, "the client left")
        for kind, _, row in events:
            if kind == REQUEST:
                self._on_request(content_of(batch, row), path_in(batch.envelopes[row]), now_s)
            elif kind == RESPONSE:
                path = path_in(batch.envelopes[row])
                self._on_response(content_of(batch, row), path, now_s, unix_s)

    def disconnect(self, slot: int) -> None:
        """Drop a client, if the slot holds one. The next `update` tells it."""
        if self._slot(slot)["state"] == CONNECTED:
            if self.connections["port"][slot]:
                self._queue_disconnect_packets(slot)
            self._free_slot(slot, "the server closed the connection")

    def stand_in_for(self, others: Sequence[Address]) -> None:
        """Over WebSockets, take these servers' tokens too, since a load balancer may choose."""
        self._web_addresses = self._public_addresses | set(map(pack_address, others))

    def is_on_websocket(self, slot: int) -> bool:
        return bool(self.connections["port"][slot] >= FIRST_PORT)

    def websocket_count(self) -> int:
        table = self.connections
        return int(np.count_nonzero((table["port"] >= FIRST_PORT) & (table["state"] == CONNECTED)))

    @property
    def has_free_slot(self) -> bool:
        return bool(self._free_slots)

    def reserve_slot(self) -> int:
        """Set a free slot aside for a client that is connected elsewhere."""
        return heapq.heappop(self._free_slots)

    def release_slot(self, slot: int) -> None:
        heapq.heappush(self._free_slots, slot)

    def linger(self, slot: int, duration_s: float) -> None:
        """Keep a connection for so long after its timeout, in case its client comes back."""
        self._slot(slot)["linger_s"] = duration_s

    def expect_payloads_every(self, period_s: float) -> None:
        """Send no keep-alives between payloads that go out so often."""
        self._table.keep_alive_s[0] = max(SEND_INTERVAL_S, period_s + SEND_INTERVAL_S / 4)

    def issue_ticket(self, slot: int) -> bytes:
        """Return a resume ticket. Its timeout is how long the connection can be silent in all."""
        timeout_s = sum(self.connections[["timeout_s", "linger_s"]][slot].item())
        ticket = self._mint(
            self._client_ids[slot],
            unix_s=0,
            lifetime_s=TICKET_LIFETIME_S,
            timeout_s=math.ceil(timeout_s) if timeout_s < 2**31 - 1 else 0,
            user_data=TICKET_USER_DATA,
        )
        self._tickets.add(slot, read_token(ticket).client_to_server_key)
        return ticket

    def is_stale(self, slot: int, now_s: float) -> bool:
        return bool(now_s - self.connections["heard_s"][slot] >= STALE_AFTER_S)

    def lingering_count(self, now_s: float) -> int:
        table = self.connections
        is_late = now_s >= table["heard_s"] + table["timeout_s"]
        return int(np.count_nonzero(is_late & (table["state"] == CONNECTED)))

    def _on_request(self, request: bytes, path: Path, now_s: float) -> None:
        """Handle a connection request whose token is authentic, unexpired and decrypted."""
        try:
            token = read_private_token(request[REQUEST_TOKEN_AT:])
        except TokenError:
            return
        address = path[:3]
        if (
            not self._is_named_in(token, address)
            or self._is_id_taken(token)
            or self.ignores(token.user_data)
            or not self._claim_address(token, request[-TAG_BYTES:], address)
            or not (is_ticket(token) or self._claim_token(request[-TAG_BYTES:], address))
        ):
            return
        if not self._has_place_for(token):
            self._reply(DENIED, b"", token, path)
        elif pending := self._add_pending(token, address):
            connection = self._table.connections[pending.record]
            connection["heard_s"] = now_s
            connection["bytes_received"] += REQUEST_BYTES
            body = self._challenges.issue(token.client_id, token.user_data)
            count_sent(connection, self._reply(CHALLENGE, body, token, path))

    def _is_named_in(self, token: PrivateConnectToken, client: PackedAddress) -> bool:
        own = self._web_addresses if client[0] >= FIRST_PORT else self._public_addresses
        return not own.isdisjoint(map(_pack_listed_address, token.addresses))

    def _claim_address(
        self, token: PrivateConnectToken, tag: bytes, address: PackedAddress
    ) -> bool:
        """Return whether it is free. A stale connection yields it to its client's fresh token."""
        if (slot := self._slot_by_address.get(address)) is None:
            return True
        is_fresh = not is_ticket(token) and tag not in self._token_history
        if not (is_fresh and token.client_id == self._client_ids[slot]):
            return False
        del self._slot_by_address[address]
        connection = self.connections[slot]
        connection["port"], connection["host_high"], connection["host_low"] = _NO_ADDRESS
        return True

    def _claim_token(self, tag: bytes, address: PackedAddress) -> bool:
        """Return whether the token is unused, or was used from this address only."""
        first_address = self._token_history.setdefault(tag, address)
        if len(self._token_history) > TOKEN_HISTORY_PER_RECORD * len(self._table.connections):
            self._token_history.popitem(last=False)
        return first_address == address

    def _add_pending(
        self, token: PrivateConnectToken, address: PackedAddress
    ) -> _PendingConnection | None:
        """Find or add the pending connection of a token and address. Return None if full."""
        pending = self._pending.get(address)
        if pending and pending.token == token:
            return pending
        # A ticket works from any address, so copies of one request must not fill the table.
        if elsewhere := self._pending_by_key.get(token.client_to_server_key):
            self._remove_pending(elsewhere.record)
        if not pending and not self._free_records:
            return None
        index = pending.record if pending else self._free_records.pop()
        keys = token.server_to_client_key, token.client_to_server_key
        connection = self._open(index, address, self._header, *keys)
        connection["state"] = PENDING
        has_timeout = token.timeout_s > 0 and not is_ticket(token)
        connection["timeout_s"] = token.timeout_s if has_timeout else PENDING_TIMEOUT_S
        connection["send_due_s"] = math.inf
        connection["largest_datagram_bytes"] = REQUEST_BYTES
        self._addresses_changed = True
        if pending:
            del self._pending_by_key[pending.token.client_to_server_key]
        pending = _PendingConnection(index, token, self._challenges.next_sequence)
        self._pending[address] = self._pending_by_key[token.client_to_server_key] = pending
        return pending

    def _on_response(self, body: bytes, path: Path, now_s: float, unix_s: float) -> None:
        pending, challenge = self._pending.get(path[:3]), self._challenges.read(body)
        if (
            pending is None
            or challenge is None
            # The challenge must be this connection's own, and not a replay of an earlier one.
            or challenge.client_id != pending.token.client_id
            or challenge.sequence < pending.first_challenge_sequence
            or self._is_id_taken(pending.token)
        ):
            return
        if not self._has_place_for(pending.token):
            self._reply(DENIED, b"", pending.token, path)
        elif (slot := self._tickets.slot_of(pending.token)) is not None:
            self._resume_client(slot, pending, path, now_s)
        else:
            if not self._free_slots:  # It takes the slot of its own earlier connection.
                self.disconnect(self._slots_by_client_id[pending.token.client_id][0])
            self._connect_client(pending, path, now_s, unix_s)

    def _is_id_taken(self, token: PrivateConnectToken) -> bool:
        is_allowed = self._allows_takeover or is_ticket(token)
        return token.client_id in self._slots_by_client_id and not is_allowed

    def _has_place_for(self, token: PrivateConnectToken) -> bool:
        if is_ticket(token):
            return self._tickets.slot_of(token) is not None
        return bool(self._free_slots) or token.client_id in self._slots_by_client_id

    def _resume_client(
        self, slot: int, pending: _PendingConnection, path: Path, now_s: float
    ) -> None:
        """The sequence numbers and the replay window go on, as does all above the transport."""
        ticket, connection = pending.token, self.connections[slot]
        self._remove_pending(pending.record)
        self._slot_by_address.pop(address_in(connection), None)
        self._set_keys(connection, ticket.server_to_client_key, ticket.client_to_server_key)
        self._move(slot, path, now_s)
        self._events.append(Resumed(slot, self._tickets.is_newest(slot, ticket)))

    def _move(self, slot: int, path: Path, now_s: float) -> None:
        connection = self.connections[slot]
        connection["port"], connection["host_high"], connection["host_low"] = path[:3]
        connection["local_high"], connection["local_low"] = path[3:]
        connection["heard_s"] = connection["send_due_s"] = now_s
        connection["confirmed"] = False
        self._slot_by_address[path[:3]] = slot

    def _connect_client(
        self, pending: _PendingConnection, path: Path, now_s: float, unix_s: float
    ) -> None:
        slot = heapq.heappop(self._free_slots)
        token = pending.token
        self.connections[slot] = self._table.connections[pending.record]
        self._remove_pending(pending.record)
        connection = self.connections[slot]
        connection["state"] = CONNECTED
        connection["timeout_s"] = token.timeout_s if token.timeout_s > 0 else math.inf
        connection["client_index"] = slot
        connection["max_clients"] = len(self.connections)
        self._start_sequence(connection, unix_s)
        self._move(slot, path, now_s)
        self._client_ids[slot] = token.client_id
        self._slots_by_client_id.setdefault(token.client_id, []).append(slot)
        self._events.append(Connected(slot, token.client_id, token.user_data))

    def _reply(self, kind: int, body: bytes, token: PrivateConnectToken, path: Path) -> int:
        """Queue a handshake packet, and return its size."""
        key = token.server_to_client_key
        datagram = seal_packet(kind, self._reply_sequence, body, self._header, key)
        self._reply_sequence += 1
        self._outbox.append((datagram, NO_PEER, path))
        return len(datagram)

    def _on_timer(self, kind: int, index: int, now_s: float) -> None:
        if index >= len(self.connections):
            self._remove_pending(index)
        else:
            timeout_s = sum(self.connections[["timeout_s", "linger_s"]][index].item())
            self._free_slot(index, f"the client timed out after {timeout_s:g} s of silence")

    def _remove_pending(self, index: int) -> None:
        connection = self._table.connections[index]
        self._close(connection)
        del self._pending_by_key[
            self._pending.pop(address_in(connection)).token.client_to_server_key
        ]
        self._free_records.append(index)
        self._addresses_changed = True

    def _free_slot(self, slot: int, reason: str) -> None:
        connection = self.connections[slot]
        self._close(connection)
        self._slot_by_address.pop(address_in(connection), None)
        self._tickets.revoke(slot)
        client_id = self._client_ids.pop(slot)
        self._slots_by_client_id[client_id].remove(slot)
        if not self._slots_by_client_id[client_id]:
            del self._slots_by_client_id[client_id]
        heapq.heappush(self._free_slots, slot)
        self._addresses_changed = True
        self._events.append(Disconnected(slot, reason))


def _as_array(content: bytes) -> Bytes:
    return np.frombuffer(content, np.uint8).copy()
