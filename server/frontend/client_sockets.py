"""`ClientSockets`: the UDP socket and the web port's WebSockets, as one socket for a frontend."""

from collections.abc import Mapping

from hordegrid.netcode.datagrams import Datagrams
from hordegrid.netcode.io.udp import UdpSocket
from hordegrid.netcode.io.websocket.sockets import WebSockets

REFUSAL_PREFIX = "web_refused_"
REFUSALS = (
    *("origin", "not_ready", "full", "address_limit", "guest_rate"),
    *("join_timeout", "malformed", "too_large", "too_fast", "stalled"),
)
"""Why the web port turns a caller away, and why it closes a socket."""


class ClientSockets:
    def __init__(self, udp: UdpSocket, web: WebSockets, refusals: Mapping[str, int]) -> None:
        self.udp, self.web = udp, web
        self._refusals = refusals

    def receive(self, batch: Datagrams) -> None:
        """WebSockets fill at most half of the batch, so a flood of one kind spares the other."""
        self.web.receive(batch, len(batch.envelopes) // 2)
        self.udp.receive(batch)

    def send(self, batch: Datagrams) -> None:
        self.web.send(batch)
        self.udp.send(batch)

    def counters(self) -> dict[str, int]:
        refusals = {REFUSAL_PREFIX + reason: count for reason, count in self._refusals.items()}
        return refusals | {"web_dropped": self.web.dropped}
