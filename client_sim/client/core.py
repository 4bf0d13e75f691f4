"""The sans-I/O client core, for any number of connections to one server."""

import heapq
import math
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Protocol

from hordegrid.netcode.channels.channel import (
    Channel,
    ChannelFullError,
    MessageError,
    framed,
    pack_message,
)
from hordegrid.netcode.channels.pool import ChannelPool
from hordegrid.netcode.channels.shape import precompile_shapes
from hordegrid.netcode.datagrams import Address, Datagrams, new_batch
from hordegrid.netcode.replication.receive.batches import NO_INPUT
from hordegrid.netcode.replication.receive.replica_set import ReplicaSet
from hordegrid.netcode.replication.wire.grid import NEWEST_PROTOCOL, OLDEST_PROTOCOL, Grid
from hordegrid.netcode.replication.wire.limits import FIRST_RTT_S
from hordegrid.netcode.session.control_messages import (
    HEARTBEAT_EVERY_S,
    Confirm,
    ControlMessage,
    FallbackToken,
    Goodbye,
    Heartbeat,
    Hello,
    Look,
    Retune,
    Ticket,
    Welcome,
    grid_mismatch,
    read_control,
)
from hordegrid.netcode.session.message_limits import check_client_message
from hordegrid.netcode.session.message_log import MessageLog
from hordegrid.netcode.terrain.streams import TerrainStreams
from hordegrid.netcode.transport import ClientTransport, Connected, Disconnected, TokenError
from hordegrid.netcode.transport.table import SEND_INTERVAL_S
from hordegrid.netcode.transport.tokens import TOKEN_BYTES
from hordegrid.spatial.fixed import UNITS_PER_M, to_units

MAX_UNREAD_MESSAGES = 65_536
LOOK_EVERY_S = 1 / 30
"""Calls of `look` that come faster than this are merged."""
UNHEARD_AFTER_S = 1.0
"""With this much input unapplied, a player takes it that its packets are not arriving."""
_INBOX_DATAGRAMS = 1024
_MAX_BATCHES_PER_POLL = 16


class ClientNetwork(Protocol):
    def receive(self, batch: Datagrams, now_s: float) -> None: ...
    def send(self, batch: Datagrams, now_s: float) -> None: ...


class Status(Enum):
    CLOSED = auto()
    JOINING = auto()
    JOINED = auto()


@dataclass(frozen=True, kw_only=True)
class JoinOptions:
    """What a client asks for. The server grants as much as the token allows."""

    spectate: tuple[float, float] | None = None
    view_radius: float | None = None
    byte_budget: int | None = None
    grid: Grid | None = None
    via: Address | None = None
    terrain_pool: int | None = None
    is_observed: bool = False
    """Whether to log arrivals and removals, and to keep smoothing offsets for frames."""
    is_rejoin: bool = False
    max_protocol: int = NEWEST_PROTOCOL

    def hello(self) -> Hello:
        return Hello(
            protocol=OLDEST_PROTOCOL,
            max_protocol=self.max_protocol,
            checksum=self.grid.checksum if self.grid else None,
            centre=_point_in_units(self.spectate),
            radius=_length_in_units(self.view_radius),
            byte_budget=self.byte_budget,
            is_rejoin=self.is_rejoin,
        )


@dataclass
class Peer:
    status: Status = Status.CLOSED
    options: JoinOptions = JoinOptions()
    welcome: Welcome | None = None
    close_reason: str = ""
    may_return: bool = False
    """Whether it may rejoin: the connection was lost, or the server said that it may."""
    unread_messages: list[Any] = field(default_factory=list)
    reads_messages: bool = False
    """Whether the program has asked for the game's messages. From then on, none is discarded."""
    messages_dropped: int = 0
    next_look_s: float = -math.inf
    resumes: int = 0
    failovers: int = 0
    is_moving: bool = False
    """It has connected to another gateway, and waits for its welcome there."""
    message_log: MessageLog = field(default_factory=MessageLog)

    @property
    def is_logging(self) -> bool:
        """Say whether the world confirms messages, which it does only through a gateway."""
        return self.welcome is not None and self.welcome.messages_received is not None

    def keep_message(self, message: Any) -> None:
        if len(self.unread_messages) == MAX_UNREAD_MESSAGES:
            if self.reads_messages:
                raise MessageError(
                    f"{MAX_UNREAD_MESSAGES:,} of the game's messages were left unread"
                )
            # Otherwise other players' chat would disconnect a program that has no use for it.
            del self.unread_messages[0]
            self.messages_dropped += 1
        self.unread_messages.append(message)


