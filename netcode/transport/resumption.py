"""A client's attempt to resume with a ticket, while it still listens on its connection."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from hordegrid.netcode.transport.packets import (
    CHALLENGE,
    CHALLENGE_BYTES,
    DENIED,
    KEEP_ALIVE,
    REQUEST,
    RESPONSE,
    open_packet,
    protocol_header,
)
from hordegrid.netcode.transport.tokens import ConnectToken

RESUME_AFTER_S = 0.5
"""Five keep-alives. A false alarm is harmless, and a true one ends before the cells time out."""
_EAGER_S, _SLOW_INTERVAL_S = 2.0, 0.5
"""A request has a kilobyte, so requests are frequent only at the start of a silence."""
_CHALLENGE_LIFETIME_S = 1.0


@dataclass(slots=True)
class Resumption:
    ticket: ConnectToken
    challenge: bytes = b""
    challenged_s: float = -math.inf
    requested_s: float = -math.inf

    def due_packets(self, silent_s: float, now_s: float) -> Iterator[int]:
        """Requests go on after a challenge, since the address may change again at any time."""
        is_eager = RESUME_AFTER_S <= silent_s < RESUME_AFTER_S + _EAGER_S
        if is_eager or now_s - self.requested_s >= _SLOW_INTERVAL_S:
            self.requested_s = now_s
            yield REQUEST
        if now_s - self.challenged_s < _CHALLENGE_LIFETIME_S:
            yield RESPONSE

    def read(self, datagram: bytes, now_s: float) -> int | None:
        """Return the type of a packet that is the server's answer to the ticket, or else None."""
        if not datagram or (kind := datagram[0] & 15) not in (CHALLENGE, DENIED, KEEP_ALIVE):
            return None
        header = protocol_header(self.ticket.protocol_id)
        body = open_packet(datagram, header, self.ticket.server_to_client_key)
        if body is None or (kind == CHALLENGE and len(body) != CHALLENGE_BYTES):
            return None
        if kind == CHALLENGE:
            self.challenge, self.challenged_s = body, now_s
        return kind
