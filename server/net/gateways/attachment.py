"""`Attachment`: one gateway, as the world knows it."""

import math
import secrets
from collections import Counter, deque
from typing import Any

import numpy as np

from hordegrid.netcode.io.udp import format_address
from hordegrid.netcode.replication.mirror.inputs import RELAYED_INPUT, queue_inputs
from hordegrid.netcode.replication.mirror.writer import MirrorWriter, SentCells
from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.server.frontend.client_figures import CLIENT_FIGURES
from hordegrid.server.frontend.interfaces import Session
from hordegrid.server.frontend.view_log import ViewReport
from hordegrid.server.gateway_link.events import EventStream
from hordegrid.server.gateway_link.messages import Batch, Hello, Reply
from hordegrid.server.net.gateways.remote_sessions import RemoteSessions, WorldParts
from hordegrid.spatial.jit import Column
from hordegrid.spatial.jit.unchecked import unchecked

MAX_LAG_S = 0.5
"""A gateway that is this far behind is sent no more state until it has caught up."""
SILENT_AFTER_S = 1.0
"""Its clients may then move to another gateway."""
_PROBE_EVERY_S = 0.25
_PAUSE_AT_EVENTS = 256
_MAX_UNUSED_TOKENS, _TOKEN_USED_WITHIN_S = 65_536, 5.0


class Attachment:
    """Times are counted in the world's ticks, so that its own stall makes no gateway silent."""

    def __init__(
        self, hello: Hello, route: bytes, parts: WorldParts, frame: PublishedFrame
    ) -> None:
        self.id, self.route, self.address = hello.gateway_id, route, (hello.host, hello.port)
        self.name, self.max_clients = format_address(self.address), hello.max_clients
        self.world_id = secrets.randbits(62)
        self.events = EventStream()
        self.sessions = RemoteSessions(parts, self.id, hello.max_clients, self.events)
        self.is_ready = self.is_draining = False
        self.connections = self.resyncs = self.silent_ticks = 0
        self.link_bytes = Counter(down=0, up=0)
        self.lag_s = 0.0
        """It is 0 if each batch is answered before the next tick."""
        self.cpu_s, self.mean_cpu_s = 0.0, 0.0
        """In all, and lately in a tick."""
        self.status: dict[str, Any] = {
            "counters": {},
            "gauges": {},
            "overload_level": 0,
            "view_share": 1,
        }
        """See `GatewayCore._add_status`."""
        # Since the world's last tick
        self.replies: list[Reply] = []
        self.view_reports: list[tuple[Session, ViewReport]] = []
        self.over_budget_cells: list[Column] = []
        self._geometry, self._queues = frame.geometry, parts.frontend.sender.input_queues
        self._tick_s = 1 / frame.geometry.tick_rate
        self._sent_cells = SentCells(frame)
        self._sent = self._answered = self._resync_number = self._unsent_ticks = 0
        self._is_synced, self._ready_replies = False, 0
        self._tokens_minted_s: deque[float] = deque(maxlen=_MAX_UNUSED_TOKENS)
        self._queue_inputs = unchecked(queue_inputs)

    @property
    def silent_s(self) -> float:
        return self.silent_ticks * self._tick_s

    @property
    def state(self) -> str:
        if self.sessions.is_silent or not self.is_ready:
            return "silent"
        return "draining" if self.is_draining else "up"

    @property
    def web_url(self) -> str | None:
        return self.status.get("web_url")

    def load(self, now_s: float) -> int:
        """Count its clients, and those that are about to come."""
        minted_s = self._tokens_minted_s
        while minted_s and minted_s[0] < now_s - _TOKEN_USED_WITHIN_S:
            minted_s.popleft()
        return len(self.sessions.by_number) + len(self.sessions.unhandled) + len(minted_s)

    def note_token(self, now_s: float) -> None:
        self._tokens_minted_s.append(now_s)

    def start_tick(self) -> None:
        self.silent_ticks += 1
        self.replies, self.view_reports = [], []

    def read(self, reply: Reply) -> None:
        if not (
            self._answered < reply.number <= self._sent
            and math.isfinite(reply.cpu_s + reply.work_s)
        ):
            raise ValueError(f"it has answered batch {reply.number} out of turn")
        self._answered, self.connections = reply.number, int(reply.connections)
        self.silent_ticks = 0
        self._ready_replies += self.is_ready
        if self._ready_replies > 1:  # The earlier ones tell what it took to start.
            self.cpu_s += reply.cpu_s
            self.mean_cpu_s += (reply.cpu_s - self.mean_cpu_s) * self._tick_s
            self.replies.append(reply)
        if reply.number >= self._resync_number:
            self._is_synced &= not reply.needs_resync
            self.is_ready |= self._is_synced
        inputs, clients = np.frombuffer(reply.inputs, RELAYED_INPUT), self.sessions.clients
        self._queue_inputs(inputs, clients, self._queues, self._geometry.period_ticks)
        for event in self.events.read(reply.events):
            self._on_event(event)

    def next_batch(
        self, writer: MirrorWriter, frame: PublishedFrame | None, tick: int
    ) -> Batch | None:
        """Without a frame, the gateway only keeps its connections going."""
        self._is_synced &= frame is not None
        self.lag_s = (self._sent - self._answered + self._unsent_ticks) * self._tick_s
        if (self._sent - self._answered) * self._tick_s >= MAX_LAG_S:
            self._is_synced, frame = False, None
            self._unsent_ticks += 1
            if self._unsent_ticks % max(round(_PROBE_EVERY_S / self._tick_s), 1):
                return None
        else:
            self._unsent_ticks = 0
        self._sent += 1
        if frame and not self._is_synced and tick == frame.version * frame.geometry.period_ticks:
            self.resyncs += self.is_ready
            self._is_synced, self._resync_number = True, self._sent
            self._sent_cells.forget()
            self.events.rewind()
        outline, cells, views = None, memoryview(b""), memoryview(b"")
        if frame and self._is_synced:
            clients = self.sessions.clients[: self.sessions.slots_used]
            cells, views = writer.write(frame, tick, self._sent_cells, clients)
            outline = frame.version, frame.previous_version, frame.periods, *frame.fields.shape
        return Batch(
            gateway_id=self.id,
            world_id=self.world_id,
            number=self._sent,
            events=self.events.write(),
            tick=tick,
            frame=outline,
            is_resync=self._sent == self._resync_number,
            cells=cells,
            views=views,
            pauses_messages=len(self.sessions.unhandled) > _PAUSE_AT_EVENTS,
            is_probe=self._unsent_ticks > 0,
        )

    def _on_event(self, event: list[Any]) -> None:
        match event:
            case "status", status, figures:
                self.status = status
                self.sessions.refuses_joins = status["refuses_joins"]
                self.sessions.figures = np.frombuffer(figures, CLIENT_FIGURES)
            case "over_budget", cells:
                self.over_budget_cells.append(np.frombuffer(cells, "<i4"))
            case "view_report", number, report:
                if session := self.sessions.by_number.get(number):
                    self.view_reports.append((session, ViewReport(*report)))
            case ("draining",):
                self.is_draining = True
            case _:
                if event[0] == "join" and self._tokens_minted_s:
                    self._tokens_minted_s.popleft()
                self.sessions.unhandled.append(event)
