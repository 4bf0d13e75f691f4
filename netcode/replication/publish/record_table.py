"""The publisher's state: each entity's record, and what the latest broadcast changed."""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish import members
from hordegrid.netcode.replication.publish.cells import Tree
from hordegrid.netcode.replication.publish.world_columns import EMITTED, HIT, NO_ENTITY, chunk_count
from hordegrid.netcode.replication.wire.grid import Geometry
from hordegrid.spatial.jit import Column, Records, layout, records
from hordegrid.spatial.jit.arrays import copy_into

# All that an encoder needs lies here, in one place.
RECORD = layout(
    id="i8",
    version="i8",
    x="i4",
    y="i4",
    vx="i2",
    vy="i2",
    has_fields="?",
    removal_reason="u1",  # why the entity left the world, once it has
    cell="i4",
    member_index="i4",  # see members.py
    hash="u4",
)
RENEWAL = layout(
    old_id="i8",
    id="i8",
    row="i4",
    old_cell="i4",
    old_hash="u4",
    hash="u4",
    removal_reason="u1",
    has_fields="?",
    is_same="?",  # entity, for the same audience
    stays="?",  # in its cell
)
"""A row whose record has been renewed, and whose cells have yet to be told."""
CHANGE = layout(id="i8", row="i4", code="i4")
"""An entry of a delta, with one of codec's codes. A hit's or emitted event's `row` is its index."""
MAX_HITS, MAX_EMITTED = 1 << 16, 1 << 14
"""In one broadcast. Any more are not sent."""
_COUNTS = layout(
    version="i8",
    previous_version="i8",
    queued_hits="i8",
    queued_emitted="i8",
    hits="i8",
    changes="i8",
    deltas="i8",
)


class RecordTable(NamedTuple):
    """By row. What every broadcast scans lies in columns; the rest is in `records`."""

    id: Column
    x_at_zero: Column  # the trajectory traced back to tick 0, modulo 2**32
    y_at_zero: Column
    vx: Column
    vy: Column
    cell_x: Column
    cell_y: Column
    cell_shift: Column  # 0 if the row has no record
    audience: Column
    fields: Column
    is_due: Column  # as bits
    is_dormant: Column  # by chunk: all its records stand still, and were right at the last scan
    records: Records
    renewals: Records  # each thread's start at its first row
    defaults: Column


class CellChanges(NamedTuple):
    member_lists: Column  # see members.py
    listed_rows: Column  # of one cell
    queued_hits: Records  # since the last broadcast
    queued_emitted: Records
    # This broadcast's
    hits: Records
    emitted: Records
    unsorted: Records  # of CHANGE
    unsorted_cells: Column
    by_cell: Records  # of CHANGE
    delta_cells: Column  # the cells that have any
    counts: Records


class PublisherState(NamedTuple):
    geometry: Geometry
    tree: Tree
    table: RecordTable
    changes: CellChanges


def max_changes(rows: int) -> int:
    """A row gives a removal and a record at most."""
    return 2 * rows + MAX_HITS + MAX_EMITTED


def new_record_table(rows: int, defaults: Column, old: RecordTable | None = None) -> RecordTable:
    """Return a table of `rows` rows that holds all that `old` did."""
    new = RecordTable(
        id=np.full(rows, NO_ENTITY, np.int64),
        x_at_zero=np.zeros(rows, np.int32),
        y_at_zero=np.zeros(rows, np.int32),
        vx=np.zeros(rows, np.int16),
        vy=np.zeros(rows, np.int16),
        cell_x=np.zeros(rows, np.int32),
        cell_y=np.zeros(rows, np.int32),
        cell_shift=np.zeros(rows, np.uint8),
        audience=np.zeros(rows, np.int32),
        fields=np.zeros((len(defaults), rows), np.int32),
        is_due=np.zeros(rows, np.uint8),
        is_dormant=np.zeros(chunk_count(rows), np.bool_),
        records=records(rows, RECORD),
        renewals=records(rows, RENEWAL),
        defaults=defaults.copy(),
    )
    new.records["id"] = NO_ENTITY
    if old is not None:
        new.fields[len(old.fields) :] = defaults[len(old.fields) :, None]
        for target, column in zip(new, old._replace(renewals=old.renewals[:0]), strict=True):
            copy_into(target[: len(column)], column)
    return new


def new_cell_changes(rows: int, cell_count: int, old: CellChanges | None = None) -> CellChanges:
    """Pages cost nothing until they are written, so only what `old` still needs is copied."""
    new = CellChanges(
        member_lists=members.new_member_lists(rows, cell_count),
        listed_rows=np.zeros(rows, np.int32),
        queued_hits=records(MAX_HITS, HIT),
        queued_emitted=records(MAX_EMITTED, EMITTED),
        hits=records(MAX_HITS, HIT),
        emitted=records(MAX_EMITTED, EMITTED),
        unsorted=records(max_changes(rows), CHANGE),
        unsorted_cells=np.zeros(max_changes(rows), np.int32),
        by_cell=records(max_changes(rows), CHANGE),
        delta_cells=np.zeros(cell_count, np.int32),
        counts=records(1, _COUNTS),
    )
    if old is None:
        return new
    copy_into(new.member_lists, old.member_lists)
    copy_into(new.by_cell, old.by_cell[: old.counts["changes"].item()])
    kept = "queued_hits", "queued_emitted", "hits", "emitted", "counts"
    return new._replace(**{name: getattr(old, name) for name in kept})
