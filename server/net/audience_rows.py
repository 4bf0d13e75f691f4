"""The kernels that sort a world into what each audience may see. `Audiences` explains the rows.

Nothing reaches a client except through here, so this is the one place that keeps secrets.
"""

from typing import NamedTuple

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import (
    BATCH_ROWS,
    NO_ENTITY,
    RowAudiences,
    WorldColumns,
)
from hordegrid.netcode.replication.wire import codec, traits
from hordegrid.netcode.replication.wire.fields import ID_LOW_BITS, SEEN_BY
from hordegrid.netcode.replication.wire.grid import PRIVATE, PUBLIC
from hordegrid.server.horde.state import HordeState
from hordegrid.server.state.entities import KIND, TRAITS, Entities, is_alive, row_of
from hordegrid.server.state.teams import NO_TEAM, may_know_of
from hordegrid.spatial.jit import (
    Column,
    Record,
    Records,
    helper,
    inline,
    int64,
    kernel,
    layout,
    uint64,
)

ALL, TEAM, OWNER = (SEEN_BY.index(name) for name in ("all", "team", "owner"))
NOT_AN_ID = -1
_FACING_AT, _HOLDS_FACING_AT, _IS_HIDDEN_AT, _IS_STUNNED_AT = (
    8 * (TRAITS.names or ()).index(name)
    for name in ("facing", "holds_facing", "is_hidden", "is_stunned")
)
_FACING_TOLERANCE = traits.FACINGS // 32
"""A fighter turns a little all the time, and each change would cost a record."""

FIELD_MAP = layout(source="i8", seen_by="i8", default="i8", second_word="i8")
"""By field of the wire. An id field's source is among the id fields, and it has a second word."""
DEPARTURE = layout(id="i8", version="i8", reason="u1", team="u1", is_hidden="?")
"""By row of the world: its first removal since the last broadcast."""


class AudienceRows(NamedTuple):
    columns: WorldColumns
    audiences: RowAudiences
    field_map: Records
    departures: Records
    has_team_rows: Column  # by batch of the world
    needs_team_row: Column  # scratch, by row of a batch


@kernel
def note_tick(
    entities: Entities, out: AudienceRows, removals: Records, hits: Records, version: int
) -> None:
    """Note a tick's removals, and rewrite its hits for their audiences, as things stand now."""
    for at in range(len(removals)):
        removal = removals[at]
        departure, its_traits = out.departures[removal.row], entities.traits[removal.row]
        if departure.version != version:
            departure.id, departure.version, departure.reason = removal.id, version, removal.reason
            departure.team, departure.is_hidden = its_traits.team, its_traits.is_hidden
    for at in range(len(hits)):
        hit = hits[at]
        victim = entities.traits[hit.row]
        team = int64(victim.team) if victim.is_hidden else int64(NO_TEAM)
        hit.audience = 1 + team
        hit.attacker = hit.attacker if may_know_of(entities, team, hit.attacker) else NO_ENTITY


@kernel
def fill_shared_rows(entities: Entities, out: AudienceRows, version: int) -> None:
    """Fill the public rows and the teams' rows."""
    rows, capacity, is_used = entities.counts[0].rows, len(entities.id), out.audiences.is_batch_used
    for batch in range(len(is_used)):
        is_used[batch] = batch * BATCH_ROWS < rows
    for first in range(0, rows, BATCH_ROWS):
        end = min(first + BATCH_ROWS, rows)
        _fill_public_rows(entities, out, first, end, version)
        for row in range(first, end if _mark_team_rows(entities, out, first, end) else first):
            at, is_needed = capacity + row, out.needs_team_row[row - first]
            if is_needed or out.columns.id[at] != NO_ENTITY:
                entity, team = (
                    entities.id[row] if is_needed else NO_ENTITY,
                    entities.traits[row].team,
                )
                _fill_row(entities, out, at, entity, 1 + int64(team), int64(team), TEAM, version)


