"""The signs, in a report, that the world, a gateway, the swarm or their host was overloaded."""

from typing import Any

from hordegrid.report.model import Report, is_slowed, time_scale_of

BUSY_CPU_SHARE = 0.85
LATE_POLL_MS = 25.0
_LATE_GATEWAY_PERIODS = 3
"""All gateways start a tick at once, so on a shared machine the last may be a little behind."""


def swarm_overload_signs(report: Report) -> list[str]:
    clients, signs = report["clients"], []
    if (share := clients["generator_cpu_share"] or 0) > BUSY_CPU_SHARE:
        signs.append(f"a process used {share:.0%} of a core")
    if (late_ms := clients["generator_lateness_ms"]["p99"] or 0) > LATE_POLL_MS:
        signs.append(f"it read its sockets {late_ms:.0f} ms late at p99")
    if shed := clients["generator_shed_datagrams"]:
        signs.append(f"it had to drop {shed:,} datagrams")
    return signs


def world_cpu_signs(report: Report) -> list[str]:
    return _cpu_signs("the world", report["tick"]["cpu_ms"], report)


def gateway_cpu_signs(report: Report) -> list[str]:
    return [
        sign
        for gateway in report["gateways"]
        for sign in _cpu_signs(f"gateway {gateway['address']}", gateway["cpu_ms"], report)
    ]


def gateway_faults(report: Report) -> list[str]:
    faults = []
    for gateway in report["gateways"]:
        name = f"gateway {gateway['address']}"
        if gateway["is_lost"]:
            faults.append(f"{name} was lost: it fell silent during the run")
        if resyncs := gateway["resyncs"]:
            times = "once" if resyncs == 1 else f"{resyncs:,} times"
            faults.append(f"{name} fell behind the world, and had to resynchronise {times}")
        if share := gateway["overload_share"]:
            faults.append(f"{name} was overloaded, and shed load for {share:.0%} of the run")
    return faults


def host_overload_signs(report: Report) -> list[str]:
    """On a slowed clock every process should have time to spare, so lateness is the host's."""
    if not is_slowed(report):
        return []
    period_ms, signs = _period_ms(report), []
    if skipped := report["tick"]["skipped"]:
        signs.append(f"{skipped:,} ticks were skipped")
    latency_ms = (report["tick"]["latency_ms"]["p99"] or 0) * time_scale_of(report)
    if latency_ms > period_ms:
        signs.append(f"ticks ended {latency_ms / period_ms:.1f} periods after they were due at p99")
    lags_ms = [each["lag_ms"]["p99"] or 0 for each in report["gateways"] if not each["is_lost"]]
    lag_ms = max(lags_ms, default=0)
    if lag_ms > _LATE_GATEWAY_PERIODS * period_ms:
        signs.append(f"a gateway lagged by {lag_ms:.0f} ms at p99")
    if (late_ms := report["clients"]["generator_lateness_ms"]["p99"] or 0) > LATE_POLL_MS:
        signs.append(f"the swarm read its sockets {late_ms:.0f} ms late at p99")
    return signs


def _cpu_signs(name: str, cpu_ms: dict[str, Any], report: Report) -> list[str]:
    """CPU time is real on any clock, so it is held against the period of real time."""
    mean_ms, period_ms = cpu_ms.get("mean") or 0, _period_ms(report)
    if mean_ms <= BUSY_CPU_SHARE * period_ms:
        return []
    return [f"{name} used {mean_ms:.1f} ms of CPU a tick, where a core has {period_ms:.1f}"]


def _period_ms(report: Report) -> float:
    return 1000 / float(report["settings"]["scenario"].get("world", {}).get("tick_rate", 60))
