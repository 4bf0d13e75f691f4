"""Tick timings that are always kept: histograms and totals, the latest ticks and the slowest."""

import heapq
import time
from bisect import bisect_left
from collections import defaultdict, deque
from typing import Any, NamedTuple

from hordegrid.server.clock import Timing
from hordegrid.server.logs import log_event
from hordegrid.server.net.core import ServerCore

BUCKETS_S = (0.0005, 0.001, 0.002, 0.004, 0.008, 0.012, 0.016, 0.025, 0.05, 0.1, 0.25, 1.0)
LATEST_TICKS = 120
REMEMBERED_S = 600
"""The slowest tick of each second is kept for this long."""


class Histogram:
    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS_S) + 1)
        self.sum_s = 0.0

    def add(self, time_s: float) -> None:
        self.counts[bisect_left(BUCKETS_S, time_s)] += 1
        self.sum_s += time_s


class Tick(NamedTuple):
    number: int
    timing: Timing
    phases_s: dict[str, float]

    def to_message(self) -> dict[str, Any]:
        return {
            "tick": self.number,
            "work_ms": _ms(self.timing.work_s),
            "cpu_ms": _ms(self.timing.cpu_s),
            "latency_ms": _ms(self.timing.latency_s),
            "phases_ms": {name: _ms(time_s) for name, time_s in self.phases_s.items()},
        }


class SlowTick(NamedTuple):
    tick: Tick
    unix_s: float
    counts: dict[str, int]

    def to_message(self) -> dict[str, Any]:
        timing = self.tick.timing
        return self.tick.to_message() | {
            "unix_s": self.unix_s,
            "host_lateness_ms": _ms(timing.host_lateness_s or 0),
            "counts": self.counts,
        }


class TickHistory:
    def __init__(self, core: ServerCore) -> None:
        sim, publisher = core.sim, core.publisher
        self.work, self.latency = Histogram(), Histogram()
        self.phases_s: dict[str, float] = defaultdict(float)
        self.skipped = 0
        self.latest: deque[Tick] = deque(maxlen=LATEST_TICKS)
        self._sim = sim
        self._admission = core.admission
        self._publisher = publisher
        self._traffic = core.frontend.traffic
        self._tick_rate = sim.scenario.world.tick_rate
        self._slowest: deque[SlowTick] = deque(maxlen=REMEMBERED_S)
        self._ticks = 0
        self._records_before = publisher.records_published

    def add(self, number: int, timing: Timing, phases_s: dict[str, float]) -> None:
        self.work.add(timing.work_s)
        self.latency.add(timing.latency_s)
        self.skipped += timing.skipped
        for name, time_s in phases_s.items():
            self.phases_s[name] += time_s
        tick = Tick(number, timing, phases_s)
        self.latest.append(tick)

        if self._ticks % self._tick_rate == 0:
            self._log_if_late()
            self._slowest.append(self._with_counts(tick))
        elif timing.latency_s > self._slowest[-1].tick.timing.latency_s:
            self._slowest[-1] = self._with_counts(tick)
        self._ticks += 1
        self._records_before = self._publisher.records_published

    def slowest(self, count: int) -> list[SlowTick]:
        return heapq.nlargest(count, self._slowest, lambda slow: slow.tick.timing.latency_s)

    def _with_counts(self, tick: Tick) -> SlowTick:
        sim = self._sim
        counts = {
            "monsters": sim.count("monsters"),
            "fighting": sim.horde.fighting,
            "clients": len(self._admission),
            "hits": len(sim.population.hits),
            "departures": len(sim.population.removals),
            "records": self._publisher.records_published - self._records_before,
            "datagrams_received": self._traffic.datagrams_received,
            "payloads_sent": self._traffic.payloads_sent,
            "skipped": tick.timing.skipped,
        }
        return SlowTick(tick, time.time(), counts)

    def _log_if_late(self) -> None:
        if self._slowest and self._slowest[-1].tick.timing.latency_s > 1 / self._tick_rate:
            log_event("slow_tick", **self._slowest[-1].to_message())


def _ms(time_s: float) -> float:
    return int(time_s * 1e6) / 1000
