"""The network's phases of the tick, which read no clock and open no socket: both are passed in."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hordegrid.netcode.channels.shape import precompile_shapes
from hordegrid.netcode.datagrams import Address, Datagrams, new_batch
from hordegrid.netcode.link.impaired import BatchSocket
from hordegrid.netcode.replication.publish.publisher import Publisher
from hordegrid.netcode.replication.publish.world_columns import ALL_PUBLIC
from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.replication.wire.grid import PROTOCOL_ID
from hordegrid.netcode.session.grants import Grant
from hordegrid.netcode.transport import ServerTransport, mint_token
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.net.audiences import Audiences
from hordegrid.server.net.eyes import apply_eyes
from hordegrid.server.net.input_pacing import pace_inputs
from hordegrid.server.net.links import ClientLinks
from hordegrid.server.net.load_shedding import Level, LoadShedder
from hordegrid.server.net.player_views import centre_views, write_notices
from hordegrid.server.net.sessions import Sessions
from hordegrid.server.schedule import Schedule
from hordegrid.server.storage.saved_players import SavedPlayers
from hordegrid.spatial.jit import Records
from hordegrid.spatial.jit.unchecked import entry_point, unchecked

INBOX_DATAGRAMS = 4096
"""The most that one tick reads. The rest wait in the socket."""
_CONTROL_DATAGRAMS = 1024


@dataclass(slots=True)
class TickTraffic:
    """In the latest tick."""

    datagrams_received: int = 0
    payloads_sent: int = 0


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
        self.transport = ServerTransport(
            key, PROTOCOL_ID, addresses, max_clients, allows_takeover=True
        )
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
        self.links = ClientLinks(socket, self.transport.connections, scenario.seed)
        self.sessions = Sessions(self.transport, self.sim, self.sender, self.links, saved)
        self.shedder = LoadShedder(scenario.world.tick_rate, scenario.period_ticks)
        self.traffic = TickTraffic()
        self._key, self._addresses = key, addresses
        self._centre_views = unchecked(centre_views)
        self._pace_inputs = unchecked(pace_inputs)
        self._inbox = new_batch(INBOX_DATAGRAMS)
        self._outbox = new_batch(_CONTROL_DATAGRAMS)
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
        self.links.precompile()
        precompile_shapes()
        self.transport.receive(new_batch(1), 0.0, 0.0)
        self.transport.seal(new_batch(1), 0.0)
        self._pace_first_inputs(0)
        self._centre_views(sim.entities, sim.roster.used_table[:0], sender.views)
        self.publisher.precompile(sim.entities.replicated, sim.population.removals)
        sender.precompile(self.publisher.frame)
        if self._has_audiences or sim.scenario.module:
            self._audiences.precompile()
            players, views = sim.roster.table, sender.views
            entry_point(apply_eyes, sim.entities, players, self.sessions.eyes.table, views)
            entry_point(
                write_notices, sim.entities, players, sim.roster.states, views, sender.notices, 0, 0
            )

    def mint_token(self, grant: Grant, unix_s: float, client_id: int | None = None) -> bytes:
        return mint_token(
            self._key,
            PROTOCOL_ID,
            secrets.randbits(53) if client_id is None else client_id,
            self._addresses,
            unix_s=unix_s,
            user_data=grant.pack(),
        )

    def tick_without_world(self, now_s: float, unix_s: float) -> None:
        """Keep the connections going, to say goodbye, when the world is not to be stepped."""
        self.receive(now_s, unix_s)
        self.send_control(now_s)

    def receive(self, now_s: float, unix_s: float) -> None:
        """Read and decrypt datagrams, act on acks and messages, and admit joining clients."""
        inbox, traffic = self._inbox, self.traffic
        inbox.fill[0] = 0
        self.links.receive(inbox, now_s)
        traffic.datagrams_received = inbox.fill.item()
        traffic.payloads_sent = 0
        if self._is_idle and not traffic.datagrams_received:
            return
        self.transport.receive(inbox, now_s, unix_s)
        self.sessions.follow_transport(now_s)
        self.sender.read_acks(inbox, now_s)
        self.sessions.receive(inbox, now_s)
        self.sessions.admit(now_s, self.shedder.joins_per_tick)
        self._pace_first_inputs(self.sim.roster.slots_used)

    def publish(self) -> None:
        """Move the players' views, and on a broadcast's tick publish a new frame."""
        sim, population = self.sim, self.sim.population
        if sim.roster.slots_used:
            self._centre_views(sim.entities, sim.roster.used_table, self.sender.views)
        if sim.protocol.version >= 2:
            hits = self._sort_by_audience()
            columns, audiences, *_ = self._audiences.rows
            rows = len(columns.id)
        else:
            columns, audiences = sim.entities.replicated, ALL_PUBLIC
            rows, hits = sim.count("rows"), population.hits
        feedback = [self.sender.feedback()] if self.publisher.is_broadcast(sim.tick) else []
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
                sim.entities, roster.table, self.sessions.eyes.table, sender.used_views
            )
        if len(sim.emitted.last_tick) and self.publisher.queue_emitted(sim.emitted.last_tick):
            sim.emitted.warn_of_excess()
        return self._audiences.update(version=version, fills_rows=is_broadcast)

    def send_control(self, now_s: float) -> None:
        """Send handshakes, keep-alives, reliable messages and terrain."""
        outbox = self._outbox
        outbox.fill[0] = 0
        self.transport.update(outbox, now_s)
        self.links.send(outbox, now_s)
        self.sessions.follow_transport(now_s)
        outbox.fill[0] = 0
        self.sessions.flush(outbox, now_s)
        self._send_payloads(outbox, now_s)

    def send_state(self, now_s: float) -> None:
        """Send the published frame to the clients that are due, and resend lost packets."""
        if not self._is_idle:
            for batch in self.sender.send(self.publisher.frame, self.sim.tick, now_s):
                self._send_payloads(batch, now_s)

    def shed_load(self, work_s: float, phases_s: dict[str, float]) -> None:
        """Take what the last tick cost, and serve the clients as far as there is time to."""
        if self.shedder.note_tick(work_s, phases_s["send"]):
            self.serve_at(self.shedder.level)

    def serve_at(self, level: Level) -> None:
        period_s = 1 / self.sim.scenario.replication.broadcast_rate
        is_slowed = level.frame_periods > 1
        self.transport.expect_payloads_every(level.frame_periods * period_s * is_slowed)
        self.publisher.frame_periods, self.sender.view_share = level.frame_periods, level.view_share
        self.sessions.refuses_joins = level.refuses_joins

    @property
    def _is_idle(self) -> bool:
        return not (self.sessions or self.sim.roster.by_slot)

    def _pace_first_inputs(self, slots: int) -> None:
        roster, period_ticks = self.sim.roster, self.publisher.geometry.period_ticks
        commands = roster.commands[:slots], roster.controls
        self._pace_inputs(self.sender.input_queues, *commands, self._catch_up_ticks, period_ticks)

    def _send_payloads(self, batch: Datagrams, now_s: float) -> None:
        if count := batch.fill.item():
            self.traffic.payloads_sent += count
            self.transport.seal(batch, now_s)
        self.links.send(batch, now_s)
