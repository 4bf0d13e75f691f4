"""The bodies that attacks on foes and projectiles can hit, none of which may be missed.

The stale index covers the monsters that have only walked since it was built. The players, and the
monsters that have spawned or been teleported since, get a small index of their own on each tick.
"""

from typing import NamedTuple

from hordegrid.netcode.replication.wire.inputs import MOVE_MASK
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import HordeState
from hordegrid.server.state.entities import (
    KIND,
    PLAYER_KIND,
    Entities,
    is_alive,
    is_monster,
    row_of,
)
from hordegrid.server.state.index.source import new_points
from hordegrid.server.state.index.stale import StaleIndex
from hordegrid.spatial.grid.grid_hash import GridHash
from hordegrid.spatial.grid.index import Index
from hordegrid.spatial.jit import Column, Records, inline, int64, kernel
from hordegrid.spatial.jit.unchecked import unchecked

STALE, RECENT = range(2)


class Bodies(NamedTuple):
    indexes: tuple[Index, Index]
    stale_tick: int
    top_speed: int  # of the monsters, in units per tick
    recent_speed: int  # of the recent ones, now
    recent_drift: int  # the furthest that any of those has come, within the rewind span


class BodyFinder:
    def __init__(self, width: float, height: float, stale_index: StaleIndex) -> None:
        self._stale_index, self._grid = stale_index, GridHash(width, height)
        self._recent = new_points(0)
        self._gather = unchecked(_gather)

    def none(self) -> Bodies:
        """For projectiles that will use the target grid. It spares the index its sorting."""
        return Bodies((self._grid.index, self._grid.index), 0, self._stale_index.top_speed, 0, 0)

    def stale_only(
        self, rules: HordeRules, entities: Entities, players: Records, commands: Records
    ) -> Bodies:
        """For attacks on monsters alone. It covers the players that may be about to attack."""
        stale = self._stale_index
        if stale.is_sorted:
            index = stale.index
        else:
            attackers = players["id"][
                (players["pending_attack"] | commands["input"]) & ~MOVE_MASK != 0
            ]
            ticks = rules.world.rewind_ticks + rules.world.frame_ticks + rules.decision_ticks
            reach = int(rules.attacks["range"].max(initial=0)) + stale.top_speed * ticks
            index = stale.index_around(entities, attackers, reach)
        return Bodies((index, index), stale.tick, stale.top_speed, 0, 0)

    def all(self, entities: Entities, horde: HordeState, players: Records) -> Bodies:
        if len(self._recent.id) < len(entities.id):
            self._recent = new_points(len(entities.id))
        count, speed, drift = self._gather(entities, horde, players, *self._recent)
        self._grid.rebuild_units(*(column[:count] for column in self._recent))
        stale = self._stale_index
        return Bodies((stale.index, self._grid.index), stale.tick, stale.top_speed, speed, drift)


@inline
def note_recent(entities: Entities, horde: HordeState, row: int) -> None:
    if is_monster(entities, row) and not horde.is_recent[row]:
        horde.is_recent[row] = True
        horde.recent_rows[horde.counts[0].recent_rows] = row
        horde.counts[0].recent_rows += 1


@kernel
def note_teleported(entities: Entities, horde: HordeState, rows: Column) -> None:
    for row in rows:
        note_recent(entities, horde, row)


@inline
def margin_at(bodies: Bodies, which: int, tick: int, now: int, frame_ticks: int) -> int:
    """Return how far from its entry in an index a body may have been, during a tick."""
    if which == RECENT:
        return bodies.recent_speed + (bodies.recent_drift if tick < now else 0)
    return bodies.top_speed * (abs(tick - bodies.stale_tick) + frame_ticks)


@inline
def is_current(entities: Entities, horde: HordeState, which: int, entity: int) -> bool:
    """Say whether an entry is the one that counts for its entity."""
    row = row_of(entity)
    if entities.id[row] != entity:
        return False
    return which == RECENT or not (
        horde.is_recent[row] or entities.fields[KIND, row] == PLAYER_KIND
    )


@kernel
def _gather(
    entities: Entities, horde: HordeState, players: Records, xs: Column, ys: Column, ids: Column
) -> tuple[int, int, int]:
    count = speed = drift = 0
    for slot in range(len(players)):
        ids[count] = players[slot].id
        count += is_alive(entities, players[slot].id)
    for at in range(horde.counts[0].recent_rows):
        if is_monster(entities, horde.recent_rows[at]):
            ids[count] = entities.id[horde.recent_rows[at]]
            count += 1
    for at in range(count):
        row = row_of(ids[at])
        x, y = xs[at], ys[at] = entities.x[row], entities.y[row]
        speed = max(speed, abs(int64(entities.vx[row])) + abs(int64(entities.vy[row])))
        for frame in range(len(entities.past_x)):
            past_x, past_y = entities.past_x[frame, row], entities.past_y[frame, row]
            drift = max(drift, abs(past_x - x) + abs(past_y - y))
    return count, speed, drift
