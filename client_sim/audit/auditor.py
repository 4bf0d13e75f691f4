"""The sans-I/O core of the audit: it chooses the bots to audit, and snapshots their replicas.

A replica snapshot is taken when its tick falls due, before the bot receives anything newer. It is
scored later, when the server's sample of the same tick arrives.
"""

import math
import time
from collections import deque
from dataclasses import dataclass, field

from hordegrid.client_sim.audit.scoring import EntityScorer, Findings, UpdateAgeScorer
from hordegrid.client_sim.client.core import ClientCore, Status
from hordegrid.client_sim.client.frame import FrameBuilder
from hordegrid.netcode.common.distribution import Distribution
from hordegrid.netcode.replication.wire.codec import MAX_FRAME_PERIODS
from hordegrid.netcode.session.audit_format import Sample, is_sample_tick
from hordegrid.netcode.session.control_messages import Welcome
from hordegrid.spatial.jit import Column

FRAMES_PER_S = 30
WINDOW_S = 10.0
WARM_UP_S = 1.5
"""A bot cannot be scored in the first second of its window, so windows overlap by this much."""
DRAIN_S = 3.0
"""How long the audit waits for a bot's late records after its window ends."""
_MAX_SNAPSHOTS = 32


@dataclass
class AuditWindow:
    """The span of time for which one bot is audited."""

    peer: int
    welcome: Welcome
    ends_s: float
    frame_at_s: float
    frame_builder: FrameBuilder
    entity_scorer: EntityScorer
    age_scorer: UpdateAgeScorer = field(default_factory=UpdateAgeScorer)
    snapshots: dict[int, dict[str, Column]] = field(default_factory=dict)  # by tick

    @property
    def client_id(self) -> int:
        return self.welcome.client_id


