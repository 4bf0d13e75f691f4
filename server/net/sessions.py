"""Each connection's session: the hello and welcome, heartbeats, game messages and the goodbye."""

from collections import OrderedDict
from dataclasses import dataclass

from hordegrid.netcode.channels.channel import Channel, ChannelFullError, MessageError
from hordegrid.netcode.channels.pool import ChannelPool
from hordegrid.netcode.datagrams import Datagrams
from hordegrid.netcode.replication.send.sender import MTU_TOO_SMALL, Sender
from hordegrid.netcode.session.control_messages import (
    HEARTBEAT_EVERY_S,
    ControlMessage,
    Goodbye,
    Heartbeat,
    Hello,
    Look,
    Retune,
    Ticket,
    grid_mismatch,
    read_control,
    reason_text,
)
from hordegrid.netcode.session.grants import Grant
from hordegrid.netcode.transport import Connected, Resumed, ServerTransport
from hordegrid.netcode.transport.table import CONNECTED
from hordegrid.server.logs import log_event
from hordegrid.server.net import greeting
from hordegrid.server.net.eyes import Eyes
from hordegrid.server.net.links import ClientLinks
from hordegrid.server.net.load_shedding import OVERLOADED
from hordegrid.server.net.logins import NO_DATABASE, Logins
from hordegrid.server.net.message_reader import MessageReader, Received
from hordegrid.server.net.message_writer import MessageWriter
from hordegrid.server.net.terrain_feed import TerrainFeed
from hordegrid.server.simulation import Simulation
from hordegrid.server.state.players.roster import TOO_FAR_BEHIND
from hordegrid.server.storage.saved_players import DAMAGED, Claim, SavedPlayers
from hordegrid.spatial.fixed import to_units

GOODBYE_WAIT_S = 3.0
"""How long a client that is being kicked has to receive its last messages, and the reason."""
HELLO_WAIT_S = 20.0
TAKEN_OVER = "another connection has taken over this client id"
_MTU_CHECK_EVERY_TICKS = 32


@dataclass
class Session:
    slot: int
    client_id: int
    grant: Grant
    is_welcomed: bool = False
    player_id: int | None = None


