"""Decides which of the server's datagrams go into a trace, and notes what those hold."""

from collections import defaultdict

import msgpack

from hordegrid.netcode.transport.packets import CHALLENGE, KEEP_ALIVE, PAYLOAD
from hordegrid.netcode.transport.tokens import request_packet
from tests.conformance.files import to_base64
from tests.conformance.packets import (
    FEC,
    FRAGMENT,
    FRAGMENT_ACK,
    MORE_PARTS,
    STATE,
    BlockReader,
    header_of,
    open_with_any,
)
from tests.netcode.replication.protocol_2_reader import PRIVATE
from tests.netcode.replication.reference_client import DELTA, DROP, KEYFRAME

_HELLO_ACKNOWLEDGED = bytes([FRAGMENT_ACK, 0, 1]) + bytes(11)
"""The only acknowledgement that is true of any client."""


class Downlink:
    def __init__(self, has_fec):
        self.has_fec, self.features = has_fec, set()
        self.rewrite = lambda payload: payload
        """A scene may change each payload, or lose it by returning None."""
        self.tokens, self.challenges, self.reader = [], [], None
        self._keys, self._was_welcomed, self._key_number = [], {}, 0
        self._start_connection(0)

    def _start_connection(self, number):
        self.connection, self.is_welcomed = number, False
        self.received, self.given_up = {}, 0
        """When each state packet first arrived, and the number below which none will."""
        self.fragments = defaultdict(dict)

    def add_token(self, token, connection):
        if token and token.server_to_client_key not in self._keys:
            self._keys.append(token.server_to_client_key)
            key, request = to_base64(token.client_to_server_key), to_base64(request_packet(token))
            self.tokens.append({"key": key, "request": request, "connection": connection})

    def note_welcome(self, welcome):
        self.is_welcomed, self.reader = True, BlockReader(welcome.grid, welcome.period_ticks)

    def pass_frame(self, arrivals, now_s):
        """Return the (datagram, source) that the client gets in one update.

        A client may handle these one by one or as a batch, so none may depend on which it does.
        """
        opened = [(open_with_any(data, self._keys), data, source) for data, source in arrivals]
        for packet, _, _ in opened:
            if packet and packet.kind == KEEP_ALIVE and packet.key_number > self._key_number:
                self._key_number = packet.key_number
                if (number := self.tokens[packet.key_number]["connection"]) != self.connection:
                    self._start_connection(number)
        opened.sort(key=lambda each: self._rank(each[0]))
        passed = [(self._pass(p, now_s) if p else data, source) for p, data, source in opened]
        return [(data, source) for data, source in passed if data]

    def _rank(self, packet):
        """A keep-alive may bring new keys, and a fragment the welcome."""
        if self.is_welcomed or not packet:
            return 0
        return 0 if packet.kind != PAYLOAD else 1 + (packet.body[0] == FRAGMENT)

    def _pass(self, packet, now_s):
        if packet.kind == CHALLENGE:
            self.challenges.append(to_base64(packet.body))
        if packet.kind != PAYLOAD:
            return packet.sealed()
        if packet.key_number != self._key_number or (packet.body[0] == FEC and not self.has_fec):
            return None
        if packet.body[0] == FRAGMENT_ACK and packet.body != _HELLO_ACKNOWLEDGED:
            return None
        original, packet.body = packet.body, self.rewrite(packet.body)
        if not packet.body:
            return None
        if (nonce := (packet.key_number, packet.sequence)) in self._was_welcomed:
            # Whether a datagram from before the connection counts as seen is left open.
            self.features.add("replayed datagram")
            return packet.sealed() if self._was_welcomed[nonce] else None
        self._was_welcomed[nonce] = self.is_welcomed
        if packet.body[0] == STATE:
            self._note_state(original, now_s)
        elif packet.body[0] == FRAGMENT:
            number = int.from_bytes(original[2:6], "little")
            self.fragments[original[1]].setdefault(number, (now_s, original[6:]))
        return packet.sealed()

    def first_missing(self, channel, before_s):
        number = 0
        while self.fragments[channel].get(number, [before_s])[0] < before_s:
            number += 1
        return number

    def messages(self, channel):
        """Return a channel's whole messages, as the server wrote them."""
        count, messages = self.first_missing(channel, float("inf")), []
        stream = b"".join(self.fragments[channel][number][1] for number in range(count))
        while len(stream) >= (end := 4 + int.from_bytes(stream[:4], "little")):
            messages.append(msgpack.unpackb(stream[4:end]))
            stream = stream[end:]
        return messages

    def _note_state(self, payload, now_s):
        header = header_of(payload)
        if not self.is_welcomed:
            self.features.add("state before the welcome")
            return
        features = {
            "repeated packet": header.number in self.received,
            "late packet": header.number < max(self.received, default=0),
            "lag": header.lag,
        }
        self.received.setdefault(header.number, now_s)
        self.given_up = max(self.given_up, header.number - header.span)
        self.features.update(name for name, is_there in features.items() if is_there)
        for block in self.reader.read(payload).blocks:
            self.features.update(self._features_of(block))

    def _features_of(self, block):
        is_split = block.audience != PRIVATE and block.key % self.reader.keys >= self.reader.roots
        features = {
            "keyframe in parts": block.kind == KEYFRAME and block.flags & MORE_PARTS,
            "delta in parts": block.kind == DELTA and block.flags & MORE_PARTS,
            "drop": block.kind == DROP,
            "migration": block.destinations,
            "split cell": is_split and block.records,
            "team cell": 0 < block.audience < PRIVATE and block.records,
            "private cell": block.audience == PRIVATE and block.records,
            "high generation": any(record["id"] >= 2**52 for record in block.records),
        }
        return [name for name, is_there in features.items() if is_there]
