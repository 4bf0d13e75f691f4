"""The engine's state: one row for each entity, in columns that are allocated ahead.

An id is `generation << ROW_BITS | row`. Only the server knows that: to others, ids are opaque.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import (
    HIT,
    NO_ENTITY,
    WorldColumns,
    chunk_count,
)
from hordegrid.netcode.replication.wire.fields import Field, id_fields
from hordegrid.netcode.replication.wire.movement import STATUS
from hordegrid.spatial.jit import Column, Records, inline, layout, records, uint64
from hordegrid.spatial.jit.arrays import copy_into

ROW_BITS = 24
ROW_MASK = (1 << ROW_BITS) - 1
MAX_ROWS = ROW_MASK
NO_ROW = -1

# Rows of `fields`, in the order of the standard field table
KIND = 0
HEALTH = 1
# Kinds that are not monsters
PLAYER_KIND = -1
EMPTY_KIND = -2

MAX_HITS_PER_TICK = 1 << 17
"""Further hits in one tick do their damage, but are not listed."""

REMOVAL = layout(
    id="i8", killer="i8", row="i4", reason="i4", kind="i4", x="i4", y="i4", team="u1", is_hidden="?"
)
"""A death or a despawn."""
ATTRITION = -2
"""The `killer` in a pending removal that has nothing to do with health."""
TRAITS = layout(
    team="u1",
    facing="u1",  # in 256ths of a circle. While it moves it faces that way instead...
    holds_facing="?",  # ...unless it is attacking or being pushed
    is_hidden="?",
    has_been_hidden="?",  # of any entity that has had the row
    is_untargetable="?",
    has_status="?",
    is_stunned="?",
)
COUNTS = layout(
    tick="i8",
    rows="i8",  # no row from here on has ever been used
    reserved_rows="i8",  # or reserved for an entity that has yet to spawn
    monsters="i8",  # that can be targeted
    monster_kinds="i8",  # the projectiles' kinds follow theirs
    # The lengths of the lists in `Entities`
    free_rows="i8",
    pending_removals="i8",
    hits="i8",
)


class Entities(NamedTuple):
    id: Column
    x: Column
    y: Column
    vx: Column  # units per tick
    vy: Column
    fields: Column  # [field, row]. A float field has its bits here, and an id field nothing.
    id_fields: Column  # [id field, row]
    traits: Records
    statuses: Records  # all in the past, unless `traits.has_status`
    max_health: Column  # of players
    past_x: Column  # [frame, row], for lag compensation
    past_y: Column
    next_id: Column  # the id of the next entity to use the row
    is_pending_removal: Column
    changed_ticks: Column  # by chunk: see change_ticks.py
    edited_ticks: Column
    # Lists, with their lengths in `counts`
    free_rows: Column
    pending_removals: Records  # applied at the end of this tick
    hits: Records  # this tick's
    counts: Records

    @property
    def replicated(self) -> WorldColumns:
        ticks = self.changed_ticks, self.edited_ticks
        return WorldColumns(self.id, self.x, self.y, self.vx, self.vy, self.fields, *ticks)


def new_entities(
    capacity: int, fields: Sequence[Field], frames: int, old: Entities | None = None
) -> Entities:
    """Return room for `capacity` entities that holds all that `old` did."""
    new = Entities(
        id=np.full(capacity, NO_ENTITY, np.int64),
        x=np.zeros(capacity, np.int32),
        y=np.zeros(capacity, np.int32),
        vx=np.zeros(capacity, np.int16),
        vy=np.zeros(capacity, np.int16),
        fields=np.zeros((len(fields), capacity), np.int32),
        id_fields=np.zeros((len(id_fields(fields)), capacity), np.int64),
        traits=records(capacity, TRAITS),
        statuses=records(capacity, STATUS),
        max_health=np.zeros(capacity, np.int32),
        past_x=np.zeros((frames, capacity), np.int32),
        past_y=np.zeros((frames, capacity), np.int32),
        next_id=np.zeros(capacity, np.int64),
        is_pending_removal=np.zeros(capacity, np.bool_),
        changed_ticks=np.zeros(chunk_count(capacity), np.int64),
        edited_ticks=np.zeros(chunk_count(capacity), np.int64),
        free_rows=np.zeros(capacity, np.int32),
        pending_removals=records(capacity, REMOVAL),
        hits=records(MAX_HITS_PER_TICK, HIT),
        counts=records(1, COUNTS),
    )
    new.fields[KIND] = EMPTY_KIND
    if old is not None:
        for target, source in zip(new, old, strict=True):
            copy_into(target, source)
    return new


def field_column(entities: Entities, fields: Sequence[Field], number: int) -> Column:
    """Return a field's values by row, in the type that it holds."""
    if fields[number].holds == "id":
        return np.asarray(entities.id_fields[len(id_fields(fields[:number]))])
    column: Column = entities.fields[number]
    return column.view(np.float32) if fields[number].holds == "float" else column


@inline
def row_of(entity: int) -> int:
    return entity & ROW_MASK


@inline
def is_alive(entities: Entities, entity: int) -> bool:
    row = row_of(entity)
    return bool(entity >= 0 and row < len(entities.id) and entities.id[row] == entity)


@inline
def is_monster(entities: Entities, row: int) -> bool:
    """A prop counts as one, and a projectile does not."""
    return bool(uint64(entities.fields[KIND, row]) < uint64(entities.counts[0].monster_kinds))


@inline
def faces_velocity(entities: Entities, row: int) -> bool:
    """If not, it faces `traits.facing`."""
    is_moving = (entities.vx[row] | entities.vy[row]) != 0
    return bool(is_moving & ~entities.traits[row].holds_facing)


@inline
def queue_removal(entities: Entities, row: int, reason: int, killer: int) -> None:
    """Have an entity removed at the end of the tick. The first reason given is the one kept."""
    if not entities.is_pending_removal[row]:
        entities.is_pending_removal[row] = True
        removal = entities.pending_removals[entities.counts[0].pending_removals]
        removal.id, removal.row = entities.id[row], row
        removal.reason, removal.killer = reason, killer
        entities.counts[0].pending_removals += 1
