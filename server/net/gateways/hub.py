"""`GatewayHub`: all of a world's gateways, and their two phases of its tick."""

import ipaddress
from collections import Counter
from collections.abc import Iterable
from typing import Any, Protocol

import msgpack
import numpy as np

from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.udp import same_family
from hordegrid.netcode.link.netem import Netem
from hordegrid.netcode.replication.mirror.inputs import RELAYED_INPUT, queue_inputs
from hordegrid.netcode.replication.mirror.writer import REMOTE_CLIENT, MirrorWriter, SentCells
from hordegrid.netcode.replication.publish.frame import PublishedFrame, SenderFeedback
from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.netcode.replication.wire.grid import MAX_PRIVATE_CELLS
from hordegrid.server.frontend.interfaces import Session
from hordegrid.server.frontend.view_log import ViewReport
from hordegrid.server.gateway_link import maps, messages
from hordegrid.server.gateway_link.messages import MALFORMED, Forgotten, Hello, Refused, Reply
from hordegrid.server.logs import log_error, log_event
from hordegrid.server.net.gateways.attachment import SILENT_AFTER_S, Attachment
from hordegrid.server.net.gateways.remote_sessions import RemoteSessions, WorkBudget, WorldParts
from hordegrid.spatial.jit import records

MAX_GATEWAYS = 256
LOST_AFTER_S = 10.0
"""As a connection's usual timeout. A silent gateway's players then stay for `linger` more."""
_ADDRESSES_PER_TOKEN = 4


class HubSocket(Protocol):
    def receive(self) -> Iterable[tuple[bytes, bytes]]: ...
    def send(self, route: bytes, message: Any) -> None:
        """The message is any buffer, and is valid only during the call."""


