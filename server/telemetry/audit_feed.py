"""The server's side of an audit: samples of the true world around some of its clients."""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.cells import (
    NONE,
    max_cells,
    quarter_at,
    root_at,
    root_of_audience,
)
from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY, WorldColumns
from hordegrid.netcode.replication.send.clients import EVERY_TEAM
from hordegrid.netcode.replication.send.interest import HYSTERESIS, SUBSCRIPTION, UNSENT
from hordegrid.netcode.replication.wire.grid import PRIVATE, PUBLIC
from hordegrid.netcode.session.audit_format import DUE, SEEN, Sample, is_sample_tick
from hordegrid.server.frontend.interfaces import Session
from hordegrid.server.frontend.view_log import ViewLog, ViewReport
from hordegrid.server.net.core import ServerCore
from hordegrid.server.state.entities import ROW_MASK
from hordegrid.spatial.jit import (
    Column,
    Record,
    Records,
    inline,
    int32,
    int64,
    kernel,
    layout,
    records,
    uint64,
)
from hordegrid.spatial.jit.arrays import copy_of
from hordegrid.spatial.jit.unchecked import unchecked

_BATCH_ROWS = 128


_NEARBY = layout(id="i8", x="i4", y="i4", secret_audience="i4")
"""An entity that a client may know of. Its audience is PUBLIC, unless it is an ally."""


class _Truth(NamedTuple):
    """The world around one client at one tick."""

    x: int
    y: int
    nearby: Records
    tracked: Column


