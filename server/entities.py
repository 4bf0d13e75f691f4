"""The world's state: columns by row, and the one point in a tick where rows change hands.

An id is `generation << ROW_BITS | row`. That is this folder's secret: outside it ids are opaque.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication import wire
from hordegrid.netcode.replication.publisher import NO_ENTITY, Truth, copy_into
from hordegrid.spatial.jit import Column, Records, inline, int64, layout, records

ROW_BITS = 24
MAX_ROWS = 1 << ROW_BITS
ROW_MASK = MAX_ROWS - 1
ID_MASK = wire.MAX_ID

# Rows of `fields`, in the order of the standard field table
KIND = 0
HEALTH = 1
PLAYER_KIND = -1

MIND = layout(
    target="i8",  # the player it is after, or NO_ENTITY
    sighted="i8",  # the nearest player in sight since its last decision
    turn_tick="i8",
    sighted_distance_squared="f4",
    home_x="i4",
    home_y="i4",
    is_leaving="?",
)
DEPARTURE = layout(id="i8", row="i4", reason="i4")
COUNTS = layout(
    tick="i8",
    rows="i8",  # no row from here on has ever been used
    monsters="i8",
    leaving="i8",
    free="i8",
    deaths_owed="f8",
)


class Entities(NamedTuple):
    id: Column
    x: Column
    y: Column
    vx: Column  # units per tick
    vy: Column
    fields: Column  # [field, row]
    minds: Records
    next_id: Column  # what the row's next owner will be called
    free_rows: Column  # a stack
    leaving: Records  # those who go at the end of this tick
    counts: Records

    @property
    def truth(self) -> Truth:
        return Truth(self.id, self.x, self.y, self.vx, self.vy, self.fields)


def new_entities(capacity: int, field_count: int, old: Entities | None = None) -> Entities:
    """Return room for `capacity` entities that holds all that `old` did."""
    new = Entities(
        id=np.full(capacity, NO_ENTITY, np.int64),
        x=np.zeros(capacity, np.int32),
        y=np.zeros(capacity, np.int32),
        vx=np.zeros(capacity, np.int16),
        vy=np.zeros(capacity, np.int16),
        fields=np.zeros((field_count, capacity), np.int32),
        minds=records(capacity, MIND),
        next_id=np.arange(capacity, dtype=np.int64),
        free_rows=np.zeros(capacity, np.int32),
        leaving=records(capacity, DEPARTURE),
        counts=records(1, COUNTS),
    )
    if old is not None:
        for target, source in zip(new, old, strict=True):
            copy_into(target, source)
    return new


@inline
def row_of(entity: int) -> int:
    return entity & ROW_MASK


@inline
def is_alive(entities: Entities, entity: int) -> bool:
    row = row_of(entity)
    return bool(entity >= 0 and row < len(entities.id) and entities.id[row] == entity)


@inline
def is_monster(entities: Entities, row: int) -> bool:
    return bool((entities.id[row] != NO_ENTITY) & (entities.fields[KIND, row] != PLAYER_KIND))


@inline
def take_id(entities: Entities, row: int) -> int:
    entity = int64(entities.next_id[row])
    entities.next_id[row] = (entity + MAX_ROWS) & ID_MASK
    return entity


@inline
def mark_leaving(entities: Entities, row: int, reason: int) -> None:
    """Have an entity removed at the end of the tick. The first reason given stands."""
    if not entities.minds[row].is_leaving:
        entities.minds[row].is_leaving = True
        departure = entities.leaving[entities.counts[0].leaving]
        departure.id, departure.row, departure.reason = entities.id[row], row, reason
        entities.counts[0].leaving += 1
