"""A running server: the core, its socket and its clock."""

import asyncio
import gc
import ipaddress
import itertools
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.udp import UdpSocket
from hordegrid.server.audit_feed import AuditFeed
from hordegrid.server.beliefs import Beliefs
from hordegrid.server.clock import TickClock
from hordegrid.server.core import ServerCore
from hordegrid.server.history import History
from hordegrid.server.logs import log_event
from hordegrid.server.measurement import Measurement
from hordegrid.server.recording import Recorder
from hordegrid.server.saving import Saver
from hordegrid.server.scenario import Scenario
from hordegrid.server.sessions import GOODBYE_WAIT_S
from hordegrid.server.view.frames import warm_up_frames
from hordegrid.server.world import World

_TICKS_TO_LEAVE = 2
MAX_MEASUREMENTS = 8
"""Opening one more ends the oldest."""


class SettingsError(ValueError):
    """Settings that cannot work, or would not be safe."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 40000
    http_host: str = "127.0.0.1"
    http_port: int = 8080
    public_address: Address | None = None
    """Where tokens send clients, if not to the address that the server listens on."""
    max_clients: int = 4096
    key: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)
    admin_token: str | None = field(default=None, repr=False)
    record: Path | None = None
    snapshot: Path | None = None
    snapshot_every_s: float = 60.0
    holds_waves: bool = False
    """Time the scenario's waves from the first measurement, not from the first tick."""

    def __post_init__(self) -> None:
        if not self.admin_token and not is_loopback(self.http_host):
            raise SettingsError(
                f"the control plane on {self.http_host} would be open to anyone:"
                " set HORDEGRID_ADMIN_TOKEN, or keep --http-host on loopback"
            )
        if self.record and self.snapshot and self.record.resolve() == self.snapshot.resolve():
            raise SettingsError("the recording and the snapshot need a file each")
        if not self.public_address and is_wildcard(self.host) and is_wildcard(self.http_host):
            raise SettingsError(
                f"clients cannot send to {self.host}: give --public-address, as they will reach it"
            )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_wildcard(host: str) -> bool:
    return host in ("0.0.0.0", "::", "")


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


class Runtime:
    """Building one compiles every kernel, so do it off the event loop."""

    def __init__(
        self, scenario: Scenario, settings: Settings, udp: UdpSocket, public: Address
    ) -> None:
        saved = settings.snapshot if settings.snapshot and _has_content(settings.snapshot) else None
        world = World(scenario, max_players=settings.max_clients, snapshot=saved)
        self.core = ServerCore(world, udp, settings.key, [public], settings.max_clients)
        self.resumed_tick = world.tick if saved else None
        if settings.holds_waves:
            self.core.sim.wave_ticks = None
        self._snapshot_every_s = settings.snapshot_every_s
        self._saver = Saver(settings.snapshot, world) if settings.snapshot else None
        self._recorder = Recorder(settings.record, world) if settings.record else None
        if self._recorder:
            self.core.step = self._recorder.step
        self.measurements: dict[int, Measurement] = {}
        self.after_tick: list[Callable[[], None]] = []
        self.beliefs = Beliefs()
        self._measurement_numbers = itertools.count(1)
        self.core.tick(time.monotonic(), time.time())
        AuditFeed(self.core).warm_up()
        warm_up_frames(self.core)
        world.grid.query_radius_batch([(0, 0)], 1)
        Measurement(self.core, 0.0).figures(1.0)
        self.core.sim.phases.take()
        self.history = History(self.core)
        # What exists now lives for good, and the collector need never look at it again.
        gc.collect()
        gc.freeze()
        self.clock = TickClock(scenario.world.tick_rate, world.tick + 1)

    def start_measurement(self) -> int:
        number = next(self._measurement_numbers)
        self.measurements[number] = Measurement(self.core, time.monotonic())
        if len(self.measurements) > MAX_MEASUREMENTS:
            del self.measurements[min(self.measurements)]
        self.core.sim.start_waves()
        return number

    async def run(self, stop: asyncio.Event) -> None:
        """Tick until told to stop, or until the game's code fails. Then tell the clients."""
        world, reason = self.core.world, "the server failed"
        self.clock = TickClock(world.scenario.world.tick_rate, world.tick + 1)
        save_at_s = time.monotonic() + self._snapshot_every_s
        try:
            while not stop.is_set():
                await self._tick()
                if self._saver and time.monotonic() >= save_at_s and self._was_light_tick():
                    save_at_s = time.monotonic() + self._snapshot_every_s
                    self._saver.save_in_background()
            reason = "the server is shutting down"
            for _ in range(_TICKS_TO_LEAVE):  # so that the game sees its players go before the save
                self.core.sessions.dismiss_all(reason, time.monotonic())
                await self._tick()
            if self._saver:
                self._saver.save_now()
        finally:
            stop.set()
            log_event("stopping", reason=reason, tick=world.tick)
            await self._say_goodbye(reason)
            if self._saver:
                self._saver.finish()
            if self._recorder:
                self._recorder.close()

    def _was_light_tick(self) -> bool:
        period_ticks = self.core.world.scenario.period_ticks
        return self.core.world.tick % period_ticks == period_ticks - 1

    async def _say_goodbye(self, reason: str) -> None:
        sessions, give_up_s = self.core.sessions, time.monotonic() + GOODBYE_WAIT_S + 1
        while sessions and time.monotonic() < give_up_s:
            sessions.dismiss_all(reason, time.monotonic())
            self.core.tick_without_world(time.monotonic(), time.time())
            await asyncio.sleep(self.clock.schedule.period_s)
        self.core.tick_without_world(time.monotonic(), time.time())  # sends the last disconnects

    async def _tick(self) -> None:
        phases = self.core.sim.phases
        await self.clock.wait_for(self.core.world.tick + 1)
        self.core.tick(time.monotonic(), time.time())
        for observe in self.after_tick:
            phases.run("audit", observe)
        timing, phases_s = self.clock.finish(), phases.take()
        self.history.add(self.core.world.tick, timing, phases_s)
        for measurement in self.measurements.values():
            measurement.add(timing, phases_s)
