"""Teams: who is hostile to whom, and who may know of whom."""

from collections.abc import Iterable, Sequence

import numpy as np

from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.grid import PUBLIC
from hordegrid.netcode.replication.wire.traits import MAX_TEAMS, MONSTERS_TEAM
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.state.entities import ROW_BITS, Entities, row_of
from hordegrid.spatial.jit import Column, Records, inline, kernel, uint64

NO_TEAM = -1


def first_hostility(scenario: Scenario) -> Column:
    """Return whether each [team, team] is hostile. It is always mutual."""
    hostility = np.zeros((MAX_TEAMS, MAX_TEAMS), np.bool_)
    hostility[MONSTERS_TEAM] = hostility[:, MONSTERS_TEAM] = True
    hostility[MONSTERS_TEAM, MONSTERS_TEAM] = False
    for one, other in scenario.teams.hostile:
        hostility[one, other] = hostility[other, one] = True
    return hostility


def change_hostility(
    hostility: Column, old: Iterable[Sequence[int]], new: Iterable[Sequence[int]]
) -> None:
    """Apply the difference between two lists of hostile teams, and keep a game's own changes."""
    then, now = ({tuple(sorted(pair)) for pair in pairs} for pairs in (old, new))
    for one, other in then ^ now:
        hostility[one, other] = hostility[other, one] = (one, other) in now


@inline
def can_hurt(hostility: Column, entities: Entities, team: int, other: int) -> bool:
    """Say whether the entity in a row is a targetable foe of a team."""
    traits = entities.traits[uint64(other)]
    return bool(hostility[uint64(team), traits.team] and not traits.is_untargetable)


@inline
def can_target(hostility: Column, entities: Entities, row: int, other: int) -> bool:
    """Say whether a monster's AI may choose another entity by itself."""
    is_foe = can_hurt(hostility, entities, entities.traits[uint64(row)].team, other)
    return bool(is_foe and row != other and not entities.traits[uint64(other)].is_hidden)


@inline
def is_latest_in_row(entities: Entities, entity: int) -> bool:
    """Say whether its row's traits are still its own. It need not be alive."""
    row = row_of(entity)
    successor = entity + (1 << ROW_BITS) & codec.MAX_ID
    return bool(entity >= 0 and row < len(entities.id) and entities.next_id[row] == successor)


@inline
def may_know_of(entities: Entities, team: int, entity: int) -> bool:
    """Say whether a team, or with NO_TEAM everyone, may be told an id. In doubt, it may not."""
    if entity < 0 or row_of(entity) >= len(entities.id):
        return True
    traits = entities.traits[row_of(entity)]
    if is_latest_in_row(entities, entity):
        return bool(not traits.is_hidden or traits.team == team)
    return not traits.has_been_hidden


@kernel
def keep_secrets(entities: Entities, events: Records, sources: Column) -> int:
    """Narrow each event to those who may know of its source. Return how many are left."""
    kept = 0
    for at in range(len(events)):
        event, source = events[at], sources[at]
        if event.audience == PUBLIC and not may_know_of(entities, NO_TEAM, source):
            event.audience = 1 + entities.traits[row_of(source)].team
        events[kept] = event
        kept += may_know_of(entities, event.audience - 1, source)
    return kept
