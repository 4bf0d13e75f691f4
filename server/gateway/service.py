"""`Service`: a gateway's clients and its mirror, for as long as it is attached to one world."""

from typing import Any, NamedTuple

import numpy as np

from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.link.impaired import BatchSocket
from hordegrid.netcode.link.netem import Netem
from hordegrid.netcode.replication.mirror.inputs import RELAYED_INPUT, take_new_inputs
from hordegrid.netcode.replication.mirror.reader import Mirror
from hordegrid.netcode.replication.send.input_queue import QUEUED_INPUTS
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire.fields import default_words
from hordegrid.netcode.replication.wire.grid import Grid
from hordegrid.netcode.session.control_messages import Confirm, Welcome
from hordegrid.netcode.session.grants import Grant
from hordegrid.server.frontend.client_figures import client_figures
from hordegrid.server.frontend.frontend import Frontend
from hordegrid.server.frontend.interfaces import Session
from hordegrid.server.frontend.terms import Terms, allowed_radius
from hordegrid.server.frontend.view_log import ViewLog
from hordegrid.server.gateway.fallback_tokens import FallbackTokens
from hordegrid.server.gateway.remote_world import RemoteWorld
from hordegrid.server.gateway_link.events import EventStream
from hordegrid.server.gateway_link.maps import MapMirror
from hordegrid.server.gateway_link.messages import Batch
from hordegrid.server.state.players.roster import TOO_FAR_BEHIND
from hordegrid.spatial.jit import records
from hordegrid.spatial.jit.unchecked import unchecked

_AUDIT_LEASE_S = 2
_NO_SESSION = -1


class GatewaySetup(NamedTuple):
    socket: BatchSocket
    key: bytes
    address: Address  # as clients reach it
    max_clients: int
    grid_checksum: int | None = None
    web_url: str | None = None


