"""The game's messages that wait to be sent to one player."""

from collections import deque

from hordegrid.netcode.channels.channel import unframed

BEHIND_BYTES = 2 << 20
"""A client is behind while more than this waits for it."""
MAX_OUTBOX_BYTES = 64 << 20
MESSAGE_OVERHEAD_BYTES = 64
"""What a waiting message counts for besides its content, so that tiny ones are bounded too."""


class Outbox:
    """Framed messages. A broadcast's bytes are shared by all the outboxes that hold it."""

    __slots__ = ("_taken_bytes", "messages", "size_bytes")

    def __init__(self) -> None:
        self.messages: deque[bytes] = deque()
        self.size_bytes = 0
        self._taken_bytes = 0  # of the first message

    def add(self, frame: bytes) -> int:
        """Return the new size. Past MAX_OUTBOX_BYTES, a message is counted but not kept."""
        self.size_bytes += len(frame) + MESSAGE_OVERHEAD_BYTES
        if self.size_bytes <= MAX_OUTBOX_BYTES:
            self.messages.append(frame)
        return self.size_bytes

    def take_stream(self, room_bytes: int) -> bytes:
        """Take the next part of the channel's stream, which lowers the size by about so much."""
        messages, parts, start, left_bytes = self.messages, [], self._taken_bytes, room_bytes
        while messages and left_bytes > 0:
            parts.append(part := messages[0][start : start + left_bytes])
            left_bytes -= len(part)
            start += len(part)
            if start == len(messages[0]):
                messages.popleft()
                start, left_bytes = 0, left_bytes - MESSAGE_OVERHEAD_BYTES
        self.size_bytes -= room_bytes - left_bytes
        self._taken_bytes = start
        return b"".join(parts)

    def take_first(self) -> bytes:
        """Return a whole message, still framed. It is not for an outbox that is streamed."""
        frame = self.messages.popleft()
        self.size_bytes -= len(frame) + MESSAGE_OVERHEAD_BYTES
        return frame

    def take_all(self) -> list[bytes]:
        """Return the packed messages."""
        packed = [unframed(frame) for frame in self.messages]
        self.messages.clear()
        self.size_bytes = self._taken_bytes = 0
        return packed
