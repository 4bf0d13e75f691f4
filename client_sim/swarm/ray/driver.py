"""The process that attaches to a Ray cluster, and relays commands and status for its actors."""

import asyncio
import contextlib
from importlib import metadata
from pathlib import Path
from typing import Any

from hordegrid.client_sim.swarm.processes import SILENCE_TIMEOUT_S, Parent, run_as_child
from hordegrid.client_sim.swarm.ray.actor import WorkerActor
from hordegrid.client_sim.swarm.ray.workers import parse_ray_address
from hordegrid.netcode.io.ray_attach import attach, last_line, ray

_END_TIMEOUT_S = 4.0
_HEARTBEAT_S = 1.0


class _Relay:
    """One worker's actor. It is never restarted: new bots would hide that the old were lost."""

    def __init__(self, parent: Parent, number: int, script: tuple[str, bytes] | None) -> None:
        self.commands: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
        self._parent, self._number = parent, number
        self._status: dict[str, Any] = {}
        self._actor = (
            ray.remote(WorkerActor).options(num_cpus=1, scheduling_strategy="SPREAD").remote()
        )
        self._running = asyncio.create_task(self._run(script))

    async def end(self) -> None:
        self._running.cancel()
        with contextlib.suppress(ray.exceptions.RayError, TimeoutError):
            await asyncio.wait_for(self._actor.end.remote(), _END_TIMEOUT_S)

    async def _run(self, script: tuple[str, bytes] | None) -> None:
        try:
            self._report(**await self._actor.start.remote(script))
            if (theirs := self._status["release"]) != (ours := metadata.version("hordegrid")):
                self._fail(f"its hordegrid is {theirs}, and this one is {ours}")
                return
            async with asyncio.TaskGroup() as group:
                group.create_task(self._forward_commands())
                group.create_task(self._forward_status())
        except ExceptionGroup as errors:
            is_silent = isinstance(errors.exceptions[0], TimeoutError)
            self._fail("its node fell silent" if is_silent else "its actor or its node died")
        except ray.exceptions.RayError as error:
            self._fail(f"it cannot start; is hordegrid on every node? {last_line(error)}")

    async def _forward_commands(self) -> None:
        while True:  # one at a time, since an async actor keeps no order among its calls
            await self._actor.send_command.remote(await self.commands.get())

    async def _forward_status(self) -> None:
        while "error" not in self._status and self._status.get("state") != "finished":
            self._report(**await asyncio.wait_for(self._actor.status.remote(), SILENCE_TIMEOUT_S))

    def _fail(self, cause: str) -> None:
        self._report(error=cause, is_bad_input=False)

    def _report(self, **status: Any) -> None:
        self._status |= status
        self._parent.report(**{str(self._number): self._status})


def _attach_with_room(address: str, workers: int) -> None:
    try:
        attach(address)
    except ConnectionError as error:
        raise ConnectionError(f"cannot attach to Ray at {address}: {error}") from None
    if (cpus := ray.cluster_resources().get("CPU", 0)) < workers:
        raise OSError(
            f"{workers} swarm processes need a CPU each, and the Ray cluster has {cpus:g}:"
            " add nodes, or lower --processes"
        )


async def _send_heartbeats(parent: Parent) -> None:
    while True:
        parent.report(state="running")
        await asyncio.sleep(_HEARTBEAT_S)


async def _drive(parent: Parent) -> None:
    command = await parent.next_command()
    path = command["script"]
    script = path and (path, Path(path).read_bytes())  # noqa: ASYNC240
    _attach_with_room(parse_ray_address(command["address"]), command["workers"])
    relays = [_Relay(parent, number, script) for number in range(command["workers"])]
    heartbeats = asyncio.create_task(_send_heartbeats(parent))
    while "worker" in (command := await parent.next_command()):
        relays[command["worker"]].commands.put_nowait(command["message"])
    await asyncio.gather(*(relay.end() for relay in relays))
    heartbeats.cancel()


if __name__ == "__main__":
    run_as_child(_drive)
