"""Reads clients' messages at a pace that the tick, and the other players, can bear.

What is not read yet stays on its channel, whose flow control then slows the client.
Work is counted in msgpack values, each of which takes up to a microsecond to unpack.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgpack

from hordegrid.netcode.channels.channel import MAX_MESSAGE_BYTES, Channel, MessageError
from hordegrid.netcode.channels.pool import ChannelPool
from hordegrid.netcode.channels.unpacker import unpack_in_steps
from hordegrid.netcode.session.message_limits import (
    MAX_ENGINE_MESSAGE_BYTES,
    MAX_VALUES,
    check_client_message,
)
from hordegrid.server.frontend.interfaces import Mailboxes
from hordegrid.server.frontend.message_writer import MessageWriter
from hordegrid.server.frontend.terms import Terms

WORK_PER_CLIENT, WORK_PER_TICK = 400, 12_000
"""The most that one tick spends on one client, and on all. The clients take turns."""
WORK_PER_MESSAGE = 12
WORK_PER_TURN = 8
SENDING_WORK_PER_S = 60_000
"""What one player's messages may make the game spend on sending: about a millisecond a tick."""

MESSAGES_PER_S, MESSAGE_BURST = 100, 1200
VALUES_PER_S = MAX_VALUES
MESSAGES_PER_TICK = 10
RECIPIENTS_PER_TICK = 400
"""The game may relay each message to everyone, so a crowd lowers `MESSAGES_PER_TICK`, though never
below what `MESSAGES_PER_S` needs."""
CONGESTED_SHARE = 1 / 16
"""Of its bytes a second, what a player keeps while the game's messages pile up on their way out."""

_COPIED_BYTES_PER_VALUE = 2048
_SMALL_VALUES, _SMALL_BYTES = 200, 1024
"""Such a message fits one turn, so it is unpacked in one call."""
_WAIT = 0


class Received(NamedTuple):
    channel: Channel
    message: Any
    """A MessageError, if the client broke the protocol."""
    packed: bytes = b""


@dataclass(slots=True)
class _TokenBucket:
    per_s: float
    capacity: float
    tokens: float = 0.0
    refilled_s: float = -math.inf

    def take(self, wanted: float, now_s: float) -> float:
        """Take as many of the wanted tokens as there are."""
        refill = max(now_s - self.refilled_s, 0) * self.per_s
        available = min(self.tokens + refill, self.capacity)
        taken = min(wanted, available)
        self.tokens, self.refilled_s = available - taken, now_s
        return taken


