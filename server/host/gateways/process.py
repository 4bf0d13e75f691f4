"""One supervised gateway process: its flags, its secrets, and why it ended."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Callable

from hordegrid.server.host.settings import Settings
from hordegrid.server.host.web_settings import WebSettings
from hordegrid.server.logs import log_format

_NOT_INHERITED = (
    "HORDEGRID_PUBLIC_ADDRESS",
    "HORDEGRID_WEB_",
    "HORDEGRID_KEY_FILE",
    "HORDEGRID_ADMIN_TOKEN_FILE",
)
MAX_LINE_BYTES = 1 << 20


def secrets_of(settings: Settings) -> dict[str, str]:
    """They go in the environment, since any user can read a command line."""
    return {
        "HORDEGRID_KEY": settings.key.hex(),
        "HORDEGRID_ADMIN_TOKEN": settings.admin_token or "",
    }


def flags_of(settings: Settings, number: int) -> list[str]:
    """Return those that are the same on any machine."""
    return [
        f"--port={settings.port and settings.port + number}",
        f"--max-clients={settings.max_clients}",
        f"--drain-timeout={settings.drain_timeout_s:g}s",
        *("--http-host=127.0.0.1", "--http-port=0"),  # Nothing asks for its health.
        *([f"--log={name}"] if (name := log_format()) else []),
        *(_web_flags(settings.web, number) if settings.web else []),
    ]


def _web_flags(web: WebSettings, number: int) -> list[str]:
    optional = {"root": web.root, "cert": web.cert, "key": web.key, "url": web.url}
    return [
        f"--web-port={web.port and web.port + number}",
        f"--web-per-address={web.max_per_address}",
        *(f"--web-{name}={value}" for name, value in optional.items() if value),
        *(f"--web-origin={origin}" for origin in web.origins),
        *(f"--web-proxy={network}" for network in web.proxies),
        *(["--web-guests"] if web.allows_guests else []),
    ]


async def run_gateway_process(
    arguments: list[str], secrets: dict[str, str], on_log_line: Callable[[str], None] | None = None
) -> str:
    """Return why it ended. Without `on_log_line`, it shares this process's standard error.

    It ends when its input closes, so it never outlives this process. It gets no Ctrl-C.
    """
    inherited = {
        name: text for name, text in os.environ.items() if not name.startswith(_NOT_INHERITED)
    }
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "hordegrid", "gateway", "--supervised", *arguments),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE if on_log_line else None,
            limit=MAX_LINE_BYTES,
            env=inherited | secrets,
            start_new_session=True,
        )
    except OSError as error:
        return f"it could not be started: {error}"
    try:
        if on_log_line and process.stderr:
            async for line in process.stderr:
                on_log_line(line.decode(errors="replace"))
        assert process.stdout
        complaint = (await process.stdout.read()).decode(errors="replace").strip()
        return complaint or describe_exit(await process.wait())
    finally:
        await end_process(process)  # If the world is stopping, it has said goodbye already.


async def end_process(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    await process.wait()


def describe_exit(status: int) -> str:
    return f"it was killed by signal {-status}" if status < 0 else f"it ended with status {status}"
