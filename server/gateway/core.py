"""`GatewayCore`: a gateway's end of the link. It ticks once for each of the world's batches.

A gateway that is cut off therefore falls silent, just as a stalled server does.
"""

import secrets
import time
from collections.abc import Callable
from typing import Any

from hordegrid.server.frontend.load_shedding import JOINS_PER_TICK
from hordegrid.server.frontend.terms import Terms
from hordegrid.server.gateway.service import GatewaySetup, Service
from hordegrid.server.gateway_link import messages
from hordegrid.server.gateway_link.events import EventStream
from hordegrid.server.gateway_link.messages import Batch, Forgotten, Hello, Refused, Reply
from hordegrid.server.logs import log_event

DRAINING = "the gateway is shutting down"
_STATUSES_PER_S = 4


class RefusedError(ConnectionError):
    """The world will not take this gateway, however often it asks."""


class GatewayCore:
    def __init__(
        self, setup: GatewaySetup, send: Callable[[bytes], None], peak_rss_mb: Callable[[], float]
    ) -> None:
        self._setup, self._send, self._peak_rss_mb = setup, send, peak_rss_mb
        self._is_draining = False
        self._world_id: int | None = None
        self._cpu_s = self._work_s = self._sending_s = 0.0
        self._start_afresh()

    @property
    def connections(self) -> int:
        return len(self.service.sessions) if self.service else 0

    @property
    def has_peers(self) -> bool:
        """Say whether its clients have another gateway to move to."""
        return bool(self.service and self.service.fallback_tokens.has_others)

    def say_hello(self) -> None:
        """Call this a few times a second, for as long as nothing arrives."""
        setup, was_attached = self._setup, self._last_number > 0
        hello = Hello(self.id, *setup.address, setup.max_clients, setup.grid_checksum, was_attached)
        self._send(messages.pack(hello))

    def read(self, packed: bytes, now_s: float, unix_s: float) -> bool:
        """Act on one of the world's messages. Return whether it was a tick."""
        match message := messages.unpack(packed):
            case Refused(reason):
                raise RefusedError(f"the world has refused this gateway: {reason}")
            case Forgotten(self.id):
                log_event("world_replaced", clients=self.connections)
                self._start_afresh()
            case Batch(self.id, world_id) if self._world_id not in (None, world_id):
                self._start_afresh()
            case Batch(self.id, world_id):
                self._world_id = world_id
                self._tick(message, now_s, unix_s)
                return True
        return False

    def note_cost(self, cpu_s: float, work_s: float, busy_s: float) -> None:
        """Take what the last tick cost. `busy_s` is whichever of the two it is to shed load by."""
        self._cpu_s, self._work_s = cpu_s, work_s
        if self.service:
            frontend = self.service.frontend
            if frontend.shedder.note_tick(busy_s, min(self._sending_s, busy_s)):
                frontend.serve_at(frontend.shedder.level)

    def drain(self) -> None:
        """Take no new clients, and have the present ones move to other gateways."""
        self._is_draining = True
        self._events.add("draining")
        if self.service:
            self.service.fallback_tokens.ask_all_to_move()

    def kick_all(self, now_s: float) -> None:
        if self.service:
            self.service.sessions.kick_all(DRAINING, now_s)

    def _start_afresh(self) -> None:
        """Its clients are forgotten, and their tickets are denied, as by a restarted server."""
        self.id = 1 + secrets.randbits(62)
        self.service: Service | None = None
        self.is_synced = False
        self._world_id = None
        self._events, self._last_number = EventStream(), 0

    def _tick(self, batch: Batch, now_s: float, unix_s: float) -> None:
        is_next, self._last_number = batch.number == self._last_number + 1, batch.number
        events = self._events.read(batch.events)
        if events and not self.service:
            self._start(*events.pop(0)[1:])
        self.is_synced = bool(batch.frame) and (batch.is_resync or (self.is_synced and is_next))
        inputs = memoryview(b"")
        if self.service:
            self.service.world.tick = batch.tick
            for event in events:
                self.service.handle(event, now_s)
            inputs = inputs if batch.is_probe else self._serve(self.service, batch, now_s, unix_s)
        reply = Reply(
            gateway_id=self.id,
            world_id=batch.world_id,
            number=batch.number,
            events=self._events.write(),
            needs_resync=not self.is_synced,
            inputs=inputs,
            connections=self.connections,
            cpu_s=self._cpu_s,
            work_s=self._work_s,
        )
        self._send(messages.pack(reply))

    def _start(self, terms: dict[str, Any], fixed_layers: dict[str, Any] | None) -> None:
        self.service = Service(
            self._setup, self.id, self._events, Terms.model_validate(terms), fixed_layers
        )
        self.service.precompile()

    def _serve(self, service: Service, batch: Batch, now_s: float, unix_s: float) -> memoryview:
        """Return the inputs that have arrived."""
        frontend = service.frontend
        if self.is_synced:
            service.read_state(batch)
        frontend.sessions.reader.is_paused = batch.pauses_messages
        frontend.receive(now_s, unix_s, JOINS_PER_TICK)
        if self._is_draining:
            for slot in list(frontend.sessions.protocol_1_slots):  # They cannot move.
                frontend.sessions.kick(slot, DRAINING, now_s, may_return=True)
        service.fallback_tokens.send_some(unix_s)
        frontend.send_control(now_s)
        started_s = time.perf_counter()
        if self.is_synced:
            frontend.send_state(service.mirror.frame, batch.tick, now_s)
            service.report_on_audited()
        self._sending_s = time.perf_counter() - started_s
        is_due = batch.number % max(service.sender.tick_rate // _STATUSES_PER_S, 1) == 0
        if is_due or batch.is_resync:  # The world needs the web port's URL from the start.
            self._add_status(service, now_s)
        return service.take_inputs()

    def _add_status(self, service: Service, now_s: float) -> None:
        frontend = service.frontend
        status = {
            "counters": frontend.counters(),
            "gauges": frontend.gauges(now_s),
            "overload_level": frontend.shedder.number,
            "view_share": frontend.sender.view_share,
            "refuses_joins": frontend.sessions.refuses_joins,
            "web_url": self._setup.web_url,
            "peak_rss_mb": self._peak_rss_mb(),
        }
        self._events.add("status", status, service.packed_client_figures(now_s))
