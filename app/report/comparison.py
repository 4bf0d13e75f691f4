"""What changed between two reports, and whether the two runs are comparable."""

from dataclasses import dataclass
from typing import Any, Literal

from hordegrid.report.model import Report, flatten, time_scale_of
from hordegrid.report.overload import swarm_overload_signs
from hordegrid.report.sampling import sample_note
from hordegrid.report.thresholds import measured

_ALIKE_DURATIONS = 0.8
_NOISY_HOST_MS = 2.0
_MAX_LISTED = 5
# These settings change what is measured. The release is left out: it is meant to differ.
_CONDITIONS = ("settings.", "machine.cpu", "machine.cores")
_NOT_CONDITIONS = (
    "settings.script",
    "settings.scenario.module",
    "settings.scenario.bots.script",
    "settings.scenario.bots.min_view_granted",
)


@dataclass(frozen=True)
class Figure:
    key: str
    unit: str
    floor: float
    """The noise floor: an absolute change up to this size is ignored."""
    is_more_better: bool = False


@dataclass(frozen=True)
class Change:
    figure: Figure
    before: float | None
    after: float | None
    outcome: Literal["better", "worse", "same", "unjudged"]
    note: str = ""

    @property
    def share(self) -> float | None:
        return self.after / self.before - 1 if self.before and self.after is not None else None


FIGURES = (
    Figure("tick.cpu_ms.mean", "ms", 0.1),
    Figure("tick.cpu_ms.p50", "ms", 0.1),
    Figure("tick.cpu_ms.p99", "ms", 0.5),
    Figure("tick.work_ms.p50", "ms", 0.1),
    Figure("tick.latency_ms.p99", "ms", 1),
    Figure("tick.latency_ms.p99_9", "ms", 2),
    Figure("tick.skipped", "", 0),
    Figure("server.peak_rss_mb", "MB", 10),
    Figure("server.send_dropped_datagrams", "", 0),
    Figure("clients.dropped", "", 0),
    Figure("clients.frame_ms.p95", "ms", 0.2),
    Figure("replication.update_age_ms.p50", "ms", 5),
    Figure("replication.update_age_ms.p99", "ms", 10),
    Figure("replication.position_error_m.p99", "m", 0.05),
    Figure("replication.wrong_share", "%", 0.00001),
    Figure("replication.false_evictions", "", 0),
    Figure("replication.checksum_failures", "", 0),
    Figure("replication.view_granted_share", "%", 0.005, is_more_better=True),
    Figure("network.down_bytes_per_client_s", "B/s", 500),
    Figure("network.up_bytes_per_client_s", "B/s", 100),
    Figure("clients.connected", "", 0, is_more_better=True),
)
TERRAIN_FIGURES = (
    Figure("terrain.hit_rate", "%", 0.02, is_more_better=True),
    Figure("terrain.load_ms.p95", "ms", 20),
)


def changes(before: Report, after: Report, tolerance: float) -> list[Change]:
    shared = [name for name in before["tick"]["phases"] if name in after["tick"]["phases"]]
    phases = [Figure(f"tick.phases.{name}.p50", "ms", 0.1) for name in shared]
    terrain = TERRAIN_FIGURES if before["terrain"]["frames"] else ()
    both = dict(flatten(before)), dict(flatten(after))
    return [_change(figure, *both, tolerance) for figure in (*FIGURES, *terrain, *phases)]


def _change(
    figure: Figure, before: dict[str, Any], after: dict[str, Any], tolerance: float
) -> Change:
    old, new = measured(figure.key, before), measured(figure.key, after)
    if old is None:
        return Change(figure, old, new, "unjudged", "no samples in A")
    if new is None:
        return Change(figure, old, new, "worse", "no samples in B")
    if note := sample_note(figure.key, before) or sample_note(figure.key, after):
        return Change(figure, old, new, "unjudged", note)
    # No tolerance where more is better: losing even one of the clients is a regression.
    allowed = figure.floor if figure.is_more_better else max(figure.floor, old * tolerance)
    if abs(new - old) <= allowed:
        return Change(figure, old, new, "same")
    return Change(figure, old, new, "better" if (new > old) == figure.is_more_better else "worse")


def is_regression(changes: list[Change]) -> bool:
    """A comparison that could judge nothing counts too, so that it cannot pass by default."""
    outcomes = {change.outcome for change in changes}
    return "worse" in outcomes or outcomes == {"unjudged"}


def caveats(before: Report, after: Report) -> list[str]:
    """Return warnings about anything else that could explain a difference between the runs."""
    found = []
    if differences := _differences(before, after):
        more = len(differences) - _MAX_LISTED
        listed = "; ".join(differences[:_MAX_LISTED]) + (f"; and {more} more" if more > 0 else "")
        found.append(f"the runs are not comparable: {listed}")
    shorter_s, longer_s = sorted(each["duration_s"] or 0 for each in (before, after))
    if shorter_s < longer_s * _ALIKE_DURATIONS:
        found.append(f"the runs are not comparable in length: {shorter_s:.1f} and {longer_s:.1f} s")
    for label, report in (("A", before), ("B", after)):
        if report["interrupted"]:
            found.append(f"{label} was cut short")
        if report["network"].get("link_changed") and not report.get("timeline"):
            found.append(f"the link was changed by hand during {label}")
        if signs := swarm_overload_signs(report):
            found.append(f"the swarm was a bottleneck in {label} ({'; '.join(signs)})")
        if (late_ms := report["tick"]["host_lateness_ms"]["p99"] or 0) > _NOISY_HOST_MS:
            found.append(f"the host was noisy in {label}: timers were {late_ms:.1f} ms late at p99")
    return found


def _differences(before: Report, after: Report) -> list[str]:
    old, new = _conditions(before), _conditions(after)
    return [
        f"{key} is {old.get(key)!r:.60} in A and {new.get(key)!r:.60} in B"
        for key in old | new
        if old.get(key) != new.get(key) and (old.get(key) or new.get(key))
    ]


def _conditions(report: Report) -> dict[str, Any]:
    return {
        key.removeprefix("settings."): value
        for key, value in flatten(report)
        if key.startswith(_CONDITIONS) and key not in _NOT_CONDITIONS
    } | {"time_scale": time_scale_of(report), "gateways": len(report.get("gateways") or ())}
