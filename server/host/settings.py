"""How a server process is set up: its addresses, keys and files."""

import ipaddress
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from hordegrid.netcode.datagrams import Address
from hordegrid.server.host.web_settings import WebSettings
from hordegrid.server.scenario.loader import ScenarioSource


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
    threads: int = 1
    key: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)
    admin_token: str | None = field(default=None, repr=False)
    record: Path | None = None
    snapshot: Path | None = None
    snapshot_every_s: float = 60.0
    holds_waves: bool = False
    """Time the scenario's waves from the first measurement, not from the first tick."""
    drain_timeout_s: float = 8.0
    """From the signal to stop until the exit. Only writing the snapshot can take longer."""
    agones_port: int | None = None
    """Where the Agones sidecar answers, on loopback."""
    database: str | None = field(default=None, repr=False)
    """The URL of the database of players."""
    scenario_source: ScenarioSource | None = None
    """Where a reload finds the scenario."""
    reloads_on_change: bool = False
    gateways: int = 0
    """How many to start. Gateway k listens on `port` + k, and the world itself takes no clients."""
    ray: str | None = None
    """The address of the Ray cluster to start them on."""
    link_port: int = 0
    """The TCP port on `http_host` that gateways connect to. 0 picks a free one."""
    web: WebSettings | None = None
    """With gateways, gateway k has the web port `web.port` + k, and the world has none."""

    def __post_init__(self) -> None:
        if not self.admin_token and not is_loopback(self.http_host):
            raise SettingsError(
                f"the control plane on {self.http_host} would be open to anyone:"
                " set HORDEGRID_ADMIN_TOKEN, or keep --http-host on loopback"
            )
        if self.ray and not self.gateways:
            raise SettingsError("--ray says where gateways run, so it needs --gateways")
        if self.ray and (
            self.public_address or not (is_loopback(self.host) or is_wildcard(self.host))
        ):
            flag = "--public-address" if self.public_address else "--host"
            raise SettingsError(
                f"with --ray, each gateway is at its own node's address, so {flag} cannot apply"
            )
        last_port = max(self.port, self.public_address[1] if self.public_address else 0)
        last_port = max(last_port, self.web.port if self.web else 0)
        if last_port + self.gateways > 1 << 16:
            raise SettingsError(f"{self.gateways} gateways do not fit the ports from {last_port}")
        if self.gateways and self.agones_port:
            raise SettingsError("Agones gives a server one port, so it cannot have --gateways")
        if self.record and self.snapshot and self.record.resolve() == self.snapshot.resolve():
            raise SettingsError("the recording and the snapshot need a file each")
        if (
            is_wildcard(self.public_host)
            and not self.ray
            and (self.public_address or not self.agones_port)
        ):
            raise SettingsError(
                f"clients cannot send to {self.public_host}:"
                " give --public-address, as they will reach it"
            )

    @property
    def public_host(self) -> str:
        """With UDP on every address, the control plane's will do, if UDP is of its family."""
        if self.public_address:
            return self.public_address[0]
        if is_wildcard(self.host) and (":" in self.host or ":" not in self.http_host):
            return self.http_host
        return self.host


@dataclass(frozen=True, kw_only=True)
class GatewaySettings:
    url: str
    """Of the world's control plane."""
    key: bytes = field(repr=False)
    admin_token: str | None = field(default=None, repr=False)
    host: str = Settings.host
    port: int = Settings.port
    http_host: str = Settings.http_host
    http_port: int = 0
    public_address: Address | None = None
    max_clients: int = Settings.max_clients
    drain_timeout_s: float = Settings.drain_timeout_s
    grid_checksum: int | None = None
    web: WebSettings | None = None

    def __post_init__(self) -> None:
        if is_wildcard(host := (self.public_address or (self.host, 0))[0]):
            raise SettingsError(
                f"clients cannot send to {host}: give --public-address, as they will reach it"
            )
        # It would attach, and the world would send everyone's new clients to their own loopback.
        is_world_remote = not is_loopback(urlsplit(self.url).hostname or "")
        if is_world_remote and is_loopback(self.host) and not self.public_address:
            raise SettingsError(
                f"the world at {self.url} would send its clients to {self.host}:"
                " give --host or --public-address, as they will reach this machine"
            )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_wildcard(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return not host
