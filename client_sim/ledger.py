"""One audited client's account: what it believed, set against the truth sample by sample."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hordegrid.netcode.audit_format import DUE, Sample
from hordegrid.netcode.distribution import Distribution
from hordegrid.netcode.replication.replica import EVENT, HIT
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column, Records, inline, int64, kernel, records, uint64

_ABSENT = -1
_NOT_SINCE = np.iinfo(np.int64).max
_FORGET_AFTER_S = 10


@dataclass
class Findings:
    """What an audit has found, over all its clients."""

    update_age_ms: Distribution = field(default_factory=Distribution)
    position_error_m: Distribution = field(default_factory=Distribution)
    observations: int = 0
    ghosts: int = 0
    missing: int = 0
    fewest_in_view: int | None = None
    """The least that any judged sample had, both in its granted view and held."""


class Presence:
    """Ghosts, missing entities and position errors. It judges only once it has a second's past."""

    def __init__(self, tick_rate: int) -> None:
        self._tick_rate = tick_rate
        self._first_tick: int | None = None
        self._ids = np.zeros(0, np.int64)
        # For each of those, the first sample of its present run in the view, or out of the cells.
        self._in_view_since = np.zeros(0, np.int64)
        self._out_since = np.zeros(0, np.int64)

    def judge(self, sample: Sample, belief: dict[str, Column] | None, findings: Findings) -> None:
        """Follow a sample, and judge the client's belief of the same tick if there is one."""
        tick = sample.tick
        in_view_ids = sample.in_view["id"]
        held_ids = belief["id"] if belief else in_view_ids[:0]
        all_ids = sample.in_cells, in_view_ids, held_ids, sample.visitors
        in_cells, in_view, held, visitors = self._rows_of(all_ids)

        since = np.minimum(self._in_view_since[in_view], tick)
        self._in_view_since[:] = _NOT_SINCE
        self._in_view_since[in_view] = since
        np.minimum(self._out_since, tick, out=self._out_since)
        self._out_since[visitors] = tick
        self._out_since[in_cells] = _NOT_SINCE

        if self._first_tick is None:
            self._first_tick = tick
        if belief and self._first_tick <= (second_ago := tick - self._tick_rate):
            belief_rows = np.full(len(self._ids), _ABSENT)
            belief_rows[held] = np.arange(len(held))
            rows = belief_rows[in_view]
            is_held = rows != _ABSENT
            findings.observations += len(held) + int(np.count_nonzero(~is_held))
            findings.missing += int(np.count_nonzero(~is_held & (since <= second_ago)))
            right = int(np.count_nonzero(is_held))
            findings.fewest_in_view = min(
                right, right if findings.fewest_in_view is None else findings.fewest_in_view
            )
            findings.ghosts += int(np.count_nonzero(self._out_since[held] <= second_ago))
            dx, dy = (
                belief[a][rows[is_held]] - sample.in_view[a][is_held] / UNITS_PER_M for a in "xy"
            )
            findings.position_error_m.record_all(np.sqrt(dx * dx + dy * dy))
        if belief:
            self._forget(tick - _FORGET_AFTER_S * self._tick_rate, held)

    def _rows_of(self, groups: tuple[Column, ...]) -> list[Column]:
        """Return where each group's ids stand in our columns, adding those that are new."""
        ids, known = np.concatenate([self._ids, *groups]), len(self._ids)
        rows = np.empty(len(ids), np.int64)
        count = _number_ids(ids, _empty_table(len(ids)), rows)
        self._ids, unknown = ids[:count], np.full(count - known, _NOT_SINCE)
        self._in_view_since = np.concatenate([self._in_view_since, unknown])
        self._out_since = np.concatenate([self._out_since, unknown])
        ends = list(itertools.accumulate(map(len, groups), initial=known))
        return [rows[start:end] for start, end in itertools.pairwise(ends)]

    def _forget(self, before_tick: int, held: Column) -> None:
        keep = (self._out_since >= before_tick) | (self._in_view_since != _NOT_SINCE)
        keep[held] = True
        if not keep.all():
            self._ids, self._out_since = self._ids[keep], self._out_since[keep]
            self._in_view_since = self._in_view_since[keep]


class Ages:
    """Update ages: each record that fell due in the view, until the client had it or a newer one.

    The server's list of due records is the starting point, so one that never arrives still counts.
    """

    def __init__(self) -> None:
        self._pending = records(0, DUE)  # due_s is on our own clock
        self._events = records(0, EVENT)

    @property
    def is_settled(self) -> bool:
        return not len(self._pending)

    def expect(self, due: Records, to_our_clock_s: float) -> None:
        first = len(self._pending)
        self._pending = _joined(self._pending, due)
        self._pending["due_s"][first:] += to_our_clock_s

    def settle(self, events: Records, listed_version: int, findings: Findings) -> None:
        """Match the client's log. Records up to `listed_version` have all been expected by now."""
        events, pending = _joined(self._events, events), self._pending
        applied_s = np.full(len(pending), np.inf)
        table, links = _empty_table(len(pending)), np.empty(len(pending), np.int64)
        _find_first_news(pending, events, table, links, applied_s)
        is_applied = applied_s != np.inf
        findings.update_age_ms.record_all((applied_s - pending["due_s"])[is_applied] * 1000)
        self._pending = pending[~is_applied]
        self._events = events[events["version"] > listed_version]

    def close(self, now_s: float, findings: Findings) -> None:
        """Count what has still not arrived at the age that it has reached."""
        findings.update_age_ms.record_all((now_s - self._pending["due_s"]) * 1000)
        self._pending = self._pending[:0]


def warm_up_ledgers() -> None:
    """Compile the kernels now, not in the measured time."""
    _number_ids(np.zeros(0, np.int64), _empty_table(0), np.zeros(0, np.int64))
    Ages().settle(records(0, EVENT), 0, Findings())


def _joined(first: Records, second: Records) -> Records:
    joined: Any = np.concatenate([first.view(np.uint8), second.view(np.uint8)])
    return np.asarray(joined.view(first.dtype))


def _empty_table(items: int) -> Column:
    return np.full(2 << items.bit_length(), _ABSENT, np.int32)


@inline
def _slot_of(table: Column, ids: Column, wanted: int) -> int:
    slot = int64(uint64(wanted) * uint64(0x9E3779B97F4A7C15) >> uint64(32)) & len(table) - 1
    while table[slot] != _ABSENT and ids[table[slot]] != wanted:
        slot = slot + 1 & len(table) - 1
    return slot


@kernel
def _number_ids(ids: Column, table: Column, rows: Column) -> int:
    """Number the distinct ids in order, moving them to the front. Return how many there are."""
    count = 0
    for index in range(len(ids)):
        slot = _slot_of(table, ids, ids[index])
        if table[slot] == _ABSENT:
            table[slot], ids[count] = count, ids[index]
            count += 1
        rows[index] = table[slot]
    return count


@kernel
def _find_first_news(
    pending: Records, events: Records, table: Column, links: Column, applied_s: Column
) -> None:
    ids = pending["id"]
    for row in range(len(pending)):
        slot = _slot_of(table, ids, ids[row])
        links[row], table[slot] = table[slot], row
    for index in range(len(events)):
        event = events[index]
        row = int64(table[_slot_of(table, ids, event.id)])
        while row != _ABSENT:
            if pending[row].version <= event.version and event.code != HIT:
                applied_s[row] = min(applied_s[row], event.time_s)
            row = links[row]
