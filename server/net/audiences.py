"""What the publisher is given in a world that needs protocol 2: a row for each entity and audience.

    rows 0 to capacity          public: an entity that is not hidden, with the fields that all see
    as many again               its team's: the same entity, if it is hidden or has more to show
    then a row for each slot    private: the slot's player, with the fields that only it sees
    and again, for each entry   private: what that player tracks

Each audience's rows go into cells of its own, so they too are encoded once for all who watch them.
"""

import numpy as np

from hordegrid.netcode.replication.publish.world_columns import (
    BATCH_ROWS,
    HIT,
    NO_ENTITY,
    RowAudiences,
    WorldColumns,
)
from hordegrid.netcode.replication.wire.codec import DIED, VANISHED
from hordegrid.netcode.replication.wire.fields import SEEN_BY, default_words, id_fields
from hordegrid.netcode.replication.wire.grid import PRIVATE
from hordegrid.server.net import audience_rows
from hordegrid.server.net.audience_rows import DEPARTURE, FIELD_MAP, NOT_AN_ID, AudienceRows
from hordegrid.server.simulation import Simulation
from hordegrid.server.state.entities import REMOVAL, ROW_MASK
from hordegrid.spatial.jit import Records, records
from hordegrid.spatial.jit.arrays import copy_into, copy_of
from hordegrid.spatial.jit.unchecked import entry_point, unchecked


class Audiences:
    def __init__(self, sim: Simulation) -> None:
        self._sim, self._slots = sim, max(len(sim.roster.table), 1)
        self.rows = self._new_rows(0, 0)
        self._before_growth: AudienceRows | None = None
        """The rows of the last broadcast, if the world has grown since."""
        self._note_tick = unchecked(audience_rows.note_tick)
        self._fill_shared_rows = unchecked(audience_rows.fill_shared_rows)
        self._fill_private_rows = unchecked(audience_rows.fill_private_rows)

    def precompile(self) -> None:
        entities, horde, roster = self._sim.entities, self._sim.horde.state, self._sim.roster
        rows = self._new_rows(2, 2)  # An empty array of two dimensions would have another type.
        self._note_tick(entities, rows, records(0, REMOVAL), records(0, HIT), 0)
        entry_point(audience_rows.fill_shared_rows, entities, rows, 0)
        tables = roster.table, roster.states
        entry_point(audience_rows.fill_private_rows, entities, horde, rows, *tables, 0, 0)

    def take_over(self, published: Records, version: int) -> None:
        """Go on from the records of a publisher that has so far had the world's own columns."""
        self._make_room(1)
        departures = self.rows.departures[: len(published)]
        self.rows.columns.id[: len(published)] = departures["id"] = published["id"]
        departures["version"] = np.where(published["removal_reason"] == DIED, version, -1)

    def update(self, *, version: int, fills_rows: bool) -> Records:
        """Call this after every tick. Return its hits, as the publisher is to have them.

        `version` is that of the broadcast which will report the tick.
        """
        sim, roster = self._sim, self._sim.roster
        states = roster.states[: roster.slots_used]
        self._make_room(1 + int(states["tracked_end"].max(initial=0)) if fills_rows else 1)
        hits = copy_of(sim.population.hits)
        self._note_tick(sim.entities, self.rows, sim.population.removals, hits, version)
        if fills_rows:
            self._fill_shared_rows(sim.entities, self.rows, version)
            tables = roster.used_table, states, self._slots
            self._fill_private_rows(sim.entities, sim.horde.state, self.rows, *tables, version)
            if self._before_growth:
                self._vacate(self._before_growth, version)
                self._before_growth = None
        return hits

    def _vacate(self, old: AudienceRows, version: int) -> None:
        """Empty the rows that have moved, and tell of deaths in them as `_replace` would have."""
        first = len(old.departures)
        rows = first + np.flatnonzero(old.columns.id[first:] != NO_ENTITY)
        ids, audiences = old.columns.id[rows], old.audiences.audience[rows]
        teams, is_private = audiences - 1, audiences >= PRIVATE
        owners = self._sim.roster.table["id"][audiences[is_private] - PRIVATE]
        teams[is_private] = self._sim.entities.traits["team"].take(owners & ROW_MASK, mode="clip")
        gone = self.rows.departures[ids & ROW_MASK]
        is_told = (gone["id"] == ids) & (gone["version"] == version)
        is_told &= ~gone["is_hidden"] | (gone["team"] == teams)
        self.rows.audiences.removal_reason[rows] = np.where(is_told, gone["reason"], VANISHED)
        self.rows.audiences.is_batch_used[:] = True

    def _make_room(self, entries: int) -> None:
        old, capacity = self.rows, len(self._sim.entities.id)
        old_capacity = len(old.departures)
        entries = max(entries, (len(old.columns.id) - 2 * old_capacity) // self._slots)
        if 2 * capacity + entries * self._slots == len(old.columns.id):
            return
        self.rows = new = self._new_rows(capacity, 2 * capacity + entries * self._slots)
        copy_into(new.departures, old.departures)
        # In a world that has grown, only the public rows are where they were.
        if capacity != old_capacity:
            self._before_growth = self._before_growth or old
        kept = old_capacity if capacity != old_capacity else len(old.columns.id)
        new.columns.id[:kept] = old.columns.id[:kept]
        new.audiences.audience[:kept] = old.audiences.audience[:kept]

    def _new_rows(self, capacity: int, count: int) -> AudienceRows:
        defaults = default_words(self._sim.sync_grid.fields)
        columns = WorldColumns(
            np.full(count, NO_ENTITY, np.int64),
            np.zeros(count, np.int32),
            np.zeros(count, np.int32),
            np.zeros(count, np.int16),
            np.zeros(count, np.int16),
            np.repeat(defaults[:, None], count, axis=1),
        )
        audiences = RowAudiences(
            np.zeros(count, np.int32),
            np.full(count, VANISHED, np.uint8),
            np.zeros(-(-count // BATCH_ROWS), np.bool_),
            first_team_row=capacity,
        )
        return AudienceRows(
            columns,
            audiences,
            self._field_map(),
            departures=records(capacity, DEPARTURE),
            has_team_rows=np.ones(capacity // BATCH_ROWS + 1, np.bool_),
            needs_team_row=np.zeros(BATCH_ROWS, np.bool_),
        )

    def _field_map(self) -> Records:
        fields, told = self._sim.fields, self._sim.sync_grid.fields
        entries = [
            (
                (id_fields(fields) if field.holds == "id" else fields).index(field),
                SEEN_BY.index(field.seen_by),
                field.default_word,
                len(told) + id_fields(told).index(field) if field.holds == "id" else NOT_AN_ID,
            )
            for field in told
        ]
        return np.array(entries, FIELD_MAP)
