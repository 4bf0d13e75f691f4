"""Why a WebSocket is closed, and the close frame that says so."""

import struct
from typing import NamedTuple

from hordegrid.netcode.datagrams import MAX_DATAGRAM_BYTES
from hordegrid.netcode.io.websocket import frames

# RFC 6455's status codes, and IANA's 1013.
NORMAL, GOING_AWAY, PROTOCOL_ERROR, UNSUPPORTED_DATA = 1000, 1001, 1002, 1003
POLICY_VIOLATION, MESSAGE_TOO_BIG, TRY_AGAIN_LATER = 1008, 1009, 1013
MAX_REASON_BYTES = 123


class Closing(NamedTuple):
    name: str  # its label in the metrics
    code: int
    reason: str

    def frame(self, is_masked: bool) -> bytes:
        content = struct.pack(">H", self.code) + self.reason.encode()[:MAX_REASON_BYTES]
        head = bytes([0x80 | frames.CLOSE, 0x80 * is_masked | len(content)])
        return head + bytes(4 * is_masked) + content


LEFT = Closing("left", NORMAL, "")
BY_FAULT = {
    frames.PEER_LEFT: LEFT,
    frames.MALFORMED: Closing("malformed", PROTOCOL_ERROR, "a frame was malformed"),
    frames.NOT_BINARY: Closing("malformed", UNSUPPORTED_DATA, "messages must be binary"),
    frames.TOO_LARGE: Closing(
        "too_large", MESSAGE_TOO_BIG, f"a message was over {MAX_DATAGRAM_BYTES:,} bytes"
    ),
    frames.TOO_FAST: Closing("too_fast", POLICY_VIOLATION, "the client sent too many messages"),
}


def reason_in(inbox: bytes) -> str:
    """Return the reason of the server's close frame, if the inbox starts with one."""
    if len(inbox) < 2 or inbox[0] != 0x80 | frames.CLOSE:
        return ""
    return inbox[4 : 2 + inbox[1]].decode(errors="replace")
