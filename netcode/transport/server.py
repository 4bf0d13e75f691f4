"""The server's end: who may join, and in which slot."""

import heapq
import math
import secrets
from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hordegrid.netcode.datagrams import NO_PEER, Address, Datagrams, content_of, new_batch
from hordegrid.netcode.transport.addresses import index_addresses, new_address_index
from hordegrid.netcode.transport.challenges import Challenger
from hordegrid.netcode.transport.endpoint import (
    Connected,
    Disconnected,
    Endpoint,
    PackedAddress,
    address_in,
    count_sent,
    pack_address,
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
from hordegrid.netcode.transport.receiving import Gate, receive_as_server
from hordegrid.netcode.transport.table import CHALLENGED, CONNECTED
from hordegrid.netcode.transport.tokens import PrivateToken, TokenError, read_private
from hordegrid.spatial.jit import Bytes

SPARE_APPLICANTS = 256
TOKENS_REMEMBERED_PER_RECORD = 8
APPLICANT_TIMEOUT_S = 10.0
"""For a token without a timeout: an unanswered challenge must still give its record back."""

_pack_listed_address = lru_cache(maxsize=64)(pack_address)


class _Applicant(NamedTuple):
    """A client that has been challenged. Its record lies past the slots."""

    record: int
    token: PrivateToken
    first_challenge: int


class ServerTransport(Endpoint):
    """Accepts clients whose tokens were made with `key` and list one of `public_addresses`."""

    def __init__(
        self, key: bytes, protocol_id: int, public_addresses: Sequence[Address], max_clients: int
    ) -> None:
        if len(key) != KEY_BYTES:
            raise ValueError(f"the token key must be {KEY_BYTES} bytes, not {len(key)}")
        if not public_addresses:
            raise ValueError("a server needs at least one public address")
        super().__init__(max_clients, spare=max_clients + SPARE_APPLICANTS)
        record_count = len(self._table.connections)
        self._header = protocol_header(protocol_id)
        self._gate = Gate(_as_array(b"\0" + self._header), _as_array(key))
        self._public_addresses = set(map(pack_address, public_addresses))
        self._addresses = new_address_index(record_count)
        self._addresses_changed = True
        self._free_slots = list(range(max_clients))
        self._free_records = list(range(max_clients, record_count))
        self._applicants: dict[PackedAddress, _Applicant] = {}
        self._client_at: dict[PackedAddress, int] = {}
        self._client_ids: set[int] = set()
        self._token_users: OrderedDict[bytes, PackedAddress] = OrderedDict()
        self._challenger = Challenger()
        # Replies share a key with the connection, and with other servers that the token lists.
        self._reply_sequence = 1 << 63 | secrets.randbits(62)

        nothing = new_batch(0)  # compiles every kernel now, not while clients wait
        self.receive(nothing, 0.0, 0.0)
        self.seal(nothing, 0.0)
        self.update(nothing, 0.0)

    def receive(self, batch: Datagrams, now_s: float, unix_s: float) -> None:
        """Decrypt in place. A payload's row gets its slot as `peer`, and any other row NO_PEER.

        A client that leaves in this batch takes its payloads with it.
        """
        if self._addresses_changed:
            index_addresses(self._addresses, self._table.connections)
            self._addresses_changed = False
        receive_as_server(
            self._table, self._addresses, self._gate, batch, float(now_s), int(unix_s)
        )
        notes = self._take_notes()
        # Leaves come first: the kernel has already marked their records free.
        for subject, slot, _ in notes:
            if subject == DISCONNECT:
                self._release(slot, "the client left")
        for subject, _, row in notes:
            if subject == REQUEST:
                self._on_request(content_of(batch, row), address_in(batch.envelopes[row]), now_s)
            elif subject == RESPONSE:
                address = address_in(batch.envelopes[row])
                self._on_response(content_of(batch, row), address, now_s, unix_s)

    def disconnect(self, slot: int) -> None:
        """Drop a client, if the slot holds one. The next `update` tells it."""
        if self._slot(slot)["state"] == CONNECTED:
            self._say_goodbye(slot)
            self._release(slot, "the server closed the connection")

    def _on_request(self, request: bytes, address: PackedAddress, now_s: float) -> None:
        """Go on from where the kernel stopped: the token is genuine, in date and decrypted."""
        try:
            token = read_private(request[REQUEST_TOKEN_AT:])
        except TokenError:
            return
        if (
            self._public_addresses.isdisjoint(map(_pack_listed_address, token.addresses))
            or address in self._client_at
            or token.client_id in self._client_ids
            or not self._claim_token(request[-TAG_BYTES:], address)
        ):
            return
        if not self._free_slots:
            self._reply(DENIED, b"", token, address)
        elif applicant := self._enrol(token, address):
            connection = self._table.connections[applicant.record]
            connection["heard_s"] = now_s
            connection["bytes_received"] += REQUEST_BYTES
            body = self._challenger.challenge(token.client_id, token.user_data)
            count_sent(connection, self._reply(CHALLENGE, body, token, address))

    def _claim_token(self, tag: bytes, address: PackedAddress) -> bool:
        """Return whether the token is unused, or was used from this address only."""
        first_user = self._token_users.setdefault(tag, address)
        if len(self._token_users) > TOKENS_REMEMBERED_PER_RECORD * len(self._table.connections):
            self._token_users.popitem(last=False)
        return first_user == address

    def _enrol(self, token: PrivateToken, address: PackedAddress) -> _Applicant | None:
        """Return the applicant with this token and address, or None if there is no room."""
        applicant = self._applicants.get(address)
        if applicant and applicant.token == token:
            return applicant
        if not applicant and not self._free_records:
            return None
        index = applicant.record if applicant else self._free_records.pop()
        keys = token.server_to_client_key, token.client_to_server_key
        connection = self._open(index, address, self._header, *keys)
        connection["state"] = CHALLENGED
        connection["timeout_s"] = token.timeout_s if token.timeout_s >= 0 else APPLICANT_TIMEOUT_S
        connection["send_due_s"] = math.inf
        connection["largest_datagram_bytes"] = REQUEST_BYTES
        self._addresses_changed = True
        self._applicants[address] = _Applicant(index, token, self._challenger.next_sequence)
        return self._applicants[address]

    def _on_response(
        self, body: bytes, address: PackedAddress, now_s: float, unix_s: float
    ) -> None:
        applicant, answer = self._applicants.get(address), self._challenger.read(body)
        if (
            applicant is None
            or answer is None
            # The challenge must be this applicant's own, and not a recording of an earlier join.
            or answer.client_id != applicant.token.client_id
            or answer.sequence < applicant.first_challenge
            or answer.client_id in self._client_ids
        ):
            return
        if self._free_slots:
            self._admit(applicant, address, now_s, unix_s)
        else:
            self._reply(DENIED, b"", applicant.token, address)

    def _admit(
        self, applicant: _Applicant, address: PackedAddress, now_s: float, unix_s: float
    ) -> None:
        slot, token = heapq.heappop(self._free_slots), applicant.token
        self.connections[slot] = self._table.connections[applicant.record]
        self._dismiss(applicant.record)
        connection = self.connections[slot]
        connection["state"] = CONNECTED
        connection["heard_s"] = connection["send_due_s"] = now_s
        connection["timeout_s"] = token.timeout_s if token.timeout_s >= 0 else math.inf
        connection["client_index"], connection["max_clients"] = slot, len(self.connections)
        self._start_sequence(connection, unix_s)
        self._client_at[address] = token.client_id
        self._client_ids.add(token.client_id)
        self._events.append(Connected(slot, token.client_id, token.user_data))

    def _reply(self, kind: int, body: bytes, token: PrivateToken, address: PackedAddress) -> int:
        """Queue a handshake packet, and return its size."""
        key = token.server_to_client_key
        datagram = seal_packet(kind, self._reply_sequence, body, self._header, key)
        self._reply_sequence += 1
        self._outbox.append((datagram, NO_PEER, address))
        return len(datagram)

    def _attend(self, subject: int, index: int, now_s: float) -> None:
        if index >= len(self.connections):
            self._dismiss(index)
        else:
            timeout_s = self.connections[index]["timeout_s"]
            self._release(index, f"the client timed out after {timeout_s:g} s of silence")

    def _dismiss(self, index: int) -> None:
        connection = self._table.connections[index]
        self._close(connection)
        del self._applicants[address_in(connection)]
        self._free_records.append(index)
        self._addresses_changed = True

    def _release(self, slot: int, reason: str) -> None:
        connection = self.connections[slot]
        self._close(connection)
        self._client_ids.remove(self._client_at.pop(address_in(connection)))
        heapq.heappush(self._free_slots, slot)
        self._addresses_changed = True
        self._events.append(Disconnected(slot, reason))


def _as_array(content: bytes) -> Bytes:
    return np.frombuffer(content, np.uint8).copy()
