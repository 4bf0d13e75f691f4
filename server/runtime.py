"""A running server: the core, its socket and its clock."""

import asyncio
import gc
import ipaddress
import itertools
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.udp import UdpSocket
from hordegrid.server.audit_feed import AuditFeed
from hordegrid.server.clock import TickClock
from hordegrid.server.core import ServerCore
from hordegrid.server.measurement import Measurement
from hordegrid.server.scenario import Scenario
from hordegrid.server.sessions import GOODBYE_WAIT_S
from hordegrid.server.world import World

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
    holds_waves: bool = False
    """Time the scenario's waves from the first measurement, not from the first tick."""

    def __post_init__(self) -> None:
        if not self.admin_token and not is_loopback(self.http_host):
            raise SettingsError(
                f"the control plane on {self.http_host} would be open to anyone:"
                " set HORDEGRID_ADMIN_TOKEN, or keep --http-host on loopback"
            )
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


class Runtime:
    """Building one compiles every kernel, so do it off the event loop."""

    def __init__(
        self, scenario: Scenario, settings: Settings, udp: UdpSocket, public: Address
    ) -> None:
        world = World(scenario, max_players=settings.max_clients, holds_waves=settings.holds_waves)
        self.core = ServerCore(world, udp, settings.key, [public], settings.max_clients)
        self.measurements: dict[int, Measurement] = {}
        self.after_tick: list[Callable[[], None]] = []
        self._measurement_numbers = itertools.count(1)
        self.core.tick(time.monotonic(), time.time())
        AuditFeed(self.core).warm_up()
        world.grid.query_radius_batch([(0, 0)], 1)
        Measurement(self.core, 0.0).figures(1.0)
        world.phases.take()
        # What exists now lives for good, and the collector need never look at it again.
        gc.collect()
        gc.freeze()
        self.clock = TickClock(scenario.world.tick_rate, world.tick + 1)

    def start_measurement(self) -> int:
        number = next(self._measurement_numbers)
        self.measurements[number] = Measurement(self.core, time.monotonic())
        if len(self.measurements) > MAX_MEASUREMENTS:
            del self.measurements[min(self.measurements)]
        self.core.world.start_waves()
        return number

    async def run(self, stop: asyncio.Event) -> None:
        """Tick until told to stop, and then for as long as it takes to tell the clients."""
        world = self.core.world
        self.clock = TickClock(world.scenario.world.tick_rate, world.tick + 1)
        while not stop.is_set():
            await self._tick()
        give_up_s = time.monotonic() + GOODBYE_WAIT_S + 1
        while self.core.sessions and time.monotonic() < give_up_s:
            self.core.sessions.dismiss_all("the server is shutting down", time.monotonic())
            await self._tick()
        await self._tick()  # sends the last disconnects

    async def _tick(self) -> None:
        phases = self.core.world.phases
        await self.clock.wait_for(self.core.world.tick + 1)
        self.core.tick(time.monotonic(), time.time())
        for observe in self.after_tick:
            phases.run("audit", observe)
        timing, phases_s = self.clock.finish(), phases.take()
        for measurement in self.measurements.values():
            measurement.add(timing, phases_s)