class _ClientReader:
    """A coroutine reads each message. It yields the work of each step, or `_WAIT`."""

    def __init__(self, slot: int, channels: ChannelPool, bytes_per_s: int) -> None:
        self._slot, self._channels, self._bytes_per_s = slot, channels, bytes_per_s
        self._messages = _TokenBucket(MESSAGES_PER_S, MESSAGE_BURST)
        self._values = _TokenBucket(VALUES_PER_S, MAX_VALUES)
        self._bytes = _TokenBucket(bytes_per_s, MAX_MESSAGE_BYTES)
        self._relayed = _TokenBucket(bytes_per_s * CONGESTED_SHARE, MAX_MESSAGE_BYTES)
        self._readings: dict[Channel, Generator[int, None, Received]] = {}
        self._now_s = 0.0
        self._paused_until_s = -math.inf
        self.relay_debt_bytes = 0.0
        """What its messages made the game add to a backlog, which a small message may do too."""
        self.work = 0
        """In its latest turn."""

    def charge(self, sending_work: int) -> None:
        """Pause its game messages, to pay for what the game sent because of its latest turn."""
        if sending_work:
            self._paused_until_s = self._now_s + sending_work / SENDING_WORK_PER_S

    def take_turn(self, now_s: float, game_messages: int, is_congested: bool) -> Iterator[Received]:
        self._now_s, self.work = now_s, WORK_PER_TURN
        rate = self._bytes_per_s * (CONGESTED_SHARE if is_congested else 1)
        self._bytes.per_s = rate
        self._bytes.capacity = rate if is_congested else max(rate, MAX_MESSAGE_BYTES)
        self.relay_debt_bytes *= is_congested
        self.relay_debt_bytes -= self._relayed.take(self.relay_debt_bytes, now_s)
        if self.relay_debt_bytes > 0 or now_s < self._paused_until_s:
            game_messages = 0
        for channel in self._channels.unread_channels(self._slot):
            for _ in range(game_messages if channel == Channel.GAME else WORK_PER_CLIENT):
                if not (received := self._read(channel)):
                    break
                yield received

    def _read(self, channel: Channel) -> Received | None:
        """Go on with a channel's next message, and return it if it is finished."""
        if self.work >= WORK_PER_CLIENT:
            return None
        if channel not in self._readings:
            if (packed := self._channels.peek(self._slot, channel)) is None:
                return None
            self._readings[channel] = self._unpack(channel, packed)
        reading = self._readings[channel]
        try:
            while self.work < WORK_PER_CLIENT and (work := next(reading)) != _WAIT:
                self.work += work
        except StopIteration as finished:
            del self._readings[channel]
            self._channels.consume(self._slot, channel)
            received: Received = finished.value
            return received
        except ValueError as error:
            raise MessageError(f"a message on {channel.name} is refused: {error}") from None
        return None

    def _unpack(self, channel: Channel, packed: bytes) -> Generator[int, None, Received]:
        if channel != Channel.GAME and len(packed) > MAX_ENGINE_MESSAGE_BYTES:
            raise ValueError(f"it has {len(packed)} bytes; the limit is {MAX_ENGINE_MESSAGE_BYTES}")
        shape = check_client_message(packed)
        yield WORK_PER_MESSAGE + len(packed) // _COPIED_BYTES_PER_VALUE
        if channel == Channel.GAME:
            yield from self._pay(self._messages, 1)
            yield from self._pay(self._values, shape.values)
            yield from self._pay(self._bytes, len(packed))
        if shape.values <= _SMALL_VALUES and len(packed) <= _SMALL_BYTES:
            yield shape.values
            return Received(channel, msgpack.unpackb(packed, strict_map_key=False), packed)
        return Received(channel, (yield from unpack_in_steps(packed)), packed)

    def _pay(self, bucket: _TokenBucket, owed: float) -> Iterator[int]:
        while (owed := owed - bucket.take(owed, self._now_s)) > 0:
            yield _WAIT


class MessageReader:
    def __init__(
        self, mailboxes: Mailboxes, channels: ChannelPool, writer: MessageWriter, terms: Terms
    ) -> None:
        self.is_paused = False
        """Whether messages are left unread, because the world is behind on them."""
        self._mailboxes, self._channels, self._writer = mailboxes, channels, writer
        self._bytes_per_s = terms.message_bytes_per_s
        self._least_messages_per_tick = math.ceil(MESSAGES_PER_S / terms.welcome.tick_rate)
        self._clients: dict[int, _ClientReader] = {}

    def open(self, slot: int) -> None:
        self._clients[slot] = _ClientReader(slot, self._channels, self._bytes_per_s)

    def close(self, slot: int) -> None:
        """Read no more from a client."""
        self._clients.pop(slot, None)

    def read(self, now_s: float) -> Iterator[tuple[int, Received]]:
        """Yield this tick's messages, each with its client's slot."""
        unread, writer, work = self._channels.unread, self._writer, 0
        if not unread or self.is_paused:
            return
        messages = min(MESSAGES_PER_TICK, RECIPIENTS_PER_TICK // max(1, len(self._clients)))
        messages = max(messages, self._least_messages_per_tick)
        for slot in list(unread):
            if work >= WORK_PER_TICK:
                return
            del unread[slot]
            if client := self._clients.get(slot):
                # Replies to a client that is behind would only put it further behind.
                allowed = 0 if slot in writer.behind else messages
                client.relay_debt_bytes += self._mailboxes.take_relayed_bytes(slot)
                client.charge(self._mailboxes.take_sending_work(slot))
                try:
                    for received in client.take_turn(now_s, allowed, writer.is_congested):
                        yield slot, received
                except MessageError as error:
                    yield slot, Received(Channel.CONTROL, error)
                work += client.work
                if self._channels.unread_channels(slot):
                    unread[slot] = None
