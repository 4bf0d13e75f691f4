"""A swarm's statistics: each worker counts its own, and they merge into the report's sections."""

import time
from collections import Counter
from typing import Any

import numpy as np

from hordegrid.client_sim.audit.auditor import Audit
from hordegrid.client_sim.audit.timeline import Timeline
from hordegrid.client_sim.client.core import ClientCore
from hordegrid.client_sim.client.sockets import Sockets
from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.common.distribution import Distribution
from hordegrid.netcode.terrain.counts import COUNTS
from hordegrid.spatial.jit import Column

_DISTRIBUTIONS = ("frame_ms", "poll_lateness_ms", "update_age_ms", "position_error_m", "load_ms")
_REPLICA_TOTALS = ("records_applied", "checksums_verified", "checksum_failures", "timeouts_in_view")
_TERRAIN_TOTALS = ("frames", "blank_frames", "loads", "bytes", "evictions", "cancelled", "damaged")


class WorkerStats:
    """One process's counts over the measured time."""

    def __init__(
        self, core: ClientCore, sockets: Sockets, audit: Audit, timeline: Timeline
    ) -> None:
        self.poll_lateness_ms = Distribution()
        self._core, self._sockets, self._audit = core, sockets, audit
        self._timeline = timeline
        self._granted = self._views = 0.0
        self._load_ms = core.terrain.load_ms = Distribution()
        self._counters = _counters_of(core)
        self._counted: Counter[str] = Counter()
        self._before = self._totals()
        self._after: dict[str, float] | None = None

    def sample_views(self, requested_radii: Column) -> None:
        """Sample the granted share of each view. A bot that is not joined has a radius of 0."""
        joined = requested_radii > 0
        self._granted += float(
            (self._core.replicas.states["granted"][joined] / requested_radii[joined]).sum()
        )
        self._views += int(np.count_nonzero(joined))

    def read_counters(self) -> None:
        """Call this often: a failover resets some counters, and loses what was not yet read."""
        before, self._counters = self._counters, _counters_of(self._core)
        for name, counts in self._counters.items():
            # One that fell has been reset, so all of its count is new.
            growth = np.where(counts < before[name], counts, counts - before[name])
            self._counted[name] += int(growth.sum())

    def stop(self) -> None:
        self._after = self._totals()
        self._core.terrain.load_ms = Distribution()

    def to_message(self) -> dict[str, Any]:
        audit, findings = self._audit, self._audit.findings
        counts = {
            name: n - self._before[name] for name, n in (self._after or self._totals()).items()
        }
        distributions = (
            audit.frame_ms,
            self.poll_lateness_ms,
            findings.update_age_ms,
            findings.position_error_m,
            self._load_ms,
        )
        return {
            "counts": counts
            | {
                "granted": self._granted,
                "views": self._views,
                "samples_missed": audit.samples_missed,
            }
            | {name: getattr(findings, name) for name in ("observations", "ghosts", "missing")},
            "has_link_changed": self._timeline.has_link_changed,
            "timeline": self._timeline.to_message(),
            "fewest_in_view": findings.fewest_in_view,
            "pool_use": max((s.pool.use for s in self._core.terrain.streams.values()), default=0),
            "largest_datagram_bytes": self._core.transport.totals()["largest_datagram_bytes"],
            "distributions": dict(
                zip(_DISTRIBUTIONS, (d.encode() for d in distributions), strict=True)
            ),
        }

    def _totals(self) -> dict[str, float]:
        self.read_counters()
        totals = self._core.transport.totals()
        return {
            "time_s": scaled_time.now_s(),
            "real_time_s": time.perf_counter(),
            "cpu_s": time.process_time(),
            "bytes_received": totals["bytes_received"],
            "bytes_sent": totals["bytes_sent"],
            "excused_timeouts": self._timeline.excused_timeouts,
            "shed": self._sockets.shed,
            "failovers": sum(peer.failovers for peer in self._core.peers),
            **self._counted,
        }


def _counters_of(core: ClientCore) -> dict[str, Column]:
    """Return a copy of each counter, by bot."""
    connections, states = core.transport.connections, core.replicas.states
    received = connections["packets_received"]
    # The server numbers its packets, so the gaps are the loss, wherever it happened.
    numbered = connections["newest_sequence"] - connections["first_sequence"] + 1
    counters = {
        "packets_numbered": np.where(received > 0, numbered, 0),
        "packets_received": received,
        **{name: states[name] for name in _REPLICA_TOTALS},
        **{f"terrain_{name}": core.terrain.counts[name] for name in COUNTS.names or ()},
    }
    return {name: counts.astype(np.int64) for name, counts in counters.items()}


def merge_stats(
    worker_stats: list[dict[str, Any]], clients: int, is_link_up: bool
) -> dict[str, Any]:
    """Return the swarm's part of the report."""
    total: Counter[str] = Counter()
    merged = {name: Distribution() for name in _DISTRIBUTIONS}
    for stats in worker_stats:
        total.update(stats["counts"])
        for name, encoded in stats["distributions"].items():
            merged[name].merge(encoded)
    client_s = clients * total["time_s"] / len(worker_stats) if worker_stats else 0
    cpu_shares = [
        _ratio(t["counts"]["cpu_s"], t["counts"]["real_time_s"]) or 0 for t in worker_stats
    ]
    arrived = _ratio(total["packets_received"], total["packets_numbered"])
    unexcused = total["timeouts_in_view"] - total["excused_timeouts"]
    return {
        "clients": {
            "failovers": total["failovers"],
            "frame_ms": merged["frame_ms"].summary(),
            "generator_cpu_share": max(cpu_shares, default=None),
            "generator_lateness_ms": merged["poll_lateness_ms"].summary(),
            "generator_shed_datagrams": total["shed"],
        },
        "replication": {
            "update_age_ms": merged["update_age_ms"].summary(),
            "position_error_m": merged["position_error_m"].summary(),
            "observations": total["observations"],
            "ghosts": total["ghosts"],
            "missing": total["missing"],
            "wrong_share": _ratio(total["ghosts"] + total["missing"], total["observations"]),
            "fewest_in_view": min(
                (t["fewest_in_view"] for t in worker_stats if t["fewest_in_view"] is not None),
                default=None,
            ),
            "samples_missed": total["samples_missed"],
            # Nobody checks that each was still alive, so this errs on the high side.
            "false_evictions": max(0, unexcused) if is_link_up else 0,
            "checksums_verified": total["checksums_verified"],
            "checksum_failures": total["checksum_failures"],
            "records_applied": total["records_applied"],
            "view_granted_share": _ratio(total["granted"], total["views"]),
        },
        "network": {
            "down_bytes_per_client_s": _ratio(total["bytes_received"], client_s),
            "up_bytes_per_client_s": _ratio(total["bytes_sent"], client_s),
            "max_datagram_bytes": max(
                (t["largest_datagram_bytes"] for t in worker_stats), default=None
            ),
            "loss_measured": None if arrived is None else max(0.0, 1 - arrived),
            "link_changed": any(stats["has_link_changed"] for stats in worker_stats),
        },
        "terrain": {
            "hit_rate": _ratio(total["terrain_hits"], total["terrain_entered_view"]),
            **{name: total[f"terrain_{name}"] for name in _TERRAIN_TOTALS},
            "load_ms": merged["load_ms"].summary(),
            "pool_use": max((stats["pool_use"] for stats in worker_stats), default=0) or None,
        },
    }


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
