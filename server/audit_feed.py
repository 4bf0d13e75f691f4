"""The server's side of an audit: the truth around some clients, taken from the world itself."""

from dataclasses import dataclass, field

import numpy as np

from hordegrid.netcode.audit_format import DUE, SEEN, Sample, is_sample_tick, ticks_between_samples
from hordegrid.netcode.replication.cells import NONE
from hordegrid.netcode.replication.interest import UNSENT
from hordegrid.netcode.replication.publisher import NEW_RECORD
from hordegrid.netcode.replication.turns import Source
from hordegrid.server.core import ServerCore
from hordegrid.spatial.cursor import within_box, within_radius
from hordegrid.spatial.index import Index
from hordegrid.spatial.jit import Column, Records, int64, kernel, records


@dataclass
class _Since:
    """What has been published for one client since its last sample."""

    due: bytearray = field(default_factory=bytearray)
    visitors: bytearray = field(default_factory=bytearray)


class AuditFeed:
    """Call `after_tick` on every tick: a record's due time is known only as it is published."""

    def __init__(self, core: ServerCore) -> None:
        self._core = core
        self._followed: dict[int, _Since] = {}  # by client id
        self._size = -1
        self._make_room()

    def follow(self, client_ids: list[int]) -> None:
        self._followed = {each: self._followed.get(each) or _Since() for each in client_ids}

    def after_tick(self, epoch_s: float) -> list[Sample]:
        tick, geometry = self._core.world.tick, self._core.broadcaster.geometry
        self._make_room()
        samples = []
        for client_id, since in self._followed.items():
            session = self._core.sessions.by_client_id.get(client_id)
            if not (session and session.is_welcomed):
                continue
            if tick % geometry.period_ticks == 0:
                self._note_changes(session.slot, since, epoch_s)
            if is_sample_tick(tick, client_id, geometry.tick_rate):
                self._note_keyframes(session.slot, since)
                due, visitors = (
                    np.frombuffer(since.due, DUE),
                    np.frombuffer(since.visitors, np.int64),
                )
                samples.append(
                    Sample(client_id, tick, epoch_s, *self._truth(session.slot), visitors, due)
                )
                self._followed[client_id] = _Since()
        return samples

    def warm_up(self) -> None:
        self._note_changes(0, _Since(), 0.0)
        self._note_keyframes(0, _Since())
        self._truth(0)

    def _make_room(self) -> None:
        if self._size != len(self._core.world.entities.id):
            self._size = size = len(self._core.world.entities.id)
            self._found_due, self._found_seen = records(size, DUE), records(size, SEEN)
            self._found_ids = np.zeros(2 * size, np.int64)

    def _note_changes(self, slot: int, since: _Since, epoch_s: float) -> None:
        broadcaster, found = self._core.broadcaster, (self._found_due, self._found_ids)
        watches, tick = broadcaster.watches_of(slot), self._core.world.tick
        due, visitors = _list_changes(
            broadcaster.source, broadcaster.viewers, slot, watches, tick, epoch_s, *found
        )
        since.due += self._found_due[:due].view(np.uint8).data
        since.visitors += self._found_ids[:visitors].view(np.uint8).data

    def _note_keyframes(self, slot: int, since: _Since) -> None:
        broadcaster, geometry = self._core.broadcaster, self._core.broadcaster.geometry
        last_tick = self._core.world.tick - ticks_between_samples(geometry.tick_rate)
        version, watches = last_tick // geometry.period_ticks, broadcaster.watches_of(slot)
        count = _list_keyframed(broadcaster.source, watches, version, self._found_ids)
        since.visitors += self._found_ids[:count].view(np.uint8).data

    def _truth(self, slot: int) -> tuple[Records, Column]:
        broadcaster, index = self._core.broadcaster, self._core.world.grid.index
        in_view = self._found_seen[
            : _list_in_view(index, broadcaster.viewers, slot, self._found_seen)
        ]
        watches, cells = broadcaster.watches_of(slot), broadcaster.source.tree.cells
        in_cells = self._found_ids[: _list_in_cells(index, cells, watches, self._found_ids)]
        return in_view.view(np.uint8).copy().view(SEEN), in_cells.copy()


@kernel
def _list_changes(
    source: Source,
    viewers: Records,
    slot: int,
    watches: Records,
    tick: int,
    epoch_s: float,
    due: Records,
    visitors: Column,
) -> tuple[int, int]:
    """List this broadcast's records in the granted view, and all who changed in a watched cell."""
    viewer, published, geometry = viewers[slot], source.published, source.geometry
    due_count = visitor_count = 0
    for number in range(len(watches)):
        cell = source.tree.cells[watches[number].cell]
        is_dirty = (
            cell.key == watches[number].key
            and cell.changed_version == tick // geometry.period_ticks
        )
        link = int64(cell.first_change if is_dirty else NONE)
        while link != NONE:
            change = published.changes[link]
            record, link = published.records[change.row], int64(change.next)
            visitors[visitor_count] = change.id
            visitor_count += 1
            squared = (record.x - viewer.x) ** 2 + (record.y - viewer.y) ** 2
            if change.code == NEW_RECORD and squared < viewer.granted**2:
                due[due_count].id, due[due_count].version = change.id, record.version
                due[due_count].due_s = epoch_s + (tick - record.waited_ticks) / geometry.tick_rate
                due_count += 1
    return due_count, visitor_count


@kernel
def _list_keyframed(source: Source, watches: Records, since_version: int, found: Column) -> int:
    count = 0
    for number in range(len(watches)):
        watch, cell = watches[number], source.tree.cells[watches[number].cell]
        if (
            cell.key == watch.key
            and watch.state != UNSENT
            and watch.keyframe_version >= since_version
        ):
            row = int64(cell.first_member)
            while row != NONE:
                found[count], row = (
                    source.published.id[row],
                    int64(source.published.records[row].next),
                )
                count += 1
    return count


@kernel
def _list_in_view(index: Index, viewers: Records, slot: int, found: Records) -> int:
    viewer, count = viewers[slot], 0
    if viewer.granted:
        for at in within_radius(index, viewer.x, viewer.y, viewer.granted):
            found[count].id, found[count].x, found[count].y = (
                index.ids[at],
                index.x[at],
                index.y[at],
            )
            count += 1
    return count


@kernel
def _list_in_cells(index: Index, cells: Records, watches: Records, found: Column) -> int:
    count = 0
    for number in range(len(watches)):
        cell = cells[watches[number].cell]
        # A split cell's ground belongs to its quarters, and a merged quarter's to its parent.
        is_leaf = not cell.is_split and (cell.parent < 0 or cells[cell.parent].is_split)
        if is_leaf and cell.key == watches[number].key and watches[number].state != UNSENT:
            last = (1 << int64(cell.shift)) - 1
            for at in within_box(index, cell.x, cell.y, cell.x + last, cell.y + last):
                found[count] = index.ids[at]
                count += 1
    return count
