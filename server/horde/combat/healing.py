"""Healing. Health that a game writes in the tick of a lethal hit cancels the death."""

import numpy as np

from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.state.change_ticks import mark_edited
from hordegrid.server.state.entities import (
    ATTRITION,
    HEALTH,
    KIND,
    PLAYER_KIND,
    Entities,
    is_alive,
    row_of,
)
from hordegrid.server.state.population import Population
from hordegrid.server.state.warn_once import WarnOnce
from hordegrid.spatial.jit import Column, kernel

_REGENERATION_SHARE = 0.02
"""Of full health, in a tick. If so little saved an entity, regeneration would make it immortal."""
_TOO_LITTLE = (
    "entity %d died although the game left it with %d health: after a lethal hit, a write to the "
    "column must restore more than 1 and more than 2%% of full health. world.set(ids, "
    "health=...) saves an entity with any amount"
)


@kernel
def heal_all(rules: HordeRules, entities: Entities, ids: Column, amounts: Column) -> None:
    """Restore health, up to the full amount, to those that have any left."""
    for at in range(len(ids)):
        row = row_of(ids[at])
        if is_alive(entities, ids[at]) and entities.fields[HEALTH, row] > 0:
            kind, health = entities.fields[KIND, row], entities.fields[HEALTH, row]
            full = entities.max_health[row] if kind == PLAYER_KIND else rules.kinds[kind].health
            entities.fields[HEALTH, row] = max(health, min(health + amounts[at], full))
            mark_edited(entities, row)


@kernel
def is_any_healed(entities: Entities) -> bool:
    """Nearly every tick has deaths and no healing, and this says so far sooner than numpy."""
    for index in range(entities.counts[0].pending_removals):
        removal = entities.pending_removals[index]
        if entities.fields[HEALTH, removal.row] > 0 and removal.killer != ATTRITION:
            return True
    return False


def cancel_healed_deaths(rules: HordeRules, population: Population, warn: WarnOnce) -> None:
    dying, fields = population.pending_removals, population.entities.fields
    health = fields[HEALTH].take(dying["row"])
    is_healed = (health > 0) & (dying["killer"] != ATTRITION)
    kinds = fields[KIND].take(dying["row"])
    players_full = population.entities.max_health.take(dying["row"])
    full = np.where(kinds == PLAYER_KIND, players_full, rules.kinds["health"][kinds])
    is_saved = is_healed & (health > np.maximum(full * _REGENERATION_SHARE, 1))
    if (is_lost := is_healed & ~is_saved).any():
        warn(_TOO_LITTLE, dying["id"][is_lost][0], health[is_lost][0])
    population.cancel_deaths(dying["id"][is_saved])
