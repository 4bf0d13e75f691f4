"""Who is calling: the address that limits count by, and whether its page may use this port."""

import ipaddress
from collections.abc import Iterable, Sequence

from yarl import URL

from hordegrid.server.host.settings import is_loopback
from hordegrid.server.host.web_settings import Network

_IPV6_PREFIX_BITS = 64
"""One subscriber usually has a whole network of this size."""

_Host = ipaddress.IPv4Address | ipaddress.IPv6Address


def caller_of(peer: str, forwarded_for: Iterable[str], proxies: Sequence[Network]) -> str:
    """Each proxy appends its own peer to X-Forwarded-For, so what is further left may be forged."""
    hops = [hop for header in forwarded_for for hop in header.split(",")]
    host = _parse_host(peer)
    while host and hops and any(host in each for each in proxies):
        if not (earlier := _parse_host(hops.pop())):
            break
        host = earlier
    if isinstance(host, ipaddress.IPv6Address):
        return str(ipaddress.IPv6Network((int(host), _IPV6_PREFIX_BITS), strict=False))
    return str(host)


def is_proxy(peer: str, proxies: Sequence[Network]) -> bool:
    host = _parse_host(peer)
    return host is not None and any(host in each for each in proxies)


def is_origin_allowed(
    origin: str | None, host: str, listed: Sequence[str], gateway_urls: Iterable[str]
) -> bool:
    """Allow programs, which send no origin, and the pages of this port and of its world's others.

    `host` is the request's Host header. Its scheme is unknown, since a proxy may have ended TLS.
    """
    if origin is None or origin in listed or "*" in listed:
        return True
    try:
        page = URL(origin)
        own = URL(f"{page.scheme}://{host}")
        if page.scheme not in ("http", "https") or not page.host:
            return False
        ports = [own, *map(URL, gateway_urls)]
        return any(page.port == each.port and _is_same_host(page, each) for each in ports)
    except ValueError:
        return False


def _is_same_host(a: URL, b: URL) -> bool:
    return a.host == b.host or (is_loopback(a.host or "") and is_loopback(b.host or ""))


def _parse_host(text: str) -> _Host | None:
    """Some proxies add the port."""
    text = text.strip()
    if text.startswith("["):
        text = text[1:].partition("]")[0]
    elif text.count(":") == 1:
        text = text.partition(":")[0]
    try:
        host = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(host, "ipv4_mapped", None) or host
