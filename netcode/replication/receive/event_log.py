"""A replica's events that nobody has taken yet, up to a bound."""

from collections import deque
from dataclasses import dataclass, field

from hordegrid.netcode.replication.receive.replica import (
    EVENT,
)
from hordegrid.spatial.jit import (
    Records,
)
from hordegrid.spatial.jit.arrays import joined

MAX_UNREAD_EVENTS = 1 << 20


@dataclass
class EventLog:
    chunks: deque[Records] = field(default_factory=deque)
    size: int = 0
    dropped: int = 0

    def add(self, events: Records) -> None:
        while self.chunks and self.size + len(events) > MAX_UNREAD_EVENTS:
            oldest = len(self.chunks.popleft())
            self.size -= oldest
            self.dropped += oldest
        if len(events):
            self.chunks.append(events)
            self.size += len(events)

    def take(self) -> tuple[Records, int]:
        """Return the events, and how many older ones were dropped to make room."""
        events = joined(self.chunks, EVENT)
        dropped = self.dropped
        self.chunks.clear()
        self.size = self.dropped = 0
        return events, dropped
