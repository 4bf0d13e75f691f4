"""Lag compensation: a short history of positions, so that a hit can be rewound.

An attack is judged against where its targets were at the tick that the attacker's client showed.
"""

from hordegrid.server.state.change_ticks import chunk_of
from hordegrid.server.state.entities import Entities
from hordegrid.server.state.rules import WorldRules
from hordegrid.spatial.jit import Column, inline, int64, uint64

NO_FRAME = -1


@inline
def frame_to_record(rules: WorldRules, entities: Entities) -> int:
    """One tick in `frame_ticks` is kept, after its movement. On the others this is NO_FRAME."""
    number, part = divmod(entities.counts[0].tick + rules.frame_lead_ticks, rules.frame_ticks)
    return int64(NO_FRAME if part else number % len(entities.past_x))


@inline
def record_history(rules: WorldRules, entities: Entities, first: int, end: int, frame: int) -> None:
    """Keep the positions of one chunk's rows, unless the frame still has them."""
    written_tick = entities.counts[0].tick - len(entities.past_x) * rules.frame_ticks
    if entities.changed_ticks[chunk_of(first)] >= written_tick:
        _copy(entities.past_x[frame], entities.x, first, end)
        _copy(entities.past_y[frame], entities.y, first, end)


@inline
def reset_history(entities: Entities, row: int) -> None:
    """Call this after a spawn or a teleport, so that no rewind finds the entity anywhere else."""
    for frame in range(len(entities.past_x)):
        entities.past_x[frame, row], entities.past_y[frame, row] = entities.x[row], entities.y[row]


def reset_histories(entities: Entities, rows: Column | slice = slice(None)) -> None:
    """`reset_history` for Python."""
    entities.past_x[:, rows], entities.past_y[:, rows] = entities.x[rows], entities.y[rows]


@inline
def rewound_position(rules: WorldRules, entities: Entities, row: int, tick: int) -> tuple[int, int]:
    """Return where an entity was at a tick of the rewind span, interpolating the history."""
    now = entities.counts[0].tick
    if tick == now:
        return int64(entities.x[row]), int64(entities.y[row])
    number, part = divmod(tick + rules.frame_lead_ticks, rules.frame_ticks)
    before, after = number % len(entities.past_x), (number + 1) % len(entities.past_x)
    x, y = entities.past_x[before, row], entities.past_y[before, row]
    span = min(rules.frame_ticks, now - tick + part)
    is_latest = tick - part + span == now
    next_x = entities.x[row] if is_latest else entities.past_x[after, row]
    next_y = entities.y[row] if is_latest else entities.past_y[after, row]
    return x + (next_x - x) * part // span, y + (next_y - y) * part // span


@inline
def _copy(target: Column, source: Column, first: int, end: int) -> None:
    for row in range(uint64(first), uint64(end)):
        target[row] = source[row]
