"""The five service levels (SLOs), and how each is judged."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from hordegrid.netcode.link import Netem
from hordegrid.report.model import Report, flatten, is_slowed
from hordegrid.report.sampling import (
    TAIL_SAMPLES,
    TOO_FEW,
    WRONG_SHARE_LIMIT,
    needed_duration_s,
    sample_note,
    samples_over,
)

Outcome = Literal["met", "missed", "excused", "unjudged"]
Figures = dict[str, Any]

LOSSY_LINK = Netem(delay_s=0.05, jitter_s=0.01, distribution="normal", loss=0.15)
TICK_LIMIT_MS = 16
WHOLE_VIEW_SHARE = 0.99
MIN_WATCH_S = 5.0
"""Ghosts, missing entities and false evictions take a second to show, so a level that counts them
needs a run of several."""


class Finding(NamedTuple):
    """What the samples show, whether or not there are enough of them."""

    outcome: Outcome
    note: str = ""
    is_certain_miss: bool = False
    """Whether the level would still be missed if the run went on, faultless, to enough samples."""


@dataclass(frozen=True)
class Level:
    name: str
    key: str
    limit: float
    unit: str
    check: Callable[["Level", Figures], Finding]
    link: Netem | None = None
    """The worst link to which it applies."""
    min_duration_s: float = 0.0
    is_floor: bool = False
    needs_real_time: bool = False


@dataclass(frozen=True)
class Judgement:
    name: str
    key: str
    limit: float
    is_floor: bool
    unit: str
    measured: float | None
    outcome: Outcome
    note: str
    needed_s: int | None = None
    """If there were too few samples, how long a run would have had enough."""
    so_far: Outcome | None = None
    """If there were too few samples, the outcome that they point to."""


def _check_percentile(level: Level, figures: Figures) -> Finding:
    if figures[level.key] <= level.limit:
        return Finding("met")
    over = samples_over(level.limit, level.key.rpartition(".")[0], figures)
    return Finding("missed", is_certain_miss=over > TAIL_SAMPLES)


def _check_tick_latency(level: Level, figures: Figures) -> Finding:
    skipped = figures["tick.skipped"]
    # Skipped ticks have no latency sample, but they all missed their deadline.
    if skipped * 1000 > figures["tick.count"] + skipped:
        note = f"{skipped:,} ticks were skipped"
        if figures["tick.own_latency_ms.max"] <= level.limit:
            return Finding("excused", f"{note}, while the host stalled")
        late = skipped + samples_over(level.limit, "tick.own_latency_ms", figures)
        return Finding("missed", note, late > TAIL_SAMPLES)
    if figures[level.key] <= level.limit:
        return Finding("met")
    if (own_ms := figures["tick.own_latency_ms.p99_9"]) <= level.limit:
        return Finding("excused", f"{own_ms:.1f} ms without the host's timer lateness")
    return _check_percentile(replace(level, key="tick.own_latency_ms.p99_9"), figures)


def _check_wrong_share(level: Level, figures: Figures) -> Finding:
    if figures[level.key] <= level.limit:
        return Finding("met")
    wrong = figures["replication.ghosts"] + figures["replication.missing"]
    return Finding("missed", is_certain_miss=wrong > TAIL_SAMPLES)


def _check_view(level: Level, figures: Figures) -> Finding:
    if faults := list(_view_faults(figures)):
        return Finding("missed", ", ".join(faults), is_certain_miss=True)
    if figures[level.key] >= level.limit:
        return Finding("met")
    withheld_s = (1 - figures[level.key]) * figures["duration_s"]
    return Finding("missed", is_certain_miss=withheld_s > (1 - level.limit) * level.min_duration_s)


def _view_faults(figures: Figures) -> Iterator[str]:
    counts = {
        "clients could not join": figures["clients.requested"] - figures["clients.connected"],
        "clients were dropped": figures["clients.dropped"],
        "false evictions": figures["replication.false_evictions"],
        "checksums failed": figures["replication.checksum_failures"],
    }
    yield from (f"{count:,} {what}" for what, count in counts.items() if count)
    if figures.get("overload.share"):
        yield "the server shed load"


def service_levels(report: Report) -> list[Level]:
    watched: dict[str, Any] = {"link": LOSSY_LINK, "min_duration_s": MIN_WATCH_S}
    return [
        Level(
            "tick latency p99.9",
            "tick.latency_ms.p99_9",
            TICK_LIMIT_MS,
            "ms",
            _check_tick_latency,
            needs_real_time=True,
        ),
        Level(
            "update age p99",
            "replication.update_age_ms.p99",
            200,
            "ms",
            _check_percentile,
            LOSSY_LINK,
        ),
        Level("client frame p95", "clients.frame_ms.p95", 33, "ms", _check_percentile),
        Level(
            "ghosts and missing",
            "replication.wrong_share",
            WRONG_SHARE_LIMIT,
            "%",
            _check_wrong_share,
            **watched,
        ),
        Level(
            "the view is whole",
            "replication.view_granted_share",
            view_floor(report),
            "%",
            _check_view,
            is_floor=True,
            **watched,
        ),
    ]


def view_floor(report: Report) -> float:
    """Return the share of the requested view that the report's scenario must be granted."""
    stated = report["settings"]["scenario"].get("bots", {}).get("min_view_granted")
    return WHOLE_VIEW_SHARE if stated is None else float(stated)


def judge_levels(report: Report, *, on_any_link: bool = False) -> list[Judgement]:
    """With `on_any_link`, a level is judged even on a worse link than it applies to."""
    figures, levels = dict(flatten(report)), service_levels(report)
    return [_judge(replace(each, link=None) if on_any_link else each, figures) for each in levels]


def _judge(level: Level, figures: Figures) -> Judgement:
    measured = figures[level.key]
    judgement = partial(
        Judgement, level.name, level.key, level.limit, level.is_floor, level.unit, measured
    )
    if measured is None:
        return judgement("unjudged", "no samples")
    if level.needs_real_time and is_slowed(figures):
        return judgement("unjudged", "the clock was slowed, so ticks had longer than in real time")
    if level.link and figures.get("network.link_changed"):
        return judgement("unjudged", "the link changed during the run")
    if level.link and not is_no_worse(Netem.parse(figures["settings.netem"]), level.link):
        return judgement("unjudged", f"applies only to links no worse than '{level.link}'")
    finding = level.check(level, figures)
    too_few = sample_note(level.key, figures)
    if not too_few and figures["duration_s"] < level.min_duration_s:
        too_few = f"{TOO_FEW}: {figures['duration_s']:.1f} s of the {level.min_duration_s:g} needed"
    if not too_few or finding.is_certain_miss:
        return judgement(finding.outcome, finding.note)
    needed_s = math.ceil(max(needed_duration_s(level.key, figures), level.min_duration_s))
    note = too_few if finding.outcome == "met" else f"{too_few}; {finding.outcome} so far"
    return judgement("unjudged", note, needed_s, finding.outcome)


def is_no_worse(netem: Netem, promised: Netem) -> bool:
    """Burst loss, corruption, and rate or queue limits always count as worse."""
    is_plain = not (netem.gemodel or netem.corrupt or netem.rate_bits_per_s or netem.limit)
    is_as_quick = netem.delay_s <= promised.delay_s and netem.jitter_s <= promised.jitter_s
    return is_plain and is_as_quick and netem.loss <= promised.loss
