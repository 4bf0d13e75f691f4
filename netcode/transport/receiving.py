"""The kernels that receive. Packets are decrypted where they lie.

Only an authentic packet changes anything or reaches Python, so junk cannot crowd out a handshake.
Nor can copies of an authentic one: a batch gives each applicant, and each new token, one turn.
"""

from typing import NamedTuple

from hordegrid.netcode.datagrams import NO_PEER, Datagrams
from hordegrid.netcode.transport.addresses import AddressIndex, find_address, same_address
from hordegrid.netcode.transport.packets import (
    ASSOCIATED_BYTES,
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
from hordegrid.netcode.transport.replay import is_replay, remember
from hordegrid.netcode.transport.sodium import NULL, decrypt, decrypt_extended, pointer
from hordegrid.netcode.transport.table import (
    CHALLENGED,
    CONNECTED,
    FREE,
    MAX_HANDSHAKES,
    REQUESTING,
    RESPONDING,
    Table,
    add_note,
    fetch_ahead,
)
from hordegrid.spatial.jit import Bytes, Record, helper, inline, int64, kernel, uint64

_REJECTED = -1


class Gate(NamedTuple):
    """What a server needs to tell a genuine request."""

    request_start: Bytes  # zero, version, protocol id
    token_key: Bytes


@kernel
def receive_as_server(
    table: Table, addresses: AddressIndex, gate: Gate, batch: Datagrams, now_s: float, unix_s: int
) -> None:
    table.note_count[0] = 0
    for row in range(batch.fill[0]):
        envelope, data = batch.envelopes[row], batch.data[row]
        size, kind = int64(envelope.size), _REJECTED
        index = find_address(addresses, table.connections, envelope)
        is_connected = index != NO_PEER and table.connections[index].state == CONNECTED
        if _is_framed(envelope, data) and (is_connected or _has_turn(table, batch, index, row)):
            if data[envelope.start] != REQUEST:
                if index != NO_PEER:
                    kind = _receive(table, index, envelope, data, row, now_s)
            elif not is_connected and _open_request(gate, envelope, data, unix_s):
                kind = REQUEST
                add_note(table, kind, index, row)
        envelope.peer = index if kind == PAYLOAD else NO_PEER
        _count_arrival(table.totals[0], kind, size)

    # A slot that was freed may have a new owner by the time that the caller reads these rows.
    for row in range(batch.fill[0]):
        envelope = batch.envelopes[row]
        if envelope.peer != NO_PEER and table.connections[envelope.peer].state != CONNECTED:
            envelope.peer = NO_PEER


@kernel
def receive_as_client(table: Table, batch: Datagrams, now_s: float) -> None:
    table.note_count[0] = 0
    for row in range(batch.fill[0]):
        envelope, data = batch.envelopes[row], batch.data[row]
        size, kind, index = int64(envelope.size), _REJECTED, int64(envelope.peer)
        fetch_ahead(table, batch, row)
        if (
            0 <= index < len(table.connections)
            and same_address(table.connections[index], envelope)
            and _is_framed(envelope, data)
        ):
            kind = _receive(table, index, envelope, data, row, now_s)
        envelope.peer = index if kind == PAYLOAD else NO_PEER
        _count_arrival(table.totals[0], kind, size)


@inline
def _is_framed(envelope: Record, data: Bytes) -> bool:
    return bool(envelope.size > 0 and 0 <= envelope.start <= len(data) - envelope.size)


@inline
def _has_turn(table: Table, batch: Datagrams, index: int, row: int) -> bool:
    if table.note_count[0] >= MAX_HANDSHAKES:
        return False
    for number in range(table.note_count[0]):
        note = table.notes[number]
        if (
            note.index == index
            and note.subject != DISCONNECT  # its sender may come straight back
            and (index != NO_PEER or _end_alike(batch, int64(note.row), row))
        ):
            return False
    return True


@inline
def _end_alike(batch: Datagrams, noted_row: int, row: int) -> bool:
    """A request ends in its token's tag, which decrypting leaves as it was."""
    noted, envelope = batch.envelopes[noted_row], batch.envelopes[row]
    if envelope.size != REQUEST_BYTES:
        return False
    for at in range(REQUEST_BYTES - TAG_BYTES, REQUEST_BYTES):
        if batch.data[noted_row, noted.start + at] != batch.data[row, envelope.start + at]:
            return False
    return True


@inline
def _open_request(gate: Gate, envelope: Record, data: Bytes, unix_s: int) -> bool:
    """Check a request, and decrypt its private token."""
    if envelope.size != REQUEST_BYTES:
        return False
    for i in range(REQUEST_EXPIRY_AT):
        if data[envelope.start + i] != gate.request_start[i]:
            return False
    if _read_number(data, envelope.start + REQUEST_EXPIRY_AT, int64(8)) <= uint64(unix_s):
        return False
    packet, key = pointer(data) + envelope.start, pointer(gate.token_key)
    token, size = packet + REQUEST_TOKEN_AT, REQUEST_BYTES - REQUEST_TOKEN_AT
    associated, nonce = packet + 1, packet + REQUEST_NONCE_AT
    status = decrypt_extended(
        token, NULL, NULL, token, size, associated, nonce - associated, nonce, key
    )
    return status == 0


@helper
def _receive(
    table: Table, index: int, envelope: Record, data: Bytes, row: int, now_s: float
) -> int:
    """Read an encrypted packet. If it is valid, frame its body, act on it and return its type."""
    connection = table.connections[index]
    prefix, datagram_bytes = int64(data[envelope.start]), int64(envelope.size)
    kind, width = prefix & 15, prefix >> 4
    body_start, body_bytes = envelope.start + 1 + width, datagram_bytes - 1 - width - TAG_BYTES
    if not (_expects(connection, kind, now_s) and 1 <= width <= 8 and body_bytes >= 0):
        return _REJECTED
    sequence, protected = _read_number(data, envelope.start + 1, width), kind >= KEEP_ALIVE
    if protected and is_replay(connection, sequence):
        return _REJECTED
    if not _decrypt(connection, prefix, sequence, pointer(data) + body_start, body_bytes):
        return _REJECTED
    if protected:
        remember(connection, sequence)
    if not _has_right_size(kind, body_bytes):
        return _REJECTED

    envelope.start, envelope.size = body_start, body_bytes
    _count_bytes(connection, datagram_bytes)
    if kind != PAYLOAD and (kind != KEEP_ALIVE or connection.state != CONNECTED):
        add_note(table, kind, index, row)
    _advance(connection, kind, sequence, now_s)
    return kind


@inline
def _expects(connection: Record, kind: int, now_s: float) -> bool:
    # After a freeze, what waited in the socket must not revive what the other end has dropped.
    if now_s >= connection.heard_s + connection.timeout_s:
        return False
    kinds = 0
    if connection.state == CONNECTED:
        kinds = 1 << PAYLOAD | 1 << KEEP_ALIVE | 1 << DISCONNECT
    elif connection.state == REQUESTING:
        kinds = 1 << CHALLENGE | 1 << DENIED
    elif connection.state == RESPONDING:
        kinds = 1 << KEEP_ALIVE | 1 << DENIED
    elif connection.state == CHALLENGED:
        kinds = 1 << RESPONSE
    return kinds >> kind & 1 == 1


@inline
def _decrypt(connection: Record, prefix: int, sequence: int, body: int, body_bytes: int) -> bool:
    connection.associated[ASSOCIATED_BYTES - 1] = prefix
    for i in range(8):
        connection.nonce[4 + i] = sequence >> uint64(8 * i)
    size, associated = body_bytes + TAG_BYTES, pointer(connection.associated)
    nonce, key = pointer(connection.nonce), pointer(connection.receive_key)
    return decrypt(body, NULL, NULL, body, size, associated, ASSOCIATED_BYTES, nonce, key) == 0


@inline
def _has_right_size(kind: int, body_bytes: int) -> bool:
    if kind == PAYLOAD:
        return 1 <= body_bytes <= MAX_BODY_BYTES
    if kind == KEEP_ALIVE:
        return body_bytes == KEEP_ALIVE_BYTES
    return body_bytes == (0 if kind in (DENIED, DISCONNECT) else CHALLENGE_BYTES)


@inline
def _advance(connection: Record, kind: int, sequence: int, now_s: float) -> None:
    """Make the changes of state that the rest of the batch depends on."""
    if kind in (DENIED, DISCONNECT):
        connection.state = FREE
    elif kind == RESPONSE:
        connection.floor_sequence = sequence
    elif kind == CHALLENGE:
        connection.state = RESPONDING
        connection.heard_s = connection.send_due_s = now_s
    else:
        if connection.state == RESPONDING:
            connection.state = CONNECTED
            connection.floor_sequence = sequence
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
