"""The server's own figures over a stretch of time."""

import sys
from collections import defaultdict
from typing import Any

import numpy as np
import psutil

from hordegrid.netcode.distribution import Distribution
from hordegrid.server.clock import Timing
from hordegrid.server.core import ServerCore

_TIMES = ("work", "cpu", "latency", "own_latency", "host_lateness")


class Measurement:
    def __init__(self, core: ServerCore, now_s: float) -> None:
        self._core, self._started_s = core, now_s
        self._times = {name: Distribution() for name in _TIMES}
        self._phases: dict[str, Distribution] = defaultdict(Distribution)
        self._ticks = self._skipped = self._monsters = self._moved = self._chasing = 0
        self._totals_before = self._totals()

    def add(self, timing: Timing, phases_s: dict[str, float]) -> None:
        for name, distribution in self._times.items():
            if (time_s := getattr(timing, f"{name}_s")) is not None:
                distribution.record(time_s * 1000)
        for name, time_s in phases_s.items():
            self._phases[name].record(time_s * 1000)
        sim = self._core.sim
        self._ticks += 1
        self._skipped += timing.skipped
        self._monsters += sim.count("monsters")
        self._moved += sim.moved
        self._chasing += sim.fighting

    def figures(self, now_s: float, *, brief: bool = False) -> dict[str, Any]:
        """Return the server's part of the report so far. A brief one leaves out the phases."""
        duration_s = max(now_s - self._started_s, 1e-9)
        totals = {name: n - self._totals_before[name] for name, n in self._totals().items()}
        phases = {} if brief else self._phases
        return {
            "duration_s": duration_s,
            "monsters": self._monsters / self._ticks if self._ticks else None,
            "moving_share": min(self._moved / self._monsters, 1.0) if self._monsters else None,
            "chasing_share": self._chasing / self._monsters if self._monsters else None,
            "tick": {
                "count": self._ticks,
                "skipped": self._skipped,
                "per_s": self._ticks / duration_s,
                **{f"{name}_ms": each.summary() for name, each in self._times.items()},
                "phases": {name: each.summary() for name, each in phases.items()},
            },
            "replication": {
                "records_per_s": totals["records"] / duration_s,
                "parcels": totals["sent"],
                "parcels_resent": totals["resent"],
                "parcels_given_up": totals["given_up"],
            },
            "server": {
                "peak_rss_mb": peak_rss_mb(),
                "clients": int(np.count_nonzero(self._core.broadcaster.viewers["is_active"])),
            },
        }

    def _totals(self) -> dict[str, int]:
        broadcaster = self._core.broadcaster
        return {"records": broadcaster.records_published, **broadcaster.parcel_counts}


def no_figures() -> dict[str, Any]:
    """Return the figures of a measurement that never began."""
    nothing = Distribution().summary()
    return {
        "duration_s": 0.0,
        **dict.fromkeys(("monsters", "moving_share", "chasing_share")),
        "tick": {"count": 0, "skipped": 0, "per_s": None, "phases": {}}
        | {f"{name}_ms": nothing for name in _TIMES},
        "replication": dict.fromkeys(
            ("records_per_s", "parcels", "parcels_resent", "parcels_given_up")
        ),
        "server": dict.fromkeys(("peak_rss_mb", "clients")),
    }


def peak_rss_mb() -> float:
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6
