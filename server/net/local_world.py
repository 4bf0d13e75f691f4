"""The `WorldPort` of the world itself. Its own frontend calls it, and so do gateways' events."""

from typing import Any

from hordegrid.netcode.replication.wire.inputs import input_bytes
from hordegrid.netcode.session.control_messages import Hello, Look, Welcome
from hordegrid.server.frontend.interfaces import Session, StreamedMap
from hordegrid.server.frontend.terms import Terms, allowed_radius
from hordegrid.server.net.admission import Admission
from hordegrid.server.simulation import Simulation
from hordegrid.spatial.fixed import to_units
from hordegrid.spatial.jit import Records
from hordegrid.spatial.maps import TileMap


class LocalWorld:
    def __init__(self, sim: Simulation, admission: Admission, views: Records) -> None:
        self.mailboxes = sim.roster
        self.map = None
        if live := sim.live_map:
            tiles = TileMap(live.terrain.blocked, live.map_data.costs, live.map_data.tiles)
            self.map = StreamedMap(tiles, sim.rules.tile, live)
        self._sim, self._admission, self._views = sim, admission, views
        self._terms, self._terms_source = terms_of(sim), (sim.scenario, sim.declarations)

    @property
    def terms(self) -> Terms:
        """It is the same object until something in it may have changed."""
        sim, (scenario, declarations) = self._sim, self._terms_source
        is_reloaded = sim.scenario is not scenario or sim.declarations is not declarations
        if is_reloaded or sim.protocol.feature != self._terms.protocol_2_feature:
            self._terms, self._terms_source = terms_of(sim), (sim.scenario, sim.declarations)
        return self._terms

    @property
    def tick(self) -> int:
        return self._sim.tick

    def open(self, session: Session) -> None:
        self._admission.open(session)

    def request_admission(self, session: Session, hello: Hello, now_s: float) -> None:
        self._admission.request(session, hello, self.terms, now_s)

    def leave(self, session: Session) -> None:
        self._admission.leave(session)

    def close(self, session: Session) -> None:
        self._admission.close(session)

    def deliver(self, slot: int, message: Any, packed: bytes) -> None:
        self._sim.roster.deliver(slot, message, packed)

    def confirm_messages(self, slot: int, count: int) -> None:
        if log := self._admission.by_slot[slot].message_log:
            log.confirm(count)

    def look(self, slot: int, look: Look) -> None:
        session, view = self._admission.by_slot[slot], self._views[slot]
        if look.centre and session.player_id is None:
            view["x"], view["y"] = look.centre
        if look.radius:
            view["radius"] = allowed_radius(session.grant, look.radius)

    def set_waits_for_terrain(self, slot: int, waits: bool) -> None:
        self._views["waits_for_terrain"][slot] = waits

    def end_wait_for_terrain(self, slot: int) -> None:
        view = self._views[slot]
        view["x"], view["y"], view["is_waiting"] = view["player_x"], view["player_y"], False

    def respawn_point(self, slot: int) -> tuple[int, int] | None:
        point = self._sim.roster.respawns.next_point(slot)
        return None if point is None else (to_units(point[0]), to_units(point[1]))

    def flag_moved_respawns(self) -> None:
        """Have terrain sent ahead to the players whose respawn points have been chosen."""
        if self.map and (moved := self._sim.roster.respawns.moved_slots):
            self._views["has_jumped_or_died"][list(moved)] = True
            moved.clear()


def terms_of(sim: Simulation) -> Terms:
    scenario, declared = sim.scenario, sim.declarations
    welcome = Welcome(
        protocol=sim.protocol.version,
        grid=sim.sync_grid.to_message(),
        checksum=sim.sync_grid.checksum,
        tick=0,
        tick_rate=scenario.world.tick_rate,
        period_ticks=scenario.period_ticks,
        client_id=0,
        radius=1,
        byte_budget=1,
        player_id=None,
        kinds=scenario.kind_names,
        attacks=list(scenario.attacks),
        projectiles=list(scenario.projectiles),
        dashes=sim.rules.dashes.tolist(),
        input_bytes=input_bytes(scenario.has_shots, len(declared.buttons), len(declared.axes)),
        buttons=list(declared.buttons),
        axes=list(declared.axes),
        events=list(declared.events),
    )
    return Terms(
        welcome=welcome,
        protocol_2_feature=sim.protocol.feature,
        default_grant=scenario.player_grant,
        linger_s=scenario.players.linger,
        message_bytes_per_s=scenario.players.message_bytes_per_second,
        repairs=scenario.replication.repair,
        seed=scenario.seed,
    )