class GatewayHub:
    def __init__(self, parts: WorldParts, publisher: Publisher) -> None:
        self.socket: HubSocket | None = None
        self.attached: dict[int, Attachment] = {}
        self.view_reports: list[tuple[Session, ViewReport]] = []
        """Those that arrived in this tick."""
        self._parts, self._admission, self._publisher = parts, parts.admission, publisher
        self._world = parts.world
        self._writer: MirrorWriter | None = None
        self._packer = msgpack.Packer(autoreset=False)
        self._past_counters: Counter[str] = Counter()
        # What every gateway has been told
        self._terms, self._peers = self._world.terms, list[tuple[int, Address]]()
        self._web_urls: dict[int, str | None] = {}
        self._map_version = 0
        self._fixed_layers: dict[str, Any] | None = None

    @property
    def listed(self) -> list[Attachment]:
        """Leave out those that are starting, and those that another has replaced."""
        return list({each.name: each for each in self.attached.values() if each.is_ready}.values())

    @property
    def connections(self) -> int:
        return sum(each.connections for each in self.attached.values() if each.state != "silent")

    def precompile(self) -> None:
        frame, sender = self._publisher.frame, self._parts.frontend.sender
        nobody = records(0, REMOTE_CLIENT)
        MirrorWriter(frame, sender).write(frame, 0, SentCells(frame), nobody)
        queue_inputs(np.frombuffer(b"", RELAYED_INPUT), nobody, sender.input_queues, 1)

    def receive(self, now_s: float) -> None:
        """Read the gateways' replies, and act on this tick's share of their events."""
        assert self.socket
        for gateway in self.attached.values():
            gateway.start_tick()
        for route, packed in self.socket.receive():
            self._read(route, packed)
        gateways, budget = list(self.attached.values()), WorkBudget()
        first = self._world.tick % max(len(gateways), 1)
        self.view_reports = [report for each in gateways for report in each.view_reports]
        for gateway in gateways[first:] + gateways[:first]:
            try:
                gateway.sessions.handle_events(budget, now_s)
            except MALFORMED as error:
                self._detach(gateway, f"it sent a malformed event: {error!r}")
            else:
                self._watch(gateway)

    def send(self, frame: PublishedFrame | None) -> None:
        """Send each gateway its batch. Without a frame, they only keep their connections going."""
        assert self.socket
        assert self._writer
        self._announce_changes()
        outboxes = self._world.mailboxes.outboxes
        for slot in list(outboxes):
            session = self._admission.by_slot.get(slot)
            if session and isinstance(session.host, RemoteSessions):
                session.host.outboxes[slot] = outboxes.pop(slot)
        for gateway in self.attached.values():
            gateway.sessions.add_tick_events()
            if batch := gateway.next_batch(self._writer, frame, self._world.tick):
                with messages.packed_in(self._packer, batch) as packed:
                    self.socket.send(gateway.route, packed)
                    gateway.link_bytes["down"] += len(packed)

    def take_feedback(self) -> list[SenderFeedback]:
        if not self._writer:
            return []
        reported = [np.zeros(0, np.int32)]
        for gateway in self.attached.values():
            reported += gateway.over_budget_cells
            gateway.over_budget_cells = []
        cells = np.concatenate(reported)
        return [
            self._writer.feedback(cells[(cells >= 0) & (cells < len(self._publisher.frame.cells))])
        ]

    def addresses_for_token(self, now_s: float) -> list[Address]:
        """Return the least loaded gateway, and others to fall back on. None may be up."""
        up = [each for each in self.attached.values() if each.state == "up"]
        up.sort(key=lambda each: _preference(each, now_s))
        if not up:
            return []
        up[0].note_token(now_s)
        return same_family([each.address for each in up])[:_ADDRESSES_PER_TOKEN]

    def web_place_for_token(self, now_s: float) -> tuple[Address, str] | None:
        """Return the address and the URL of the least loaded gateway that has a web port."""
        for gateway in sorted(self.attached.values(), key=lambda each: _preference(each, now_s)):
            if gateway.state == "up" and gateway.web_url:
                gateway.note_token(now_s)
                return gateway.address, gateway.web_url
        return None

    def counters(self) -> Counter[str]:
        totals = self._past_counters.copy()
        for gateway in self.attached.values():
            totals.update(gateway.status["counters"])
        return totals

    def kick_all(self, reason: str, now_s: float) -> None:
        for gateway in self.attached.values():
            for session in list(gateway.sessions.by_number.values()):
                gateway.sessions.kick(session.slot, reason, now_s, may_return=True)
            gateway.events.add("kick_all", reason)  # It has others, that have yet to say hello.

    def set_usual_netem(self, netem: Netem) -> None:
        self._tell_all("usual_netem", str(netem))

    def audit(self, sessions: list[Session]) -> None:
        """Have gateways report on these for the next few seconds."""
        for session in sessions:
            if (gateway := self.attached.get(session.host.id)) and gateway.state != "silent":
                gateway.events.add("audit", session.number)

    def _read(self, route: bytes, packed: bytes) -> None:
        assert self.socket
        gateway = None
        try:
            message = messages.unpack(packed)
            if not isinstance(message, Hello | Reply):
                raise ValueError(f"a gateway sends no {type(message).__name__}")
            if gateway := self.attached.get(message.gateway_id):
                gateway.route = route
                gateway.link_bytes["up"] += len(packed)
                if isinstance(message, Reply) and message.world_id == gateway.world_id:
                    gateway.read(message)
            elif isinstance(message, Hello) and not message.was_attached:
                self._attach(message, route)
            else:
                self.socket.send(route, messages.pack(Forgotten(message.gateway_id)))
        except MALFORMED as error:
            self.socket.send(route, messages.pack(Refused(str(error))))
            log_event("gateway_refused", reason=str(error))
            if gateway:
                self._detach(gateway, f"it sent a malformed reply: {error!r}")

    def _attach(self, hello: Hello, route: bytes) -> None:
        frame, checksum = self._publisher.frame, self._world.terms.welcome.checksum
        if hello.grid_checksum not in (None, checksum):
            theirs = hello.grid_checksum
            raise ValueError(f"the grids differ: the world's checksum is {checksum}, not {theirs}")
        if len(self.attached) == MAX_GATEWAYS:
            raise ValueError(f"the world has {MAX_GATEWAYS} gateways already")
        if not (0 < hello.max_clients <= MAX_PRIVATE_CELLS and 0 < hello.port < 1 << 16):
            raise ValueError("its port or its number of clients is out of range")
        ipaddress.ip_address(hello.host)
        self._writer = self._writer or MirrorWriter(frame, self._parts.frontend.sender)
        self._announce_changes()
        self.attached[hello.gateway_id] = gateway = Attachment(hello, route, self._parts, frame)
        if streamed := self._world.map:
            self._fixed_layers = self._fixed_layers or maps.pack_fixed_layers(streamed)
        gateway.events.add("start", self._terms.model_dump(), self._fixed_layers)
        if streamed:
            gateway.events.add("walls", self._map_version, maps.pack_walls(streamed, None))
        gateway.events.add("usual_netem", str(self._parts.frontend.links.usual))
        gateway.events.add("peers", self._peers)
        log_event("gateway_attached", gateway=gateway.name)

    def _watch(self, gateway: Attachment) -> None:
        is_silent = gateway.silent_s >= SILENT_AFTER_S
        if is_silent != gateway.sessions.is_silent:
            gateway.sessions.is_silent = is_silent
            log_event("gateway_silent" if is_silent else "gateway_back", gateway=gateway.name)
        has_clients = bool(gateway.sessions.by_number or gateway.sessions.unhandled)
        if gateway.is_draining and is_silent and not has_clients:
            self._detach(gateway, None)
        elif gateway.silent_s >= LOST_AFTER_S + self._terms.linger_s * has_clients:
            self._detach(gateway, f"it has been silent for {gateway.silent_s:.0f} s")
        elif gateway.events.is_overflowing:
            self._detach(gateway, "it has fallen too far behind on the world's events")

    def _detach(self, gateway: Attachment, fault: str | None) -> None:
        del self.attached[gateway.id]
        self._past_counters.update(gateway.status["counters"])
        gateway.sessions.end_all("its gateway is gone")
        if fault:
            sentence = f"the gateway at {gateway.name} is lost: {fault}"
            log_error("gateway_lost", sentence, gateway=gateway.name, cause=fault)
        else:
            log_event("gateway_left", gateway=gateway.name)

    def _announce_changes(self) -> None:
        if self._terms is not self._world.terms:
            self._terms = self._world.terms
            self._tell_all("terms", self._terms.model_dump())
        if (streamed := self._world.map) and self._map_version != streamed.changes.version:
            walls = maps.pack_walls(streamed, self._map_version)
            self._map_version = streamed.changes.version
            self._tell_all("walls", self._map_version, walls)
        peers = [(each.id, each.address) for each in self.attached.values() if each.state == "up"]
        if peers != self._peers:
            self._peers = peers
            self._tell_all("peers", peers)
        web_urls = {each.id: each.web_url for each in self.attached.values()}
        if web_urls != self._web_urls and any(web_urls.values()):
            self._web_urls = web_urls
            self._tell_all("web_urls", [(g.address, g.web_url) for g in self.attached.values()])

    def _tell_all(self, *event: Any) -> None:
        for gateway in self.attached.values():
            gateway.events.add(*event)


def _preference(gateway: Attachment, now_s: float) -> tuple[bool, int]:
    load = gateway.load(now_s)
    return gateway.sessions.refuses_joins or load >= gateway.max_clients, load
