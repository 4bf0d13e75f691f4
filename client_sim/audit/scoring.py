"""Scores one audited client: its replica snapshots against the server's samples of the world."""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from hordegrid.netcode.common.distribution import Distribution
from hordegrid.netcode.replication.receive.replica import EVENT, HIT
from hordegrid.netcode.session.audit_format import DUE, SAMPLES_PER_S, SEEN, Sample
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column, Record, Records, inline, int64, kernel, layout, records
from hordegrid.spatial.jit.arrays import joined
from hordegrid.spatial.jit.hash_table import EMPTY, find, new_table
from hordegrid.spatial.jit.prefetch import prefetch_bytes

_ABSENT = -1
_MAX_LOAD = 0.9
"""The worst case, in which every id in a sample is new and none is listed twice."""
_MAX_PREFETCH_BYTES = 1 << 19
_REMEMBERED_SAMPLES = 10 * SAMPLES_PER_S
# One entity's history. Times are sample numbers, from 1.
_TRACK = layout(
    key="i8",
    last_sample="i4",  # the latest sample or snapshot that listed it
    out_since="i4",  # since when it has been outside the client's cells
    in_view_since="i4",
    in_view_at="i4",
    held_at="i4",
    held_row="i4",  # in that snapshot
)
_TOTALS = layout(sample="i8", second_ago="i8", tracks="i8", matched="i8", ghosts="i8", missing="i8")
_WAITING = layout(key="i8", row="i8")


@dataclass
class Findings:
    """What an audit has found, over all its clients."""

    update_age_ms: Distribution = field(default_factory=Distribution)
    position_error_m: Distribution = field(default_factory=Distribution)
    observations: int = 0
    ghosts: int = 0
    missing: int = 0
    fewest_in_view: int | None = None
    """The fewest entities that any scored sample had both in the granted view and held."""


class EntityScorer:
    """Scores ghosts, missing entities and position errors, once it has a second of history."""

    def __init__(self, tick_rate: int) -> None:
        self._tick_rate = tick_rate
        self._last_seconds_ticks: deque[int] = deque()
        self._tracks, self._totals = new_table(1, _TRACK), records(1, _TOTALS)

    def score(self, sample: Sample, snapshot: dict[str, Column] | None, findings: Findings) -> None:
        """Add a sample to the history, and score the same tick's snapshot if there is one."""
        ticks, totals = self._last_seconds_ticks, self._totals[0]
        ticks.append(sample.tick)
        while ticks[0] <= sample.tick - self._tick_rate:
            ticks.popleft()
        totals["sample"] += 1
        totals["second_ago"] = totals["sample"] - len(ticks)
        held, x, y = (snapshot["id"], snapshot["x"], snapshot["y"]) if snapshot else _EMPTY_SNAPSHOT
        view, cells, announced = map(_read_only, (sample.in_view, sample.in_cells, sample.visitors))
        self._make_room(len(view) + len(cells) + len(announced) + len(held))
        errors_m = np.empty(len(sample.in_view))
        _compare(self._tracks, self._totals, view, cells, announced, held, x, y, errors_m)
        if snapshot and totals["second_ago"]:
            *_, matched, ghosts, missing = totals.item()
            # A client's cells hold about as many again outside its view, where none can be missing.
            findings.observations += len(sample.in_view) + ghosts
            findings.ghosts += ghosts
            findings.missing += missing
            if findings.fewest_in_view is None or matched < findings.fewest_in_view:
                findings.fewest_in_view = matched
            findings.position_error_m.record_all(errors_m[:matched])

    def _make_room(self, max_new: int) -> None:
        tracks = int(self._totals["tracks"][0])
        if tracks + max_new > _MAX_LOAD * len(self._tracks):
            old, self._tracks = self._tracks, _table_for(tracks + max_new, _TRACK)
            _keep_recent(self._tracks, old, self._totals)


class UpdateAgeScorer:
    """Scores update age: from when a record fell due until the client had it or a newer one.

    The server's list of due records is the starting point, so one that never arrives still counts.
    """

    def __init__(self) -> None:
        self._pending = records(0, DUE)  # due_s is on the local clock
        self._events = records(0, EVENT)

    @property
    def is_drained(self) -> bool:
        return not len(self._pending)

    def add_due(self, due: Records, clock_offset_s: float) -> None:
        first = len(self._pending)
        self._pending = joined((self._pending, due), DUE)
        self._pending["due_s"][first:] += clock_offset_s

    def match_events(self, events: Records, listed_version: int, findings: Findings) -> None:
        """Match due records with the client's log. All up to `listed_version` have been added."""
        events, pending = joined((self._events, events), EVENT), self._pending
        ages_ms, links = np.empty(len(pending)), np.empty(len(pending), np.int64)
        _find_first_updates(pending, events, _table_for(len(pending), _WAITING), links, ages_ms)
        waiting, unlisted = _drop_matched(pending, ages_ms, events, listed_version)
        findings.update_age_ms.record_all(ages_ms[: len(pending) - waiting])
        self._pending, self._events = pending[:waiting], events[:unlisted]

    def close(self, now_s: float, findings: Findings) -> None:
        """Score the records that never arrived, at their present age."""
        findings.update_age_ms.record_all((now_s - self._pending["due_s"]) * 1000)
        self._pending = self._pending[:0]


