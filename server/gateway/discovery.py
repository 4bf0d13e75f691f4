"""Asks a world's control plane where its link is, and whether this gateway could use it."""

import asyncio
import socket
from typing import NamedTuple

import aiohttp
from yarl import URL

from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.udp import resolve
from hordegrid.server.gateway.core import RefusedError
from hordegrid.server.gateway_link.messages import LINK_VERSION, version_mismatch
from hordegrid.server.gateway_link.sockets import key_fingerprint

_TIMEOUT = aiohttp.ClientTimeout(total=5)
_REASONS = {
    401: "it needs its admin token, in HORDEGRID_ADMIN_TOKEN",
    403: "it has no admin token, and so answers only on loopback",
    404: "it has no route for gateways, so it is an older release or not a control plane",
}


class Link(NamedTuple):
    address: Address
    time_scale: float


async def find_link(url: URL, key: bytes, admin_token: str | None) -> Link:
    """Raise RefusedError if asking again would not help, and else another OSError."""
    headers = {"Authorization": f"Bearer {admin_token}"} if admin_token else {}
    try:
        async with (
            aiohttp.ClientSession(headers=headers, timeout=_TIMEOUT) as session,
            session.post(url / "v1/gateways/link") as response,
        ):
            if response.status in _REASONS:
                raise _refusal(url, _REASONS[response.status])
            if not response.ok:
                raise ConnectionError(f"HTTP {response.status}: {(await response.text())[:200]}")
            found = await response.json()
        if found["version"] != LINK_VERSION:
            raise _refusal(url, version_mismatch(found["version"]))
        if found["key_fingerprint"] != key_fingerprint(key):
            raise _refusal(url, "their keys differ: give both the same HORDEGRID_KEY")
        address = await asyncio.to_thread(resolve, (url.host or "", found["port"]))
        return Link(address, found["time_scale"])
    except aiohttp.ClientConnectorError as error:
        raise ConnectionError(_describe(error.os_error)) from None
    except (aiohttp.ClientError, ValueError, LookupError, TypeError) as error:
        raise ConnectionError(str(error)) from None


def _describe(error: OSError) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "nothing is listening there"
    if isinstance(error, socket.gaierror):
        return "its host name does not resolve"
    return f"cannot connect: {error.strerror or error}"


def _refusal(url: URL, reason: str) -> RefusedError:
    return RefusedError(f"the world at {url} has refused this gateway: {reason}")
