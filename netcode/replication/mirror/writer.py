"""The world's end of the mirrors.

On each tick a gateway gets the views of its clients that are due, and whatever it lacks of the
cells under those views. It therefore never has to ask for a cell, nor wait for one.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.mirror import cell_packer
from hordegrid.netcode.replication.mirror import format as fmt
from hordegrid.netcode.replication.mirror.cell_packer import (
    CHANGES,
    MEMBERS,
    PackedCells,
    copy_cell,
)
from hordegrid.netcode.replication.publish.cells import NONE, max_cells, root_at
from hordegrid.netcode.replication.publish.frame import PublishedFrame, SenderFeedback
from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.replication.send.clients import is_due
from hordegrid.netcode.replication.send.input_queue import consumed_ticks
from hordegrid.netcode.replication.send.interest import HYSTERESIS, private_cell_of
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire.codec import copy_bytes, write_signed, write_varint
from hordegrid.netcode.replication.wire.grid import MAX_LEVEL, MAX_PRIVATE_CELLS
from hordegrid.spatial.jit import (
    Bytes,
    Column,
    Record,
    Records,
    helper,
    inline,
    int64,
    kernel,
    layout,
    records,
)
from hordegrid.spatial.jit.prefetch import prefetch, prefetch_record
from hordegrid.spatial.jit.unchecked import unchecked

REMOTE_CLIENT = layout(session="i8", slot="i4", protocol="u1", is_active="?")
"""By a gateway's own slot: its session's number, and the slot that it has in the world."""
_SENT_CELL = layout(
    frame_number="i8", key="i8", changed_version="i8", quarters="i4", next_root="i4"
)
_FILL = layout(cells="i8", views="i8", watched="i8")


class SentCells:
    """What one mirror has been sent."""

    def __init__(self, frame: PublishedFrame) -> None:
        self.by_cell = records(max_cells(frame.geometry), _SENT_CELL)
        self.frame_number = 1
        self._version, self._shape = frame.version, frame.fields.shape

    def forget(self) -> None:
        self.frame_number += 2

    def follow(self, frame: PublishedFrame) -> None:
        if frame.fields.shape != self._shape:  # The gateway starts a mirror of the new size.
            self.forget()
        if frame.version != self._version:
            self.frame_number += 1 if frame.previous_version == self._version else 2
        self._version, self._shape = frame.version, frame.fields.shape


class _Output(NamedTuple):
    cells: Bytes
    views: Bytes
    fill: Records
    watched_cells: Column  # by any mirror, in this frame
    is_watched: Column
    stack: Column


class _ClientTables(NamedTuple):
    views: Records
    input_queues: Records
    notices: Bytes


class MirrorWriter:
    """One serves all the mirrors of a publisher. `sender` holds the views, by the world's slots."""

    def __init__(self, frame: PublishedFrame, sender: Sender) -> None:
        self._tables = _ClientTables(sender.views, sender.input_queues, sender.notices)
        self._cell_count = count = max_cells(frame.geometry)
        self._version, self._shape = frame.version, frame.fields.shape
        self._packed = cell_packer.new_packed_cells(frame, count)
        self._out = _Output(
            cells=np.zeros(len(self._packed.data), np.uint8),
            views=np.zeros(MAX_PRIVATE_CELLS * fmt.MAX_VIEW_BYTES, np.uint8),
            fill=records(1, _FILL),
            watched_cells=np.zeros(count, np.int32),
            is_watched=np.zeros(count, np.bool_),
            stack=np.zeros(4 * (MAX_LEVEL + 1), np.int32),
        )
        self._write_due_clients = unchecked(_write_due_clients)

    def write(
        self, frame: PublishedFrame, tick: int, sent: SentCells, clients: Records
    ) -> tuple[memoryview, memoryview]:
        """Return a mirror's cells and views for a tick. They are valid until the next call."""
        self._follow(frame)
        sent.follow(frame)
        out, tables = self._out, self._tables
        cells_bytes, views_bytes = self._write_due_clients(
            frame, self._packed, out, sent.by_cell, sent.frame_number, tables, clients, tick
        )
        return out.cells[:cells_bytes].data, out.views[:views_bytes].data

    def feedback(self, over_budget_cells: Column) -> SenderFeedback:
        watched = self._out.watched_cells[: self._out.fill["watched"].item()]
        return SenderFeedback(self._version, watched, over_budget_cells)

    def _follow(self, frame: PublishedFrame) -> None:
        out = self._out
        if frame.version != self._version:
            self._version = frame.version
            cell_packer.start_frame(self._packed)
            out.is_watched[out.watched_cells[: out.fill["watched"].item()]] = False
            out.fill["watched"] = 0
        if frame.fields.shape != self._shape:
            self._shape = frame.fields.shape
            self._packed = cell_packer.new_packed_cells(frame, self._cell_count)
            self._out = out._replace(cells=np.zeros(len(self._packed.data), np.uint8))