_EMPTY_SNAPSHOT = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)


def precompile_scoring() -> None:
    """Compile the kernels now, not in the measured time."""
    ids = np.zeros(1, np.int64)
    EntityScorer(1).score(Sample(0, 0, 0.0, records(0, SEEN), ids, ids, ids), None, Findings())
    UpdateAgeScorer().match_events(records(0, EVENT), 0, Findings())
    Distribution().record_all(np.zeros(1))


def _read_only(items: Column) -> Column:
    """Match the read-only arrays from the wire, so that the kernel is compiled only once."""
    items = items.view()
    items.flags.writeable = False
    return items


def _table_for(items: int, layout: np.dtype[np.void]) -> Records:
    return new_table(1 << (3 * items // 2).bit_length(), layout)


@kernel
def _compare(
    tracks: Records,
    totals: Records,
    in_view: Records,
    in_cells: Column,
    announced: Column,
    held: Column,
    held_x: Column,
    held_y: Column,
    errors_m: Column,
) -> None:
    total = totals[0]
    total.matched = total.ghosts = total.missing = 0
    prefetch_bytes(tracks, min(len(tracks) * tracks.itemsize, _MAX_PREFETCH_BYTES))
    for entity in announced:
        _track_of(tracks, total, entity).out_since = total.sample
    for entity in in_cells:
        _track_of(tracks, total, entity).out_since = total.sample + 1
    for row in range(len(held)):
        track = _track_of(tracks, total, held[row])
        track.held_at, track.held_row = total.sample, row
        total.ghosts += track.out_since <= total.second_ago
    for index in range(len(in_view)):
        seen = in_view[index]
        track = _track_of(tracks, total, seen.id)
        if track.in_view_at != total.sample - 1 or not track.in_view_since:
            track.in_view_since = total.sample
        track.in_view_at = total.sample
        if track.held_at == total.sample:
            dx = held_x[track.held_row] - seen.x / UNITS_PER_M
            dy = held_y[track.held_row] - seen.y / UNITS_PER_M
            errors_m[total.matched] = math.sqrt(dx * dx + dy * dy)
            total.matched += 1
        else:
            total.missing += track.in_view_since <= total.second_ago


@inline
def _track_of(tracks: Records, total: Record, entity: int) -> Record:
    track = tracks[find(tracks, entity)]
    if track.key == EMPTY:
        track.key, track.out_since = entity, total.sample
        total.tracks += 1
    track.last_sample = total.sample
    return track


@kernel
def _keep_recent(new: Records, old: Records, totals: Records) -> None:
    total = totals[0]
    total.tracks = 0
    for slot in range(len(old)):
        if old[slot].key != EMPTY and old[slot].last_sample > total.sample - _REMEMBERED_SAMPLES:
            new[find(new, old[slot].key)] = old[slot]
            total.tracks += 1


@kernel
def _find_first_updates(
    pending: Records, events: Records, table: Records, links: Column, ages_ms: Column
) -> None:
    for row in range(len(pending)):
        waiting = table[find(table, pending[row].id)]
        links[row], ages_ms[row] = waiting.row if waiting.key != EMPTY else _ABSENT, math.inf
        waiting.key, waiting.row = pending[row].id, row
    for index in range(len(events)):
        event = events[index]
        waiting = table[find(table, event.id)]
        row = waiting.row if waiting.key != EMPTY and event.code < HIT else int64(_ABSENT)
        while row != _ABSENT:
            if pending[row].version <= event.version:
                ages_ms[row] = min(ages_ms[row], (event.time_s - pending[row].due_s) * 1000)
            row = links[row]


@kernel
def _drop_matched(
    pending: Records, ages_ms: Column, events: Records, listed_version: int
) -> tuple[int, int]:
    """Compact the unmatched records and the events still needed. Return how many of each."""
    waiting = unlisted = 0
    for row in range(len(pending)):
        is_waiting = ages_ms[row] == math.inf
        pending[waiting], ages_ms[row - waiting] = pending[row], ages_ms[row]
        waiting += is_waiting
    for index in range(len(events)):
        events[unlisted] = events[index]
        unlisted += events[index].version > listed_version
    return waiting, unlisted
