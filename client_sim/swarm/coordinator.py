"""A swarm's coordinator: it starts the workers, times the run, and merges their statistics."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from typing import Any

from hordegrid.client_sim.audit.auditor import DRAIN_S, WARM_UP_S
from hordegrid.client_sim.audit.timeline import merge_timelines
from hordegrid.client_sim.client.control_client import ClientError, ControlClient
from hordegrid.client_sim.swarm.plan import Plan
from hordegrid.client_sim.swarm.processes import ChildError, ChildHandle, start_child
from hordegrid.client_sim.swarm.ray.workers import start_on_ray
from hordegrid.client_sim.swarm.stats import merge_stats
from hordegrid.netcode.link import Netem

_POLL_S = 0.05


class Swarm:
    """Each step returns early once `stop` is set, and raises if a worker has failed."""

    def __init__(self, plan: Plan, workers: list[ChildHandle], stop: asyncio.Event) -> None:
        self.plan, self.workers, self._stop = plan, workers, stop
        self.ramp_s: float | None = None
        self._has_started = False
        self._lost_workers: dict[ChildHandle, str] = {}
        self._steps: list[dict[str, Any]] = []

    @property
    def joined(self) -> int:
        return sum(worker.status.get("joined", 0) for worker in self.workers)

    async def wait_until(
        self, is_done: Callable[[], object], show_progress: Callable[[], None]
    ) -> None:
        while not self._stop.is_set():
            for worker in self.workers:
                worker.check()
            if is_done():
                return
            show_progress()
            await asyncio.sleep(_POLL_S)

    def is_ready(self) -> bool:
        return all(worker.status.get("state") == "ready" for worker in self.workers)

    async def join(
        self, url: str, admin_token: str | None, show_progress: Callable[[], None]
    ) -> None:
        """Connect every bot, and give the audit the second of history that it needs."""
        started_s, self._has_started = time.perf_counter(), True
        for worker in self.workers:
            worker.send_command(url=url, admin_token=admin_token)
        await self.wait_until(
            lambda: self.joined + self._count_causes("failures").total() >= self.plan.clients,
            show_progress,
        )
        self.ramp_s = (time.perf_counter() - started_s) * self.plan.time_scale
        if (failures := self._count_causes("failures")) and not self.joined:
            raise ClientError(f"no client could join: {failures.most_common(1)[0][0]}")
        warm_at_s = time.perf_counter() + self.plan.real_s(WARM_UP_S if self.workers else 0)
        await self.wait_until(lambda: time.perf_counter() >= warm_at_s, show_progress)

    async def start_measuring(self, control: ControlClient) -> str:
        """Return the path of the server's measurement, which starts at the same time."""
        self._steps = (await control.info())["scenario"]["timeline"]
        number = (await control.json("POST", "v1/measurements"))["id"]
        for worker in self.workers:
            worker.send_command(do="measure")
        return f"v1/measurements/{number}"

    def stop_measuring(self) -> None:
        for worker in self.workers if self._has_started else ():
            worker.send_command(do="stop", is_interrupted=self._stop.is_set())

    async def collect(self) -> None:
        """Wait for every worker's final statistics. Then raise if any did not report them."""
        deadline_s = time.perf_counter() + self.plan.real_s(DRAIN_S) + 10
        for worker in self.workers if self._has_started else ():
            try:
                await _wait_for_finish(worker, deadline_s)
            except ChildError as error:
                self._lost_workers[worker] = str(error)
        if self._lost_workers:
            raise ChildError(next(iter(self._lost_workers.values())))

    def figures(self) -> dict[str, Any]:
        """Return the swarm's part of the report, as it stands."""
        worker_stats = [w.status["stats"] for w in self.workers if w.status.get("stats")]
        is_link_up = Netem.parse(self.plan.netem).mean_loss < 1
        sections = merge_stats(worker_stats, self.joined, is_link_up)
        drops = self._count_causes("drops")
        for worker, cause in self._lost_workers.items():
            still_joined = worker.status.get("joined", 0) - sum(
                worker.status.get("drops", {}).values()
            )
            drops[cause] += max(still_joined, 0)
        sections["clients"] = {
            "requested": self.plan.clients,
            "connected": self.joined,
            "dropped": drops.total(),
            "problems": dict(self._count_causes("failures") + drops),
            "ramp_s": self.ramp_s,
            "processes": len(self.workers),
            "processes_lost": len(self._lost_workers),
            "machines": len({worker.status.get("node_id") for worker in self.workers}),
            **sections["clients"],
        }
        sections["timeline"] = merge_timelines(
            self._steps, [each["timeline"] for each in worker_stats]
        )
        return sections

    def _count_causes(self, kind: str) -> Counter[str]:
        return sum((Counter(worker.status.get(kind, {})) for worker in self.workers), Counter())


async def _wait_for_finish(worker: ChildHandle, deadline_s: float) -> None:
    while worker.status.get("state") != "finished":
        worker.check()
        if time.perf_counter() > deadline_s:
            raise ChildError("a swarm process did not report its statistics in time")
        await asyncio.sleep(_POLL_S)


@contextlib.asynccontextmanager
async def start_swarm(
    plan: Plan, processes: int | None, stop: asyncio.Event, ray: str | None = None
) -> AsyncIterator[Swarm]:
    """Start the workers on this machine, or on the Ray cluster at `ray`."""
    parts = plan.split(processes)
    starting = start_on_ray(ray, len(parts), plan.script) if ray else _start_locally(parts)
    async with starting as workers:
        for worker, part in zip(workers, parts, strict=True):
            worker.send_command(plan=part.to_message(), swarm_size=plan.clients)
        yield Swarm(plan, workers, stop)


@contextlib.asynccontextmanager
async def _start_locally(parts: list[Plan]) -> AsyncIterator[list[ChildHandle]]:
    async with contextlib.AsyncExitStack() as stack:
        yield [
            await stack.enter_async_context(
                start_child("swarm", "hordegrid.client_sim.swarm.worker", part.time_scale)
            )
            for part in parts
        ]