class Audit:
    def __init__(self, core: ClientCore, audited: int) -> None:
        self.findings = Findings()
        self.frame_ms = Distribution()
        self.windows: dict[int, AuditWindow] = {}  # by client id
        self.samples_missed = 0
        self.clock_offset_s = 0.0
        """Add this to a time on the server's clock."""
        self.epoch_s: float | None = None
        self._core, self._audited = core, audited
        self._unaudited = deque(range(len(core.peers)))
        self._measured_span_s = (math.inf, math.inf)
        self._snapshot_tick: int | None = None

    @property
    def is_drained(self) -> bool:
        """Whether every record that fell due in the measured time has been scored."""
        return not self.windows

    def server_tick(self, now_s: float) -> float:
        """Return the tick that is due, whether or not any bot has received it."""
        since_epoch_s = now_s - self.clock_offset_s - (self.epoch_s or 0)
        return since_epoch_s * self._core.replicas.geometry.tick_rate

    def start_measuring(self, now_s: float) -> None:
        self._measured_span_s = (now_s, math.inf)

    def stop_measuring(self, now_s: float) -> None:
        self._measured_span_s = (self._measured_span_s[0], now_s)
        for window in self.windows.values():
            window.ends_s = min(window.ends_s, now_s)

    def close(self, now_s: float) -> None:
        for window in list(self.windows.values()):
            self._end(window, now_s)

    def rotate(self, now_s: float) -> None:
        """End the windows that are over, and start others so that enough bots are audited."""
        for window in list(self.windows.values()):
            welcome = self._core.peers[window.peer].welcome
            is_gone = self._core.peers[window.peer].status != Status.JOINED or not welcome
            if is_gone or now_s > window.ends_s + DRAIN_S:
                self._end(window, now_s)
        if now_s >= self._measured_span_s[1]:
            return
        ending = [window for window in self.windows.values() if window.ends_s < now_s + WARM_UP_S]
        for index in range(len(self.windows) - len(ending), self._audited):
            # Windows that start together get different lengths, so that they do not end together.
            ends_s = now_s + WARM_UP_S + WINDOW_S * (index + 1) / self._audited
            if (peer := self._next_peer()) is not None:
                self._begin(peer, ends_s, now_s)
            elif extendable := [window for window in ending if now_s < window.ends_s < ends_s]:
                extendable[0].ends_s = ends_s

    def end_failed_over(self, now_s: float) -> None:
        """Call this after each poll. A bot that another gateway welcomes gets a new replica."""
        for window in list(self.windows.values()):
            if self._core.peers[window.peer].welcome is not window.welcome:
                self._end(window, now_s)

    def take_snapshots(self, now_s: float) -> None:
        """Call this before each poll."""
        if self.epoch_s is None:
            return
        replicas = self._core.replicas
        tick_rate = replicas.geometry.tick_rate
        latest = math.floor(self.server_tick(now_s))
        first = latest
        if self._snapshot_tick is not None:
            first = max(self._snapshot_tick + 1, latest - tick_rate)
        self._snapshot_tick = latest
        for tick in range(first, latest + 1):
            for window in self.windows.values():
                if is_sample_tick(tick, window.client_id, tick_rate) and now_s < window.ends_s:
                    window.snapshots[tick] = replicas.entities(window.peer, tick)
                    if len(window.snapshots) > _MAX_SNAPSHOTS:
                        del window.snapshots[min(window.snapshots)]

    def run_frames(self, now_s: float) -> None:
        replicas = self._core.replicas
        for window in self.windows.values():
            if window.frame_at_s <= now_s < window.ends_s:
                window.frame_at_s = max(window.frame_at_s + 1 / FRAMES_PER_S, now_s)
                started_s = time.perf_counter()
                window.frame_builder.build(replicas.server_tick(window.peer, now_s))
                frame_s = time.perf_counter() - started_s + replicas.busy_s[window.peer]
                replicas.busy_s[window.peer] = 0.0
                if now_s >= self._measured_span_s[0]:
                    self.frame_ms.record(frame_s * 1000)

    def score(self, sample: Sample, now_s: float) -> None:
        self.epoch_s = sample.epoch_s
        window = self.windows.get(sample.client_id)
        if window is None:
            return
        self.take_snapshots(now_s)  # the sample may arrive before the next poll
        replicas, geometry = self._core.replicas, self._core.replicas.geometry
        tick_s = sample.epoch_s + sample.tick / geometry.tick_rate + self.clock_offset_s
        is_measured = self._measured_span_s[0] <= tick_s < window.ends_s
        snapshot = window.snapshots.pop(sample.tick, None)
        self.samples_missed += is_measured and snapshot is None
        if tick_s < window.ends_s:
            window.entity_scorer.score(sample, snapshot if is_measured else None, self.findings)
        if is_measured:
            window.age_scorer.add_due(sample.due, self.clock_offset_s)
        events = replicas.take_events(window.peer)[0]
        # The sample's own broadcast is listed after the client's send pass, which may be later.
        listed_version = sample.tick // geometry.period_ticks - MAX_FRAME_PERIODS
        window.age_scorer.match_events(events, listed_version, self.findings)
        if tick_s >= window.ends_s and window.age_scorer.is_drained:
            self._end(window, now_s)

    def _next_peer(self) -> int | None:
        for _ in range(len(self._unaudited)):
            if self._core.peers[self._unaudited[0]].status == Status.JOINED:
                return self._unaudited.popleft()
            self._unaudited.rotate(-1)
        return None

    def _begin(self, peer: int, ends_s: float, now_s: float) -> None:
        replicas, welcome = self._core.replicas, self._core.peers[peer].welcome
        assert welcome is not None
        replicas.observe(peer, True)
        frame_at_s = now_s + welcome.client_id % 1000 / 1000 / FRAMES_PER_S
        frame_builder, entity_scorer = FrameBuilder(replicas, peer), EntityScorer(welcome.tick_rate)
        self.windows[welcome.client_id] = AuditWindow(
            peer, welcome, ends_s, frame_at_s, frame_builder, entity_scorer
        )

    def _end(self, window: AuditWindow, now_s: float) -> None:
        replicas = self._core.replicas
        window.age_scorer.match_events(replicas.take_events(window.peer)[0], 0, self.findings)
        window.age_scorer.close(now_s, self.findings)
        replicas.observe(window.peer, False)
        del self.windows[window.client_id]
        self._unaudited.append(window.peer)
