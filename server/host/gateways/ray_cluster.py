"""A server's gateways on a Ray cluster, as the server sees them.

    server -- pipe -- driver -- Ray -- actor, on some node -- pipe -- gateway

Ray's driver blocks, takes over signals, and ends its process when it loses the cluster. So it runs
in a child, and the world goes on in any case. This module never imports Ray. No game traffic
passes through Ray: a gateway attaches to its world as any other does.
"""

import asyncio
import json
import sys
from typing import Any, NamedTuple

from hordegrid.netcode.datagrams import Address
from hordegrid.server.host.gateways.failures import Failures, RestartDelay
from hordegrid.server.host.gateways.process import (
    MAX_LINE_BYTES,
    describe_exit,
    end_process,
    flags_of,
    secrets_of,
)
from hordegrid.server.host.settings import Settings, is_loopback
from hordegrid.server.logs import log_event

ATTACH_WAIT_S = 60.0
"""For reaching the cluster, and then for a node to take each gateway."""


class Job(NamedTuple):
    """The one line of JSON that the driver reads. It ends when its input closes."""

    cluster: str
    http_host: str
    http_port: int
    flags: list[list[str]]
    """Of each gateway."""
    secrets: dict[str, str]

    def misfit(self, nodes: list[dict[str, Any]], own_node: str) -> str | None:
        """Say why a cluster cannot run this, given what `ray.nodes` returns."""
        usable = [node for node in nodes if node["Alive"] and node["Resources"].get("CPU")]
        others = sorted({node["NodeManagerAddress"] for node in usable} - {own_node})
        if others and is_loopback(self.http_host):
            return (
                f"a gateway on Ray's node {others[0]} could not reach a world on {self.http_host}:"
                f" give --http-host {own_node}, and set HORDEGRID_ADMIN_TOKEN"
            )
        if (cpus := sum(int(node["Resources"]["CPU"]) for node in usable)) < len(self.flags):
            return (
                f"{len(self.flags)} gateways need a CPU each, and the Ray cluster has {cpus}:"
                " add nodes, or lower --gateways"
            )
        return None


async def keep_running_on_ray(
    settings: Settings, control_plane: Address, failures: Failures
) -> None:
    """If the cluster is lost, its gateways are too. They return when it does."""
    assert settings.ray
    flags = [flags_of(settings, number) for number in range(settings.gateways)]
    job, delay = Job(settings.ray, *control_plane, flags, secrets_of(settings)), RestartDelay()
    while True:
        try:
            cause = await _run_driver(job, failures)
        except TimeoutError:
            cause = f"it has not answered in {ATTACH_WAIT_S:g} s"
        except (OSError, ValueError) as error:
            cause = str(error)
        failures.report(f"cannot use the Ray cluster at {job.cluster}: {cause}")
        await delay.wait()


async def _run_driver(job: Job, failures: Failures) -> str:
    """Return why it ended."""
    driver = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "hordegrid.server.host.gateways.ray_driver"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,  # Ray's own messages are not in the log's format.
        limit=MAX_LINE_BYTES,
        start_new_session=True,
    )
    assert driver.stdin
    assert driver.stdout
    assert driver.stderr
    last_line = asyncio.create_task(_last_line(driver.stderr))
    try:
        driver.stdin.write(json.dumps(job).encode() + b"\n")
        async with asyncio.timeout(ATTACH_WAIT_S) as attaching:
            async for line in driver.stdout:
                match json.loads(line):
                    case ["attached"]:
                        attaching.reschedule(None)
                    case ["unusable", cause]:
                        return str(cause)
                    case ["placed", number, node]:
                        log_event("gateway_placed", number=number, node=node)
                    case ["failed", cause]:
                        failures.report(cause)
                    case ["log", text]:
                        sys.stderr.write(text)
        cause = f"its driver has stopped: {describe_exit(await driver.wait())}"
        return f"{cause}, after saying: {said}" if (said := await last_line) else cause
    finally:
        last_line.cancel()
        await end_process(driver)  # Ray then ends the actors that it made.


async def _last_line(stream: asyncio.StreamReader) -> str:
    tail = b""
    while chunk := await stream.read(MAX_LINE_BYTES):
        tail = (tail + chunk)[-1000:]
    return tail.decode(errors="replace").strip().rpartition("\n")[2]
