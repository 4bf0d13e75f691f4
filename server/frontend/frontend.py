"""`Frontend`: one socket's clients, and their phases of the tick. It reads no clock."""

from collections.abc import Sequence
from dataclasses import dataclass

from hordegrid.netcode.channels.shape import precompile_shapes
from hordegrid.netcode.datagrams import Address, Datagrams, new_batch
from hordegrid.netcode.link.impaired import BatchSocket
from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire.grid import PROTOCOL_ID
from hordegrid.netcode.transport import ServerTransport
from hordegrid.server.frontend.client_sockets import ClientSockets
from hordegrid.server.frontend.interfaces import WorldPort
from hordegrid.server.frontend.links import ClientLinks
from hordegrid.server.frontend.load_shedding import Level, LoadShedder
from hordegrid.server.frontend.sessions import Sessions

INBOX_DATAGRAMS = 4096
"""The most that one tick reads. The rest wait in the socket."""
_CONTROL_DATAGRAMS = 1024


@dataclass(slots=True)
class TickTraffic:
    """In the latest tick."""

    datagrams_received: int = 0
    payloads_sent: int = 0


class Frontend:
    def __init__(
        self,
        world: WorldPort,
        sender: Sender,
        socket: BatchSocket,
        key: bytes,
        addresses: Sequence[Address],
    ) -> None:
        terms = world.terms
        self.sender = sender
        self.transport = ServerTransport(
            key, PROTOCOL_ID, addresses, sender.max_clients, allows_takeover=True
        )
        self.links = ClientLinks(socket, self.transport.connections, terms.seed)
        self.sessions = Sessions(self.transport, world, sender, self.links)
        self.shedder = LoadShedder(terms.welcome.tick_rate, terms.welcome.period_ticks)
        self.traffic = TickTraffic()
        self._period_s = terms.welcome.period_ticks / terms.welcome.tick_rate
        self._frame_periods = 1
        self._with_web = socket if isinstance(socket, ClientSockets) else None
        self._inbox = new_batch(INBOX_DATAGRAMS)
        self._outbox = new_batch(_CONTROL_DATAGRAMS)

    def precompile(self, frame: PublishedFrame) -> None:
        """Compile the kernels that a tick with no clients skips. It changes nothing."""
        self.links.precompile()
        precompile_shapes()
        self.transport.receive(new_batch(1), 0.0, 0.0)
        self.transport.seal(new_batch(1), 0.0)
        self.sender.precompile(frame)

    def receive(self, now_s: float, unix_s: float, most_joins: int) -> None:
        """Read and decrypt datagrams, act on acks and messages, and pass on joining clients."""
        inbox, traffic = self._inbox, self.traffic
        inbox.fill[0] = 0
        self.links.receive(inbox, now_s)
        traffic.datagrams_received = inbox.fill.item()
        traffic.payloads_sent = 0
        if self.sessions or traffic.datagrams_received:
            self.transport.receive(inbox, now_s, unix_s)
            self.sessions.unix_s = unix_s
            self.sessions.follow_transport(now_s)
            self.sender.read_acks(inbox, now_s)
            self.sessions.receive(inbox, now_s)
            self.sessions.admit(now_s, most_joins)

    def send_control(self, now_s: float) -> None:
        """Send handshakes, keep-alives, reliable messages and terrain."""
        outbox = self._outbox
        outbox.fill[0] = 0
        self.transport.update(outbox, now_s)
        self.links.send(outbox, now_s)
        self.sessions.follow_transport(now_s)
        outbox.fill[0] = 0
        self.sessions.flush(outbox, now_s)
        self._send_payloads(outbox, now_s)

    def send_state(self, frame: PublishedFrame, tick: int, now_s: float) -> None:
        """Send a frame to the clients that are due, and resend lost packets."""
        if frame.periods != self._frame_periods:
            self._frame_periods = periods = frame.periods
            self.transport.expect_payloads_every(periods * self._period_s * (periods > 1))
        if self.sessions:
            for batch in self.sender.send(frame, tick, now_s):
                self._send_payloads(batch, now_s)
        if self._with_web:
            self._with_web.web.flush()

    def serve_at(self, level: Level) -> None:
        """Shed load as far as a frontend can by itself: only the world can publish less often."""
        self.sender.view_share, self.sessions.refuses_joins = level.view_share, level.refuses_joins

    def counters(self) -> dict[str, int]:
        """Return totals since the start, which add up over frontends."""
        sessions, links, totals = self.sessions, self.links, self.transport.totals()
        del totals["largest_datagram_bytes"]
        return totals | {
            **(self._with_web.counters() if self._with_web else {}),
            **self.sender.packet_counts,
            "malformed_acks": self.sender.malformed_acks,
            "unknown_items": sessions.unknown_items,
            "opened": sessions.opened,
            "kicked": sessions.kicked,
            "resumes": sessions.resumes,
            "link_overflowed": links.overflowed,
            "send_deferred": links.send_deferred,
            "send_dropped": links.send_dropped,
        }

    def gauges(self, now_s: float) -> dict[str, float]:
        """All but the longest round trip add up over frontends."""
        rtts_s = self.sender.measured_rtts_s()
        return {
            "cut_views": self.sender.cut_view_count(),
            "lingering": self.transport.lingering_count(now_s),
            "web_clients": self.transport.websocket_count(),
            "web_sockets": len(self._with_web.web.open) if self._with_web else 0,
            "rtts": len(rtts_s),
            "rtt_sum_s": float(rtts_s.sum()),
            "rtt_max_s": float(rtts_s.max(initial=0)),
        }

    def _send_payloads(self, batch: Datagrams, now_s: float) -> None:
        if count := batch.fill.item():
            self.traffic.payloads_sent += count
            self.transport.seal(batch, now_s)
        self.links.send(batch, now_s)