@kernel
def _write_due_clients(
    frame: PublishedFrame,
    packed: PackedCells,
    out: _Output,
    sent: Records,
    frame_number: int,
    tables: _ClientTables,
    clients: Records,
    tick: int,
) -> tuple[int, int]:
    fill, geometry = out.fill[0], frame.geometry
    fill.cells = fill.views = 0
    for own_slot in range(len(clients)):
        if clients[own_slot].is_active and is_due(frame, clients[own_slot], own_slot, tick):
            slot = int64(clients[own_slot].slot)
            prefetch_record(frame.records, int64(max(tables.views[slot].player_row, 0)))
            prefetch(tables.input_queues, slot)
    for own_slot in range(len(clients)):
        client = clients[own_slot]
        if not (client.is_active and is_due(frame, client, own_slot, tick)):
            continue
        view = tables.views[client.slot]
        reach = view.radius + HYSTERESIS
        low = root_at(geometry, view.x - reach, view.y - reach)
        high = root_at(geometry, view.x + reach, view.y + reach)
        for row_start in range(low, high + 1, geometry.columns):
            for root in range(row_start, row_start + (high - low) % geometry.columns + 1):
                if sent[root].frame_number != frame_number:
                    _write_trees(frame, packed, out, sent, frame_number, root)
        # These two may lie anywhere.
        own_root, private = _root_of_player(frame, view), private_cell_of(frame, view)
        for root in (own_root, private):
            if root != NONE and sent[root].frame_number != frame_number:
                _write_trees(frame, packed, out, sent, frame_number, root)
        at = write_varint(out.views, write_varint(out.views, fill.views, own_slot), client.session)
        fill.views = _write_view(tables, int64(client.slot), own_root, private, out.views, at)
    return fill.cells, fill.views


@inline
def _root_of_player(frame: PublishedFrame, view: Record) -> int:
    if view.player_row == NONE or frame.records[view.player_row].id == NO_ENTITY:
        return int64(NONE)
    record = frame.records[view.player_row]
    return root_at(frame.geometry, record.x, record.y)


@inline
def _write_view(
    tables: _ClientTables, slot: int, own_root: int, private: int, data: Bytes, at: int
) -> int:
    view = tables.views[slot]
    at = write_signed(data, write_signed(data, at, int64(view.x)), int64(view.y))
    at = write_varint(data, write_varint(data, at, int64(view.radius)), view.speed)
    at = write_varint(data, at, consumed_ticks(tables.input_queues[slot]))
    flags = fmt.IS_WAITING * view.is_waiting | fmt.WAITS_FOR_TERRAIN * view.waits_for_terrain
    data[at], at = flags | fmt.HAS_PLAYER_RECORD * (own_root != NONE), at + 1
    for value in (view.player_row, view.team_audience, view.private_cell):
        at = write_signed(data, at, int64(value))
    at = write_varint(data, write_signed(data, at, private), int64(view.notice_bytes))
    return copy_bytes(data, at, tables.notices[slot, : view.notice_bytes])


@helper
def _write_trees(
    frame: PublishedFrame,
    packed: PackedCells,
    out: _Output,
    sent: Records,
    frame_number: int,
    root: int,
) -> None:
    """Bring a root up to date, with its quarters and the teams' cells over the same ground."""
    while root != NONE:
        out.stack[0], depth = root, 1
        while depth:
            depth -= 1
            index = int64(out.stack[depth])
            _write_cell(frame, packed, out, sent[index], frame_number, index)
            quarters = frame.cells[index].quarters
            for quarter in range(4 * (quarters != NONE)):
                out.stack[depth], depth = quarters + quarter, depth + 1
        root = int64(frame.cells[root].next_root)


@inline
def _write_cell(
    frame: PublishedFrame,
    packed: PackedCells,
    out: _Output,
    sent: Record,
    frame_number: int,
    index: int,
) -> None:
    cell, fill = frame.cells[index], out.fill[0]
    is_unlisted = cell.changed_version == frame.version and cell.delta.version != frame.version
    is_held = sent.frame_number == frame_number - 1 and sent.key == cell.key and not is_unlisted
    is_linked = (sent.quarters, sent.next_root) == (cell.quarters, cell.next_root)
    if not (is_held and is_linked and sent.changed_version == cell.changed_version):
        fill.cells += copy_cell(frame, packed, index, int64(CHANGES), out.cells[fill.cells :])
    if not is_held:
        fill.cells += copy_cell(frame, packed, index, int64(MEMBERS), out.cells[fill.cells :])
    sent.frame_number, sent.key, sent.changed_version = frame_number, cell.key, cell.changed_version
    sent.quarters, sent.next_root = cell.quarters, cell.next_root
    if not out.is_watched[index]:
        out.is_watched[index], out.watched_cells[fill.watched] = True, index
        fill.watched += 1
