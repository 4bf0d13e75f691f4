"""What the simulation hands to the publisher: the world's columns, and what happened in it."""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.wire.codec import MAX_EVENT_NAME_BYTES
from hordegrid.spatial.jit import Column, layout

NO_ENTITY = -1
NO_ATTACK = -1
BATCH_ROWS = 1024
CHUNK_SHIFT = 6
CHUNK_ROWS = 1 << CHUNK_SHIFT
"""Changes are tracked for so many rows together."""
HIT = layout(id="i8", attacker="i8", row="i4", damage="i4", attack="i4", audience="i4")
"""It has the victim's own row, whatever its audience."""
EMITTED = layout(
    x="i4", y="i4", value="i4", audience="i4", name_bytes="u1", name=("u1", MAX_EVENT_NAME_BYTES)
)
"""An event at a place."""
_UNTRACKED = np.zeros(0, np.int64)
"""Any row may have changed."""


class WorldColumns(NamedTuple):
    """An entity keeps its row for life. The id of an empty row is NO_ENTITY."""

    id: Column
    x: Column
    y: Column
    vx: Column  # units per tick
    vy: Column
    fields: Column  # [word, row]
    # By chunk, the last tick on which any of its rows...
    changed_ticks: Column = _UNTRACKED  # ...changed at all
    edited_ticks: Column = _UNTRACKED  # ...got another id or field


class RowAudiences(NamedTuple):
    """Whom each row is for. An entity may have a row for each of several audiences."""

    audience: Column  # PUBLIC, a team's, or PRIVATE plus the number of a private cell
    removal_reason: Column  # why the row's last entity is no longer in it
    is_batch_used: Column  # by BATCH_ROWS rows: whether any has, or has just lost, an entity
    first_team_row: int = 0  # A team's row is so far after the entity's own.


ALL_PUBLIC = RowAudiences(np.zeros(0, np.int32), np.zeros(0, np.uint8), np.zeros(0, np.bool_))


def chunk_count(rows: int) -> int:
    return -(-rows // CHUNK_ROWS)
