"""The server's own figures over a stretch of time."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.common.distribution import Distribution
from hordegrid.server.clock import Timing
from hordegrid.server.net.core import ServerCore
from hordegrid.server.telemetry.gateway_figures import GatewayMeasurement
from hordegrid.spatial.jit import Column

_TIMES = ("work", "cpu", "latency", "own_latency", "host_lateness")
_BRIEF_TIMES = ("cpu", "latency", "own_latency")
_SEND_COUNTS = ("send_deferred_datagrams", "send_dropped_datagrams")
MAX_HISTORY_STEPS = 120
_MAX_GATEWAYS = 1024
"""In one measurement, where each restart counts as another."""


class _Checkpoint(NamedTuple):
    """Totals since the start, but for `worst_latency_s`, which is since the last checkpoint."""

    periods: int
    ticks: int
    bytes_sent: int
    bytes_received: int
    phases_s: dict[str, float]
    worst_latency_s: float


class TimeSeries:
    """Figures over time. The steps start at half a second, and double to keep their number down."""

    def __init__(self, tick_rate: int, totals: Callable[[], dict[str, int]]) -> None:
        self._tick_rate = tick_rate
        self._totals = totals
        self._step_periods = tick_rate // 2
        self._periods = self._ticks = 0
        self._phases_s: dict[str, float] = defaultdict(float)
        self._worst_latency_s = 0.0
        self._checkpoints = [self._checkpoint()]

    def add(self, timing: Timing, phases_s: dict[str, float]) -> None:
        for name, time_s in phases_s.items():
            self._phases_s[name] += time_s
        self._ticks += 1
        self._periods += 1 + timing.skipped
        self._worst_latency_s = max(self._worst_latency_s, timing.latency_s)
        if self._periods - self._checkpoints[-1].periods >= self._step_periods:
            self._checkpoints.append(self._checkpoint())
            self._worst_latency_s = 0.0
            if len(self._checkpoints) > MAX_HISTORY_STEPS:
                self._join_pairs()

    def figures(self) -> dict[str, Any]:
        is_mid_step = self._ticks > self._checkpoints[-1].ticks
        checkpoints = [*self._checkpoints, self._checkpoint()] if is_mid_step else self._checkpoints
        periods, ticks, sent, received, phases_s, worst_s = zip(*checkpoints, strict=True)
        ends_s = np.array(periods) / self._tick_rate
        step_s, step_ticks = np.diff(ends_s), np.diff(ticks)
        return {
            "end_s": _rounded(ends_s[1:]),
            "worst_latency_ms": _rounded(np.array(worst_s[1:]) * 1000),
            "down_bytes_per_s": (np.diff(sent) / step_s).round().astype(int).tolist(),
            "up_bytes_per_s": (np.diff(received) / step_s).round().astype(int).tolist(),
            "phases_ms": {
                name: _rounded(np.diff([each.get(name, 0) for each in phases_s]) / step_ticks * 1e3)
                for name in self._phases_s
            },
        }

    def _checkpoint(self) -> _Checkpoint:
        totals = self._totals()
        traffic = totals["bytes_sent"], totals["bytes_received"]
        return _Checkpoint(
            self._periods, self._ticks, *traffic, dict(self._phases_s), self._worst_latency_s
        )

    def _join_pairs(self) -> None:
        self._checkpoints[1:] = [
            second._replace(worst_latency_s=max(first.worst_latency_s, second.worst_latency_s))
            for first, second in zip(self._checkpoints[1::2], self._checkpoints[2::2], strict=True)
        ]
        self._step_periods *= 2


def _rounded(values: Column) -> list[float]:
    return list(values.round(3).tolist())


class Measurement:
    def __init__(self, core: ServerCore, now_s: float) -> None:
        self._core, self._sim = core, core.sim
        self._shed_ticks, self._most_frame_periods, self._least_view_share = 0, 1, 1.0
        self._gateways = {each.id: GatewayMeasurement(each) for each in core.gateways.listed}
        self._started_s = now_s
        self._times = {name: Distribution() for name in _TIMES}
        self._phases: dict[str, Distribution] = defaultdict(Distribution)
        self._ticks = self._skipped = self._monsters = self._moved = self._chasing = 0
        self._totals_before = self._totals()
        self._history = TimeSeries(core.sim.scenario.world.tick_rate, self._totals)

    def add(self, timing: Timing, phases_s: dict[str, float]) -> None:
        for name, distribution in self._times.items():
            if (time_s := getattr(timing, f"{name}_s")) is not None:
                distribution.record(time_s * 1000)
        for name, time_s in phases_s.items():
            self._phases[name].record(time_s * 1000)
        self._history.add(timing, phases_s)
        sim = self._sim
        self._ticks += 1
        self._skipped += timing.skipped
        self._monsters += sim.count("monsters")
        self._moved += sim.moved
        self._chasing += sim.horde.fighting
        periods, view_share = self._core.publisher.frame_periods, self._core.sender.view_share
        for gateway in self._core.gateways.attached.values():
            if (
                gateway.id not in self._gateways
                and gateway.state == "up"
                and len(self._gateways) < _MAX_GATEWAYS
            ):
                self._gateways[gateway.id] = GatewayMeasurement(gateway)
            if measured := self._gateways.get(gateway.id):
                measured.add_tick()
            view_share = min(view_share, gateway.status["view_share"])
        self._shed_ticks += periods > 1 or view_share < 1
        self._most_frame_periods = max(self._most_frame_periods, periods)
        self._least_view_share = min(self._least_view_share, view_share)

    def figures(self, now_s: float, *, brief: bool = False) -> dict[str, Any]:
        """Return the server's part of the report so far. A brief one is cheap enough to poll."""
        duration_s = max(now_s - self._started_s, 1e-9)
        before = self._totals_before  # It lacks the counters that have appeared since.
        totals = {name: n - before.get(name, 0) for name, n in self._totals().items()}
        broadcast_rate = self._sim.scenario.replication.broadcast_rate
        phases, times = ({}, _BRIEF_TIMES) if brief else (self._phases, _TIMES)
        return {
            "duration_s": duration_s,
            "time_scale": scaled_time.scale(),
            "gateways": [each.figures(duration_s) for each in self._gateways.values()],
            "monsters": self._monsters / self._ticks if self._ticks else None,
            "moving_share": min(self._moved / self._monsters, 1.0) if self._monsters else None,
            "chasing_share": self._chasing / self._monsters if self._monsters else None,
            "tick": {
                "count": self._ticks,
                "skipped": self._skipped,
                "per_s": self._ticks / duration_s,
                **{f"{name}_ms": self._times[name].summary() for name in times},
                "phases": {name: each.summary() for name, each in phases.items()},
            },
            "replication": {
                "records_per_s": totals["records"] / duration_s,
                "parcels": totals["sent"],
                "parcels_resent": totals["resent"],
                "parcels_given_up": totals["given_up"],
                "parities": totals["parities"],
            },
            "server": {
                "peak_rss_mb": peak_rss_mb(),
                "clients": self._core.admission.welcomed,
                "threads": self._sim.threads.count,
                **{name: totals[name.removesuffix("_datagrams")] for name in _SEND_COUNTS},
            },
            "overload": {
                "share": self._shed_ticks / self._ticks if self._ticks else None,
                "lowest_broadcast_rate": broadcast_rate / self._most_frame_periods,
                "lowest_view_share": self._least_view_share,
                "joins_refused": totals["joins_refused"],
            },
            **({} if brief else {"history": self._history.figures()}),
        }

    def _totals(self) -> dict[str, int]:
        core = self._core
        own = {
            "records": core.publisher.records_published,
            "joins_refused": core.admission.joins_refused,
        }
        return {**core.counters(), **own}


def no_figures() -> dict[str, Any]:
    """Return the figures of a measurement that never began."""
    nothing = Distribution().summary()
    return {
        "duration_s": 0.0,
        "time_scale": 1.0,
        "gateways": [],
        **dict.fromkeys(("monsters", "moving_share", "chasing_share")),
        "tick": {"count": 0, "skipped": 0, "per_s": None, "phases": {}}
        | {f"{name}_ms": nothing for name in _TIMES},
        "replication": dict.fromkeys(
            ("records_per_s", "parcels", "parcels_resent", "parcels_given_up", "parities")
        ),
        "server": dict.fromkeys(("peak_rss_mb", "clients", "threads", *_SEND_COUNTS)),
        "overload": dict.fromkeys(
            ("share", "lowest_broadcast_rate", "lowest_view_share", "joins_refused")
        ),
    }


def peak_rss_mb() -> float:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    with contextlib.suppress(OSError, IndexError):
        # On Linux, getrusage would start from the peak of whichever process started this one.
        return (
            int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0]) * 1024 / 1e6
        )
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6
