"""A running server: the core, its socket and its clock."""

import asyncio
import contextlib
import gc
import itertools
import subprocess
import time
from pathlib import Path

from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.udp import UdpSocket
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.clock import TickClock, busy_s
from hordegrid.server.frontend.client_sockets import ClientSockets
from hordegrid.server.frontend.sessions import GOODBYE_WAIT_S
from hordegrid.server.gateway_link.sockets import WorldSocket
from hordegrid.server.host.autosave import Autosaver
from hordegrid.server.host.precompile import precompile_server, precompile_world
from hordegrid.server.host.reloads import Reloads
from hordegrid.server.host.settings import Settings, SettingsError
from hordegrid.server.host.socket_buffers import warn_of_small_buffers
from hordegrid.server.logs import log_event
from hordegrid.server.net.core import ServerCore
from hordegrid.server.replay.recorder import Recorder
from hordegrid.server.replay.writer import RecordingWriter
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.snapshot.side_job import SideJob
from hordegrid.server.storage.database_job import DatabaseJob
from hordegrid.server.storage.saved_players import SavedPlayers
from hordegrid.server.telemetry.audit_feed import AuditFeed
from hordegrid.server.telemetry.client_table import ClientTable
from hordegrid.server.telemetry.measurement import Measurement
from hordegrid.server.telemetry.metrics import Metrics
from hordegrid.server.telemetry.replica_snapshots import ReplicaSnapshots
from hordegrid.server.telemetry.tick_history import TickHistory

_TICKS_TO_LEAVE = 2
_GOODBYE_SHARE = 0.5
"""Of the drain's time. The rest is for closing the control plane, and for the exit itself."""
_FILES_SHARE = 0.65
"""Of the drain's time, for the last writes. They run while the clients are told."""
_PROGRESS_SHARE = 0.25
"""After that, a write is given up once it has made no progress for this share of the time."""
MAX_MEASUREMENTS = 8
"""Opening one more ends the oldest."""


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


