"""The process that attaches to a Ray cluster, and keeps an actor there for each gateway."""

import asyncio
import json
import os
import sys
import threading
from collections.abc import Callable
from importlib import metadata
from typing import Any

from hordegrid.netcode.io.ray_attach import attach, last_line, ray
from hordegrid.netcode.io.udp import format_address
from hordegrid.server.host.gateways.failures import RestartDelay
from hordegrid.server.host.gateways.ray_actor import POLL_S, GatewayActor
from hordegrid.server.host.gateways.ray_cluster import ATTACH_WAIT_S, Job
from hordegrid.server.host.settings import is_loopback, is_wildcard

_Report = Callable[..., None]


class _Gateway:
    def __init__(self, job: Job, number: int, own_node: str, report: _Report) -> None:
        host = own_node if is_wildcard(job.http_host) else job.http_host
        self._arguments = [f"http://{format_address((host, job.http_port))}", *job.flags[number]]
        self._secrets, self._number, self._report = job.secrets, number, report
        self._actor_class = ray.remote(GatewayActor).options(
            num_cpus=1,
            scheduling_strategy="SPREAD",
            max_restarts=-1,
            # A node that joins later must not take a gateway that could not reach the world.
            resources={f"node:{own_node}": 0.001} if is_loopback(job.http_host) else {},
        )

    async def keep_running(self) -> None:
        """Ray restarts an actor that dies. One that is unfit, or was removed, is replaced."""
        delay = RestartDelay()
        while True:
            actor = self._actor_class.remote()
            polling = asyncio.create_task(self._keep_polling(actor))
            try:
                while node := await self._wait_for_node(actor):
                    self._fail(f"on {node} has stopped: {await self._run(actor)}")
                    await delay.wait()
            except ray.exceptions.RayError as error:
                self._fail(f"cannot start; is this hordegrid on every node? {last_line(error)}")
            polling.cancel()
            ray.kill(actor)
            await delay.wait()

    async def _wait_for_node(self, actor: Any) -> str | None:
        """Return the address of the actor's node, unless that has another release."""
        answer = asyncio.ensure_future(actor.identify.options(max_task_retries=-1).remote())
        await asyncio.wait([answer], timeout=ATTACH_WAIT_S)
        if not answer.done():
            self._fail(f"has had no free CPU on the Ray cluster for {ATTACH_WAIT_S:g} s")
        node, theirs = await answer
        if theirs != (ours := metadata.version("hordegrid")):
            self._fail(f"cannot run on {node}: its hordegrid is {theirs}, and this one is {ours}")
            return None
        self._report("placed", self._number, node)
        return str(node)

    async def _run(self, actor: Any) -> str:
        try:
            # The secrets go with each call, since Ray would store a constructor's arguments.
            return str(await actor.run.remote(self._arguments, self._secrets))
        except ray.exceptions.RayActorError:
            return "its actor or its node died"

    async def _keep_polling(self, actor: Any) -> None:
        while True:
            try:
                for line in await actor.poll.remote():
                    self._report("log", line)
            except ray.exceptions.RayError:
                await asyncio.sleep(POLL_S)

    def _fail(self, what: str) -> None:
        self._report("failed", f"gateway {self._number} {what}")


async def _drive(job: Job, report: _Report) -> None:
    try:
        attach(job.cluster)
    except ConnectionError as error:
        report("unusable", str(error))
        return
    report("attached")
    own_node = ray.util.get_node_ip_address()
    # This stops a server that is starting. A running one takes what a recovering cluster has.
    if misfit := job.misfit(ray.nodes(), own_node):
        report("failed", misfit)
    gateways = [_Gateway(job, number, own_node, report) for number in range(len(job.flags))]
    await asyncio.gather(*(gateway.keep_running() for gateway in gateways))


def _exit_when_input_closes() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main() -> None:
    job = Job(*json.loads(sys.stdin.readline()))
    threading.Thread(target=_exit_when_input_closes, daemon=True).start()
    with os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1) as reports:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What Ray prints is no report.
        asyncio.run(_drive(job, lambda *report: print(json.dumps(report), file=reports)))


if __name__ == "__main__":
    _main()
