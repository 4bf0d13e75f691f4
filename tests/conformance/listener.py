"""Reads what a client has sent, as a server would, so that the judge can check it."""

from collections import defaultdict
from dataclasses import dataclass, field

import msgpack

from hordegrid.netcode.transport.packets import DISCONNECT, PAYLOAD, REQUEST, RESPONSE
from tests.conformance.files import from_base64
from tests.conformance.packets import ACK, FRAGMENT, FRAGMENT_ACK, Ack, open_with_any, read_ack

_KINDS = {RESPONSE: "response", PAYLOAD: "payload", DISCONNECT: "disconnect"}
_MAX_DATAGRAM_BYTES = 1200
_MAX_ACK_BYTES = 512


class ProtocolError(Exception):
    pass


@dataclass
class Connection:
    """A resume keeps it, and a failover starts another."""

    last_ack: Ack | None = None
    requests: set = field(default_factory=set)
    inputs: dict = field(default_factory=dict)
    fragments: dict = field(default_factory=lambda: defaultdict(dict))
    first_missing: dict = field(default_factory=dict)

    def take(self, payload, input_bytes):
        if payload[0] == ACK:
            _require(len(payload) <= _MAX_ACK_BYTES, "an ack packet is over 512 bytes")
            self.last_ack = read_ack(payload, input_bytes)
            self.requests.update(self.last_ack.requests)
            for number, packed in self.last_ack.inputs.items():
                _require(self.inputs.setdefault(number, packed) == packed, "an input changed")
            return
        _require(payload[0] in (FRAGMENT, FRAGMENT_ACK), f"a payload is of kind {payload[0]}")
        channel, number, rest = payload[1], int.from_bytes(payload[2:6], "little"), payload[6:]
        if payload[0] == FRAGMENT:
            _require(self.fragments[channel].setdefault(number, rest) == rest, "a fragment changed")
        else:
            _require(len(rest) == 8, "an acknowledgement of fragments has the wrong size")
            self.first_missing[channel] = number

    def messages(self, channel):
        fragments, messages = self.fragments[channel], []
        _require(sorted(fragments) == list(range(len(fragments))), "a fragment was never sent")
        stream = b"".join(fragments[number] for number in sorted(fragments))
        while len(stream) >= (end := 4 + int.from_bytes(stream[:4], "little")):
            messages.append(msgpack.unpackb(stream[4:end]))
            stream = stream[end:]
        return messages


class Listener:
    """`setup` is the trace's: its tokens in the order that the client got them, and more."""

    def __init__(self, setup):
        self.connections = defaultdict(Connection)
        self.packets = set()
        """The kind, the token's number and the address, of each packet since this was cleared."""
        self.is_on_a_stream = True
        """It gives no addresses, as on a WebSocket, so it need not report loss."""
        self._tokens, self._input_bytes = setup["tokens"], setup["input_bytes"]
        self._keys = [from_base64(token["key"]) for token in self._tokens]
        self._challenges, self._nonces = set(map(from_base64, setup["challenges"])), set()

    def take(self, line):
        datagram = from_base64(line["data"])
        self.is_on_a_stream &= line["to"] is None
        _require(0 < len(datagram) <= _MAX_DATAGRAM_BYTES, f"a datagram has {len(datagram)} bytes")
        if datagram[0] == REQUEST:
            requests = [from_base64(token["request"]) for token in self._tokens]
            _require(datagram in requests, "a connection request is that of no token")
            self.packets.add(("request", requests.index(datagram), line["to"]))
            return
        opened = open_with_any(datagram, self._keys)
        _require(opened, "no key decrypts a datagram")
        nonce = opened.key_number, opened.sequence
        _require(nonce not in self._nonces, "a sequence number was used twice with one key")
        self._nonces.add(nonce)
        self.packets.add((_KINDS.get(opened.kind), opened.key_number, line["to"]))
        if opened.kind == RESPONSE:
            _require(opened.body in self._challenges, "a response answers no challenge")
        elif opened.kind == PAYLOAD:
            connection = self.connections[self._tokens[opened.key_number]["connection"]]
            try:
                connection.take(opened.body, self._input_bytes)
            except (AssertionError, IndexError):
                raise ProtocolError(f"a payload ends too soon: {opened.body.hex()}") from None


def _require(condition, problem):
    if not condition:
        raise ProtocolError(problem)
