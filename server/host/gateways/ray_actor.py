"""The Ray actor: it runs one ordinary gateway process on its node, and relays its log."""

import asyncio
import contextlib
import time
from collections import deque
from importlib import metadata

from hordegrid.server.host.gateways.process import run_gateway_process

LEASE_S = 15.0
"""Ray ends an actor with its driver, but not if the cluster's head is gone too."""
POLL_S = 1.0
_MAX_UNREAD_LINES = 1000


class GatewayActor:
    """If the actor is killed, the process sees its input close, and exits."""

    def __init__(self) -> None:
        self._running: asyncio.Task[str] | None = None
        self._unread: deque[str] = deque(maxlen=_MAX_UNREAD_LINES)
        self._has_unread = asyncio.Event()
        self._polled_s = 0.0

    async def identify(self) -> tuple[str, str]:
        """Return this node's address, and its release of hordegrid."""
        return _node_address(), metadata.version("hordegrid")

    async def run(self, arguments: list[str], secrets: dict[str, str]) -> str:
        """Return why the gateway ended. If a call is cut off, the next finds it still running."""
        self._polled_s = time.perf_counter()
        if not self._running or self._running.done():
            arguments = [*arguments, f"--host={_node_address()}"]
            self._running = asyncio.create_task(run_gateway_process(arguments, secrets, self._log))
        running = self._running
        while not running.done():
            if time.perf_counter() - self._polled_s > LEASE_S:
                running.cancel()
            await asyncio.wait([running], timeout=POLL_S)
        if running.cancelled():
            return f"its actor heard nothing from the server for {LEASE_S:g} s"
        return running.result()

    async def poll(self) -> list[str]:
        """Renew the gateway's lease, and return the new lines of its log."""
        self._polled_s = time.perf_counter()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._has_unread.wait(), POLL_S)
        self._has_unread.clear()
        return [self._unread.popleft() for _ in range(len(self._unread))]

    def _log(self, line: str) -> None:
        self._unread.append(line)
        self._has_unread.set()


def _node_address() -> str:
    import ray

    return str(ray.util.get_node_ip_address())
