"""The network's phases of the tick, which read no clock and open no socket: both are passed in."""

import secrets
from collections import Counter
from collections.abc import Sequence

import numpy as np

from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.link.impaired import BatchSocket
from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.netcode.replication.publish.world_columns import ALL_PUBLIC
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire.grid import PROTOCOL_ID
from hordegrid.netcode.session.grants import Grant
from hordegrid.netcode.transport import mint_token
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.frontend.frontend import Frontend
from hordegrid.server.frontend.load_shedding import Level
from hordegrid.server.net.admission import Admission
from hordegrid.server.net.audiences import Audiences
from hordegrid.server.net.eyes import apply_eyes
from hordegrid.server.net.gateways.hub import GatewayHub
from hordegrid.server.net.gateways.remote_sessions import JOINS_PER_TICK, WorldParts
from hordegrid.server.net.input_pacing import pace_inputs
from hordegrid.server.net.local_world import LocalWorld
from hordegrid.server.net.player_views import centre_views, write_notices
from hordegrid.server.schedule import Schedule
from hordegrid.server.storage.saved_players import SavedPlayers
from hordegrid.spatial.jit import Records
from hordegrid.spatial.jit.unchecked import entry_point, unchecked


class ServerCore:
    def __init__(
        self,
        world: HostedWorld,
        socket: BatchSocket,
        key: bytes,
        addresses: Sequence[Address],
        max_clients: int,
        saved: SavedPlayers | None = None,
    ) -> None:
        scenario = world.scenario
        self.world, self.sim = world, world.simulation
        self.schedule = Schedule(self.sim, world.game_runner, network=self, storage=saved)
        self.publisher = Publisher(
            self.sim.sync_grid,
            tick_rate=scenario.world.tick_rate,
            period_ticks=scenario.period_ticks,
            tolerance_m=scenario.replication.tolerance,
            threads=self.sim.threads,
        )
        self.sender = Sender(
            self.publisher.geometry, max_clients, repairs=scenario.replication.repair
        )
        self.admission = Admission(self.sim, self.sender, saved)
        self._port = LocalWorld(self.sim, self.admission, self.sender.views)
        self.frontend = frontend = Frontend(self._port, self.sender, socket, key, addresses)
        self.transport, self.links = frontend.transport, frontend.links
        self.sessions, self.shedder = frontend.sessions, frontend.shedder
        self.gateways = GatewayHub(WorldParts(self._port, self.admission, frontend), self.publisher)
        self._key = key
        self._centre_views = unchecked(centre_views)
        self._pace_inputs = unchecked(pace_inputs)
        self._catch_up_ticks = np.zeros(max_clients, np.int64)
        self._apply_eyes, self._write_notices = unchecked(apply_eyes), unchecked(write_notices)
        self._audiences, self._has_audiences = Audiences(self.sim), self.sim.protocol.version >= 2
        if self._has_audiences:
            self._audiences.update(version=-(-world.tick // scenario.period_ticks), fills_rows=True)
            columns, audiences, *_ = self._audiences.rows
            self.publisher.start(columns, len(columns.id), world.tick, audiences)
        else:
            self.publisher.start(self.sim.entities.replicated, self.sim.count("rows"), world.tick)

    def precompile(self) -> None:
        """Compile the kernels that a tick with no clients skips. It changes nothing."""
        sim, sender = self.sim, self.sender
        self._pace_first_inputs(0)
        self._centre_views(sim.entities, sim.roster.used_table[:0], sender.views)
        self.publisher.precompile(sim.entities.replicated, sim.population.removals)
        self.frontend.precompile(self.publisher.frame)
        if self._has_audiences or sim.scenario.module:
            self._audiences.precompile()
            players, views = sim.roster.table, sender.views
            entry_point(apply_eyes, sim.entities, players, self.admission.eyes.table, views)
            entry_point(
                write_notices, sim.entities, players, sim.roster.states, views, sender.notices, 0, 0
            )

    def mint_token(
        self, grant: Grant, addresses: Sequence[Address], unix_s: float, client_id: int | None
    ) -> bytes:
        return mint_token(
            self._key,
            PROTOCOL_ID,
            secrets.randbits(53) if client_id is None else client_id,
            addresses,
            unix_s=unix_s,
            user_data=grant.pack(),
        )

    @property
    def has_gateways(self) -> bool:
        return bool(self.gateways.attached)

    @property
    def connections(self) -> int:
        """Count those that are still being told goodbye too."""
        return len(self.sessions) + self.gateways.connections

    def counters(self) -> Counter[str]:
        """Return the totals of every frontend that the world has had."""
        totals = self.gateways.counters()
        totals.update(self.frontend.counters())
        return totals

    def kick_all(self, reason: str, now_s: float) -> None:
        self.sessions.kick_all(reason, now_s)
        self.gateways.kick_all(reason, now_s)

    def tick_without_world(self, now_s: float, unix_s: float) -> None:
        """Keep the connections going, to say goodbye, when the world is not to be stepped."""
        self.receive(now_s, unix_s)
        if self.has_gateways:
            self.gateways.send(None)
        self.send_control(now_s)

    def receive(self, now_s: float, unix_s: float) -> None:
        """Take in what clients and gateways have sent, and turn inputs into commands."""
        joins = self.shedder.joins_per_tick
        self.frontend.receive(now_s, unix_s, joins)
        if self.gateways.socket:
            self.gateways.receive(now_s)
        self.admission.finish_logins(JOINS_PER_TICK if self.has_gateways else joins, now_s)
        if self.sim.roster.by_slot:
            self._pace_first_inputs(self.sim.roster.slots_used)

    def publish(self) -> None:
        """Move the players' views, and on a broadcast's tick publish a new frame."""
        sim, population = self.sim, self.sim.population
        if sim.roster.slots_used:
            self._centre_views(sim.entities, sim.roster.used_table, self.sender.views)
            self._port.flag_moved_respawns()
        if sim.protocol.version >= 2:
            hits = self._sort_by_audience()
            columns, audiences, *_ = self._audiences.rows
            rows = len(columns.id)
        else:
            columns, audiences = sim.entities.replicated, ALL_PUBLIC
            rows, hits = sim.count("rows"), population.hits
        feedback = []
        if self.publisher.is_broadcast(sim.tick):
            feedback = [self.sender.feedback(), *self.gateways.take_feedback()]
        frame = self.publisher.publish(
            columns, rows, population.removals, hits, sim.tick, feedback, audiences
        )
        if self._has_audiences:
            tables = sim.roster.used_table, sim.roster.states, self.sender.views
            period_ticks = frame.geometry.period_ticks
            timing = sim.tick - frame.version * period_ticks, frame.periods * period_ticks
            self._write_notices(sim.entities, *tables, self.sender.notices, *timing)

    def _sort_by_audience(self) -> Records:
        """Do what protocol 2 adds to publishing. Return the tick's hits, each for its audience."""
        sim, roster, sender = self.sim, self.sim.roster, self.sender
        version = self.publisher.next_version(sim.tick)
        if not self._has_audiences:
            self._has_audiences = True
            self._audiences.take_over(self.publisher.frame.records, version)
        is_broadcast = self.publisher.is_broadcast(sim.tick)
        if is_broadcast:
            self._apply_eyes(
                sim.entities, roster.table, self.admission.eyes.table, sender.used_views
            )
        if len(sim.emitted.last_tick) and self.publisher.queue_emitted(sim.emitted.last_tick):
            sim.emitted.warn_of_excess()
        return self._audiences.update(version=version, fills_rows=is_broadcast)

    def send_to_gateways(self, now_s: float) -> None:
        self.admission.kick_for_game(now_s)
        self.gateways.send(self.publisher.frame)

    def send_control(self, now_s: float) -> None:
        self.admission.kick_for_game(now_s)
        self.frontend.send_control(now_s)

    def send_state(self, now_s: float) -> None:
        self.frontend.send_state(self.publisher.frame, self.sim.tick, now_s)

    def shed_load(self, work_s: float, phases_s: dict[str, float]) -> None:
        """Take what the last tick cost, and serve the clients as far as there is time to."""
        if self.shedder.note_tick(work_s, phases_s["send"]):
            self.serve_at(self.shedder.level)

    def serve_at(self, level: Level) -> None:
        self.publisher.frame_periods = level.frame_periods
        self.frontend.serve_at(level)

    def _pace_first_inputs(self, slots: int) -> None:
        roster, period_ticks = self.sim.roster, self.publisher.geometry.period_ticks
        commands = roster.commands[:slots], roster.controls
        self._pace_inputs(self.sender.input_queues, *commands, self._catch_up_ticks, period_ticks)
