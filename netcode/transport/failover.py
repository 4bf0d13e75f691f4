"""A client's attempt to move to another gateway, while it still listens on its connection."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from hordegrid.netcode.transport.challenges import HeldChallenge, read_answer
from hordegrid.netcode.transport.endpoint import PackedAddress, pack_address
from hordegrid.netcode.transport.packets import (
    CHALLENGE,
    KEEP_ALIVE,
    REQUEST,
    RESPONSE,
)
from hordegrid.netcode.transport.tokens import ConnectToken

_EAGER_S, _SLOW_INTERVAL_S = 4.0, 0.5
"""A request has a kilobyte, so requests are frequent only at first."""
_AFTER_DENIAL_S = 3.0


@dataclass(slots=True)
class Failover:
    token: ConnectToken
    started_s: float
    requests: int = 0
    requested_s: float = -math.inf
    challenge: HeldChallenge = field(default_factory=HeldChallenge)
    challenger: PackedAddress = (0, 0, 0)
    denied_s: float = math.inf

    def outlasts_denial(self, now_s: float) -> bool:
        """A restarted gateway denies the resume ticket, while the world still has the player."""
        self.denied_s = min(self.denied_s, now_s)
        return now_s - self.denied_s < _AFTER_DENIAL_S

    def due_packets(self, now_s: float) -> Iterator[tuple[int, PackedAddress]]:
        """Ask the token's gateways in turn, until one of them answers."""
        if self.challenge.is_fresh(now_s):
            yield RESPONSE, self.challenger
        elif now_s - self.started_s < _EAGER_S or now_s - self.requested_s >= _SLOW_INTERVAL_S:
            addresses = self.token.addresses
            yield REQUEST, pack_address(addresses[self.requests % len(addresses)])
            self.requests, self.requested_s = self.requests + 1, now_s

    def read(self, datagram: bytes, source: PackedAddress, now_s: float) -> int | None:
        """Return the type of a packet that takes the handshake further, or else None."""
        kind, body = read_answer(datagram, self.token)
        if kind is None or source not in map(pack_address, self.token.addresses):
            return None
        if kind == CHALLENGE and not self.challenge.is_fresh(now_s):
            self.challenge, self.challenger = HeldChallenge(body, now_s), source
            return kind
        return kind if kind == KEEP_ALIVE else None
