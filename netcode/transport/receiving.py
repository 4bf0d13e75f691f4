"""The kernels that receive. They decrypt packets in place.

Only an authentic packet changes any state or reaches Python, so junk cannot crowd out a handshake.
Nor can copies of an authentic packet: one batch yields at most one event for each pending
connection, and one for each new connect token.
"""

from typing import NamedTuple

from hordegrid.netcode.datagrams import NO_PEER, Datagrams
from hordegrid.netcode.transport.addresses import AddressIndex, find_address, same_address
from hordegrid.netcode.transport.packets import (
    ASSOCIATED_DATA_BYTES,
    CHALLENGE,
    CHALLENGE_BYTES,
    DENIED,
    DISCONNECT,
    KEEP_ALIVE,
    KEEP_ALIVE_BYTES,
    MAX_BODY_BYTES,
    PAYLOAD,
    REQUEST,
    REQUEST_BYTES,
    REQUEST_EXPIRY_AT,
    REQUEST_NONCE_AT,
    REQUEST_TOKEN_AT,
    RESPONSE,
    TAG_BYTES,
)
from hordegrid.netcode.transport.replay import is_replay, mark_received
from hordegrid.netcode.transport.sodium import NULL, decrypt, decrypt_xchacha, pointer
from hordegrid.netcode.transport.table import (
    CONNECTED,
    FREE,
    MAX_HANDSHAKES,
    PENDING,
    SENDING_REQUEST,
    SENDING_RESPONSE,
    ConnectionTable,
    add_event,
    prefetch_connection,
)
from hordegrid.spatial.jit import Bytes, Record, helper, inline, int64, kernel, uint64

_REJECTED = -1
STALE_AFTER_S = 1.0
"""The client of a connection that has been silent this long may have restarted at its address."""


class TokenKey(NamedTuple):
    """What a server needs to authenticate a connection request packet."""

    request_prefix: Bytes  # zero, version, protocol id
    private_key: Bytes


@kernel
def receive_as_server(
    table: ConnectionTable,
    addresses: AddressIndex,
    token_key: TokenKey,
    batch: Datagrams,
    now_s: float,
    unix_s: int,
) -> None:
    table.event_count[0] = 0
    for row in range(batch.fill[0]):
        envelope, data = batch.envelopes[row], batch.data[row]
        size = int64(envelope.size)
        kind = _REJECTED
        index = find_address(addresses, table.connections, envelope)
        is_whole = _in_bounds(envelope, data)
        is_connected = index != NO_PEER and table.connections[index].state == CONNECTED
        if is_whole and is_connected and data[envelope.start] == REQUEST:
            is_connected = now_s - table.connections[index].heard_s < STALE_AFTER_S
        if is_whole and (is_connected or _may_handshake(table, batch, index, row)):
            if data[envelope.start] != REQUEST:
                if index != NO_PEER:
                    kind = _receive(table, index, envelope, data, row, now_s)
            elif not is_connected and _decrypt_request(token_key, envelope, data, unix_s):
                kind = REQUEST
                add_event(table, kind, index, row)
        envelope.peer = index if kind == PAYLOAD else NO_PEER
        _count_arrival(table.totals[0], kind, size)

    # A slot that was freed may have a new owner by the time that the caller reads these rows.
    for row in range(batch.fill[0]):
        envelope = batch.envelopes[row]
        if envelope.peer != NO_PEER and table.connections[envelope.peer].state != CONNECTED:
            envelope.peer = NO_PEER


@kernel
def receive_as_client(table: ConnectionTable, batch: Datagrams, now_s: float) -> None:
    table.event_count[0] = 0
    for row in range(batch.fill[0]):
        envelope, data = batch.envelopes[row], batch.data[row]
        size = int64(envelope.size)
        kind = _REJECTED
        index = int64(envelope.peer)
        prefetch_connection(table, batch, row)
        if (
            0 <= index < len(table.connections)
            and same_address(table.connections[index], envelope)
            and _in_bounds(envelope, data)
        ):
            kind = _receive(table, index, envelope, data, row, now_s)
        envelope.peer = index if kind == PAYLOAD else NO_PEER
        _count_arrival(table.totals[0], kind, size)


@inline
def _in_bounds(envelope: Record, data: Bytes) -> bool:
    return bool(envelope.size > 0 and 0 <= envelope.start <= len(data) - envelope.size)


@inline
def _may_handshake(table: ConnectionTable, batch: Datagrams, index: int, row: int) -> bool:
    """Return whether this batch has room for a handshake event, and none yet for this sender."""
    if table.event_count[0] >= MAX_HANDSHAKES:
        return False
    for number in range(table.event_count[0]):
        event = table.events[number]
        if (
            event.index == index
            and event.kind != DISCONNECT  # its sender may reconnect at once
            and (index != NO_PEER or _has_same_token(batch, int64(event.row), row))
        ):
            return False
    return True


@inline
def _has_same_token(batch: Datagrams, earlier_row: int, row: int) -> bool:
    """Compare two requests by their last bytes: the token's tag, which decrypting leaves alone."""
    earlier, envelope = batch.envelopes[earlier_row], batch.envelopes[row]
    if envelope.size != REQUEST_BYTES:
        return False
    for at in range(REQUEST_BYTES - TAG_BYTES, REQUEST_BYTES):
        if batch.data[earlier_row, earlier.start + at] != batch.data[row, envelope.start + at]:
            return False
    return True


