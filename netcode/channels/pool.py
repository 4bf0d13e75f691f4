"""The reliable channels of many connections. Only those with something to do cost any time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hordegrid.netcode.channels.channel import (
    ACKNOWLEDGEMENT,
    FRAGMENT,
    MAX_FLUSH_PAYLOADS,
    Channel,
    MessageError,
    ReliableChannels,
    pack_message,
)
from hordegrid.netcode.datagrams import NO_PEER, Datagrams, append, content_of

MAX_PAYLOADS_PER_BATCH = 256
MAX_PAYLOADS_PER_PEER = 32
"""The excess is dropped unread, so that a flood cannot stall a tick. Senders resend it."""
MAX_FLUSHES = 256


class ChannelPool:
    """A `ReliableChannels` for each open peer, received and flushed a batch at a time."""

    def __init__(self, *, is_paced: bool = False) -> None:
        """If it is paced, messages wait for `peek` and `consume`, and `receive` yields none."""
        self.unread: dict[int, None] = {}
        """If it is paced, the peers that may have messages, for their reader to remove."""
        self.unknown_payloads = 0
        """Those of a kind from a later release, which were skipped."""
        self._is_paced = is_paced
        self._channels: dict[int, ReliableChannels] = {}
        self._busy: dict[int, ReliableChannels] = {}  # the one that has waited longest comes first

    def open(self, peer: int) -> None:
        self.close(peer)
        self._channels[peer] = ReliableChannels()

    def close(self, peer: int) -> None:
        self._channels.pop(peer, None)
        self._busy.pop(peer, None)
        self.unread.pop(peer, None)

    def is_idle(self, peer: int) -> bool:
        return peer not in self._busy

    def send(self, peer: int, channel: Channel, message: Any) -> None:
        self.send_packed(peer, channel, pack_message(message))

    def send_packed(self, peer: int, channel: Channel, packed: bytes) -> None:
        self._channels[peer].send_packed(channel, packed)
        self._busy[peer] = self._channels[peer]

    def write(self, peer: int, channel: Channel, stream: bytes) -> None:
        self._channels[peer].write(channel, stream)
        self._busy[peer] = self._channels[peer]

    def room_bytes(self, peer: int, channel: Channel) -> int:
        return self._channels[peer].room_bytes(channel)

    def unread_channels(self, peer: int) -> list[Channel]:
        return self._channels[peer].unread_channels()

    def peek(self, peer: int, channel: Channel) -> bytes | None:
        return self._channels[peer].peek(channel)

    def consume(self, peer: int, channel: Channel) -> None:
        self._channels[peer].consume(channel)
        self._busy[peer] = self._channels[peer]

    def meter(self, peer: int, channel: Channel, try_send: Callable[[int], bool]) -> None:
        self._channels[peer].meter(channel, try_send)

    def unsent_bytes(self, peer: int, channel: Channel) -> int:
        return self._channels[peer].unsent_bytes(channel)

    def abandon(self, peer: int, channel: Channel) -> None:
        self._channels[peer].abandon(channel)

    def receive(self, batch: Datagrams) -> Iterator[tuple[int, Channel, Any]]:
        """Yield the messages that a batch completes. A bad payload yields a MessageError."""
        peers = batch.envelopes["peer"][: batch.fill[0]]
        rows = np.flatnonzero(peers != NO_PEER)
        if len(rows) > MAX_PAYLOADS_PER_PEER:
            rows = _fair_share(rows, peers[rows])
        for row, peer in zip(rows.tolist(), peers[rows].tolist(), strict=True):
            if channels := self._channels.get(peer):
                self._busy[peer] = channels
                try:
                    messages = self._receive(peer, channels, content_of(batch, row))
                except MessageError as error:
                    messages = [(Channel.CONTROL, error)]
                for channel, message in messages:
                    yield peer, channel, message

    def flush(self, out: Datagrams, now_s: float, rtt_s: Callable[[int], float]) -> None:
        """Add what is to be sent, as far as there is room."""
        due = [peer for peer, each in self._busy.items() if now_s >= each.next_flush_s]
        for peer in due[:MAX_FLUSHES]:
            if out.fill[0] + MAX_FLUSH_PAYLOADS > len(out.envelopes):
                return
            channels = self._busy.pop(peer)
            for payload in channels.flush(now_s, rtt_s(peer)):
                append(out, payload, peer)
            if not channels.is_idle:
                self._busy[peer] = channels

    def _receive(
        self, peer: int, channels: ReliableChannels, payload: bytes
    ) -> list[tuple[Channel, Any]]:
        if payload and payload[0] not in (FRAGMENT, ACKNOWLEDGEMENT):
            self.unknown_payloads += 1
            return []
        if not self._is_paced:
            return channels.receive(payload)
        channels.accept(payload)
        if payload[0] == FRAGMENT:
            self.unread[peer] = None
        return []


def _fair_share(rows: Any, peers: Any) -> Any:
    """Limit the rows in all and for each peer, taking them round robin among the peers."""
    order = np.argsort(peers, kind="stable")
    rank = np.empty(len(rows), np.int64)
    rank[order] = np.arange(len(rows)) - np.searchsorted(peers[order], peers[order])
    first = np.argsort(rank, kind="stable")[:MAX_PAYLOADS_PER_BATCH]
    return rows[np.sort(first[rank[first] < MAX_PAYLOADS_PER_PEER])]
