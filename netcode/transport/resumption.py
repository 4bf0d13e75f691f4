"""A client's attempt to resume with a ticket, while it still listens on its connection."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from hordegrid.netcode.transport.challenges import HeldChallenge, read_answer
from hordegrid.netcode.transport.packets import (
    CHALLENGE,
    REQUEST,
    RESPONSE,
)
from hordegrid.netcode.transport.tokens import ConnectToken

RESUME_AFTER_S = 0.5
"""Five keep-alives. A false alarm is harmless, and a true one ends before the cells time out."""
_EAGER_S, _SLOW_INTERVAL_S = 2.0, 0.5
"""A request has a kilobyte, so requests are frequent only at the start of a silence."""


@dataclass(slots=True)
class Resumption:
    ticket: ConnectToken
    challenge: HeldChallenge = field(default_factory=HeldChallenge)
    requested_s: float = -math.inf

    def due_packets(self, silent_s: float, now_s: float) -> Iterator[int]:
        """Requests go on after a challenge, since the address may change again at any time."""
        is_eager = RESUME_AFTER_S <= silent_s < RESUME_AFTER_S + _EAGER_S
        if is_eager or now_s - self.requested_s >= _SLOW_INTERVAL_S:
            self.requested_s = now_s
            yield REQUEST
        if self.challenge.is_fresh(now_s):
            yield RESPONSE

    def read(self, datagram: bytes, now_s: float) -> int | None:
        """Return the type of a packet that is the server's answer to the ticket, or else None."""
        kind, body = read_answer(datagram, self.ticket)
        if kind == CHALLENGE:
            self.challenge = HeldChallenge(body, now_s)
        return kind