class ClientCore:
    """Call `poll` often. It reads and writes through `network`, and never waits."""

    def __init__(self, count: int, network: ClientNetwork) -> None:
        self.peers = [Peer() for _ in range(count)]
        self.transport = ClientTransport(count)
        self.changed: set[int] = set()
        """The peers whose status has changed since the owner last cleared this."""
        self.with_messages: set[int] = set()
        self.keeps_messages = True
        self._network = network
        self._channels = ChannelPool()
        self._inbox = new_batch(_INBOX_DATAGRAMS)
        self._outbox = new_batch(count + 256)
        self._heartbeats: list[tuple[float, int, int]] = []  # when, peer, and its client id
        self._unsent_looks: dict[int, Look] = {}
        precompile_shapes()
        # The first welcome replaces these. Until then they serve to compile every kernel.
        self.replicas = ReplicaSet(Grid(1, 1), 60, 3, count)
        self.replicas.precompile()
        self.terrain = TerrainStreams(count, self._channels)
        self.terrain.run_frame(self.replicas.view_centres(0.0), 0.0)
        self._replica_settings: tuple[Any, ...] | None = None
        self._unknown_messages = 0
        self._next_resume_s = -math.inf

    def connect(self, peer: int, token: bytes, options: JoinOptions, now_s: float) -> None:
        self.transport.connect(peer, token, now_s, options.via)
        self.peers[peer] = Peer(Status.JOINING, options)
        # An earlier connection's replica must not apply or acknowledge the new state packets.
        self.replicas.states["is_open"][peer] = False

    def disconnect(
        self,
        peer: int,
        reason: str = "the client closed the connection",
        *,
        may_return: bool = False,
    ) -> None:
        """Close a connection. The next `poll` tells the server."""
        self._close(peer, reason, may_return=may_return)
        self.transport.disconnect(peer)
        self._handle_transport_events()

    def look(self, peer: int, centre: tuple[float, float] | None, radius: float | None) -> None:
        if radius is not None and (welcome := self.peers[peer].welcome):
            self.terrain.resize(peer, min(radius, _largest_radius(welcome)))
        options = self.peers[peer].options  # Another gateway must be asked for the same view.
        self.peers[peer].options = replace(
            options, spectate=centre or options.spectate, view_radius=radius or options.view_radius
        )
        look = Look(centre=_point_in_units(centre), radius=_length_in_units(radius))
        if earlier := self._unsent_looks.get(peer):
            look = Look(centre=look.centre or earlier.centre, radius=look.radius or earlier.radius)
        self._unsent_looks[peer] = look

    def send(self, peer: int, message: Any) -> None:
        packed = pack_message(message)
        try:
            check_client_message(packed)
        except ValueError as error:
            raise ValueError(f"the message cannot be sent: {error}") from None
        state = self.peers[peer]
        if not state.is_moving:
            self._channels.send_packed(peer, Channel.GAME, packed)
        elif not state.message_log.has_room_for(framed(packed)):
            raise ChannelFullError("too many messages are waiting for another gateway")
        if state.is_logging:
            state.message_log.keep(framed(packed))

    def unknown_items(self, peer: int) -> int:
        """Return how much was skipped as being of a later release. Some of it is any peer's."""
        shared = self._channels.unknown_payloads + self._unknown_messages
        return shared + int(self.replicas.states["unknown_items"][peer])

    def has_unsent(self, peer: int) -> bool:
        return self.peers[peer].is_moving or not self._channels.is_idle(peer)

    def take_messages(self, peer: int) -> list[Any]:
        self.with_messages.discard(peer)
        self.peers[peer].reads_messages = True
        messages, self.peers[peer].unread_messages = self.peers[peer].unread_messages, []
        return messages

    def poll(self, now_s: float) -> None:
        for _ in range(_MAX_BATCHES_PER_POLL):
            if not self._receive(now_s):
                break
        self._send(now_s)

    def poll_one_batch(self, now_s: float) -> bool:
        """Poll, for a caller that reads the clock between batches. Say whether more may wait."""
        has_more = self._receive(now_s)
        self._send(now_s)
        return has_more

    def _receive(self, now_s: float) -> bool:
        """Receive one batch. Return whether there may be more."""
        inbox = self._inbox
        inbox.fill[0] = 0
        self._network.receive(inbox, now_s)
        if not inbox.fill[0]:
            return False
        self.transport.receive(inbox, now_s)
        events = self.transport.take_events()
        # Disconnects are handled last, so that a goodbye in the same batch is read first.
        self._handle_transport_events([event for event in events if isinstance(event, Connected)])
        self.replicas.receive(inbox, now_s)
        for peer, channel, message in self._channels.receive(inbox):
            try:
                self._on_message(peer, channel, message, now_s)
            except MessageError as error:
                self.disconnect(peer, str(error))
        self._handle_transport_events(
            [event for event in events if not isinstance(event, Connected)]
        )
        return len(inbox.envelopes) == int(inbox.fill[0])

    def _send(self, now_s: float) -> None:
        outbox = self._outbox
        outbox.fill[0] = 0
        if now_s >= self._next_resume_s:
            self._resume_cut_off(now_s)
        self.transport.update(outbox, now_s)
        self._network.send(outbox, now_s)
        self._handle_transport_events(may_return=True)  # only timeouts end a connection here
        while self._heartbeats and self._heartbeats[0][0] <= now_s:
            _, peer, client_id = heapq.heappop(self._heartbeats)
            self._send_heartbeat(peer, client_id, now_s)
        self._send_looks(now_s)
        outbox.fill[0] = 0
        self.replicas.update(outbox, now_s)
        if self.terrain.streams:
            for peer in self.terrain.update(self.replicas.view_centres, now_s):
                self.disconnect(peer, "the server has stopped accepting terrain requests")
        self._channels.flush(outbox, now_s, self._rtt_s)
        self.transport.seal(outbox, now_s)
        self._network.send(outbox, now_s)

    def _resume_cut_off(self, now_s: float) -> None:
        self._next_resume_s = now_s + SEND_INTERVAL_S
        states, geometry = self.replicas.states, self.replicas.geometry
        unapplied_ticks = states["inputs_made"] * geometry.period_ticks - states["input_ticks"]
        were_cut_off = self.transport.resuming.keys()
        self.transport.resume_cut_off(unapplied_ticks > UNHEARD_AFTER_S * geometry.tick_rate, now_s)
        for peer in were_cut_off - self.transport.resuming.keys():
            self.peers[peer].resumes += 1

    def _handle_transport_events(
        self, events: list[Any] | None = None, may_return: bool = False
    ) -> None:
        for event in self.transport.take_events() if events is None else events:
            if isinstance(event, Connected):
                self._on_connected(event.slot)
            elif isinstance(event, Disconnected):
                self._close(event.slot, event.reason, may_return=may_return or event.was_forgotten)

    def _on_connected(self, peer: int) -> None:
        state, hello = self.peers[peer], self.peers[peer].options.hello()
        self._channels.open(peer)
        if state.status == Status.JOINED:  # It has failed over.
            state.is_moving, self.replicas.states["is_open"][peer] = True, False
            self.terrain.close(peer)
            hello = hello.model_copy(update={"messages_received": state.message_log.received})
        self._send_control(peer, hello)

    def _on_message(self, peer: int, channel: Channel, message: Any, now_s: float) -> None:
        if isinstance(message, MessageError):
            raise message
        status = self.peers[peer].status
        log = self.peers[peer].message_log
        if channel == Channel.GAME and log.note_received() and self.peers[peer].is_logging:
            self._send_control(peer, Confirm(count=log.received))
        if channel == Channel.GAME and self.keeps_messages:
            self.peers[peer].keep_message(message)
            if status != Status.JOINING:
                self.with_messages.add(peer)
        if channel == Channel.TERRAIN:
            self.terrain.receive(peer, message)
        match read_control(message) if channel == Channel.CONTROL else None:
            case Welcome() as welcome if status == Status.JOINING or self.peers[peer].is_moving:
                self._on_welcome(peer, welcome, now_s)
            case Heartbeat(checksum=checksum) if status == Status.JOINED:
                _check_grid(checksum, self.replicas.grid)
            case Ticket(token=token):
                try:
                    self.transport.set_ticket(peer, token.ljust(TOKEN_BYTES, b"\0"))
                except TokenError as error:
                    raise MessageError(f"the resume ticket cannot be used: {error}") from None
            case FallbackToken(token=token, is_due=is_due) if not self.peers[peer].options.via:
                try:
                    self.transport.set_fallback(
                        peer, token.ljust(TOKEN_BYTES, b"\0"), is_due=is_due
                    )
                except TokenError as error:
                    raise MessageError(f"the fallback token cannot be used: {error}") from None
            case Confirm(count=count):
                log.confirm(count)
            case Retune(dashes=dashes):
                self.replicas.set_dashes(dashes)
            case Goodbye(reason=reason, may_return=may_return):
                self.disconnect(peer, reason, may_return=may_return)
            case None:
                self._unknown_messages += channel == Channel.CONTROL

    def _on_welcome(self, peer: int, welcome: Welcome, now_s: float) -> None:
        state = self.peers[peer]
        if not OLDEST_PROTOCOL <= welcome.protocol <= state.options.max_protocol:
            raise MessageError(
                f"the server chose protocol {welcome.protocol}, which was not offered"
            )
        try:
            grid = state.options.grid or Grid.from_message(welcome.grid)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise MessageError(f"the server's grid cannot be used: {error}") from None
        _check_grid(welcome.checksum, grid)
        settings = grid.checksum, welcome.tick_rate, welcome.period_ticks
        if settings != self._replica_settings:
            if any(other.status == Status.JOINED for other in self.peers):
                raise MessageError("the server's grid or tick rate changed")
            self._replica_settings = settings
            self.replicas = ReplicaSet(grid, *settings[1:], len(self.peers))
        self.replicas.set_dashes(welcome.dashes)
        if welcome.map:
            radius, largest = welcome.radius / UNITS_PER_M, _largest_radius(welcome)
            self.terrain.open(peer, welcome.map, radius, state.options.terrain_pool, largest)
        (self.replicas.reopen if state.is_moving else self.replicas.open)(
            peer,
            welcome.tick,
            now_s,
            is_observed=state.options.is_observed,
            input_bytes=welcome.input_bytes,
            protocol=welcome.protocol,
        )
        if state.is_moving:
            if not state.message_log.resume_from(welcome.messages_received or 0):
                self.disconnect(peer, "messages were lost with a gateway", may_return=True)
                return
            self._channels.write(peer, Channel.GAME, b"".join(state.message_log.kept))
        else:
            self.replicas.next_inputs[peer] = NO_INPUT if welcome.player_id is None else 0
        state.failovers, state.is_moving = state.failovers + state.is_moving, False
        state.status, state.welcome = Status.JOINED, welcome
        if state.unread_messages:  # they arrived before the welcome
            self.with_messages.add(peer)
        self.changed.add(peer)
        self._send_heartbeat(peer, welcome.client_id, now_s)

    def _send_heartbeat(self, peer: int, client_id: int, now_s: float) -> None:
        state = self.peers[peer]
        if state.status == Status.JOINED and state.welcome and state.welcome.client_id == client_id:
            self._send_control(peer, Heartbeat(checksum=self.replicas.grid.checksum))
            if state.welcome.protocol == 1:
                heapq.heappush(self._heartbeats, (now_s + HEARTBEAT_EVERY_S, peer, client_id))

    def _send_looks(self, now_s: float) -> None:
        for peer in list(self._unsent_looks):
            state = self.peers[peer]
            if state.status != Status.JOINED:
                del self._unsent_looks[peer]
            elif now_s >= state.next_look_s and not (
                state.is_moving or self._channels.unsent_bytes(peer, Channel.CONTROL)
            ):
                state.next_look_s = now_s + LOOK_EVERY_S
                self._send_control(peer, self._unsent_looks.pop(peer))

    def _close(self, peer: int, reason: str, *, may_return: bool = False) -> None:
        """The replica stays open, so that its cells time out and are evicted as usual."""
        state = self.peers[peer]
        if state.status != Status.CLOSED:
            state.status, state.close_reason, state.is_moving = Status.CLOSED, reason, False
            state.may_return |= may_return
            self.terrain.close(peer)
            self._channels.close(peer)
            self.changed.add(peer)

    def _send_control(self, peer: int, message: ControlMessage) -> None:
        self._channels.send(peer, Channel.CONTROL, message.model_dump())

    def _rtt_s(self, peer: int) -> float:
        return float(self.replicas.states["rtt_s"][peer]) or FIRST_RTT_S


def _check_grid(server_checksum: int, grid: Grid) -> None:
    if server_checksum != grid.checksum:
        raise MessageError(grid_mismatch(server_checksum, grid.checksum))


def _largest_radius(welcome: Welcome) -> float:
    return (welcome.max_radius or welcome.radius) / UNITS_PER_M


def _point_in_units(metres: tuple[float, float] | None) -> tuple[int, int] | None:
    return None if metres is None else (to_units(metres[0]), to_units(metres[1]))


def _length_in_units(metres: float | None) -> int | None:
    return None if metres is None else to_units(metres)
