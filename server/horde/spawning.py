"""What the horde's rules add to spawning: a fresh AI, respawning, lifetimes and attrition."""

from hordegrid.netcode.replication.wire import codec
from hordegrid.server.horde.combat.bodies import note_recent
from hordegrid.server.horde.rules import HordeRules
from hordegrid.server.horde.separation import leave_cell
from hordegrid.server.horde.state import RUN_ROWS, HordeState
from hordegrid.server.scenario.behaviour_tree import WANDER
from hordegrid.server.state.entities import (
    ATTRITION,
    HEALTH,
    KIND,
    NO_ROW,
    PLAYER_KIND,
    Entities,
    is_monster,
    queue_removal,
    row_of,
)
from hordegrid.server.state.lifecycle import release_row
from hordegrid.spatial.jit import Records, int32, int64, kernel, rng
from hordegrid.spatial.jit.scans import list_equal

_MAX_TRIES_PER_DEATH = 64
_ATTRITION_STREAM = -1  # no entity has this id


@kernel
def on_spawn(rules: HordeRules, entities: Entities, horde: HordeState, spawns: Records) -> None:
    """Reset each row's AI, and start each monster wandering at full health."""
    stream = rng.draw(rules.world.seed, entities.counts[0].tick)
    for index in range(len(spawns)):
        spawn = spawns[index]
        row = row_of(spawn.id)
        ai = horde.ai[row]
        ai.home_x, ai.home_y = entities.x[row], entities.y[row]
        ai.candidate = ai.pending_sighting = ai.occupancy_cell = NO_ROW
        ai.attack_in = ai.waypoint = ai.threat_count = 0
        ai.is_travelling = ai.is_following = horde.has_target[row] = False
        if horde.counts[0].has_followers:
            horde.opponents[row].tick = 0
        if spawn.kind != PLAYER_KIND:
            kind, bits = rules.kinds[spawn.kind], rng.draw(stream, spawn.id)
            entities.fields[HEALTH, row] = kind.health
            entities.vx[row], entities.vy[row] = rng.heading(bits, kind.speed)
            ai.action, ai.turn_in = WANDER, rng.between(bits, 1, kind.longest_turn)
            if kind.lifetime_ticks:
                horde.expiry_ticks[row] = int32(entities.counts[0].tick + kind.lifetime_ticks)
            note_recent(entities, horde, row)


@kernel
def on_removal(
    rules: HordeRules, entities: Entities, horde: HordeState, removals: Records, respawns: Records
) -> int:
    """Fill `respawns` for the next tick, and free the other monsters' rows. Return how many."""
    count = 0
    for index in range(len(removals)):
        removal = removals[index]
        row = int64(removal.row)
        ai = horde.ai[row]
        horde.knockbacks[row].ticks = 0
        if removal.kind == PLAYER_KIND:
            continue
        leave_cell(horde, ai, row)
        if (
            rules.kinds[removal.kind].respawns
            and removal.reason == codec.DIED
            and not ai.is_following
        ):
            # The same row and the same home, so neighbours stay side by side in memory.
            respawn = respawns[count]
            respawn.id, respawn.kind = entities.next_id[row], removal.kind
            respawn.x, respawn.y, respawn.keeps_team = ai.home_x, ai.home_y, True
            count += 1
        else:
            release_row(entities, row)
    return count


@kernel
def end_lifetimes(rules: HordeRules, entities: Entities, horde: HordeState) -> None:
    tick, rows = entities.counts[0].tick, entities.counts[0].rows
    for first in range(0, rows, RUN_ROWS):
        due = horde.expiry_ticks[first : min(first + RUN_ROWS, rows)]
        for at in range(list_equal(due, int32(tick), horde.awake_rows)):
            row = first + horde.awake_rows[at]
            if is_monster(entities, row) and rules.kinds[entities.fields[KIND, row]].lifetime_ticks:
                queue_removal(entities, row, codec.DESPAWNED, ATTRITION)


@kernel
def apply_attrition(rules: HordeRules, entities: Entities, horde: HordeState) -> None:
    """Kill this tick's share of the monsters, chosen at random."""
    counts, attrition = entities.counts[0], horde.counts[0]
    attrition.deaths_owed += counts.monsters * rules.deaths_per_tick
    stream = rng.draw(rng.draw(rules.world.seed, counts.tick), _ATTRITION_STREAM)
    for attempt in range(int(attrition.deaths_owed) * _MAX_TRIES_PER_DEATH):
        row = rng.between(rng.draw(stream, attempt), 0, counts.rows - 1)
        is_spared = entities.is_pending_removal[row] or entities.traits[row].is_untargetable
        if is_monster(entities, row) and not is_spared:
            queue_removal(entities, row, codec.DIED, ATTRITION)
            attrition.deaths_owed -= 1
            if attrition.deaths_owed < 1:
                return
