"""The events that a game has emitted at places in the world."""

from hordegrid.netcode.replication.publish.record_table import MAX_EMITTED
from hordegrid.netcode.replication.publish.world_columns import EMITTED
from hordegrid.server.state.warn_once import WarnOnce
from hordegrid.spatial.jit import Records, records
from hordegrid.spatial.jit.arrays import joined

_NONE = records(0, EMITTED)


class EmittedEvents:
    def __init__(self, warn: WarnOnce) -> None:
        self.last_tick = _NONE
        self._warn, self._batches, self._count = warn, list[Records](), 0

    def add(self, events: Records) -> None:
        kept = events[: MAX_EMITTED - self._count]
        if len(kept) < len(events):
            self.warn_of_excess()
        if len(kept):
            self._batches.append(kept)
            self._count += len(kept)

    def warn_of_excess(self) -> None:
        self._warn("emit sends up to %d events in a broadcast, and dropped the rest", MAX_EMITTED)

    def end_tick(self) -> None:
        self.last_tick = joined(self._batches, EMITTED) if self._batches else _NONE
        self._batches, self._count = [], 0
