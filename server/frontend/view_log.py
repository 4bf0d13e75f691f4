"""What audited clients have been sent, which the world sets beside the truth."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish import members
from hordegrid.netcode.replication.publish.cells import SPLIT_AT
from hordegrid.netcode.replication.publish.frame import PublishedFrame
from hordegrid.netcode.replication.publish.record_table import max_changes
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.session.audit_format import DUE, is_sample_tick
from hordegrid.server.frontend.interfaces import Session
from hordegrid.spatial.jit import Column, Records, kernel, records, uint64
from hordegrid.spatial.jit.unchecked import unchecked


class ViewReport(NamedTuple):
    """One client, since its last sample. The arrays are packed, to cross a gateway's link."""

    tick: int
    radius: int  # the least granted: what lies beyond it has not been in view throughout
    subscriptions: bytes  # of SUBSCRIPTION, as they are now
    announced_ids: bytes
    due: bytes  # of DUE, with times counted from tick 0


@dataclass
class _SinceLastSample:
    due: bytearray = field(default_factory=bytearray)
    announced_ids: bytearray = field(default_factory=bytearray)
    radius: int = 1 << 62


class ViewLog:
    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._followed: dict[Session, _SinceLastSample] = {}
        self._rows = -1
        self._list_changes = unchecked(_list_changes)

    def precompile(self, frame: PublishedFrame) -> None:
        self._note_changes(frame, 0, _SinceLastSample())

    def after_tick(
        self, frame: PublishedFrame, tick: int, sessions: list[Session]
    ) -> dict[Session, ViewReport]:
        """Call this on every tick, since a frame's changes are gone by the next."""
        known, sender, reports = self._followed, self._sender, {}
        self._followed = {each: known.get(each) or _SinceLastSample() for each in sessions}
        for session, since in self._followed.items():
            # Just after its send pass, so that a subscription of one broadcast is not missed.
            if sender.is_due(frame, session.slot, tick):
                self._note_changes(frame, session.slot, since)
            if is_sample_tick(tick, session.client_id, frame.geometry.tick_rate):
                radius = min(since.radius, sender.granted_view(session.slot)[2])
                cells = sender.subscriptions_of(session.slot).tobytes()
                reports[session] = ViewReport(
                    tick, radius, cells, bytes(since.announced_ids), bytes(since.due)
                )
                self._followed[session] = _SinceLastSample()
        return reports

    def _note_changes(self, frame: PublishedFrame, slot: int, since: _SinceLastSample) -> None:
        if self._rows != len(frame.records):
            self._rows = rows = len(frame.records)
            self._due = records(rows + 1, DUE)
            self._ids = np.zeros(rows + max_changes(rows), np.int64)
        view, subscriptions = self._sender.granted_view(slot), self._sender.subscriptions_of(slot)
        due, announced = self._list_changes(frame, view, subscriptions, self._due, self._ids)
        since.radius = min(since.radius, view[2])
        since.due += self._due[:due].view(np.uint8).data
        since.announced_ids += self._ids[:announced].view(np.uint8).data


@kernel
def _list_changes(
    frame: PublishedFrame,
    view: tuple[int, int, int],
    subscriptions: Records,
    due: Records,
    announced_ids: Column,
) -> tuple[int, int]:
    """List this broadcast's records in the granted view, and every id that the client was sent."""
    x, y, radius = view
    geometry, version = frame.geometry, frame.version
    # An entity may have left its trajectory on any tick since the last broadcast: take the first.
    due_s = (frame.previous_version * geometry.period_ticks + 1) / geometry.tick_rate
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