class AuditFeed:
    """Call `after_tick` on every tick. A gateway reports a little later, so the truth is kept."""

    def __init__(self, core: ServerCore) -> None:
        self._core, self._sim = core, core.sim
        self._client_ids: list[int] = []
        self._log = ViewLog(core.sender)
        self._truths: dict[tuple[int, Session], _Truth] = {}  # by tick and session, oldest first
        self._spans_tick, self._spans = -1, np.zeros((0, 2), np.int32)
        self._rows = np.zeros(0, np.int64)
        self._find_spans = unchecked(_find_spans)
        self._list_nearby = unchecked(_list_nearby)
        self._list_entities = unchecked(_list_entities)
        self._is_subscribed = np.zeros(max_cells(core.publisher.geometry), np.bool_)

    def precompile(self) -> None:
        self._log.precompile(self._core.publisher.frame)
        self._sample(0, self._truth_around(0), ViewReport(0, 0, b"", b"", b""), 0.0)

    def follow(self, client_ids: list[int]) -> None:
        self._client_ids = client_ids
        self._core.gateways.audit(self._sessions())

    def after_tick(self, epoch_s: float) -> list[Sample]:
        core, tick, sessions = self._core, self._sim.tick, self._sessions()
        tick_rate, truths = core.publisher.geometry.tick_rate, self._truths
        for session in sessions:
            if is_sample_tick(tick, session.client_id, tick_rate):
                truths[tick, session] = self._truth_around(session.slot)
        while truths and (oldest := next(iter(truths)))[0] < tick - tick_rate:
            del truths[oldest]
        own = [session for session in sessions if session.host is core.sessions]
        reports = self._log.after_tick(core.publisher.frame, tick, own).items()
        return [
            self._sample(session.client_id, truth, report, epoch_s)
            for session, report in (*core.gateways.view_reports, *reports)
            if (truth := truths.pop((report.tick, session), None))
        ]

    def _sessions(self) -> list[Session]:
        found = map(self._core.admission.by_client_id.get, self._client_ids)
        return [session for session in found if session and session.is_welcomed]

    def _truth_around(self, slot: int) -> _Truth:
        entities = self._sim.entities
        if len(self._rows) != len(entities.id) + 1:
            self._rows = np.zeros(len(entities.id) + 1, np.int64)
            self._nearby = records(len(self._rows), _NEARBY)
            self._spans = np.zeros((-(-len(entities.id) // _BATCH_ROWS), 2), np.int32)
            self._spans_tick = -1
        if self._spans_tick != self._sim.tick:
            self._spans_tick = self._sim.tick
            self._find_spans(entities.y, self._spans)
        x, y, radius, *_ = self._core.sender.views[slot].item()
        # Its cells reach a cell's width past its view, and it has moved since they were chosen.
        reach = radius + 2 * HYSTERESIS + (1 << self._core.publisher.geometry.root_shift)
        box = x - reach, y - reach, x + reach, y + reach
        team_audience, tracked = self._secrets_of(slot)
        count = self._list_nearby(
            entities.replicated,
            entities.traits,
            self._spans,
            box,
            team_audience,
            self._rows,
            self._nearby,
        )
        return _Truth(x, y, copy_of(self._nearby[:count]), tracked)

    def _sample(self, client_id: int, truth: _Truth, report: ViewReport, epoch_s: float) -> Sample:
        seen, ids = records(len(truth.nearby), SEEN), np.empty(len(truth.nearby), np.int64)
        in_view, in_cells = self._list_entities(
            self._core.publisher.frame,
            truth.nearby,
            (truth.x, truth.y, report.radius),
            np.frombuffer(report.subscriptions, SUBSCRIPTION),
            self._is_subscribed,
            seen,
            ids,
        )
        due = np.frombuffer(bytearray(report.due), DUE)
        due["due_s"] += epoch_s
        held = np.append(ids[:in_cells], truth.tracked)
        announced = np.frombuffer(report.announced_ids, np.int64)
        return Sample(client_id, report.tick, epoch_s, seen[:in_view], held, announced, due)

    def _secrets_of(self, slot: int) -> tuple[int, Column]:
        """Return whose hidden entities a client may see, and what it may hold at any distance."""
        team_audience, player_slot = self._core.admission.eyes.table[slot].item()
        if player_slot == NONE or self._sim.protocol.version < 2:
            return team_audience, np.zeros(0, np.int64)
        player, traits = self._sim.roster.by_slot[player_slot], self._sim.entities.traits
        team, ids = int(traits["team"][player.id & ROW_MASK]), np.append(player.tracked, player.id)
        ids = ids[self._sim.population.contains(ids)]
        theirs = traits[ids & ROW_MASK]
        return 1 + team, ids[~theirs["is_hidden"] | (theirs["team"] == team)]


@kernel
def _list_nearby(
    world: WorldColumns,
    traits: Records,
    spans: Column,
    box: tuple[int, int, int, int],
    team_audience: int,
    rows: Column,
    nearby: Records,
) -> int:
    """List what a client may see in a box, from the world's columns and no index."""
    count = 0
    for index in range(_list_rows_in_box(world, spans, box, rows)):
        row, entity = uint64(rows[index]), nearby[uint64(count)]
        own_audience = 1 + int64(traits[row].team)
        is_allied = team_audience in (int64(EVERY_TEAM), own_audience)
        entity.id, entity.x, entity.y = world.id[row], world.x[row], world.y[row]
        entity.secret_audience = own_audience if is_allied else PUBLIC
        count += entity.id != NO_ENTITY and (is_allied or not traits[row].is_hidden)
    return count


@kernel
def _list_entities(
    frame: PublishedFrame,
    nearby: Records,
    view: tuple[int, int, int],
    subscriptions: Records,
    is_subscribed: Column,
    in_view: Records,
    in_cells: Column,
) -> tuple[int, int]:
    """List who is in the view, and who is in the client's cells."""
    x, y, radius = view
    _mark_subscribed(frame, subscriptions, is_subscribed, True)
    view_count = cells_count = 0
    for index in range(len(nearby)):
        entity, seen = nearby[index], in_view[view_count]
        seen.id, seen.x, seen.y = entity.id, entity.x, entity.y
        in_cells[cells_count], audience = entity.id, int64(entity.secret_audience)
        view_count += (seen.x - x) ** 2 + (seen.y - y) ** 2 < radius**2
        cells_count += _is_in_cells(frame, is_subscribed, entity, int64(PUBLIC)) or (
            audience != PUBLIC and _is_in_cells(frame, is_subscribed, entity, audience)
        )
    _mark_subscribed(frame, subscriptions, is_subscribed, False)
    return view_count, cells_count


@inline
def _mark_subscribed(
    frame: PublishedFrame, subscriptions: Records, is_subscribed: Column, mark: bool
) -> None:
    for number in range(len(subscriptions)):
        subscription = subscriptions[number]
        if 0 <= subscription.cell < len(frame.cells):
            cell = frame.cells[subscription.cell]
            is_leaf = not cell.is_split and cell.audience != PRIVATE
            is_held = cell.key == subscription.key and subscription.state != UNSENT
            is_subscribed[subscription.cell] = mark and is_leaf and is_held


@kernel
def _find_spans(ys: Column, spans: Column) -> None:
    """Note the least and the greatest y of each batch of rows."""
    for batch in range(len(spans)):
        own = ys[batch * _BATCH_ROWS : (batch + 1) * _BATCH_ROWS]
        top = bottom = own[0]
        for at in range(len(own)):
            top, bottom = min(top, own[at]), max(bottom, own[at])
        spans[batch, 0], spans[batch, 1] = top, bottom


@inline
def _list_rows_in_box(
    world: WorldColumns, spans: Column, box: tuple[int, int, int, int], rows: Column
) -> int:
    """Neighbours lie side by side, so most batches are ruled out without a look at any row."""
    count, (_, top, _, bottom) = 0, box
    for batch in range(len(spans)):
        if spans[batch, 0] > bottom or spans[batch, 1] < top:
            continue
        start = batch * _BATCH_ROWS
        xs, ys = world.x[start : start + _BATCH_ROWS], world.y[start : start + _BATCH_ROWS]
        is_any_inside = False
        for at in range(len(xs)):
            is_any_inside |= _is_inside(box, xs[at], ys[at])
        for at in range(len(xs) if is_any_inside else 0):
            rows[uint64(count)] = start + at
            count += _is_inside(box, xs[at], ys[at])
    return count


@inline
def _is_inside(box: tuple[int, int, int, int], x: int, y: int) -> bool:
    left, top, right, bottom = int32(box[0]), int32(box[1]), int32(box[2]), int32(box[3])
    return (left <= x) & (x <= right) & (top <= y) & (y <= bottom)


@inline
def _is_in_cells(frame: PublishedFrame, is_subscribed: Column, seen: Record, audience: int) -> bool:
    index = root_of_audience(frame.cells, root_at(frame.geometry, seen.x, seen.y), audience)
    while index != NONE and frame.cells[index].is_split:
        index = quarter_at(frame.cells[index], seen.x, seen.y)
    return bool(index != NONE and is_subscribed[index])
