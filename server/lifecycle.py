"""Birth and death."""

from hordegrid.netcode.replication import wire
from hordegrid.netcode.replication.publisher import NO_ENTITY
from hordegrid.server.entities import (
    HEALTH,
    KIND,
    PLAYER_KIND,
    Entities,
    is_alive,
    is_monster,
    mark_leaving,
    row_of,
    take_id,
)
from hordegrid.server.rules import Rules
from hordegrid.spatial import rng
from hordegrid.spatial.jit import Column, Records, inline, int64, kernel, layout

BIRTH = layout(id="i8", kind="i4", x="i4", y="i4")
_MAX_TRIES_PER_DEATH = 64
_DEATHS_STREAM = -1  # no entity has this id


@kernel
def reserve_ids(entities: Entities, ids: Column) -> None:
    """Fill `ids` for entities about to be born. The caller has made room."""
    counts = entities.counts[0]
    for index in range(len(ids)):
        if counts.free:
            counts.free -= 1
            ids[index] = take_id(entities, int64(entities.free_rows[counts.free]))
        else:
            ids[index] = take_id(entities, counts.rows)
            counts.rows += 1


@kernel
def mark_all_leaving(entities: Entities, ids: Column, reason: int) -> None:
    for entity in ids:
        if is_alive(entities, entity):
            mark_leaving(entities, row_of(entity), reason)


@kernel
def strike_at_random(rules: Rules, entities: Entities) -> None:
    """Kill this tick's share of the monsters."""
    counts = entities.counts[0]
    counts.deaths_owed += counts.monsters * rules.deaths_per_tick
    stream = rng.draw(rng.draw(rules.seed, counts.tick), _DEATHS_STREAM)
    for attempt in range(int(counts.deaths_owed) * _MAX_TRIES_PER_DEATH):
        row = rng.between(rng.draw(stream, attempt), 0, counts.rows - 1)
        if is_monster(entities, row) and not entities.minds[row].is_leaving:
            mark_leaving(entities, row, wire.DIED)
            counts.deaths_owed -= 1
            if counts.deaths_owed < 1:
                return


@kernel
def bear(rules: Rules, entities: Entities, births: Records) -> None:
    for index in range(len(births)):
        birth = births[index]
        row = row_of(birth.id)
        mind = entities.minds[row]
        entities.id[row] = birth.id
        entities.x[row] = mind.home_x = min(max(birth.x, 0), rules.max_x)
        entities.y[row] = mind.home_y = min(max(birth.y, 0), rules.max_y)
        mind.target = mind.sighted = NO_ENTITY
        mind.is_leaving = False
        for field in range(len(rules.defaults)):
            entities.fields[field, row] = rules.defaults[field]
        entities.fields[KIND, row] = birth.kind
        entities.fields[HEALTH, row] = rules.player_health
        if birth.kind != PLAYER_KIND:
            _start_monster(rules, entities, row)


@inline
def _start_monster(rules: Rules, entities: Entities, row: int) -> None:
    counts, kind = entities.counts[0], rules.kinds[entities.fields[KIND, row]]
    bits = rng.draw(rng.draw(rules.seed, counts.tick), entities.id[row])
    entities.fields[HEALTH, row] = kind.health
    entities.vx[row], entities.vy[row] = rng.heading(bits, kind.speed)
    entities.minds[row].turn_tick = counts.tick + rng.between(bits, 0, kind.longest_turn_ticks)
    counts.monsters += 1


@kernel
def bury(rules: Rules, entities: Entities, heirs: Records) -> int:
    """Remove those who are leaving. Fill `heirs` with next tick's births; return how many."""
    counts, heir_count = entities.counts[0], 0
    for index in range(counts.leaving):
        row = int64(entities.leaving[index].row)
        was_monster = is_monster(entities, row)
        counts.monsters -= was_monster
        entities.id[row] = NO_ENTITY
        entities.vx[row] = entities.vy[row] = 0
        if was_monster and rules.respawns and entities.leaving[index].reason == wire.DIED:
            # The same row and the same home, so neighbours stay side by side in memory.
            heir, mind = heirs[heir_count], entities.minds[row]
            heir.id, heir.kind = take_id(entities, row), entities.fields[KIND, row]
            heir.x, heir.y = mind.home_x, mind.home_y
            heir_count += 1
        else:
            entities.free_rows[counts.free] = row
            counts.free += 1
    counts.leaving = 0
    return heir_count
