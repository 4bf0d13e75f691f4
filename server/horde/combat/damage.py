"""Damage. In a game with an `on_hits` handler, hits are queued for it first."""

from hordegrid.netcode.replication.wire import codec
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.state import HordeState
from hordegrid.server.horde.threat import retaliate
from hordegrid.server.state.change_ticks import mark_edited
from hordegrid.server.state.entities import (
    HEALTH,
    Entities,
    is_alive,
    is_monster,
    queue_removal,
    row_of,
)
from hordegrid.spatial.jit import Record, Records, helper, inline, int64, kernel


@helper
def strike(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    row: int,
    amount: int,
    attacker: int,
    attack: int,
) -> None:
    counts = horde.counts[0]
    if not counts.queues_hits:
        _damage(rules, entities, horde, row, amount, attacker, attack)
    elif counts.queued_hits < len(horde.queued_hits):
        _fill(horde.queued_hits[counts.queued_hits], entities, row, amount, attacker, attack)
        counts.queued_hits += 1
    else:
        counts.lost_hits += 1


@kernel
def apply_hits(rules: HordeRules, entities: Entities, horde: HordeState, hits: Records) -> None:
    for index in range(len(hits)):
        hit = hits[index]
        if is_alive(entities, hit.id):
            amount, attack = int64(hit.damage), int64(hit.attack)
            _damage(rules, entities, horde, row_of(hit.id), amount, hit.attacker, attack)


@inline
def _damage(
    rules: HordeRules,
    entities: Entities,
    horde: HordeState,
    row: int,
    amount: int,
    attacker: int,
    attack: int,
) -> None:
    counts = entities.counts[0]
    if entities.is_pending_removal[row] or entities.traits[row].is_untargetable:
        return
    if amount and counts.hits < len(entities.hits):
        _fill(entities.hits[counts.hits], entities, row, amount, attacker, attack)
        counts.hits += 1
    entities.fields[HEALTH, row] = max(entities.fields[HEALTH, row] - amount, 0)
    mark_edited(entities, row)
    if entities.fields[HEALTH, row] == 0:
        queue_removal(entities, row, codec.DIED, attacker)
    elif is_monster(entities, row):
        retaliate(rules, entities, horde, row, attacker, amount)
    if horde.counts[0].has_followers and is_alive(entities, attacker):
        victim, other = horde.opponents[row], horde.opponents[row_of(attacker)]
        victim.id, other.id = attacker, entities.id[row]
        victim.tick = other.tick = counts.tick + 1  # never 0, which is none


@inline
def _fill(
    hit: Record, entities: Entities, row: int, amount: int, attacker: int, attack: int
) -> None:
    hit.id, hit.row, hit.attacker = entities.id[row], row, attacker
    hit.damage, hit.attack = amount, attack
