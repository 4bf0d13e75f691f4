"""Moves the game's messages from the players' outboxes to their channels, a share in each tick."""

from itertools import islice
from typing import NamedTuple

from hordegrid.netcode.channels.channel import Channel
from hordegrid.netcode.channels.pool import ChannelPool
from hordegrid.server.frontend.interfaces import Mailboxes
from hordegrid.server.state.players.outbox import BEHIND_BYTES

TURNS_PER_TICK = 24
"""How many clients a tick serves, so that a relayed message is spread over several."""
MAX_TURNS_PER_TICK = 256
"""Each direct send earns one more turn, so the game's own traffic is not held back."""
BYTES_PER_TURN = 1500
"""On average: one client may use the bytes of several turns."""
CONGESTED_BYTES = 16 << 20
"""What may wait for all clients together before the players are slowed."""
STALL_S = 15.0
"""Longer than the transport's usual timeout, so that a blackout is not taken for a stall."""


class _Backlog(NamedTuple):
    size_bytes: int
    moved_at_s: float


class MessageWriter:
    def __init__(self, mailboxes: Mailboxes, channels: ChannelPool) -> None:
        self.behind: set[int] = set()
        self._mailboxes, self._outboxes, self._channels = mailboxes, mailboxes.outboxes, channels
        self._backlogs: dict[int, _Backlog] = {}  # by slot, as of the client's last turn
        self._backlog_bytes = 0

    @property
    def is_congested(self) -> bool:
        return bool(self.behind) or self._backlog_bytes > CONGESTED_BYTES

    def is_idle(self, slot: int) -> bool:
        return slot not in self._outboxes

    def close(self, slot: int) -> None:
        if outbox := self._outboxes.pop(slot, None):
            outbox.messages.clear()  # the game may keep the player, and so its outbox
        self._forget_backlog(slot)

    def write(self, now_s: float) -> list[int]:
        """Return the slots of the clients that are behind and have stopped receiving."""
        earned = min(self._mailboxes.direct_sends, len(self._outboxes))
        turns = min(TURNS_PER_TICK + earned, MAX_TURNS_PER_TICK)
        self._mailboxes.direct_sends = earned - (turns - TURNS_PER_TICK)
        bytes_left, stalled = turns * BYTES_PER_TURN, []
        for slot in list(islice(self._outboxes, turns)):
            outbox = self._outboxes.pop(slot)
            size_bytes = outbox.size_bytes
            room_bytes = self._channels.room_bytes(slot, Channel.GAME)
            if stream := outbox.take_stream(min(room_bytes, bytes_left)):
                self._channels.write(slot, Channel.GAME, stream)
            last = self._forget_backlog(slot)
            if outbox.messages:
                self._outboxes[slot] = outbox
                moved_at_s = now_s if stream or not last else last.moved_at_s
                self._note_backlog(slot, _Backlog(outbox.size_bytes, moved_at_s))
                if slot in self.behind and now_s - moved_at_s > STALL_S:
                    stalled.append(slot)
            # One player cannot put everyone behind. The game can, and then has to bear the cost.
            bytes_left -= 0 if slot in self.behind else size_bytes - outbox.size_bytes
            if bytes_left <= 0:
                break
        return stalled

    def _note_backlog(self, slot: int, backlog: _Backlog) -> None:
        self._backlogs[slot] = backlog
        self._backlog_bytes += backlog.size_bytes
        if backlog.size_bytes > BEHIND_BYTES:
            self.behind.add(slot)

    def _forget_backlog(self, slot: int) -> _Backlog | None:
        if backlog := self._backlogs.pop(slot, None):
            self._backlog_bytes -= backlog.size_bytes
            self.behind.discard(slot)
        return backlog
