"""Each connection's session: the hello and welcome, heartbeats, game messages and the goodbye."""

from collections import OrderedDict
from dataclasses import dataclass

from hordegrid.netcode.channels.channel import Channel, ChannelFullError, MessageError
from hordegrid.netcode.channels.pool import ChannelPool
from hordegrid.netcode.datagrams import Datagrams
from hordegrid.netcode.replication.send.sender import MTU_TOO_SMALL, Sender
from hordegrid.netcode.replication.wire.grid import NEWEST_PROTOCOL
from hordegrid.netcode.replication.wire.inputs import input_bytes
from hordegrid.netcode.replication.wire.limits import MIN_BYTES_PER_S
from hordegrid.netcode.session.control_messages import (
    HEARTBEAT_EVERY_S,
    ControlMessage,
    Goodbye,
    Heartbeat,
    Hello,
    Look,
    Welcome,
    grid_mismatch,
    read_control,
    reason_text,
)
from hordegrid.netcode.session.grants import Grant
from hordegrid.netcode.transport import Connected, ServerTransport
from hordegrid.server.logs import log_event
from hordegrid.server.net.eyes import Eyes
from hordegrid.server.net.links import ClientLinks
from hordegrid.server.net.message_reader import MessageReader, Received
from hordegrid.server.net.message_writer import MessageWriter
from hordegrid.server.net.terrain_feed import TerrainFeed
from hordegrid.server.simulation import Simulation
from hordegrid.server.state.players.roster import TOO_FAR_BEHIND
from hordegrid.spatial.fixed import to_units

GOODBYE_WAIT_S = 3.0
"""How long a client that is being kicked has to receive its last messages, and the reason."""
HELLO_WAIT_S = 20.0
JOINS_PER_TICK = 8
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
    ) -> None:
        self.by_client_id: dict[int, Session] = {}
        self.opened = self.kicked = self._unknown_messages = 0
        self.protocol_1_slots: set[int] = set()
        self.eyes = Eyes(sender.max_clients)
        self._transport = transport
        self._sim = sim
        self._sender = sender
        self._links = links
        self._grid = sim.sync_grid
        self._checksum = self._grid.checksum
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

    def admit(self, now_s: float) -> None:
        """Welcome some of those who have said hello. The rest wait, so that no tick is late."""
        while self._hello_deadlines_s and next(iter(self._hello_deadlines_s.values())) <= now_s:
            self.kick(
                self._hello_deadlines_s.popitem(last=False)[0], "the client said no hello", now_s
            )
        for _ in range(min(len(self._hellos), JOINS_PER_TICK)):
            slot, hello = self._hellos.popitem(last=False)
            if reason := self._reason_to_reject(self._by_slot[slot], hello):
                self.kick(slot, reason, now_s)
            else:
                self._welcome(self._by_slot[slot], hello, now_s)

    def flush(self, out: Datagrams, now_s: float) -> None:
        """Add this tick's messages to a batch of payloads, and close what has said goodbye."""
        while self._heartbeat_at_s and next(iter(self._heartbeat_at_s.values())) <= now_s:
            slot = self._heartbeat_at_s.popitem(last=False)[0]
            self._heartbeat_at_s[slot] = now_s + HEARTBEAT_EVERY_S
            self._send_control(slot, Heartbeat(checksum=self._checksum))
        self._send_game_messages(now_s)
        if self._sim.protocol.version >= 2:  # The game may have only just come to need it.
            for slot in sorted(self.protocol_1_slots):
                self.kick(slot, self._protocol_mismatch("1"), now_s)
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

    def _send_game_messages(self, now_s: float) -> None:
        roster = self._sim.roster
        for slot in self._writer.write(now_s):
            self.kick(slot, TOO_FAR_BEHIND, now_s)
        while roster.kicked:
            self.kick(*roster.kicked.popitem(), now_s)

    def _open(self, event: Connected, now_s: float) -> None:
        session = Session(event.slot, event.client_id, Grant())
        self._by_slot[event.slot] = self.by_client_id[event.client_id] = session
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
        del self.by_client_id[session.client_id], self._by_slot[session.slot]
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

    def _reason_to_reject(self, session: Session, hello: Hello) -> str | None:
        if _agreed_protocol(hello) < max(hello.protocol, self._sim.protocol.version):
            offered = {hello.protocol, hello.max_protocol or hello.protocol}
            return self._protocol_mismatch(" to ".join(map(str, sorted(offered))))
        if hello.checksum not in (None, self._checksum):
            return grid_mismatch(self._checksum, hello.checksum or 0)
        if hello.centre and session.grant.role != "spectator":
            return "the connect token does not allow spectating"
        return None

    def _protocol_mismatch(self, offered: str) -> str:
        if feature := self._sim.protocol.feature:
            needs = f"the game needs protocol 2, because it uses {feature}"
            return f"{needs}, and the client speaks {offered}"
        return f"the server speaks protocol 1 to {NEWEST_PROTOCOL}, and the client {offered}"

    def _welcome(self, session: Session, hello: Hello, now_s: float) -> None:
        sim, grant, slot = self._sim, session.grant, session.slot
        radius = min(hello.radius or 1 << 62, to_units(grant.view_radius))
        budget = max(min(hello.byte_budget or 1 << 62, grant.byte_budget), MIN_BYTES_PER_S)
        x, y = hello.centre or (sim.rules.max_x // 2, sim.rules.max_y // 2)
        if grant.role == "player":
            session.player_id = sim.roster.join(slot, session.client_id, grant.game_data).id
        declared, protocol = sim.declarations, _agreed_protocol(hello)
        size = input_bytes(sim.scenario.has_shots, len(declared.buttons), len(declared.axes))
        self._sender.add_client(slot, x, y, radius, budget, size)
        self.eyes.open(slot, session.client_id, grant)
        if protocol == 1:
            self.protocol_1_slots.add(slot)
        if self._terrain:
            self._terrain.open(slot)
        session.is_welcomed = True
        self._heartbeat_at_s[slot] = now_s + HEARTBEAT_EVERY_S
        welcome = Welcome(
            protocol=protocol,
            grid=self._grid.to_message(),
            checksum=self._checksum,
            tick=sim.tick,
            tick_rate=sim.scenario.world.tick_rate,
            period_ticks=sim.scenario.period_ticks,
            client_id=session.client_id,
            radius=radius,
            byte_budget=budget,
            player_id=session.player_id,
            kinds=sim.scenario.kind_names,
            attacks=list(sim.scenario.attacks),
            map=self._terrain.layout if self._terrain else None,
            max_radius=to_units(grant.view_radius),
            projectiles=list(sim.scenario.projectiles),
            dashes=sim.rules.dashes.tolist(),
            input_bytes=size,
            buttons=list(declared.buttons),
            axes=list(declared.axes),
        )
        self._send_control(slot, welcome)
        log_event("client_joined", client=str(session.client_id), slot=slot, role=grant.role)

    def _stop_serving(self, session: Session) -> None:
        self._hello_deadlines_s.pop(session.slot, None)
        self._hellos.pop(session.slot, None)
        self._heartbeat_at_s.pop(session.slot, None)
        self._reader.close(session.slot)
        self._sender.remove_client(session.slot)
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


def _agreed_protocol(hello: Hello) -> int:
    return min(hello.max_protocol or hello.protocol, NEWEST_PROTOCOL)
