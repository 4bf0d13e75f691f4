"""The publishing half of the server's replication, as the tick sees it."""

from collections.abc import Iterable

from hordegrid.netcode.replication.publish import dead_reckoning
from hordegrid.netcode.replication.publish.cells import NONE, cells_in_use, new_tree
from hordegrid.netcode.replication.publish.dead_reckoning import (
    MAX_EMITTED,
    MAX_HITS,
    PublisherState,
    new_record_table,
)
from hordegrid.netcode.replication.publish.encoder import ENTRIES_PER_EMITTED, BlockArena, new_arena
from hordegrid.netcode.replication.publish.frame import PublishedFrame, SenderFeedback
from hordegrid.netcode.replication.publish.world_columns import (
    ALL_PUBLIC,
    HIT,
    RowAudiences,
    WorldColumns,
)
from hordegrid.netcode.replication.wire.fields import default_words
from hordegrid.netcode.replication.wire.grid import MAX_LEVEL, Grid
from hordegrid.spatial.fixed import to_units
from hordegrid.spatial.jit import Column, Records, records
from hordegrid.spatial.jit.unchecked import entry_point, unchecked


class Publisher:
    """Turns the world into one `PublishedFrame` a broadcast. It knows no client."""

    def __init__(
        self, grid: Grid, *, tick_rate: int, period_ticks: int, tolerance_m: float
    ) -> None:
        self.geometry = grid.geometry(tick_rate, period_ticks)
        self.records_published = 0
        self.names_attacks = False
        """Whether hits say which attack they were. A client of protocol 1 cannot read that."""
        self._default_words = default_words(grid.fields)
        self._tolerance = to_units(tolerance_m)
        self._publish_changes = unchecked(dead_reckoning.publish_changes)
        self._queue_events = unchecked(dead_reckoning.queue_events)
        table = new_record_table(1, 1, grid.defaults())
        self._state = PublisherState(
            self.geometry, new_tree(self.geometry), table, new_arena(0, 1, 0)
        )
        self.frame = self._frame_at(0)
        """The latest."""

    def precompile(self, world: WorldColumns, removals: Records) -> None:
        """Compile the kernels for arguments of these types. It changes nothing."""
        entry_point(dead_reckoning.publish_changes, self._state, world, ALL_PUBLIC, 0, 0, 0)
        self._queue_events(self._state.table, removals[:0], records(0, HIT))

    def start(
        self, world: WorldColumns, rows: int, tick: int, audiences: RowAudiences = ALL_PUBLIC
    ) -> None:
        """Publish the world as it stands, until its crowded cells have finished splitting."""
        self._make_room(world)
        version = tick // self.geometry.period_ticks
        for _ in range(MAX_LEVEL + 1):
            self._publish_changes(self._state, world, audiences, rows, version, self._tolerance)
            cells = cells_in_use(self.geometry, self._state.tree)
            cells["cost"] = 0  # the first records do not predict a cell's cost
            cells["delta"]["version"] = NONE  # and the next round overwrites their deltas
        self.frame = self._frame_at(version)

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
        """Call it on every tick, with each sender's feedback. A broadcast's tick starts a frame."""
        self._make_room(world)
        self._queue_events(self._state.table, removals, hits)
        version, phase = divmod(tick, self.geometry.period_ticks)
        if phase == 0:
            for each in feedback:
                self._apply_feedback(each)
            self._state.table.counts["names_attacks"] = self.names_attacks
            self.records_published += self._publish_changes(
                self._state, world, audiences, rows, version, self._tolerance
            )
            self.frame = self._frame_at(version)
        return self.frame

    def queue_emitted(self, events: Records) -> int:
        """Keep events for the next broadcast. Return how many did not fit."""
        table = self._state.table
        first = table.counts["emitted"].item()
        kept = events[: MAX_EMITTED - first]
        table.emitted[first : first + len(kept)] = kept
        table.counts["emitted"] += len(kept)
        return len(events) - len(kept)

    def _apply_feedback(self, feedback: SenderFeedback) -> None:
        # The indexes of an older frame may have been given to other cells since.
        if feedback.version == self.frame.version:
            cells = self._state.tree.cells
            cells["subscribed_version"][feedback.subscribed_cells] = feedback.version
            cells["is_over_budget"][feedback.over_budget_cells] = True

    def _make_room(self, world: WorldColumns) -> None:
        """A world may gain rows, and once, when it comes to need protocol 2, words."""
        geometry, tree, table, deltas = self._state
        if world.fields.shape == table.fields.shape:
            return
        words, rows = world.fields.shape
        # A row gives a removal and a record at most.
        entries = 2 * rows + MAX_HITS + ENTRIES_PER_EMITTED * MAX_EMITTED
        self._state = PublisherState(
            geometry,
            tree,
            new_record_table(rows, len(tree.cells), self._default_words[:words], table),
            new_arena(entries, min(entries, len(tree.cells)), words, deltas),
        )
        self.frame = self._frame_at(self.frame.version)

    def _frame_at(self, version: int) -> PublishedFrame:
        geometry, tree, table, deltas = self._state
        change_count = table.counts["changes"].item()
        return PublishedFrame(
            geometry=geometry,
            version=version,
            cells=_read_only(cells_in_use(geometry, tree)),
            private_cells=_read_only(tree.private_cells),
            deltas=BlockArena(*map(_read_only, deltas)),
            records=_read_only(table.records),
            fields=_read_only(table.fields),
            defaults=_read_only(table.defaults),
            member_lists=_read_only(table.member_lists),
            changes=_read_only(table.changes[:change_count]),
            changed_cells=_read_only(table.changed_cells[:change_count]),
        )


def _read_only(array: Column) -> Column:
    view = array.view()
    view.setflags(write=False)
    return view