class Runtime:
    """Building one compiles every kernel, so do it off the event loop."""

    def __init__(
        self,
        scenario: Scenario,
        settings: Settings,
        socket: UdpSocket | ClientSockets,
        public: Address,
        background: subprocess.Popen[bytes] | None = None,
    ) -> None:
        """`background` is the process that `precompile_in_background` started."""
        self._background, self._settings, self.public = background, settings, public
        self.web_url: str | None = None
        """Of the world's own web port."""
        self._link: WorldSocket | None = None
        self._autosaver: Autosaver | None = None
        self._recording: RecordingWriter | None = None
        self._database: DatabaseJob | None = None
        self._side_jobs: dict[str, SideJob] = {}
        with contextlib.ExitStack() as on_failure:
            self._claim_files(settings, on_failure)
            self._build(scenario, settings, socket, public)
            if settings.gateways or settings.link_port:
                self.open_link()
            on_failure.pop_all()

    def _claim_files(self, settings: Settings, on_failure: contextlib.ExitStack) -> None:
        """It comes first, so that a second server is refused before it does anything slow."""
        if settings.snapshot:
            self._autosaver = Autosaver(settings.snapshot)
            self._side_jobs["snapshot"] = self._autosaver.job
            on_failure.callback(self._autosaver.job.wait)
            on_failure.callback(self._autosaver.finish)
        if settings.record:
            snapshot_size = self._autosaver.size_on_disk_of if self._autosaver else lambda _: None
            self._recording = RecordingWriter(settings.record, snapshot_size)
            self._side_jobs["recording"] = self._recording.job
            on_failure.callback(self._recording.job.wait)
            on_failure.callback(self._recording.finish)
        if settings.database:
            try:
                self._database = DatabaseJob(settings.database)
            except ValueError as error:
                raise SettingsError(str(error)) from None
            self._side_jobs["database"] = self._database.job
            on_failure.callback(self._database.finish)

    def _build(
        self,
        scenario: Scenario,
        settings: Settings,
        socket: UdpSocket | ClientSockets,
        public: Address,
    ) -> None:
        warn_of_small_buffers(socket.udp if isinstance(socket, ClientSockets) else socket)
        saved = settings.snapshot if settings.snapshot and _has_content(settings.snapshot) else None
        world = HostedWorld(
            scenario, max_players=settings.max_clients, snapshot=saved, threads=settings.threads
        )
        precompile_world(world)
        self.reloads = Reloads(world, settings.scenario_source, self._recording, lambda: self.clock)
        self._saved = SavedPlayers(world.simulation.roster) if self._database else None
        self.core = core = ServerCore(
            world, socket, settings.key, [public], settings.max_clients, self._saved
        )
        self.resumed_tick = world.tick if saved else None
        if settings.holds_waves:
            core.sim.waves.elapsed_ticks = None
        self._snapshot_every_s = settings.snapshot_every_s
        self._goodbye_s = min(GOODBYE_WAIT_S + 1, settings.drain_timeout_s * _GOODBYE_SHARE)
        self._drain_timeout_s = settings.drain_timeout_s
        first_jobs = world.game_runner.outside.pack_first_jobs()
        self._recorder = (
            Recorder(self._recording, core.sim, first_jobs) if self._recording else None
        )
        core.schedule.recorder = self._recorder
        self.measurements: dict[int, Measurement] = {}
        self.replica_snapshots = ReplicaSnapshots()
        self._measurement_numbers = itertools.count(1)
        precompile_server(core, self._background)
        # The game's own kernels compile in a real tick, and its errors must show before "ready".
        core.schedule.run_tick(scaled_time.now_s(), scaled_time.unix_s())
        core.schedule.take_phase_times_s()
        self.history = TickHistory(core)
        self.clients = ClientTable(core)
        self.metrics = Metrics(core, self.history, self._side_jobs, self._saved)
        # What exists now lives for good, and the collector need never look at it again.
        gc.collect()
        gc.freeze()
        self.clock = TickClock(scenario.world.tick_rate, world.tick + 1)

    def start_measurement(self) -> int:
        number = next(self._measurement_numbers)
        self.measurements[number] = Measurement(self.core, scaled_time.now_s())
        if len(self.measurements) > MAX_MEASUREMENTS:
            del self.measurements[min(self.measurements)]
        self.core.sim.start_waves()
        return number

    def new_audit_feed(self) -> AuditFeed:
        return AuditFeed(self.core)

    def open_link(self) -> int:
        """Listen for gateways, from the first call on. Return the port."""
        if not self._link:
            settings = self._settings
            self._link = WorldSocket((settings.http_host, settings.link_port), settings.key)
            self.core.gateways.socket = self._link
        return self._link.port

    def token_addresses(self) -> list[Address]:
        """Return where a new client is to go. There is nowhere while its own gateways are down."""
        own = [] if self._settings.gateways else [self.public]
        return self.core.gateways.addresses_for_token(scaled_time.now_s()) or own

    def web_place(self) -> tuple[Address, str] | None:
        """Return the address for a browser's token, and the URL that it is to connect to."""
        own = (self.public, self.web_url) if self.web_url else None
        return self.core.gateways.web_place_for_token(scaled_time.now_s()) or own

    async def next_tick(self) -> None:
        """Return when a tick has just ended."""
        await self.clock.next_tick()

    async def run(self, stop: asyncio.Event) -> None:
        """Tick until told to stop, or until the game's code fails. Then tell the clients."""
        world = self.core.world
        reason = "the server failed"
        stopped_s = None
        self.clock = TickClock(world.scenario.world.tick_rate, world.tick + 1)
        save_at_s = time.perf_counter() + self._snapshot_every_s
        try:
            while not stop.is_set():
                await self._tick()
                if self._autosaver and time.perf_counter() >= save_at_s and self._was_light_tick():
                    save_at_s = time.perf_counter() + self._snapshot_every_s
                    self._autosaver.save_in_background(self.core.sim)
                for job in self._side_jobs.values():
                    job.check_for_stall()
            reason = "the server is shutting down"
            stopped_s = time.perf_counter()
            if world.game_runner.game.handlers["stop"]:
                world.game_runner.outside.queue_stop()
                await self._tick()
            for _ in range(_TICKS_TO_LEAVE):  # so that the game sees its players go before the save
                self.core.kick_all(reason, scaled_time.now_s())
                await self._tick()
            if self._autosaver:
                self._autosaver.start_final_save(self.core.sim)
        finally:
            stop.set()
            log_event("stopping", reason=reason, tick=world.tick)
            await self._drain(reason, stopped_s or time.perf_counter())
        if self._autosaver:
            self._autosaver.check_final_save()
        if self._saved and (unsaved := self._saved.unsaved):
            cause = self._side_jobs["database"].failure or "the database did not answer in time"
            raise OSError(f"the last changes of {unsaved:,} players were not saved: {cause}")

    async def _drain(self, reason: str, stopped_s: float) -> None:
        for writer in (self._autosaver, self._recorder):
            if writer:
                writer.finish()
        try:
            await self._say_goodbye(reason, stopped_s + self._goodbye_s)
        finally:
            if self._link:
                self._link.close()
            await self._wait_for_files(stopped_s)

    async def _wait_for_files(self, stopped_s: float) -> None:
        deadline_s = stopped_s + self._drain_timeout_s * _FILES_SHARE
        patience_s = self._drain_timeout_s * _PROGRESS_SHARE
        while self._saved and self._saved.unsaved and time.perf_counter() < deadline_s:
            self._poll_database()
            await asyncio.sleep(0.005)
        if self._database:
            self._database.finish()
        jobs = self._side_jobs.values()
        while any(job.is_worth_waiting_for(deadline_s, patience_s) for job in jobs):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        if self._recording and self._recording.job.is_busy:
            self._recording.stop("its disk did not answer within the drain timeout")

    def _was_light_tick(self) -> bool:
        """Say whether it was the last of a broadcast period, which has the least work."""
        period_ticks = self.core.world.scenario.period_ticks
        return self.core.world.tick % period_ticks == period_ticks - 1

    async def _say_goodbye(self, reason: str, give_up_s: float) -> None:
        while self.core.connections and time.perf_counter() < give_up_s:
            self.core.kick_all(reason, scaled_time.now_s())
            self.core.tick_without_world(scaled_time.now_s(), scaled_time.unix_s())
            self._poll_database()
            await asyncio.sleep(self.clock.deadlines.period_s)
        self.core.sessions.disconnect_all()
        self.core.tick_without_world(
            scaled_time.now_s(), scaled_time.unix_s()
        )  # sends the last disconnects

    def _poll_database(self) -> None:
        if self._database and self._saved:
            self._database.poll(self._saved, scaled_time.now_s())

    async def _tick(self) -> None:
        await self.clock.wait_for(self.core.world.tick + 1)
        self.core.schedule.run_tick(scaled_time.now_s(), scaled_time.unix_s())
        self._poll_database()
        timing, phases_s = self.clock.finish(), self.core.schedule.take_phase_times_s()
        self.core.shed_load(busy_s(timing.work_s, timing.cpu_s), phases_s)
        self.history.add(self.core.world.tick, timing, phases_s)
        for measurement in self.measurements.values():
            measurement.add(timing, phases_s)
