"""Prometheus metrics. They are read from the server's own counters when scraped."""

import itertools
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    InfoMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from hordegrid.netcode.common import scaled_time
from hordegrid.server.frontend.client_sockets import REFUSAL_PREFIX, REFUSALS
from hordegrid.server.logs import dropped_lines, is_log_failing
from hordegrid.server.net.core import ServerCore
from hordegrid.server.snapshot.side_job import SideJob
from hordegrid.server.storage.saved_players import SavedPlayers
from hordegrid.server.telemetry.gateway_figures import gateway_metrics
from hordegrid.server.telemetry.tick_history import BUCKETS_S, Histogram, TickHistory
from hordegrid.spatial.jit.cache_files import cache_disk

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
LOG_FAILING_S = 300.0
"""How long the log counts as failing, from the scrape that finds it has dropped a line."""


class Metrics(Collector):
    def __init__(
        self,
        core: ServerCore,
        history: TickHistory,
        side_jobs: Mapping[str, SideJob],
        saved: SavedPlayers | None = None,
    ) -> None:
        self._core, self._sim, self._game = core, core.sim, core.world.game_runner
        self._history = history
        self._side_jobs = side_jobs
        self._saved = saved
        self._dropped_lines, self._log_failed_s = 0, -math.inf
        self._registry = CollectorRegistry()
        self._registry.register(self)
        self._registry.register(_PROCESS)

    def to_text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        scenario = {"scenario": self._sim.scenario.name}
        yield InfoMetricFamily("hordegrid_server", "What the server is running.", scenario)
        yield from self._ticks()
        yield from self._world()
        totals = self._core.counters()
        parts = [each.status["gauges"] for each in self._core.gateways.attached.values()]
        parts.append(self._core.frontend.gauges(scaled_time.now_s()))
        sums: Counter[str] = sum(map(Counter, parts), Counter())
        yield from self._clients(totals, sums, max(part.get("rtt_max_s", 0) for part in parts))
        yield from _web_ports(totals, sums)
        yield from self._overload()
        yield from self._traffic(totals)
        yield from gateway_metrics(self._core.gateways)
        yield from self._side_job_health()
        yield from self._operations()
        yield from self._game.game.metrics.collect()

    def _ticks(self) -> Iterator[Metric]:
        history, period_s = self._history, 1 / self._sim.scenario.world.tick_rate
        yield _gauge("tick_period_seconds", "Time between ticks.", period_s)
        yield _histogram("tick_work_seconds", "Wall time of a tick's work.", history.work)
        yield _histogram("tick_latency_seconds", "From when due until done.", history.latency)
        yield _counter("ticks_skipped", "Ticks given up after a stall.", history.skipped)
        yield _counters("tick_phase_seconds", "Wall time by phase.", "phase", history.phases_s)

    def _world(self) -> Iterator[Metric]:
        yield _gauge("monsters", "Monsters alive.", self._sim.count("monsters"))
        yield _gauge("monsters_fighting", "Monsters with a target.", self._sim.horde.fighting)
        flying = len(self._sim.combat.projectiles.in_flight)
        yield _gauge("projectiles", "Projectiles in flight.", flying)
        records = self._core.publisher.records_published
        yield _counter("records_published", "Entity records published.", records)

    def _clients(
        self, totals: Counter[str], sums: Counter[str], longest_s: float
    ) -> Iterator[Metric]:
        core, admission = self._core, self._core.admission
        yield _gauge("clients", "Clients connected.", len(admission))
        yield _gauge("clients_limit", "The most clients allowed.", core.sender.max_clients)
        yield _gauge("clients_view_cut", "Clients granted less view than asked.", sums["cut_views"])
        yield _gauge("clients_impaired", "Clients on an impaired link.", len(core.links.impaired))
        yield _counter("connections", "Connections opened.", totals["opened"])
        yield _counter("dismissals", "Clients kicked.", totals["kicked"])
        yield _gauge(
            "clients_lingering", "Clients silent for longer than their timeout.", sums["lingering"]
        )
        yield _counter("resumes", "Connections moved to a new address.", totals["resumes"])
        yield _counter("takeovers", "Client ids that connected again.", admission.takeovers)
        yield _counter("failovers", "Clients that moved to another gateway.", admission.failovers)
        mean_s = sums["rtt_sum_s"] / max(sums["rtts"], 1)
        yield _gauge("round_trip_mean_seconds", "The clients' mean round trip.", mean_s)
        yield _gauge("round_trip_max_seconds", "The longest round trip.", longest_s)

    def _overload(self) -> Iterator[Metric]:
        shedder, rate = self._core.shedder, self._sim.scenario.replication.broadcast_rate
        level, refused = shedder.level, self._core.admission.joins_refused
        yield _gauge("overload_level", "How much load is shed: 0 for none.", shedder.number)
        yield _gauge("broadcast_rate", "Broadcasts a second.", rate / level.frame_periods)
        yield _gauge("view_share", "The most of its radius that a view gets.", level.view_share)
        yield _counter("joins_refused", "Clients refused because of an overload.", refused)

    def _traffic(self, totals: Mapping[str, int]) -> Iterator[Metric]:
        for way in ("sent", "received"):
            yield _counter(f"{way}_bytes", f"UDP payload {way}.", totals[f"bytes_{way}"])
            yield _counter(f"{way}_packets", f"Datagrams {way}.", totals[f"packets_{way}"])
        for name, meaning, key in (
            ("rejected_packets", "Datagrams not accepted.", "packets_rejected"),
            ("malformed_receipts", "Malformed ack packets.", "malformed_acks"),
            ("unknown_items", "Payloads and messages of a later release.", "unknown_items"),
            ("link_overflow_packets", "Lost in a full impaired link.", "link_overflowed"),
            ("send_deferred_packets", "Waited for room in the send buffer.", "send_deferred"),
            ("send_dropped_packets", "Datagrams that could not be sent.", "send_dropped"),
        ):
            yield _counter(name, meaning, totals[key])
        packets: dict[str, float] = {fate: totals[fate] for fate in self._core.sender.packet_counts}
        yield _counters("parcels", "State packets and FEC packets, by outcome.", "fate", packets)

    def _operations(self) -> Iterator[Metric]:
        jobs, reloads = self._game.outside.jobs, self._game.reloader.outcomes
        yield _gauge("jobs_pending", "The game's jobs that have no result yet.", len(jobs.tags))
        yield _counter("job_failures", "The game's jobs that failed.", jobs.failed)
        yield _counters("reloads", "Reloads, by outcome.", "outcome", {**reloads})
        if saved := self._saved:
            yield _gauge("players_unsaved", "Players waiting to be written.", saved.unsaved)
            yield _counter("player_saves", "Writes of a player's data.", saved.saves)
            yield _counter("player_data_faults", "Data that was not saved or read.", saved.faults)

    def _side_job_health(self) -> Iterator[Metric]:
        if (dropped := dropped_lines()) > self._dropped_lines:
            self._dropped_lines, self._log_failed_s = dropped, time.perf_counter()
        has_dropped_lately = time.perf_counter() - self._log_failed_s < LOG_FAILING_S
        health = {
            "snapshot": (0, False),
            "recording": (0, False),
            "log": (dropped, has_dropped_lately or is_log_failing()),
            "kernel_cache": (len(cache_disk.failed_files), bool(cache_disk.write_failure)),
        } | {name: (job.failures, bool(job.failure)) for name, job in self._side_jobs.items()}
        # Prometheus itself uses the label `job`.
        failures = CounterMetricFamily(
            "hordegrid_side_job_failures", "Failures of file work.", labels=["side_job"]
        )
        failing = GaugeMetricFamily(
            "hordegrid_side_job_failing", "1 while the work is failing.", labels=["side_job"]
        )
        for name, (count, is_failing) in health.items():
            failures.add_metric([name], count)
            failing.add_metric([name], is_failing)
        yield from (failures, failing)