@kernel
def fill_private_rows(
    entities: Entities,
    horde: HordeState,
    out: AudienceRows,
    players: Records,
    states: Records,
    slots: int,
    version: int,
) -> None:
    """A player's first row is itself, and the rest are what it tracks."""
    first_row = 2 * len(entities.id)
    has_owner_fields = False
    for word in range(len(out.field_map)):
        has_owner_fields |= out.field_map[word].seen_by == OWNER
    for slot in range(len(players)):
        player = players[slot].id
        is_playing = player >= 0 and row_of(player) < len(entities.id)
        team = int64(entities.traits[row_of(player)].team if is_playing else NO_TEAM)
        for entry in range((len(out.columns.id) - first_row) // slots):
            entity = states[slot].tracked[entry - 1] if entry else player
            row, seen_by = row_of(entity), ALL
            is_shown = (
                is_playing and is_alive(entities, entity) and may_know_of(entities, team, entity)
            )
            if is_shown and not entry:
                # A hidden player has no public record, from which a cut view could take its own.
                is_shown, seen_by = has_owner_fields or entities.traits[row].is_hidden, OWNER
            elif is_shown and entities.traits[row].team == team:
                is_pet = horde.ai[row].is_following and horde.leaders[row] == player
                seen_by = OWNER if is_pet else TEAM
            at = first_row + entry * slots + slot
            if is_shown or out.columns.id[at] != NO_ENTITY:
                shown = entity if is_shown else NO_ENTITY
                _fill_row(entities, out, at, shown, PRIVATE + slot, team, seen_by, version)


@inline
def _fill_public_rows(
    entities: Entities, out: AudienceRows, first: int, end: int, version: int
) -> None:
    """Column by column, because nearly every entity is public."""
    columns, last_word = out.columns, len(out.columns.fields) - 1
    _copy(columns.x, entities.x, first, end)
    _copy(columns.y, entities.y, first, end)
    _copy(columns.vx, entities.vx, first, end)
    _copy(columns.vy, entities.vy, first, end)
    for word in range(len(out.field_map)):
        field = out.field_map[word]
        if field.seen_by == ALL and field.second_word == NOT_AN_ID:
            _copy(columns.fields[word], entities.fields[field.source], first, end)
        elif field.seen_by == ALL:
            for row in range(first, end):
                _write_id(entities, columns, row, row, word, field, int64(NO_TEAM))
    # Each of these loops is simple enough to vectorise.
    packed_traits = entities.traits.view(np.int64)
    words, has_changes = columns.fields[last_word], False
    for row in range(uint64(first), uint64(end)):
        words[row] = _traits_word(entities, packed_traits, row, words[row])
    for row in range(uint64(first), uint64(end)):
        entity = NO_ENTITY if words[row] & traits.IS_HIDDEN else entities.id[row]
        out.needs_team_row[row - uint64(first)] = words[row] & traits.IS_HIDDEN != 0
        has_changes |= entity != columns.id[row]
    for row in range(first, end if has_changes else first):
        entity = NO_ENTITY if words[row] & traits.IS_HIDDEN else entities.id[row]
        if entity != columns.id[row]:
            _replace(out, row, entity, int64(PUBLIC), int64(NO_TEAM), version)


@inline
def _copy(target: Column, source: Column, first: int, end: int) -> None:
    for row in range(uint64(first), uint64(end)):
        target[row] = source[row]


@inline
def _mark_team_rows(entities: Entities, out: AudienceRows, first: int, end: int) -> bool:
    """An entity needs a team's row if its team may know more of it than the public row says.

    Return whether any of the batch needs one now, or has needed one.
    """
    needs, batch = out.needs_team_row, first // BATCH_ROWS
    for word in range(len(out.field_map)):
        field = out.field_map[word]
        if field.second_word != NOT_AN_ID and field.seen_by <= TEAM:
            for row in range(first, end):
                entity, team = entities.id_fields[field.source, row], entities.traits[row].team
                is_unsaid = entity != NO_ENTITY and out.columns.fields[word, row] == NO_ENTITY
                needs[row - first] |= is_unsaid and may_know_of(entities, team, entity)
        elif field.seen_by == TEAM:
            values = entities.fields[field.source][first:end]
            for at in range(uint64(end - first)):
                needs[at] |= values[at] != field.default
    had_any, has_any = out.has_team_rows[batch], False
    for at in range(uint64(end - first)):
        has_any |= needs[at]
    out.has_team_rows[batch] = has_any
    return bool(has_any or had_any)


@helper
def _fill_row(
    entities: Entities,
    out: AudienceRows,
    at: int,
    entity: int,
    audience: int,
    team: int,
    seen_by: int,
    version: int,
) -> None:
    """Write an entity, or none, with the fields that an audience of this team and rank may see."""
    columns, row, last_word = out.columns, row_of(entity), len(out.columns.fields) - 1
    out.audiences.is_batch_used[at // BATCH_ROWS] = True
    if entity != columns.id[at] or audience != out.audiences.audience[at]:
        old_team = team if audience >= PRIVATE else out.audiences.audience[at] - 1
        _replace(out, at, entity, audience, old_team, version)
    if entity == NO_ENTITY:
        return
    columns.x[at], columns.y[at] = entities.x[row], entities.y[row]
    columns.vx[at], columns.vy[at] = entities.vx[row], entities.vy[row]
    for word in range(len(out.field_map)):
        field = out.field_map[word]
        if field.seen_by > seen_by:
            columns.fields[word, at] = field.default
            if field.second_word != NOT_AN_ID:
                columns.fields[field.second_word, at] = 0
        elif field.second_word == NOT_AN_ID:
            columns.fields[word, at] = entities.fields[field.source, row]
        else:
            _write_id(entities, columns, at, row, word, field, team)
    columns.fields[last_word, at] = _traits_word(
        entities, entities.traits.view(np.int64), row, columns.fields[last_word, at]
    )


@inline
def _replace(
    out: AudienceRows, at: int, entity: int, audience: int, team: int, version: int
) -> None:
    """Say why a row's entity has left it, but not that it died if it was hidden by then."""
    old, reason = out.columns.id[at], codec.VANISHED
    if old != NO_ENTITY:
        departure = out.departures[row_of(old)]
        was_seen = not departure.is_hidden or departure.team == team
        if departure.id == old and departure.version == version and was_seen:
            reason = int64(departure.reason)
    out.columns.id[at], out.audiences.audience[at] = entity, audience
    out.audiences.removal_reason[at] = reason


@inline
def _write_id(
    entities: Entities,
    columns: WorldColumns,
    at: int,
    row: int,
    word: int,
    field: Record,
    team: int,
) -> None:
    entity = entities.id_fields[field.source, row]
    is_told = 0 <= entity <= codec.MAX_ID and may_know_of(entities, team, entity)
    columns.fields[word, at] = entity & (1 << ID_LOW_BITS) - 1 if is_told else NO_ENTITY
    columns.fields[field.second_word, at] = entity >> ID_LOW_BITS if is_told else 0


@inline
def _traits_word(entities: Entities, packed_traits: Column, row: int, last_word: int) -> int:
    """It reads the traits as one number, and has no branch."""
    own = int64(packed_traits[row])
    team, facing = own & 0xFF, 1 + (own >> _FACING_AT & 0xFF)
    last_facing = last_word >> traits.FACING_SHIFT & traits.PART_MASK
    turn = facing - last_facing + _FACING_TOLERANCE & traits.FACINGS - 1
    facing = last_facing if (last_facing != 0) & (turn <= 2 * _FACING_TOLERANCE) else facing
    is_implied = ((entities.vx[row] | entities.vy[row]) != 0) & (own >> _HOLDS_FACING_AT & 1 == 0)
    word = (0 if is_implied else facing) << traits.FACING_SHIFT
    word |= 0 if team == traits.default_team(entities.fields[KIND, row]) else 1 + team
    word |= traits.IS_HIDDEN * (own >> _IS_HIDDEN_AT & 1)
    return word | traits.IS_STUNNED * (own >> _IS_STUNNED_AT & 1)
