"""The gateways that a server starts for itself, and starts again when they end."""

import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator
from typing import Protocol

from hordegrid.netcode.io.udp import format_address
from hordegrid.server.host.settings import Settings
from hordegrid.server.logs import log_error, log_format

RESTART_AFTER_S = 0.5
_OWN_VARIABLES = ("HORDEGRID_PUBLIC_ADDRESS", "HORDEGRID_KEY_FILE", "HORDEGRID_ADMIN_TOKEN_FILE")


class OwnGateways(Protocol):
    def check_start(self) -> None:
        """Raise OSError if a gateway has failed. It is called until all have attached."""


def secrets_of(settings: Settings) -> dict[str, str]:
    return {
        "HORDEGRID_KEY": settings.key.hex(),
        "HORDEGRID_ADMIN_TOKEN": settings.admin_token or "",
    }


def common_flags(settings: Settings) -> list[str]:
    log = ["--log", name] if (name := log_format()) else []
    return ["--max-clients", str(settings.max_clients), "--http-port", "0", *log]


async def start_gateway(
    arguments: list[str], secrets: dict[str, str]
) -> asyncio.subprocess.Process:
    """It ends when its input closes, so it never outlives this process. It gets no Ctrl-C."""
    inherited = {name: text for name, text in os.environ.items() if name not in _OWN_VARIABLES}
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "hordegrid", "gateway", "--supervised", *arguments),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        env=inherited | secrets,
        start_new_session=True,
    )


class LocalGateways:
    def __init__(self, settings: Settings, url: str) -> None:
        self._settings, self._url = settings, url
        self._failure: str | None = None

    def check_start(self) -> None:
        if self._failure:
            raise OSError(self._failure)

    async def keep_running(self, number: int) -> None:
        while True:
            try:
                cause = f"gateway {number} ended with status {await self._run(number)}"
            except OSError as error:
                cause = f"gateway {number} could not be started: {error}"
            self._failure = cause
            log_error("gateway_ended", cause, cause=cause)
            await asyncio.sleep(RESTART_AFTER_S)

    async def _run(self, number: int) -> int:
        process = await start_gateway(self._arguments(number), secrets_of(self._settings))
        try:
            return await process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()  # The world has said goodbye through it already.
            await process.wait()

    def _arguments(self, number: int) -> list[str]:
        settings = self._settings
        host, port = settings.public_address or (settings.public_host, 0)
        return [
            self._url,
            *("--host", settings.host, "--port", str(settings.port and settings.port + number)),
            *("--public-address", format_address((host, port and port + number))),
            *common_flags(settings),
        ]


@contextlib.asynccontextmanager
async def local_gateways(settings: Settings, url: str) -> AsyncIterator[OwnGateways]:
    gateways = LocalGateways(settings, url)
    tasks = [asyncio.create_task(gateways.keep_running(k)) for k in range(settings.gateways)]
    try:
        yield gateways
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
