"""Change tracking: each chunk of rows has the tick on which it last changed.

The AI, movement, the history, the index and the publisher each skip the chunks that have not
changed since they last looked, so entities that stand still cost almost nothing. Whatever writes to
a row must mark it. A change between two ticks counts as the earlier one's.
"""

from hordegrid.netcode.replication.publish.world_columns import CHUNK_SHIFT
from hordegrid.server.state.entities import Entities
from hordegrid.spatial.jit import Column, inline, uint64


@inline
def chunk_of(row: int) -> int:
    return uint64(row) >> uint64(CHUNK_SHIFT)


@inline
def mark_changed(entities: Entities, row: int) -> None:
    """It has another position or velocity, or something new to decide on."""
    entities.changed_ticks[chunk_of(row)] = entities.counts[0].tick


@inline
def mark_edited(entities: Entities, row: int) -> None:
    """It has another id or field, and may have changed in any other way."""
    mark_changed(entities, row)
    entities.edited_ticks[chunk_of(row)] = entities.counts[0].tick


def mark_rows(entities: Entities, rows: Column | int | None = None) -> None:
    """`mark_edited` for Python. With no rows, it marks them all."""
    chunks = slice(None) if rows is None else rows >> CHUNK_SHIFT
    entities.changed_ticks[chunks] = entities.edited_ticks[chunks] = entities.counts["tick"][0]
