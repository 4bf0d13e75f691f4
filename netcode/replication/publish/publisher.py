"""The publishing half of the server's replication, as the tick sees it."""

from collections.abc import Iterable

from hordegrid.netcode.replication.publish import dead_reckoning, deltas
from hordegrid.netcode.replication.publish.cells import NONE, cells_in_use, new_tree
from hordegrid.netcode.replication.publish.frame import PublishedFrame, SenderFeedback, read_only
from hordegrid.netcode.replication.publish.record_table import (
    MAX_EMITTED,
    PublisherState,
    new_cell_changes,
    new_record_table,
)
from hordegrid.netcode.replication.publish.world_columns import (
    ALL_PUBLIC,
    HIT,
    RowAudiences,
    WorldColumns,
)
from hordegrid.netcode.replication.wire.fields import default_words
from hordegrid.netcode.replication.wire.grid import MAX_LEVEL, Grid
from hordegrid.spatial.fixed import to_units
from hordegrid.spatial.jit import Records, records
from hordegrid.spatial.jit.threads import Part, ThreadPool
from hordegrid.spatial.jit.unchecked import entry_point, unchecked


class Publisher:
    """Turns the world into one `PublishedFrame` a broadcast. It knows no client."""

    def __init__(
        self,
        grid: Grid,
        *,
        tick_rate: int,
        period_ticks: int,
        tolerance_m: float,
        threads: ThreadPool | None = None,
    ) -> None:
        self.geometry = grid.geometry(tick_rate, period_ticks)
        self.records_published = 0
        self.frame_periods = 1
        """How many broadcast periods each frame is to last, from the next one on."""
        self._threads = threads or ThreadPool()
        self._default_words = default_words(grid.fields)
        self._tolerance = to_units(tolerance_m)
        self._scanned_tick, self._first_team_row = -1, 0
        self._queue_events = unchecked(deltas.queue_events)
        self._begin_broadcast = unchecked(deltas.begin_broadcast)
        self._renew_records = unchecked(dead_reckoning.renew_records)
        self._apply_renewals = unchecked(deltas.apply_renewals)
        self._end_broadcast = unchecked(deltas.end_broadcast)
        table, changes = new_record_table(0, grid.defaults()), new_cell_changes(0, 1)
        self._state = PublisherState(self.geometry, new_tree(self.geometry), table, changes)
        self.frame = self._latest_frame(1)

    def precompile(self, world: WorldColumns, removals: Records) -> None:
        """Compile the kernels for arguments of these types. It changes nothing."""
        state = self._state
        entry_point(deltas.begin_broadcast, state, 0, 0)
        self._renew_records(self.geometry, state.table, world, ALL_PUBLIC, 0, 0, 0, Part(0, 0))
        self._apply_renewals(state, state.table.renewals[:0])
        entry_point(deltas.end_broadcast, state, 0)
        self._queue_events(state, removals[:0], records(0, HIT))

    def start(
        self, world: WorldColumns, rows: int, tick: int, audiences: RowAudiences = ALL_PUBLIC
    ) -> None:
        """Publish the world as it stands, until its crowded cells have finished splitting."""
        self._make_room(world)
        version, self._scanned_tick = tick // self.geometry.period_ticks, -1
        for _ in range(MAX_LEVEL + 1):
            self._state.changes.counts["version"] = version - 1
            self._broadcast(world, rows, audiences, version)
            cells = cells_in_use(self.geometry, self._state.tree)
            cells["cost"] = 0  # the first records do not predict a cell's cost
            cells["delta"]["version"] = NONE  # and the next round overwrites their deltas
        self.frame = self._latest_frame(1)

    def next_version(self, tick: int) -> int:
        """Return that of the broadcast which will report a tick that has yet to be published."""
        return max(-(-tick // self.geometry.period_ticks), self.frame.version + self.frame.periods)

    def is_broadcast(self, tick: int) -> bool:
        """Say whether `publish` will start a frame on a tick."""
        return tick == self.next_version(tick) * self.geometry.period_ticks

    def publish(
        self,
        world: WorldColumns,
        rows: int,
        removals: Records,
        hits: Records,
        tick: int,
        feedback: Iterable[SenderFeedback],
        audiences: RowAudiences = ALL_PUBLIC,
    ) -> PublishedFrame:
        """Call it on every tick, with each sender's feedback. Return the latest frame."""
        self._make_room(world)
        if len(removals) or len(hits):
            self._queue_events(self._state, removals, hits)
        if self.is_broadcast(tick):
            for each in feedback:
                self._apply_feedback(each)
            version = tick // self.geometry.period_ticks
            self.records_published += self._broadcast(world, rows, audiences, version)
            self.frame, self._scanned_tick = self._latest_frame(self.frame_periods), tick
        return self.frame

    def queue_emitted(self, events: Records) -> int:
        """Keep events for the next broadcast. Return how many did not fit."""
        changes = self._state.changes
        first = changes.counts["queued_emitted"].item()
        kept = events[: MAX_EMITTED - first]
        changes.queued_emitted[first : first + len(kept)] = kept
        changes.counts["queued_emitted"] += len(kept)
        return len(events) - len(kept)

    def _broadcast(
        self, world: WorldColumns, rows: int, audiences: RowAudiences, version: int
    ) -> int:
        """Return how many records were renewed."""
        state, parts = self._state, self._threads.parts_of(rows)
        self._begin_broadcast(state, version, self._first_team_row)
        self._first_team_row = audiences.first_team_row
        arguments = self.geometry, state.table, world, audiences, version, self._tolerance
        counts = self._threads.run(self._renew_records, parts, *arguments, self._scanned_tick)
        renewed = sum(
            self._apply_renewals(state, state.table.renewals[part.first :][:count])
            for part, count in zip(parts, counts, strict=True)
        )
        self._end_broadcast(state, self._first_team_row)
        return renewed

    def _apply_feedback(self, feedback: SenderFeedback) -> None:
        # The indexes of an older frame may have been given to other cells since.
        if feedback.version == self.frame.version:
            cells = self._state.tree.cells
            cells["subscribed_version"][feedback.subscribed_cells] = feedback.version
            cells["is_over_budget"][feedback.over_budget_cells] = True

    def _make_room(self, world: WorldColumns) -> None:
        """A world may gain rows, and once, when it comes to need protocol 2, words."""
        geometry, tree, table, changes = self._state
        if world.fields.shape != table.fields.shape:
            words, rows = world.fields.shape
            table = new_record_table(rows, self._default_words[:words], table)
            changes = new_cell_changes(rows, len(tree.cells), changes)
            self._state = PublisherState(geometry, tree, table, changes)
            self.frame = self._latest_frame(self.frame.periods)

    def _latest_frame(self, periods: int) -> PublishedFrame:
        geometry, tree, table, changes = self._state
        counts = changes.counts[0]
        return PublishedFrame(
            geometry=geometry,
            version=int(counts["version"]),
            previous_version=int(counts["previous_version"]),
            periods=periods,
            cells=read_only(cells_in_use(geometry, tree)),
            private_cells=read_only(tree.private_cells),
            records=read_only(table.records),
            fields=read_only(table.fields),
            defaults=read_only(self._default_words),
            member_lists=read_only(changes.member_lists),
            changes=read_only(changes.by_cell[: counts["changes"]]),
            hits=read_only(changes.hits),
            emitted=read_only(changes.emitted),
        )