class Sessions:
    def __init__(
        self,
        transport: ServerTransport,
        sim: Simulation,
        sender: Sender,
        links: ClientLinks,
        saved: SavedPlayers | None = None,
    ) -> None:
        self.by_client_id: dict[int, Session] = {}
        """Of two with one id, this has the one that was welcomed last, or else the first."""
        self.opened = self.kicked = self.resumes = self.takeovers = self._unknown_messages = 0
        self.refuses_joins, self.joins_refused = False, 0
        self.protocol_1_slots: set[int] = set()
        self.eyes = Eyes(sender.max_clients)
        self._transport = transport
        self._sim = sim
        self._sender = sender
        self._links = links
        self._checksum, self._dashes = sim.sync_grid.checksum, sim.rules.dashes
        self._logins = saved and Logins(saved, self._has_player)
        self._channels = ChannelPool(is_paced=True)
        self._writer = MessageWriter(sim.roster, self._channels)
        self._reader = MessageReader(sim.roster, self._channels, self._writer)
        self._terrain = sim.live_map and TerrainFeed(
            sim.live_map, sim.rules.tile, self._channels, sender, sim.roster
        )
        self._by_slot: dict[int, Session] = {}
        # Each of these is by slot, with the earliest first.
        self._hello_deadlines_s: OrderedDict[int, float] = OrderedDict()
        self._hellos: OrderedDict[int, Hello] = OrderedDict()
        self._heartbeat_at_s: OrderedDict[int, float] = OrderedDict()
        self._close_at_s: dict[int, float] = {}
        self._goodbyes: dict[int, Goodbye] = {}

    def __len__(self) -> int:
        return len(self._by_slot)

    @property
    def unknown_items(self) -> int:
        """How many payloads and control messages were skipped, as being of a later release."""
        return self._channels.unknown_payloads + self._unknown_messages

    def follow_transport(self, now_s: float) -> None:
        """Open and end sessions as connections came and went."""
        for event in self._transport.take_events():
            if isinstance(event, Connected):
                self._open(event, now_s)
            elif isinstance(event, Resumed):
                self._on_resumed(self._by_slot[event.slot], event.needs_ticket)
            else:
                self._close(self._by_slot[event.slot], event.reason)

    def receive(self, batch: Datagrams, now_s: float) -> None:
        """Take a batch of decrypted payloads, and act on this tick's share of the messages."""
        for slot, _, error in self._channels.receive(batch):
            self.kick(slot, str(error), now_s)
        for slot, received in self._reader.read(now_s):
            if slot not in self._close_at_s:
                try:
                    self._on_message(self._by_slot[slot], received)
                except MessageError as error:
                    self.kick(slot, str(error), now_s)

    def admit(self, now_s: float, most: int) -> None:
        """Welcome some of those who have said hello. The rest wait, so that no tick is late."""
        while self._hello_deadlines_s and next(iter(self._hello_deadlines_s.values())) <= now_s:
            self.kick(
                self._hello_deadlines_s.popitem(last=False)[0], "the client said no hello", now_s
            )
        for _ in range(min(len(self._hellos), most)):
            slot, hello = self._hellos.popitem(last=False)
            self._answer(self._by_slot[slot], hello, now_s)
        finished = self._logins.take_finished(most, now_s) if self._logins else ()
        for slot, hello, claim in finished:
            self._finish_login(self._by_slot[slot], hello, claim, now_s)

    def flush(self, out: Datagrams, now_s: float) -> None:
        """Add this tick's messages to a batch of payloads, and close what has said goodbye."""
        while self._heartbeat_at_s and next(iter(self._heartbeat_at_s.values())) <= now_s:
            slot = self._heartbeat_at_s.popitem(last=False)[0]
            self._heartbeat_at_s[slot] = now_s + HEARTBEAT_EVERY_S
            self._send_control(slot, Heartbeat(checksum=self._checksum))
        self._send_game_messages(now_s)
        if self._dashes is not self._sim.rules.dashes:
            self._send_new_dashes()
        if self._sim.protocol.version >= 2:  # The game may have only just come to need it.
            for slot in sorted(self.protocol_1_slots):
                self.kick(slot, greeting.protocol_mismatch(self._sim, "1"), now_s)
        if self._sim.tick % _MTU_CHECK_EVERY_TICKS == 0:
            for slot in self._sender.slots_below_base_mtu():
                self.kick(slot, MTU_TOO_SMALL, now_s)
        if self._terrain:
            self._terrain.serve()
        self._channels.flush(out, now_s, self._sender.rtt_s)
        for slot, close_at_s in self._close_at_s.items():
            is_idle = self._channels.is_idle(slot) and self._writer.is_idle(slot)
            # A client disconnects on a goodbye, so that waits for the game's last messages.
            if slot in self._goodbyes and (is_idle or now_s >= close_at_s - GOODBYE_WAIT_S / 2):
                self._send_control(slot, self._goodbyes.pop(slot))
            elif now_s >= close_at_s or is_idle:
                self._transport.disconnect(slot)
        self.follow_transport(now_s)

    def kick(self, slot: int, reason: str, now_s: float, *, may_return: bool = False) -> None:
        """Take a client out of the world, tell it why, and then disconnect it."""
        if slot not in self._close_at_s:
            reason = reason_text(reason)
            self._stop_serving(self._by_slot[slot])
            self._goodbyes[slot] = Goodbye(reason=reason, may_return=may_return)
            self._close_at_s[slot] = now_s + GOODBYE_WAIT_S
            self.kicked += 1
            log_event("client_dismissed", client=str(self._by_slot[slot].client_id), reason=reason)

    def kick_all(self, reason: str, now_s: float) -> None:
        for slot in self._by_slot:
            self.kick(slot, reason, now_s, may_return=True)

    def disconnect_all(self) -> None:
        for slot in self._by_slot:
            self._transport.disconnect(slot)

    def _send_game_messages(self, now_s: float) -> None:
        roster = self._sim.roster
        for slot in self._writer.write(now_s):
            self.kick(slot, TOO_FAR_BEHIND, now_s)
        while roster.kicked:
            self.kick(*roster.kicked.popitem(), now_s)

    def _open(self, event: Connected, now_s: float) -> None:
        session = Session(event.slot, event.client_id, Grant())
        self._by_slot[event.slot] = session
        self.by_client_id.setdefault(event.client_id, session)
        self._channels.open(event.slot)
        self._reader.open(event.slot)
        self._hello_deadlines_s[event.slot] = now_s + HELLO_WAIT_S
        self._links.open(event.slot)
        self.opened += 1
        try:
            # A backend that sets no user data gets the scenario's ordinary player.
            is_blank = not any(event.user_data)
            session.grant = (
                self._sim.scenario.player_grant if is_blank else Grant.unpack(event.user_data)
            )
        except ValueError as error:
            self.kick(event.slot, f"the connect token cannot be used: {error}", now_s)

    def _close(self, session: Session, reason: str) -> None:
        self._stop_serving(session)
        del self._by_slot[session.slot]
        if self.by_client_id.get(session.client_id) is session:
            del self.by_client_id[session.client_id]
        self._close_at_s.pop(session.slot, None)
        self._goodbyes.pop(session.slot, None)
        self._writer.close(session.slot)
        self._channels.close(session.slot)
        self._links.close(session.slot)
        log_event("client_left", client=str(session.client_id), reason=reason)

    def _on_message(self, session: Session, received: Received) -> None:
        channel, message, packed = received
        if isinstance(message, MessageError):
            raise message
        if channel == Channel.GAME and session.player_id is not None:
            self._sim.roster.deliver(session.slot, message, packed)
        if channel == Channel.TERRAIN and self._terrain and session.is_welcomed:
            self._terrain.receive(session.slot, message)
        match read_control(message) if channel == Channel.CONTROL else None:
            case Hello() as hello if session.slot in self._hello_deadlines_s:
                del self._hello_deadlines_s[session.slot]
                self._hellos[session.slot] = hello
            case Heartbeat(checksum=checksum) if checksum != self._checksum:
                raise MessageError(grid_mismatch(self._checksum, checksum))
            case Look() as look if session.is_welcomed:
                view = self._sender.views[session.slot]
                if look.centre and session.player_id is None:
                    view["x"], view["y"] = look.centre
                if look.radius:
                    view["radius"] = min(look.radius, to_units(session.grant.view_radius))
            case None:
                self._unknown_messages += channel == Channel.CONTROL

    def _answer(self, session: Session, hello: Hello, now_s: float) -> None:
        reason = greeting.reason_to_refuse(self._sim, self._checksum, session.grant, hello)
        earlier = self._earlier_than(session)
        if hello.is_rejoin and earlier and not self._transport.is_stale(earlier.slot, now_s):
            reason = reason or TAKEN_OVER
        if reason:
            self.kick(session.slot, reason, now_s)
        elif self.refuses_joins and not earlier:
            self.joins_refused += 1
            self.kick(session.slot, OVERLOADED, now_s, may_return=True)
        elif self._logins and session.grant.role == "player":
            self._logins.start(session.slot, session.client_id, hello, now_s)
        else:
            self._admit(session, hello, None, now_s)

    def _finish_login(
        self, session: Session, hello: Hello, claim: Claim | None, now_s: float
    ) -> None:
        if claim is None and not self._has_player(session.client_id):
            self.kick(session.slot, NO_DATABASE, now_s, may_return=True)
        elif self._logins and claim and claim.is_damaged:
            self._logins.saved.abandon(claim)
            self.kick(session.slot, DAMAGED, now_s)
        else:
            self._admit(session, hello, claim, now_s)

    def _admit(self, session: Session, hello: Hello, claim: Claim | None, now_s: float) -> None:
        """Give a client its player, which it takes from an earlier connection if that has one."""
        roster, grant, earlier = self._sim.roster, session.grant, self._earlier_than(session)
        if grant.role == "player" and earlier and earlier.player_id is not None:
            roster.transfer(earlier.slot, session.slot, grant.game_data)
            session.player_id, earlier.player_id = earlier.player_id, None
        elif grant.role == "player":
            data = claim.login.data if claim and claim.login else b""
            player = roster.join(session.slot, session.client_id, grant.game_data, saved_data=data)
            session.player_id = player.id
            if self._logins and claim:
                self._logins.saved.attach(claim, player)
        if earlier:
            self.takeovers += 1
            self.kick(earlier.slot, TAKEN_OVER, now_s)
        self.by_client_id[session.client_id] = session
        self._welcome(session, hello, now_s)

    def _earlier_than(self, session: Session) -> Session | None:
        other = self.by_client_id.get(session.client_id)
        return other if other and other.is_welcomed else None

    def _has_player(self, client_id: int) -> bool:
        session = self.by_client_id.get(client_id)
        return session is not None and session.player_id is not None

    def _welcome(self, session: Session, hello: Hello, now_s: float) -> None:
        sim, grant, slot = self._sim, session.grant, session.slot
        layout = self._terrain.layout if self._terrain else None
        ids = session.client_id, session.player_id
        welcome = greeting.welcome_for(sim, grant, hello, *ids, layout)
        x, y = hello.centre or (sim.rules.max_x // 2, sim.rules.max_y // 2)
        self._sender.add_client(
            slot, x, y, welcome.radius, welcome.byte_budget, welcome.input_bytes, welcome.protocol
        )
        self.eyes.open(slot, session.client_id, grant)
        if self._terrain:
            self._terrain.open(slot)
        if session.player_id is not None:
            self._transport.linger(slot, sim.scenario.players.linger)
        session.is_welcomed = True
        self._send_control(slot, welcome)
        if welcome.protocol == 1:
            self.protocol_1_slots.add(slot)
            self._heartbeat_at_s[slot] = now_s + HEARTBEAT_EVERY_S
        else:
            self._send_ticket(slot)
        log_event("client_joined", client=str(session.client_id), slot=slot, role=grant.role)

    def _on_resumed(self, session: Session, needs_ticket: bool) -> None:
        self.resumes += 1
        self._links.note_new_address()
        if needs_ticket:
            self._send_ticket(session.slot)
        log_event("client_resumed", client=str(session.client_id))

    def _send_ticket(self, slot: int) -> None:
        if self._transport.connections["state"][slot] == CONNECTED:  # It may have just closed.
            self._send_control(slot, Ticket(token=self._transport.issue_ticket(slot).rstrip(b"\0")))

    def _send_new_dashes(self) -> None:
        old, self._dashes = self._dashes, self._sim.rules.dashes
        if self._sim.protocol.version >= 2 and (old != self._dashes).any():
            for session in self._by_slot.values():
                if session.is_welcomed:
                    self._send_control(session.slot, Retune(dashes=self._dashes.tolist()))

    def _stop_serving(self, session: Session) -> None:
        self._hello_deadlines_s.pop(session.slot, None)
        self._hellos.pop(session.slot, None)
        self._heartbeat_at_s.pop(session.slot, None)
        self._reader.close(session.slot)
        self._sender.remove_client(session.slot)
        if self._logins:
            self._logins.cancel(session.slot)
        if session.is_welcomed:
            self.eyes.close(session.slot, session.client_id, session.grant)
        self.protocol_1_slots.discard(session.slot)
        if self._terrain:
            self._terrain.close(session.slot)
        if session.player_id is not None:
            self._sim.roster.leave(session.slot)
        session.is_welcomed = False
        session.player_id = None

    def _send_control(self, slot: int, message: ControlMessage) -> None:
        try:
            self._channels.send(slot, Channel.CONTROL, message.model_dump())
        except ChannelFullError:
            self._transport.disconnect(slot)
