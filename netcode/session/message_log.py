"""One end's count of the game's messages, which lets them outlive the gateway between the ends.

A gateway acknowledges a fragment before the other end has it. So each end keeps what it has sent
until the other end itself says how many it has received, and sends the rest again after a failover.
"""

from collections import deque

CONFIRM_EVERY = 16
MAX_KEPT_BYTES = 2 << 20
_OVERHEAD_BYTES = 64


class MessageLog:
    def __init__(self) -> None:
        self.received = self.kept_bytes = 0
        self.kept: deque[bytes] = deque()
        """Framed messages."""
        self._first = 0  # the number of the first that is kept

    def note_received(self) -> bool:
        """Return whether it is time to tell the other end the count."""
        self.received += 1
        return self.received % CONFIRM_EVERY == 0

    def has_room_for(self, frame: bytes) -> bool:
        return self.kept_bytes + len(frame) + _OVERHEAD_BYTES <= MAX_KEPT_BYTES

    def keep(self, frame: bytes) -> None:
        """Past MAX_KEPT_BYTES the oldest is forgotten, since it has most likely arrived."""
        while self.kept and not self.has_room_for(frame):
            self._forget_first()
        self.kept.append(frame)
        self.kept_bytes += len(frame) + _OVERHEAD_BYTES

    def confirm(self, count: int) -> None:
        while self.kept and self._first < count:
            self._forget_first()

    def resume_from(self, count: int) -> bool:
        """Keep just what follows the other end's count. Return False if some of that is lost."""
        self.confirm(count)
        is_whole, self._first = self._first == count, count
        return is_whole

    def _forget_first(self) -> None:
        self.kept_bytes -= len(self.kept.popleft()) + _OVERHEAD_BYTES
        self._first += 1
