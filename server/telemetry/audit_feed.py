"""The server's side of an audit: samples of the true world around some of its clients."""

from dataclasses import dataclass, field

import numpy as np

from hordegrid.netcode.replication.publish import members
from hordegrid.netcode.replication.publish.cells import (
    NONE,
    SPLIT_AT,
    max_cells,
    quarter_at,
    root_at,
    root_of_audience,
)
from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.netcode.replication.publish.record_table import max_changes
from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY, WorldColumns
from hordegrid.netcode.replication.send.clients import EVERY_TEAM
from hordegrid.netcode.replication.send.interest import UNSENT
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import PRIVATE, PUBLIC
from hordegrid.netcode.session.audit_format import DUE, SEEN, Sample, is_sample_tick
from hordegrid.server.net.sessions import Sessions
from hordegrid.server.simulation import Simulation
from hordegrid.server.state.entities import ROW_MASK
from hordegrid.spatial.jit import (
    Column,
    Record,
    Records,
    inline,
    int32,
    int64,
    kernel,
    records,
    uint64,
)
from hordegrid.spatial.jit.arrays import copy_of
from hordegrid.spatial.jit.unchecked import unchecked

_BATCH_ROWS = 128


@dataclass
class _SinceLastSample:
    """What has been published for one client since its last sample."""

    due: bytearray = field(default_factory=bytearray)
    announced_ids: bytearray = field(default_factory=bytearray)
    radius: int = 1 << 62
    """The least granted meanwhile: what lies beyond it has not been in view throughout."""


