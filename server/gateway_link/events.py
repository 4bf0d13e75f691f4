"""Events that arrive once and in order, though the messages that carry them may be lost.

An event is a list: its name, and then its arguments. After a gap, all that has not been
acknowledged is sent again (go-back-N).
"""

from collections import deque
from itertools import islice
from typing import Any

import msgpack

MAX_UNACKED_BYTES = 256 << 20
BUSY_BYTES = 4 << 20
"""With this much unacknowledged, whatever can wait does."""


class EventStream:
    """One end, for both directions."""

    def __init__(self) -> None:
        self.unacked_bytes = 0
        self._unacked: deque[bytes] = deque()
        self._acked = self._sent = self._received = 0
        self._has_gap = False

    @property
    def is_overflowing(self) -> bool:
        return self.unacked_bytes > MAX_UNACKED_BYTES

    def add(self, *event: Any) -> None:
        self._unacked.append(packed := msgpack.packb(event))
        self.unacked_bytes += len(packed)

    def rewind(self) -> None:
        self._sent = self._acked

    def write(self) -> tuple[int, list[bytes], int, bool]:
        """Return this end's part of its next message."""
        first, self._sent = self._sent, self._acked + len(self._unacked)
        events = list(islice(self._unacked, first - self._acked, None))
        return first, events, self._received, self._has_gap

    def read(self, part: tuple[int, list[bytes], int, bool]) -> list[list[Any]]:
        """Take what the other end wrote, and return the events that are new."""
        first, events, acked, wants_rewind = part
        while self._acked < acked:
            self.unacked_bytes -= len(self._unacked.popleft())
            self._acked += 1
        self._sent = self._acked if wants_rewind else max(self._sent, self._acked)
        self._has_gap = first > self._received
        new = [] if self._has_gap else events[self._received - first :]
        self._received += len(new)
        return [msgpack.unpackb(packed) for packed in new]
