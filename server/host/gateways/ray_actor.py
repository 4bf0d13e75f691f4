"""The Ray actor: it runs one ordinary gateway process on its node, and relays its log."""

import asyncio
from collections import deque
from importlib import metadata

from hordegrid.server.host.gateways.process import run_gateway_process

_MAX_UNREAD_LINES = 1000


class GatewayActor:
    """If the actor is killed, the process sees its input close, and exits."""

    def __init__(self) -> None:
        self._running: asyncio.Task[str] | None = None
        self._unread: deque[str] = deque(maxlen=_MAX_UNREAD_LINES)
        self._has_unread = asyncio.Event()

    async def identify(self) -> tuple[str, str]:
        """Return this node's address, and its release of hordegrid."""
        return _node_address(), metadata.version("hordegrid")

    async def run(self, arguments: list[str], secrets: dict[str, str]) -> str:
        """Return why the gateway ended. If a call is cut off, the next finds it still running."""
        if not self._running or self._running.done():
            arguments = [*arguments, f"--host={_node_address()}"]
            self._running = asyncio.create_task(run_gateway_process(arguments, secrets, self._log))
        return await asyncio.shield(self._running)

    async def read_log(self) -> list[str]:
        await self._has_unread.wait()
        self._has_unread.clear()
        return [self._unread.popleft() for _ in range(len(self._unread))]

    def _log(self, line: str) -> None:
        self._unread.append(line)
        self._has_unread.set()


def _node_address() -> str:
    import ray

    return str(ray.util.get_node_ip_address())