class AuditFeed:
    """Call `after_tick` on every tick: a broadcast's changes are gone by the next."""

    def __init__(
        self, sim: Simulation, sessions: Sessions, publisher: Publisher, sender: Sender
    ) -> None:
        self._sim = sim
        self._sessions = sessions
        self._publisher = publisher
        self._sender = sender
        self._followed: dict[int, _SinceLastSample] = {}  # by client id
        self._size, self._spans = -1, np.zeros((0, 2), np.int32)
        self._list_changes = unchecked(_list_changes)
        self._find_spans = unchecked(_find_spans)
        self._list_entities = unchecked(_list_entities)
        self._is_subscribed = np.zeros(max_cells(publisher.geometry), np.bool_)
        self._make_room()

    def precompile(self) -> None:
        self._note_changes(0, _SinceLastSample(), 0.0)
        self._find_spans(self._sim.entities.y, self._spans)
        self._entities_around(0, 0)

    def follow(self, client_ids: list[int]) -> None:
        followed = self._followed
        self._followed = {each: followed.get(each) or _SinceLastSample() for each in client_ids}

    def after_tick(self, epoch_s: float) -> list[Sample]:
        tick, geometry = self._sim.tick, self._publisher.geometry
        self._make_room()
        samples: list[Sample] = []
        for client_id, since in self._followed.items():
            session = self._sessions.by_client_id.get(client_id)
            if not (session and session.is_welcomed):
                continue
            # Just after its send pass, so that a subscription of one broadcast is not missed.
            if self._sender.is_due(self._publisher.frame, session.slot, tick):
                self._note_changes(session.slot, since, epoch_s)
            if is_sample_tick(tick, client_id, geometry.tick_rate):
                if not samples:
                    self._find_spans(self._sim.entities.y, self._spans)
                in_view, in_cells = self._entities_around(session.slot, since.radius)
                announced = np.frombuffer(since.announced_ids, np.int64)
                due = np.frombuffer(since.due, DUE)
                samples.append(Sample(client_id, tick, epoch_s, in_view, in_cells, announced, due))
                self._followed[client_id] = _SinceLastSample()
        return samples

    def _make_room(self) -> None:
        size = max(len(self._sim.entities.id), len(self._publisher.frame.records))
        batches = -(-len(self._sim.entities.id) // _BATCH_ROWS)
        if self._size != size or len(self._spans) != batches:
            self._spans = np.zeros((batches, 2), np.int32)
            self._size = size
            self._found_due = records(size + 1, DUE)
            self._found_seen = records(size, SEEN)
            self._found_ids = np.zeros(size + max_changes(size), np.int64)

    def _note_changes(self, slot: int, since: _SinceLastSample, epoch_s: float) -> None:
        client = self._sender.figures_of(slot)
        due, announced = self._list_changes(
            self._publisher.frame,
            (client.x, client.y, client.granted_radius),
            self._sender.subscriptions_of(slot),
            float(epoch_s),
            self._found_due,
            self._found_ids,
        )
        since.radius = min(since.radius, client.granted_radius)
        since.due += self._found_due[:due].view(np.uint8).data
        since.announced_ids += self._found_ids[:announced].view(np.uint8).data

    def _entities_around(self, slot: int, max_radius: int) -> tuple[Records, Column]:
        client = self._sender.figures_of(slot)
        team_audience, tracked = self._secrets_of(slot)
        in_view, in_cells = self._list_entities(
            self._publisher.frame,
            self._sim.entities.replicated,
            self._spans,
            self._sim.entities.traits,
            team_audience,
            (client.x, client.y, min(client.granted_radius, max_radius)),
            self._sender.subscriptions_of(slot),
            self._is_subscribed,
            self._found_seen,
            self._found_ids,
        )
        return copy_of(self._found_seen[:in_view]), np.append(self._found_ids[:in_cells], tracked)

    def _secrets_of(self, slot: int) -> tuple[int, Column]:
        """Return whose hidden entities a client may see, and what it may hold at any distance."""
        team_audience, player_slot = self._sessions.eyes.table[slot].item()
        if player_slot == NONE or self._sim.protocol.version < 2:
            return team_audience, np.zeros(0, np.int64)
        player, traits = self._sim.roster.by_slot[player_slot], self._sim.entities.traits
        team, ids = int(traits["team"][player.id & ROW_MASK]), np.append(player.tracked, player.id)
        ids = ids[self._sim.population.contains(ids)]
        theirs = traits[ids & ROW_MASK]
        return 1 + team, ids[~theirs["is_hidden"] | (theirs["team"] == team)]


@kernel
def _list_changes(
    frame: PublishedFrame,
    view: tuple[int, int, int],
    subscriptions: Records,
    epoch_s: float,
    due: Records,
    announced_ids: Column,
) -> tuple[int, int]:
    """List this broadcast's records in the granted view, and every id that the client was sent."""
    x, y, radius = view
    geometry, version = frame.geometry, frame.version
    # An entity may have left its trajectory on any tick since the last broadcast: take the first.
    due_s = epoch_s + (frame.previous_version * geometry.period_ticks + 1) / geometry.tick_rate
    due_count = count = 0
    for number in range(len(subscriptions)):
        subscription = subscriptions[number]
        cell = frame.cells[subscription.cell]
        for at in range(cell.delta.count if cell.delta.version == version else 0):
            change, entry = frame.changes[cell.delta.first + at], due[uint64(due_count)]
            announced_ids[uint64(count)] = change.id
            count += change.code != codec.HIT and change.code != codec.EMITTED
            if change.code == codec.RECORD:
                record = frame.records[uint64(change.row)]
                entry.id, entry.version, entry.due_s = change.id, version, due_s
                due_count += (record.x - x) ** 2 + (record.y - y) ** 2 < radius**2
        rows = announced_ids[count:]
        # A partial keyframe may list any member. A pile has too many to report on every broadcast.
        is_partial = subscription.is_partial and cell.members < SPLIT_AT
        if subscription.keyframe_version == version or is_partial:
            for at in range(members.list_rows(frame.member_lists, cell, rows)):
                rows[at] = frame.records[rows[at]].id
                count += 1
    return due_count, count


@kernel
def _list_entities(
    frame: PublishedFrame,
    world: WorldColumns,
    spans: Column,
    traits: Records,
    team_audience: int,
    view: tuple[int, int, int],
    subscriptions: Records,
    is_subscribed: Column,
    in_view: Records,
    in_cells: Column,
) -> tuple[int, int]:
    """List who is in the view and in the client's cells, from the world's columns and no index."""
    x, y, radius = view
    left, top, right, bottom = x - radius, y - radius, x + radius, y + radius
    for number in range(len(subscriptions)):
        subscription = subscriptions[number]
        cell = frame.cells[subscription.cell]
        is_leaf = not cell.is_split and cell.audience != PRIVATE
        if cell.key == subscription.key and subscription.state != UNSENT and is_leaf:
            is_subscribed[subscription.cell] = True
            side = 1 << int64(cell.shift)
            left, right = min(left, cell.x), max(right, cell.x + side)
            top, bottom = min(top, cell.y), max(bottom, cell.y + side)

    view_count = cells_count = 0
    for index in range(_list_rows_in_box(world, spans, (left, top, right, bottom), in_cells)):
        row, seen = uint64(in_cells[index]), in_view[view_count]
        seen.id, seen.x, seen.y = world.id[row], world.x[row], world.y[row]
        own_audience = 1 + int64(traits[row].team)
        is_allied = team_audience in (int64(EVERY_TEAM), own_audience)
        if seen.id == NO_ENTITY or (traits[row].is_hidden and not is_allied):
            continue
        in_cells[cells_count] = seen.id
        view_count += (seen.x - x) ** 2 + (seen.y - y) ** 2 < radius**2
        cells_count += _is_in_cells(frame, is_subscribed, seen, int64(PUBLIC)) or (
            is_allied and _is_in_cells(frame, is_subscribed, seen, own_audience)
        )
    for number in range(len(subscriptions)):
        is_subscribed[subscriptions[number].cell] = False
    return view_count, cells_count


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
