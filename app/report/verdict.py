"""A report's verdict: the service levels, the user's thresholds, and warnings about the figures."""

from dataclasses import asdict
from typing import Any

from hordegrid.netcode.link import Netem
from hordegrid.report.levels import WHOLE_VIEW_SHARE, judge_levels
from hordegrid.report.model import Report, flatten, is_slowed
from hordegrid.report.overload import (
    gateway_cpu_signs,
    gateway_faults,
    host_overload_signs,
    swarm_overload_signs,
    world_cpu_signs,
)
from hordegrid.report.sampling import sample_note
from hordegrid.report.thresholds import Threshold

_UNEXPLAINED_LOSS = 0.02


def judge(report: Report, thresholds: list[Threshold]) -> dict[str, Any]:
    """Return the report's `verdict` section."""
    figures = dict(flatten(report))
    return {
        "levels": [asdict(each) for each in judge_levels(report)],
        "thresholds": [
            {
                "threshold": str(each),
                "measured": each.measured(report),
                "passed": each.holds(report),
                "note": sample_note(each.key, figures),
            }
            for each in thresholds
        ],
        "warnings": _warnings(report, Netem.parse(report["settings"]["netem"])),
    }


def _warnings(report: Report, netem: Netem) -> list[str]:
    clients, warnings = report["clients"], []
    for cause, count in clients["problems"].items():
        warnings.append(f"{count} of {clients['requested']} clients: {cause}")
    if skipped := report["tick"]["skipped"]:
        warnings.append(f"the server fell behind and skipped {skipped:,} ticks")
    if shed := _shed_load(report):
        warnings.append(shed)
    warnings += gateway_faults(report) + gateway_cpu_signs(report) + _slowed_clock(report)
    if unsent := report["server"].get("send_dropped_datagrams"):
        warnings.append(
            f"the server could not send {unsent:,} datagrams: its link may be too slow, or its"
            " send buffer too small"
        )
    if failures := report["replication"]["checksum_failures"]:
        warnings.append(f"{failures:,} cell checksums failed: a replica had wrong data")
    if damaged := report["terrain"]["damaged"]:
        warnings.append(f"{damaged:,} terrain chunks were damaged, and had to be fetched again")
    if signs := swarm_overload_signs(report):
        warnings.append(
            f"the swarm was a bottleneck ({'; '.join(signs)}), so the clients' figures may be"
            " too pessimistic: give the swarm more --processes or cores"
        )
    loss, asked = report["network"]["loss_measured"] or 0, netem.mean_loss + netem.corrupt
    is_explained = netem.rate_bits_per_s or netem.limit or report["network"].get("link_changed")
    if loss > asked * 1.2 + _UNEXPLAINED_LOSS and not is_explained:
        warnings.append(f"{loss:.1%} of packets were lost, where the link was set to {asked:.1%}")
    granted = report["replication"]["view_granted_share"]
    if granted is not None and granted < WHOLE_VIEW_SHARE:
        is_shed = (report.get("overload", {}).get("lowest_view_share") or 1) < 1
        cause = "the overload" if is_shed else "the byte budget"
        warnings.append(f"{cause} cut the view to {granted:.0%} of what was asked")
    return warnings


def _slowed_clock(report: Report) -> list[str]:
    if not is_slowed(report):
        return []
    warnings = world_cpu_signs(report)
    if signs := host_overload_signs(report):
        warnings.append(
            f"this machine could not keep up even with the slowed clock ({'; '.join(signs)}):"
            " lower --time-scale"
        )
    return warnings


def _shed_load(report: Report) -> str | None:
    overload = report.get("overload", {})
    if not overload.get("share"):
        return None
    cuts = [f"broadcast as seldom as {overload['lowest_broadcast_rate']:.3g} times a second"]
    if overload["lowest_view_share"] < 1:
        cuts.append(f"cut views to {overload['lowest_view_share']:.0%} of their radius")
    if overload["joins_refused"]:
        cuts.append(f"refused {overload['joins_refused']:,} joins")
    what = ", and ".join(cuts)
    return f"the server was overloaded for {overload['share']:.0%} of the run: it {what}"
