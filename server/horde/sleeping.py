"""Most monsters are idle, and a decision would only have them carry on. These are skipped.

A chunk whose monsters all stand idle is asleep, and is not even looked at until it changes.
"""

from hordegrid.netcode.replication.publish.world_columns import CHUNK_ROWS
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import RUN_ROWS, HordeState
from hordegrid.server.scenario.behaviour_tree import STAND, WANDER
from hordegrid.server.state.change_ticks import chunk_of, mark_changed
from hordegrid.server.state.entities import KIND, NO_ROW, Entities
from hordegrid.spatial.jit import Column, helper, inline, int32, int64, uint64
from hordegrid.spatial.jit.prefetch import LINE_BYTES, prefetch


@helper
def list_awake(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    runs: Column,
    end_row: int,
    awake: Column,
) -> int:
    """List those in the first of these runs that need a full decision. Return how many."""
    count, to_next_run = 0, runs[min(1, len(runs) - 1)] - runs[0]
    for first in range(runs[0], min(runs[0] + RUN_ROWS, end_row), CHUNK_ROWS):
        chunk, end = chunk_of(first), min(first + CHUNK_ROWS, end_row)
        if horde.asleep_ticks[chunk] > entities.changed_ticks[chunk]:
            continue
        _prefetch_chunk(entities, first + to_next_run)
        _note_lasting_actions(rules, entities, first, end, awake[count:])
        listed, has_timers = _list_busy(
            rules, entities, horde, first, end, to_next_run, awake[count:]
        )
        if listed:
            mark_changed(entities, first)
        elif not has_timers:
            horde.asleep_ticks[chunk] = entities.counts[0].tick
        count += listed
    return count


@inline
def _prefetch_chunk(entities: Entities, first: int) -> None:
    """A run is too short for the processor's own prefetching to get going."""
    for row in range(first, first + CHUNK_ROWS, LINE_BYTES // 4):
        prefetch(entities.fields[KIND], row)
        prefetch(entities.x, row)
        prefetch(entities.y, row)
        prefetch(entities.vx, row)
        prefetch(entities.vy, row)


@inline
def _note_lasting_actions(
    rules: HordeRules, entities: Entities, first: int, end: int, actions: Column
) -> None:
    """As bits, the idle actions that each row could go on with at its velocity. It vectorises."""
    max_x, max_y = int32(rules.world.max_x), int32(rules.world.max_y)
    for at in range(uint64(end - first)):
        row = uint64(first) + at
        vx, vy = entities.vx[row], entities.vy[row]
        x = int32(entities.x[row] + vx * int32(rules.decision_ticks))
        y = int32(entities.y[row] + vy * int32(rules.decision_ticks))
        stays_inside = (x >= 0) & (x <= max_x) & (y >= 0) & (y <= max_y)
        actions[at] = stays_inside * (1 << WANDER) | ((vx | vy) == 0) * (1 << STAND)


@inline
def _list_busy(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    first: int,
    end: int,
    to_next_run: int,
    awake: Column,
) -> tuple[int, bool]:
    """Replace the lasting actions in `awake` with the rows that are not idle, without a branch.

    Return how many they are, and whether any monster still has a timer running.
    """
    count, timers, monster_kinds = 0, 0, uint64(entities.counts[0].monster_kinds)
    for at in range(uint64(end - first)):
        row = uint64(first) + at
        prefetch(horde.ai, int64(row) + to_next_run)
        ai, number = horde.ai[row], uint64(entities.fields[KIND, row])
        if number >= monster_kinds:
            continue
        kind, dx, dy = rules.kinds[number], ai.home_x - entities.x[row], ai.home_y - entities.y[row]
        is_alone = (ai.candidate & ai.pending_sighting & ai.occupancy_cell) == NO_ROW
        has_orders = ai.is_travelling | ai.is_following
        is_free = (ai.threat_count | ai.attack_in | ai.is_knocked_back | has_orders) == 0
        actions = awake[at] & ~((ai.turn_in <= 1) << WANDER)
        goes_on = (ai.action == kind.idle_action) & (actions >> ai.action & 1)
        is_idle = is_alone & is_free & goes_on & (dx * dx + dy * dy <= kind.leash**2)
        ai.turn_in -= is_idle & (ai.turn_in > 0)
        awake[uint64(count)] = row
        count, timers = count + 1 - is_idle, timers | ai.turn_in
    return count, timers != 0
