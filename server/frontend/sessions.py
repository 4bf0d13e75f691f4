"""Each connection's session: the hello and welcome, heartbeats, game messages and the goodbye."""

from collections import OrderedDict

import numpy as np

from hordegrid.netcode.channels.channel import Channel, ChannelFullError, MessageError
from hordegrid.netcode.channels.pool import ChannelPool
from hordegrid.netcode.datagrams import Datagrams
from hordegrid.netcode.link.netem import Netem
from hordegrid.netcode.replication.send.sender import MTU_TOO_SMALL, Sender
from hordegrid.netcode.session.control_messages import (
    HEARTBEAT_EVERY_S,
    Confirm,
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
from hordegrid.netcode.session.grants import Fallback, Grant
from hordegrid.netcode.transport import Connected, Resumed, ServerTransport
from hordegrid.netcode.transport.table import CONNECTED
from hordegrid.server.frontend.client_figures import client_figures
from hordegrid.server.frontend.interfaces import Session, WorldPort
from hordegrid.server.frontend.links import ClientLinks
from hordegrid.server.frontend.message_reader import MessageReader, Received
from hordegrid.server.frontend.message_writer import MessageWriter
from hordegrid.server.frontend.terrain_feed import TerrainFeed
from hordegrid.server.logs import log_event
from hordegrid.server.state.players.roster import TOO_FAR_BEHIND
from hordegrid.spatial.jit import Record

GOODBYE_WAIT_S = 3.0
"""How long a client that is being kicked has to receive its last messages, and the reason."""
HELLO_WAIT_S = 20.0
_MTU_CHECK_EVERY_TICKS = 32


class Sessions:
    id = 0
    """As the world's own host. It knows each gateway by another id."""

    def __init__(
        self, transport: ServerTransport, world: WorldPort, sender: Sender, links: ClientLinks
    ) -> None:
        self.by_slot: dict[int, Session] = {}
        self.opened = self.kicked = self.resumes = self._unknown_messages = 0
        self.refuses_joins = False
        self.unix_s = 0.0
        self.protocol_1_slots: set[int] = set()
        self._transport = transport
        self._world = world
        self._sender = sender
        self._links = links
        self._terms = world.terms
        self._checksum = self._terms.welcome.checksum
        self._channels = ChannelPool(is_paced=True)
        self._writer = MessageWriter(world.mailboxes, self._channels)
        self.reader = MessageReader(world.mailboxes, self._channels, self._writer, self._terms)
        self._terrain = world.map and TerrainFeed(world.map, self._channels, sender, world)
        # Each of these is by slot, with the earliest first.
        self._hello_deadlines_s: OrderedDict[int, float] = OrderedDict()
        self._hellos: OrderedDict[int, Hello] = OrderedDict()
        self._heartbeat_at_s: OrderedDict[int, float] = OrderedDict()
        self._close_at_s: dict[int, float] = {}
        self._goodbyes: dict[int, Goodbye] = {}

    def __len__(self) -> int:
        return len(self.by_slot)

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
                self._on_resumed(self.by_slot[event.slot], event.needs_ticket)
            else:
                self._close(self.by_slot[event.slot], event.reason)

    def receive(self, batch: Datagrams, now_s: float) -> None:
        """Take a batch of decrypted payloads, and act on this tick's share of the messages."""
        for slot, _, error in self._channels.receive(batch):
            self.kick(slot, str(error), now_s)
        for slot, received in self.reader.read(now_s):
            if slot not in self._close_at_s:
                try:
                    self._on_message(self.by_slot[slot], received)
                except MessageError as error:
                    self.kick(slot, str(error), now_s)

    def admit(self, now_s: float, most: int) -> None:
        """Put some of the hellos to the world. The rest wait, so that no tick is late."""
        while self._hello_deadlines_s and next(iter(self._hello_deadlines_s.values())) <= now_s:
            self.kick(
                self._hello_deadlines_s.popitem(last=False)[0], "the client said no hello", now_s
            )
        for _ in range(min(len(self._hellos), most)):
            slot, hello = self._hellos.popitem(last=False)
            self._world.request_admission(self.by_slot[slot], hello, now_s)

    def flush(self, out: Datagrams, now_s: float) -> None:
        """Add this tick's messages to a batch of payloads, and close what has said goodbye."""
        while self._heartbeat_at_s and next(iter(self._heartbeat_at_s.values())) <= now_s:
            slot = self._heartbeat_at_s.popitem(last=False)[0]
            self._heartbeat_at_s[slot] = now_s + HEARTBEAT_EVERY_S
            self.send_control(slot, Heartbeat(checksum=self._checksum))
        for slot in self._writer.write(now_s):
            self.kick(slot, TOO_FAR_BEHIND, now_s)
        if self._terms is not self._world.terms:
            self._follow_new_terms(now_s)
        if self._world.tick % _MTU_CHECK_EVERY_TICKS == 0:
            for slot in self._sender.slots_below_base_mtu():
                self.kick(slot, MTU_TOO_SMALL, now_s)
        if self._terrain:
            self._terrain.serve()
        self._channels.flush(out, now_s, self._sender.rtt_s)
        for slot, close_at_s in self._close_at_s.items():
            is_idle = self._channels.is_idle(slot) and self._writer.is_idle(slot)
            # A client disconnects on a goodbye, so that waits for the game's last messages.
            if slot in self._goodbyes and (is_idle or now_s >= close_at_s - GOODBYE_WAIT_S / 2):
                self.send_control(slot, self._goodbyes.pop(slot))
            elif now_s >= close_at_s or is_idle:
                self._transport.disconnect(slot)
        self.follow_transport(now_s)

    def welcome(
        self, session: Session, hello: Hello, now_s: float, messages_received: int | None = None
    ) -> None:
        """Start serving a client that the world has admitted."""
        slot, terms = session.slot, self._world.terms
        welcome = terms.welcome_for(
            session.grant,
            hello,
            tick=self._world.tick,
            client_id=session.client_id,
            player_id=session.player_id,
            messages_received=messages_received,
            map=self._terrain.layout if self._terrain else None,
        )
        self._sender.start_serving(slot, welcome.byte_budget, welcome.input_bytes, welcome.protocol)
        if self._terrain:
            self._terrain.open(slot)
        if session.player_id is not None:
            self._transport.linger(slot, terms.linger_s)
        session.is_welcomed = True
        self.send_control(slot, welcome)
        if welcome.protocol == 1:
            self.protocol_1_slots.add(slot)
            self._heartbeat_at_s[slot] = now_s + HEARTBEAT_EVERY_S
        else:
            self._send_ticket(slot)
        role = session.grant.role
        log_event("client_joined", client=str(session.client_id), slot=slot, role=role)

    def kick(self, slot: int, reason: str, now_s: float, *, may_return: bool = False) -> None:
        """Take a client out of the world, tell it why, and then disconnect it."""
        if slot not in self._close_at_s:
            reason = reason_text(reason)
            self._stop_serving(self.by_slot[slot])
            self._goodbyes[slot] = Goodbye(reason=reason, may_return=may_return)
            self._close_at_s[slot] = now_s + GOODBYE_WAIT_S
            self.kicked += 1
            log_event("client_dismissed", client=str(self.by_slot[slot].client_id), reason=reason)

    def kick_all(self, reason: str, now_s: float) -> None:
        for slot in self.by_slot:
            self.kick(slot, reason, now_s, may_return=True)

    def disconnect_all(self) -> None:
        for slot in self.by_slot:
            self._transport.disconnect(slot)

    def is_stale(self, slot: int, now_s: float) -> bool:
        return self._transport.is_stale(slot, now_s)

    def set_netem(self, slot: int, netem: Netem) -> None:
        self._links.set_netem(slot, netem)

    def figures_of(self, slot: int, now_s: float) -> Record:
        return client_figures(self._transport, self._sender, np.array([slot]), now_s)[0]

    def send_control(self, slot: int, message: ControlMessage) -> None:
        try:
            self._channels.send(slot, Channel.CONTROL, message.model_dump())
        except ChannelFullError:
            self._transport.disconnect(slot)

    def _open(self, event: Connected, now_s: float) -> None:
        session = Session(self, self.opened, event.slot, event.client_id, Grant())
        session.connected_unix_s = self.unix_s
        self.by_slot[event.slot] = session
        self._world.open(session)
        self._channels.open(event.slot)
        self.reader.open(event.slot)
        self._hello_deadlines_s[event.slot] = now_s + HELLO_WAIT_S
        self._links.open(event.slot)
        self.opened += 1
        session.fallback = Fallback.unpack(event.user_data)
        try:
            # A backend that sets no user data gets the scenario's ordinary player.
            is_blank = session.fallback or not any(event.user_data)
            session.grant = (
                self._world.terms.default_grant if is_blank else Grant.unpack(event.user_data)
            )
        except ValueError as error:
            self.kick(event.slot, f"the connect token cannot be used: {error}", now_s)

    def _close(self, session: Session, reason: str) -> None:
        self._stop_serving(session)
        del self.by_slot[session.slot]
        self._world.close(session)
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
            self._world.deliver(session.slot, message, packed)
        if channel == Channel.TERRAIN and self._terrain and session.is_welcomed:
            self._terrain.receive(session.slot, message)
        match read_control(message) if channel == Channel.CONTROL else None:
            case Hello() as hello if session.slot in self._hello_deadlines_s:
                del self._hello_deadlines_s[session.slot]
                self._hellos[session.slot] = hello
            case Heartbeat(checksum=checksum) if checksum != self._checksum:
                raise MessageError(grid_mismatch(self._checksum, checksum))
            case Look() as look if session.is_welcomed:
                self._world.look(session.slot, look)
            case Confirm(count=count) if session.is_welcomed:
                self._world.confirm_messages(session.slot, count)
            case None:
                self._unknown_messages += channel == Channel.CONTROL

    def _on_resumed(self, session: Session, needs_ticket: bool) -> None:
        self.resumes += 1
        self._links.note_new_address()
        if needs_ticket:
            self._send_ticket(session.slot)
        log_event("client_resumed", client=str(session.client_id))

    def _send_ticket(self, slot: int) -> None:
        if self._transport.connections["state"][slot] == CONNECTED:  # It may have just closed.
            self.send_control(slot, Ticket(token=self._transport.issue_ticket(slot).rstrip(b"\0")))

    def _follow_new_terms(self, now_s: float) -> None:
        old, new = self._terms, self._world.terms
        self._terms = new
        if not new.protocol_2_feature:
            return
        for slot in sorted(self.protocol_1_slots):  # The game has only just come to need it.
            self.kick(slot, new.protocol_mismatch("1"), now_s)
        if old.welcome.dashes != new.welcome.dashes:
            for session in self.by_slot.values():
                if session.is_welcomed:
                    self.send_control(session.slot, Retune(dashes=new.welcome.dashes))

    def _stop_serving(self, session: Session) -> None:
        self._hello_deadlines_s.pop(session.slot, None)
        self._hellos.pop(session.slot, None)
        self._heartbeat_at_s.pop(session.slot, None)
        self.reader.close(session.slot)
        self._sender.remove_client(session.slot)
        self.protocol_1_slots.discard(session.slot)
        if self._terrain:
            self._terrain.close(session.slot)
        self._world.leave(session)
        session.is_welcomed = False
        session.player_id = None
