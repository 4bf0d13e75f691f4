"""Decrypts what a page's socket carried, and reads it with none of the page's code."""

import base64
import struct

import msgpack

from tests.netcode.reference_connection import CONTROL, FRAGMENT, PROTOCOL_ID, STATE_PACKET
from tests.netcode.replication.protocol_2_reader import PacketReader
from tests.netcode.transport import standard


class Wiretap:
    """It follows a page's first connection."""

    def __init__(self, page):
        self.messages, self._responses = [], []
        page.on("response", lambda response: self._responses.append(response))
        page.on("websocket", lambda s: s.on("framereceived", lambda m: self.messages.append(m)))

    def blocks(self, start, end=None):
        """Return the blocks of the state packets among these messages."""
        guest = next(each for each in self._responses if each.url.endswith("/guest"))
        token = base64.b64decode(guest.json()["token"])
        assert token[1089:1094] == b"\1\0\0\0\1", "the keys follow one IPv4 address"
        packets = [standard.read_packet(m, token[1132:1164], PROTOCOL_ID) for m in self.messages]
        welcome = _welcome([each.body for each in packets if each.kind == standard.PAYLOAD])
        reader = PacketReader(welcome["grid"], welcome["period_ticks"])
        return [
            block
            for kind, _, body in packets[start:end]
            if kind == standard.PAYLOAD and body[0] == STATE_PACKET
            for block in reader.read(body).blocks
        ]


def _welcome(payloads):
    head = bytes([FRAGMENT, CONTROL])
    fragments = {struct.unpack_from("<I", p, 2): p[6:] for p in payloads if p.startswith(head)}
    stream = b"".join(content for _, content in sorted(fragments.items()))
    return msgpack.unpackb(stream[4 : 4 + int.from_bytes(stream[:4], "little")])


def ids_in(blocks):
    """Return every id that the blocks name, in any role."""
    ids = set()
    for block in blocks:
        ids.update(record["id"] for record in block.records)
        ids.update(record["values"]["master"] for record in block.records)
        ids.update(entity for entity, _ in block.removals)
        ids.update(entity for victim, attacker, *_ in block.hits for entity in (victim, attacker))
    return ids