_PROCESS = ProcessCollector(registry=None)


def _web_ports(totals: Counter[str], sums: Counter[str]) -> Iterator[Metric]:
    yield _gauge("web_clients", "Clients connected over a WebSocket.", sums["web_clients"])
    yield _gauge("web_sockets", "WebSockets open, with a client or not.", sums["web_sockets"])
    yield _counter("web_dropped_packets", "Not sent to a slow reader.", totals["web_dropped"])
    refusals: dict[str, float] = {each: totals[REFUSAL_PREFIX + each] for each in REFUSALS}
    yield _counters("web_refusals", "Callers refused and sockets closed.", "reason", refusals)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"hordegrid_{name}", meaning, value)


def _counter(name: str, meaning: str, value: float) -> Metric:
    return CounterMetricFamily(f"hordegrid_{name}", meaning, value)


def _counters(name: str, meaning: str, label: str, values: dict[str, float]) -> Metric:
    family = CounterMetricFamily(f"hordegrid_{name}", meaning, labels=[label])
    for each, value in values.items():
        family.add_metric([each], value)
    return family


def _histogram(name: str, meaning: str, histogram: Histogram) -> Metric:
    bounds = [*map(str, BUCKETS_S), "+Inf"]
    counts = list(zip(bounds, itertools.accumulate(histogram.counts), strict=True))
    return HistogramMetricFamily(f"hordegrid_{name}", meaning, counts, histogram.sum_s)
