"""Tells each monster that has no target which player is nearest.

The query starts from the players, because they are few. It only finds a candidate: the monster
checks that it can see it in `threat.perceive`.
"""

import math
from typing import NamedTuple

import numpy as np

from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import HordeState
from hordegrid.server.horde.threat import DISTANCE_SHIFT
from hordegrid.server.state.change_ticks import mark_changed
from hordegrid.server.state.entities import NO_ROW, Entities, is_alive, row_of
from hordegrid.server.state.rules import WorldRules
from hordegrid.server.state.teams import can_target
from hordegrid.spatial.grid.cursor import bounds_of, runs_in_box
from hordegrid.spatial.grid.index import Index
from hordegrid.spatial.jit import Column, helper, inline, int64, kernel, uint64
from hordegrid.spatial.jit.prefetch import prefetch, prefetch_bytes
from hordegrid.spatial.jit.unchecked import unchecked

ENTRIES_PER_SEEKER = 300
"""With more players than the index has such shares, it pays to list the idle monsters first."""


class IdleEntries(NamedTuple):
    """The entries of an index that have no target, in its order."""

    before: Column  # by entry, how many of those ahead of it are idle
    at: Column
    x: Column
    y: Column


class PlayerSearch:
    def __init__(self) -> None:
        self._idle = _new_idle_entries(0)
        self._find_candidates = unchecked(find_candidates)
        self._find_among_idle = unchecked(find_among_idle)

    def precompile(self, world: tuple[HordeRules, Entities, HordeState], index: Index) -> None:
        nobody = np.zeros(0, np.int64)
        self._find_candidates(*world, index, nobody, 0)
        self._find_among_idle(*world, index, nobody, 0, _new_idle_entries(len(index.ids)))

    def run(
        self,
        world: tuple[HordeRules, Entities, HordeState],
        index: Index,
        players: Column,
        margin: int,
    ) -> None:
        """Both ways give the same result."""
        if len(players) * ENTRIES_PER_SEEKER < len(index.ids):
            self._find_candidates(*world, index, players, margin)
            return
        if len(self._idle.before) <= len(index.ids):
            self._idle = _new_idle_entries(len(index.ids))
        self._find_among_idle(*world, index, players, margin, self._idle)


def _new_idle_entries(entries: int) -> IdleEntries:
    return IdleEntries(*(np.zeros(entries + 1, np.int32) for _ in IdleEntries._fields))


@kernel
def find_among_idle(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    index: Index,
    players: Column,
    margin: int,
    idle: IdleEntries,
) -> None:
    """As `find_candidates`, for so many players that most monsters are near several."""
    used, count = index.fill[0].used, 0
    for at in range(uint64(used)):
        idle.before[at], idle.at[uint64(count)] = count, at
        idle.x[uint64(count)], idle.y[uint64(count)] = index.x[at], index.y[at]
        count += ~horde.has_target[uint64(row_of(max(index.ids[at], 0)))] & (index.ids[at] >= 0)
    idle.before[used] = count
    for at in range(len(players)):
        player = row_of(players[at])
        if is_alive(entities, players[at]) and not entities.traits[player].is_hidden:
            radius = rules.longest_sight + margin
            _offer_to_idle(rules.world, entities, horde, index, idle, player, radius)


@inline
def _offer_to_idle(
    rules: WorldRules,
    entities: Entities,
    horde: HordeState,
    index: Index,
    idle: IdleEntries,
    player: int,
    radius: int,
) -> None:
    x, y = int64(entities.x[player]), int64(entities.y[player])
    entries, count = horde.awake_rows, 0
    for run in runs_in_box(index, x - radius, y - radius, x + radius, y + radius):
        start, stop = bounds_of(run)
        for at in range(uint64(idle.before[start]), uint64(idle.before[stop])):
            entries[uint64(count)] = idle.at[at]
            count += (idle.x[at] - x) ** 2 + (idle.y[at] - y) ** 2 <= radius**2
            if count == len(entries):
                _offer(rules, entities, horde, index, player, entries)
                count = 0
    _offer(rules, entities, horde, index, player, entries[:count])


@kernel
def find_candidates(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    index: Index,
    players: Column,
    margin: int,
) -> None:
    radius = rules.longest_sight + margin
    for at in range(len(players)):
        if at + 1 < len(players):
            _prefetch_around(entities, index, players[at + 1], radius)
        player = row_of(players[at])
        if is_alive(entities, players[at]) and not entities.traits[player].is_hidden:
            _offer_around(rules.world, entities, horde, index, player, radius)


@inline
def _offer_around(
    rules: WorldRules, entities: Entities, horde: HordeState, index: Index, player: int, radius: int
) -> None:
    """Most monsters near a player already have a target. Skip those, without a branch."""
    x, y = int64(entities.x[player]), int64(entities.y[player])
    entries, count = horde.awake_rows, 0
    for run in runs_in_box(index, x - radius, y - radius, x + radius, y + radius):
        start, stop = bounds_of(run)
        for at in range(uint64(start), uint64(stop)):
            is_inside = (index.x[at] - x) ** 2 + (index.y[at] - y) ** 2 <= radius**2
            is_idle = ~horde.has_target[uint64(row_of(max(index.ids[at], 0)))]
            entries[uint64(count)] = at
            count += is_inside & is_idle & (index.ids[at] >= 0)
            if count == len(entries):
                _offer(rules, entities, horde, index, player, entries)
                count = 0
    _offer(rules, entities, horde, index, player, entries[:count])


@inline
def _prefetch_around(entities: Entities, index: Index, player: int, radius: int) -> None:
    if is_alive(entities, player):
        x, y = int64(entities.x[row_of(player)]), int64(entities.y[row_of(player)])
        for run in runs_in_box(index, x - radius, y - radius, x + radius, y + radius):
            start, stop = bounds_of(run)
            prefetch_bytes(index.x[start:], (stop - start) * index.x.itemsize)
            prefetch_bytes(index.y[start:], (stop - start) * index.y.itemsize)
            prefetch_bytes(index.ids[start:], (stop - start) * index.ids.itemsize)


@helper
def _offer(
    rules: WorldRules,
    entities: Entities,
    horde: HordeState,
    index: Index,
    player: int,
    entries: Column,
) -> None:
    """Make a player the candidate of these entries of the index, unless they have a nearer one."""
    x, y = int64(entities.x[player]), int64(entities.y[player])
    for number in range(len(entries)):
        prefetch(horde.ai, row_of(index.ids[uint64(entries[number])]))
    for number in range(len(entries)):
        at = uint64(entries[number])
        row = row_of(index.ids[at])
        if horde.counts[0].has_teams and not can_target(rules.hostility, entities, row, player):
            continue
        ai = horde.ai[uint64(row)]
        squared = (index.x[at] - x) ** 2 + (index.y[at] - y) ** 2
        distance = int(math.sqrt(squared)) >> DISTANCE_SHIFT
        is_nearest = (ai.candidate == NO_ROW) | (distance < ai.candidate_distance)
        ai.candidate = player if is_nearest else ai.candidate
        ai.candidate_distance = distance if is_nearest else ai.candidate_distance
        mark_changed(entities, row)