@inline
def _decrypt_request(token_key: TokenKey, envelope: Record, data: Bytes, unix_s: int) -> bool:
    """Validate a connection request, and decrypt its private connect token."""
    if envelope.size != REQUEST_BYTES:
        return False
    for i in range(REQUEST_EXPIRY_AT):
        if data[envelope.start + i] != token_key.request_prefix[i]:
            return False
    if _read_number(data, envelope.start + REQUEST_EXPIRY_AT, int64(8)) <= uint64(unix_s):
        return False
    packet = pointer(data) + envelope.start
    key = pointer(token_key.private_key)
    token = packet + REQUEST_TOKEN_AT
    size = REQUEST_BYTES - REQUEST_TOKEN_AT
    associated = packet + 1
    nonce = packet + REQUEST_NONCE_AT
    status = decrypt_xchacha(
        token, NULL, NULL, token, size, associated, nonce - associated, nonce, key
    )
    return status == 0


@helper
def _receive(
    table: ConnectionTable, index: int, envelope: Record, data: Bytes, row: int, now_s: float
) -> int:
    """Decrypt and apply a packet, point its envelope at the body, and return its type."""
    connection = table.connections[index]
    prefix = int64(data[envelope.start])
    datagram_bytes = int64(envelope.size)
    kind = prefix & 15
    width = prefix >> 4
    body_start = envelope.start + 1 + width
    body_bytes = datagram_bytes - 1 - width - TAG_BYTES
    if not (_expects(connection, kind, now_s) and 1 <= width <= 8 and body_bytes >= 0):
        return _REJECTED
    sequence = _read_number(data, envelope.start + 1, width)
    protected = kind >= KEEP_ALIVE
    if protected and is_replay(connection, sequence):
        return _REJECTED
    if not _decrypt(connection, prefix, sequence, pointer(data) + body_start, body_bytes):
        return _REJECTED
    if protected:
        mark_received(connection, sequence)
    if not _has_valid_size(kind, body_bytes):
        return _REJECTED

    envelope.start, envelope.size = body_start, body_bytes
    _count_bytes(connection, datagram_bytes)
    if kind != PAYLOAD and (kind != KEEP_ALIVE or connection.state != CONNECTED):
        add_event(table, kind, index, row)
    _update_state(connection, kind, sequence, now_s)
    return kind


@inline
def _expects(connection: Record, kind: int, now_s: float) -> bool:
    # After a freeze, packets that waited in the socket must not revive a timed-out connection.
    if now_s >= connection.heard_s + connection.timeout_s + connection.linger_s:
        return False
    kinds = 0
    if connection.state == CONNECTED:
        kinds = 1 << PAYLOAD | 1 << KEEP_ALIVE | 1 << DISCONNECT
    elif connection.state == SENDING_REQUEST:
        kinds = 1 << CHALLENGE | 1 << DENIED
    elif connection.state == SENDING_RESPONSE:
        kinds = 1 << KEEP_ALIVE | 1 << DENIED
    elif connection.state == PENDING:
        kinds = 1 << RESPONSE
    return kinds >> kind & 1 == 1


@inline
def _decrypt(connection: Record, prefix: int, sequence: int, body: int, body_bytes: int) -> bool:
    connection.associated[ASSOCIATED_DATA_BYTES - 1] = prefix
    for i in range(8):
        connection.nonce[4 + i] = sequence >> uint64(8 * i)
    size = body_bytes + TAG_BYTES
    associated = pointer(connection.associated)
    nonce, key = pointer(connection.nonce), pointer(connection.receive_key)
    return decrypt(body, NULL, NULL, body, size, associated, ASSOCIATED_DATA_BYTES, nonce, key) == 0


@inline
def _has_valid_size(kind: int, body_bytes: int) -> bool:
    if kind == PAYLOAD:
        return 1 <= body_bytes <= MAX_BODY_BYTES
    if kind == KEEP_ALIVE:
        return body_bytes == KEEP_ALIVE_BYTES
    return body_bytes == (0 if kind in (DENIED, DISCONNECT) else CHALLENGE_BYTES)


@inline
def _update_state(connection: Record, kind: int, sequence: int, now_s: float) -> None:
    """Make the state transitions that the rest of the batch depends on."""
    if kind in (DENIED, DISCONNECT):
        connection.state = FREE
    elif kind == RESPONSE:
        connection.min_sequence = sequence
    elif kind == CHALLENGE:
        connection.state = SENDING_RESPONSE
        connection.heard_s = connection.send_due_s = now_s
    else:
        if connection.state == SENDING_RESPONSE:
            connection.state = CONNECTED
            connection.min_sequence = sequence
            connection.send_due_s = now_s
        connection.confirmed = True
        connection.heard_s = now_s


@inline
def _read_number(data: Bytes, at: int, width: int) -> int:
    number = uint64(0)
    for i in range(width):
        number |= uint64(data[at + i]) << uint64(8 * i)
    return number


@inline
def _count_arrival(totals: Record, kind: int, size: int) -> None:
    if kind == _REJECTED:
        totals.packets_rejected += 1
    else:
        totals.packets_received += 1
        _count_bytes(totals, size)


@inline
def _count_bytes(counters: Record, size: int) -> None:
    counters.bytes_received += size
    counters.largest_datagram_bytes = max(counters.largest_datagram_bytes, size)