class Service:
    def __init__(
        self,
        setup: GatewaySetup,
        gateway_id: int,
        events: EventStream,
        terms: Terms,
        fixed_layers: dict[str, Any] | None,
    ) -> None:
        grid = Grid.from_message(terms.welcome.grid)
        if grid.checksum != terms.welcome.checksum:
            raise ValueError("this release does not read the world's grid as the world does")
        self._geometry = grid.geometry(terms.welcome.tick_rate, terms.welcome.period_ticks)
        self._events = events
        self._map = MapMirror(fixed_layers) if fixed_layers else None
        self.world = RemoteWorld(terms, self._map.map if self._map else None, events)
        self.mirror = Mirror(self._geometry, default_words(grid.fields))
        self.sender = Sender(self._geometry, setup.max_clients, repairs=terms.repairs)
        self.frontend = Frontend(self.world, self.sender, setup.socket, setup.key, [setup.address])
        self.sessions = self.frontend.sessions
        self.fallback_tokens = FallbackTokens(setup.key, gateway_id, setup.address, self.frontend)
        self.frontend.transport.ignores = self.fallback_tokens.is_premature
        self._session_numbers = np.full(setup.max_clients, _NO_SESSION, np.int64)
        self._relayed_inputs = np.zeros(setup.max_clients, np.int64)
        self._inputs = records(setup.max_clients * QUEUED_INPUTS, RELAYED_INPUT)
        self.web_urls: dict[Address, str] = {}
        """Of the world's gateways that have a web port."""
        self._slots_used = 0
        self._take_new_inputs = unchecked(take_new_inputs)
        self._view_log = ViewLog(self.sender)
        self._audited_until_ticks: dict[Session, int] = {}

    def precompile(self) -> None:
        self.frontend.precompile(self.mirror.frame)
        self._view_log.precompile(self.mirror.frame)
        self.mirror.read(b"", b"", self.sender, self._session_numbers)
        self.take_inputs()

    def handle(self, event: list[Any], now_s: float) -> None:
        """Act on one of the world's events."""
        match event:
            case "terms", terms:
                self.world.terms = Terms.model_validate(terms)
            case "walls", version, parts if self._map:
                self._map.set_walls(version, parts)
            case "peers", peers:
                self.fallback_tokens.set_peers([(peer, tuple(address)) for peer, address in peers])
            case "web_urls", places:
                self.web_urls = {tuple(address): url for address, url in places if url}
                self.fallback_tokens.set_web_urls(self.web_urls)
                self.frontend.transport.stand_in_for([tuple(address) for address, _ in places])
            case "usual_netem", netem:
                self.frontend.links.usual = Netem.parse(netem)
            case "kick_all", reason:
                self.sessions.kick_all(reason, now_s)
            case "messages", frames, recipients:
                self._post(frames, recipients, now_s)
            case name, number, *arguments if session := self.world.by_number.get(number):
                self._handle_for(session, [name, *arguments], now_s)

    def read_state(self, batch: Batch) -> None:
        if batch.is_resync:
            self.sender.skip_frames()
        elif batch.frame[0] != self.mirror.frame.version and len(
            cells := self.sender.feedback().over_budget_cells
        ):
            self._events.add("over_budget", cells.astype("<i4").tobytes())
        self.mirror.follow(*batch.frame)
        self.mirror.read(batch.cells, batch.views, self.sender, self._session_numbers)

    def take_inputs(self) -> memoryview:
        queues, relayed = self.sender.input_queues, self._relayed_inputs[: self._slots_used]
        count = self._take_new_inputs(
            queues, self._session_numbers, relayed, self._geometry.period_ticks, self._inputs
        )
        return self._inputs[:count].view(np.uint8).data

    def report_on_audited(self) -> None:
        tick, leases = self.world.tick, self._audited_until_ticks
        if leases:
            leases = {each: end for each, end in leases.items() if each.is_welcomed and tick < end}
            self._audited_until_ticks = leases
            for session, report in self._view_log.after_tick(
                self.mirror.frame, tick, list(leases)
            ).items():
                self._events.add("view_report", session.number, report)

    def packed_client_figures(self, now_s: float) -> bytes:
        slots = np.arange(self._slots_used)
        return client_figures(self.frontend.transport, self.sender, slots, now_s).tobytes()

    def _handle_for(self, session: Session, event: list[Any], now_s: float) -> None:
        slot, mailboxes = session.slot, self.world.mailboxes
        match event:
            case "welcome", player_id, grant, messages_received:
                session.player_id, session.grant = player_id, Grant.unpack(grant)
                self._welcome(session, messages_received, now_s)
            case "confirm", count:
                self.sessions.send_control(slot, Confirm(count=count))
            case "kick", reason, may_return:
                self.sessions.kick(slot, reason, now_s, may_return=may_return)
            case "charge", sending_work, relayed_bytes:
                mailboxes.sending_work[slot] += sending_work
                mailboxes.relayed_bytes[slot] += relayed_bytes
            case "jump", place, respawn_point:
                names = ["player_x", "player_y", "player_row", "is_waiting", "has_jumped_or_died"]
                self.sender.views[names][slot] = *place, True
                self.world.respawn_points[slot] = respawn_point
            case "netem", netem:
                self.sessions.set_netem(slot, Netem.parse(netem))
            case ("audit",):
                lease_ticks = _AUDIT_LEASE_S * self._geometry.tick_rate
                self._audited_until_ticks[session] = self.world.tick + lease_ticks

    def _welcome(self, session: Session, messages_received: int | None, now_s: float) -> None:
        slot, hello = session.slot, self.world.hellos.pop(session.slot)
        self.sender.open_view(slot, 0, 0, allowed_radius(session.grant, hello.radius))
        self._session_numbers[slot], self._relayed_inputs[slot] = session.number, 0
        self._slots_used = max(self._slots_used, slot + 1)
        self.sessions.welcome(session, hello, now_s, messages_received)
        self.fallback_tokens.issue_to(session)

    def _post(
        self, frames: list[bytes], recipients: list[tuple[int, list[int] | None]], now_s: float
    ) -> None:
        for number, listed in recipients:
            if session := self.world.by_number.get(number):
                own = frames if listed is None else [frames[each] for each in listed]
                if not self.world.mailboxes.add(session.slot, own):
                    self.sessions.kick(session.slot, TOO_FAR_BEHIND, now_s)


def precompile_service(setup: GatewaySetup) -> None:
    """Do it before attaching, or the world would take this gateway to have fallen silent."""
    grid = Grid(1, 1)
    lengths = dict.fromkeys(("tick", "tick_rate", "period_ticks", "radius", "byte_budget"), 1)
    welcome = Welcome.model_validate(
        lengths
        | {"protocol": 1, "client_id": 0, "player_id": None, "kinds": [], "attacks": []}
        | {"grid": grid.to_message(), "checksum": grid.checksum}
    )
    terms = Terms(
        welcome=welcome,
        protocol_2_feature=None,
        default_grant=Grant(),
        linger_s=0,
        message_bytes_per_s=1,
        repairs=True,
        seed=0,
    )
    Service(setup._replace(max_clients=2), 0, EventStream(), terms, None).precompile()
