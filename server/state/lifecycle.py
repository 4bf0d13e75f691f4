"""The kernels that spawn and remove entities. `Population` calls them."""

from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.movement import MAX_SPEED_EFFECTS
from hordegrid.netcode.replication.wire.traits import PLAYERS_TEAM
from hordegrid.server.state.change_ticks import mark_edited
from hordegrid.server.state.entities import (
    EMPTY_KIND,
    HEALTH,
    KIND,
    NO_ROW,
    PLAYER_KIND,
    ROW_BITS,
    Entities,
    is_alive,
    queue_removal,
    row_of,
)
from hordegrid.server.state.lag_compensation import reset_history
from hordegrid.server.state.rules import WorldRules
from hordegrid.spatial.jit import Column, Record, Records, inline, int64, kernel, layout

SPAWN = layout(id="i8", kind="i4", x="i4", y="i4", keeps_fields="?", keeps_team="?")
"""One that keeps its row's team also stays hidden."""


@kernel
def count_absent(row_ids: Column, ids: Column, rows: Column) -> int:
    """Fill in the row of each id, or -1 if it is not alive. Return how many are not."""
    absent = 0
    for at in range(len(ids)):
        row = row_of(ids[at])
        is_there = ids[at] >= 0 and row < len(row_ids) and row_ids[row] == ids[at]
        rows[at], absent = row if is_there else NO_ROW, absent + (not is_there)
    return absent


@kernel
def reserve_ids(entities: Entities, ids: Column) -> None:
    """Fill `ids` for entities that are about to spawn. Their rows need not exist yet."""
    counts = entities.counts[0]
    for index in range(len(ids)):
        if counts.free_rows:
            counts.free_rows -= 1
            ids[index] = entities.next_id[entities.free_rows[counts.free_rows]]
        else:
            ids[index] = counts.reserved_rows
            counts.reserved_rows += 1


@kernel
def apply_spawns(rules: WorldRules, entities: Entities, spawns: Records) -> None:
    counts = entities.counts[0]
    for index in range(len(spawns)):
        spawn = spawns[index]
        row = row_of(spawn.id)
        entities.id[row] = spawn.id
        entities.next_id[row] = (spawn.id + (1 << ROW_BITS)) & codec.MAX_ID
        entities.x[row] = min(max(spawn.x, 0), rules.max_x)
        entities.y[row] = min(max(spawn.y, 0), rules.max_y)
        entities.vx[row] = entities.vy[row] = 0
        reset_history(entities, row)
        mark_edited(entities, row)
        if not spawn.keeps_fields:
            _reset_fields(rules, entities, row, spawn.kind)
        _reset_traits(rules, entities, row, spawn)
        entities.fields[KIND, row] = spawn.kind
        if spawn.kind == PLAYER_KIND:
            entities.fields[HEALTH, row] = entities.max_health[row]
        else:
            counts.monsters += not entities.traits[row].is_untargetable
        counts.rows = max(counts.rows, row + 1)


@inline
def _reset_fields(rules: WorldRules, entities: Entities, row: int, kind: int) -> None:
    for field in range(len(rules.defaults)):
        entities.fields[field, row] = rules.defaults[field]
    for field in range(len(entities.id_fields)):
        entities.id_fields[field, row] = NO_ENTITY
    if kind == PLAYER_KIND:
        entities.max_health[row] = rules.player_health


@inline
def _reset_traits(rules: WorldRules, entities: Entities, row: int, spawn: Record) -> None:
    traits, is_player = entities.traits[row], spawn.kind == PLAYER_KIND
    if not spawn.keeps_team:
        traits.team = PLAYERS_TEAM if is_player else rules.kind_traits[spawn.kind].team
        traits.is_hidden = False
    traits.is_untargetable = not is_player and rules.kind_traits[spawn.kind].is_untargetable
    if traits.has_status:
        status = entities.statuses[row]
        status.stunned_until = status.pushed_until = 0
        for effect in range(MAX_SPEED_EFFECTS):
            status.scaled_until[effect] = 0
    traits.facing = 0
    traits.holds_facing = traits.has_status = traits.is_stunned = False


@kernel
def queue_despawns(entities: Entities, ids: Column) -> None:
    for entity in ids:
        if is_alive(entities, entity):
            queue_removal(entities, row_of(entity), codec.DESPAWNED, NO_ENTITY)


@kernel
def kill_zero_health(entities: Entities) -> None:
    """Kill the entities that a game's own code has left without health."""
    for row in range(entities.counts[0].rows):
        if entities.fields[HEALTH, row] <= 0 and entities.id[row] != NO_ENTITY:
            queue_removal(entities, row, codec.DIED, NO_ENTITY)


@kernel
def apply_removals(entities: Entities) -> None:
    """Empty the rows of the pending removals, and note in each what it removed.

    A row stays reserved, so that its entity can respawn in it, until `release_row`.
    """
    counts = entities.counts[0]
    for index in range(counts.pending_removals):
        removal = entities.pending_removals[index]
        row = int64(removal.row)
        removal.kind, removal.killer = entities.fields[KIND, row], max(removal.killer, NO_ENTITY)
        removal.x, removal.y = entities.x[row], entities.y[row]
        removal.team, removal.is_hidden = entities.traits[row].team, entities.traits[row].is_hidden
        entities.id[row], entities.fields[KIND, row] = NO_ENTITY, EMPTY_KIND
        entities.is_pending_removal[row] = False
        mark_edited(entities, row)
        counts.monsters -= removal.kind != PLAYER_KIND and not entities.traits[row].is_untargetable
    counts.pending_removals = 0


@inline
def release_row(entities: Entities, row: int) -> None:
    counts = entities.counts[0]
    entities.free_rows[counts.free_rows] = row
    counts.free_rows += 1


@kernel
def release_rows(entities: Entities, ids: Column) -> None:
    for entity in ids:
        release_row(entities, row_of(entity))
