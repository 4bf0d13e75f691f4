"""How the web port is set up."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from yarl import URL

from hordegrid.netcode.io.udp import format_address

Network: TypeAlias = ipaddress.IPv4Network | ipaddress.IPv6Network

GUEST_IDS = range(0xFFFE << 48, 0xFFFF << 48)
"""The client ids of guests, which a backend must leave to them."""


@dataclass(frozen=True, kw_only=True)
class WebSettings:
    port: int
    """It listens on the same host as UDP does."""
    root: Path | None = None
    origins: tuple[str, ...] = ()
    allows_guests: bool = False
    cert: Path | None = None
    key: Path | None = None
    url: str | None = None
    """Where clients find the WebSocket, if not at the public host. `{port}` stands for the port."""
    proxies: tuple[Network, ...] = ()
    """Those whose X-Forwarded-For is believed."""
    max_per_address: int = 256

    def url_at(self, public_host: str, port: int) -> str:
        if self.url:
            return self.url.replace("{port}", str(port))
        return f"{'wss' if self.cert else 'ws'}://{format_address((public_host, port))}/play"


def parse_origin(text: str) -> str:
    """Return it as a browser sends it."""
    if text == "*":
        return text
    url = URL(text)
    if not (url.scheme and url.host) or url.path_qs != "/" or "*" in text:
        raise ValueError(f"{text!r} is not an origin, such as https://play.example.com, or *")
    return str(url.origin())


def parse_socket_url(text: str) -> str:
    url = URL(text.replace("{port}", "1"))
    if url.scheme not in ("ws", "wss") or not url.host or not text.isprintable():
        raise ValueError(f"{text!r} is not a WebSocket's URL, such as wss://example.com/play")
    return text


def parse_network(text: str) -> Network:
    try:
        return ipaddress.ip_network(text, strict=False)
    except ValueError:
        raise ValueError(f"{text!r} is not an IP address or a network, as in 10.0.0.0/8") from None
