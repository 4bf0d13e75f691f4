"""Judging one trial of a capacity search: whether it passed, and if not, why."""

from collections.abc import Iterator
from typing import NamedTuple

from hordegrid.loadtest.capacity import Trial
from hordegrid.report.levels import Judgement, judge_levels
from hordegrid.report.model import Report, flatten, is_slowed
from hordegrid.report.overload import (
    gateway_cpu_signs,
    gateway_faults,
    host_overload_signs,
    swarm_overload_signs,
    world_cpu_signs,
)
from hordegrid.report.sampling import needed_duration_s, sample_note
from hordegrid.report.text import quantity, significant
from hordegrid.report.thresholds import Threshold


class _Check(NamedTuple):
    key: str
    failure: str = ""
    too_few: str = ""
    needed_s: float = 0.0


def assess(value: float, report: Report, thresholds: list[Threshold]) -> Trial:
    """Judge by the thresholds, or if there are none, by every service level on the trial's link."""
    figures, levels = dict(flatten(report)), judge_levels(report, on_any_link=True)
    checks = list(_thresholds(report, thresholds) if thresholds else _levels(report, levels))
    failed = [check for check in (*_hard_failures(report), *checks) if check.failure]
    gave_way, gave_way_signs = _what_gave_way(report, failed) if failed else (None, [])
    shown = ("tick.cpu_ms.mean", "tick.cpu_ms.p50", *(check.key for check in checks))
    return Trial(
        value,
        round(report["duration_s"], 1),
        broken=tuple(check.failure for check in failed),
        needed_s=round(max((check.needed_s for check in checks), default=0), 1),
        too_few=tuple(f"{check.key} has {check.too_few}" for check in checks if check.too_few),
        generator_signs=tuple(swarm_overload_signs(report)),
        is_generator_to_blame=gave_way == "swarm",
        figures={key: figures.get(key) for key in shown},
        levels={level.name: level.outcome for level in levels},
        gave_way=gave_way,
        gave_way_signs=tuple(gave_way_signs),
    )


def _what_gave_way(report: Report, failed: list[_Check]) -> tuple[str | None, list[str]]:
    """The processes share a machine, so one that is out of CPU makes the others late too."""
    world_is_busy, gateways_are_busy = world_cpu_signs(report), gateway_cpu_signs(report)
    # An overloaded swarm distorts the clients' figures, but not those that the server measures.
    worlds_own = [check.failure for check in failed if check.key.startswith(("tick.", "server."))]
    suspects = (
        ("world", world_is_busy),
        ("gateway", gateways_are_busy),
        ("host", host_overload_signs(report)),
        ("gateway", gateway_faults(report)),
        ("world", worlds_own),
        ("swarm", swarm_overload_signs(report)),
        ("world", ["it shed load"] if report["overload"]["share"] else []),
    )
    return next(((name, signs) for name, signs in suspects if signs), (None, []))


def _hard_failures(report: Report) -> Iterator[_Check]:
    clients = report["clients"]
    if report.get("failure"):
        yield _Check("failure", report["failure"])
    if refused := clients["requested"] - clients["connected"]:
        yield _Check("clients.connected", f"{refused:,} clients could not join")
    if clients["dropped"]:
        yield _Check("clients.dropped", f"{clients['dropped']:,} clients were dropped")
    if skipped := report["tick"]["skipped"]:
        yield _Check("tick.skipped", f"{skipped:,} ticks were skipped")
    if lost := sum(gateway["is_lost"] for gateway in report["gateways"]):
        yield _Check("gateways", f"{lost} of {len(report['gateways'])} gateways fell silent")
    if is_slowed(report):  # tick latency is unjudged, so CPU stands in for it
        yield from (_Check("tick.cpu_ms.mean", sign) for sign in world_cpu_signs(report))
        yield from (_Check("gateways", sign) for sign in gateway_cpu_signs(report))


def _thresholds(report: Report, thresholds: list[Threshold]) -> Iterator[_Check]:
    figures = dict(flatten(report))
    for each in thresholds:
        value = each.measured(report)
        found = "had no samples" if value is None else f"measured {significant(value)}"
        failure = "" if each.holds(report) else f"{each} {found}"
        yield _Check(
            each.key, failure, sample_note(each.key, figures), needed_duration_s(each.key, figures)
        )


def _levels(report: Report, levels: list[Judgement]) -> Iterator[_Check]:
    for level in levels:
        if level.measured is not None:
            # A short trial that is missing the level fails. The search repeats it for longer.
            failure = _miss(level) if "missed" in (level.outcome, level.so_far) else ""
            too_few = level.note if level.needed_s else ""
            yield _Check(level.key, failure, too_few, level.needed_s or 0)
        elif report["clients"]["requested"] or level.key.startswith("tick."):
            yield _Check(level.key, too_few=level.note, needed_s=report["duration_s"] * 10)


def _miss(level: Judgement) -> str:
    measured, limit = (quantity(value, level.unit) for value in (level.measured, level.limit))
    if level.is_floor:
        faults = level.note if level.outcome == "missed" else ""
        return f"the view was not whole: {faults or f'{measured} was granted, under {limit}'}"
    return f"{level.name} was {measured}, over {limit}"
