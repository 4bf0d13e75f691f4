"""A swarm's conductor: it starts the workers together, times the run, and adds up the figures."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from typing import Any

from hordegrid.client_sim.audit import LEAD_IN_S, LEAD_OUT_S
from hordegrid.client_sim.children import Child, ChildError, start_child
from hordegrid.client_sim.control_client import ClientError, ControlClient
from hordegrid.client_sim.plan import Plan
from hordegrid.client_sim.tally import merge_tallies
from hordegrid.client_sim.timeline import merge_timelines
from hordegrid.netcode.link import Netem

_LOOK_EVERY_S = 0.05


class Swarm:
    """Each step returns early once `stop` is set, and raises if a worker has failed."""

    def __init__(self, plan: Plan, workers: list[Child], stop: asyncio.Event) -> None:
        self.plan, self.workers, self._stop = plan, workers, stop
        self.ramp_s: float | None = None
        self._has_started = False
        self._steps: list[dict[str, Any]] = []

    @property
    def joined(self) -> int:
        return sum(worker.news.get("joined", 0) for worker in self.workers)

    async def wait_until(self, is_done: Callable[[], object], show: Callable[[], None]) -> None:
        while not self._stop.is_set():
            for worker in self.workers:
                worker.check()
            if is_done():
                return
            show()
            await asyncio.sleep(_LOOK_EVERY_S)

    def is_ready(self) -> bool:
        return all(worker.news.get("state") == "ready" for worker in self.workers)

    async def join(self, url: str, admin_token: str | None, show: Callable[[], None]) -> None:
        """Connect every bot, and give the audit the second of history that it needs."""
        started_s, self._has_started = time.monotonic(), True
        for worker in self.workers:
            worker.order(url=url, admin_token=admin_token)
        await self.wait_until(
            lambda: self.joined + self._causes("failures").total() >= self.plan.clients, show
        )
        self.ramp_s = time.monotonic() - started_s
        if (failures := self._causes("failures")) and not self.joined:
            raise ClientError(f"no client could join: {failures.most_common(1)[0][0]}")
        warm_s = time.monotonic() + (LEAD_IN_S if self.workers else 0)
        await self.wait_until(lambda: time.monotonic() >= warm_s, show)

    async def start_measuring(self, control: ControlClient) -> str:
        """Return the path of the server's measurement of the same time."""
        self._steps = (await control.info())["scenario"]["timeline"]
        number = (await control.json("POST", "v1/measurements"))["id"]
        for worker in self.workers:
            worker.order(do="measure")
        return f"v1/measurements/{number}"

    def stop_measuring(self) -> None:
        for worker in self.workers if self._has_started else ():
            worker.order(do="stop", in_haste=self._stop.is_set())

    async def collect(self) -> None:
        """Wait for every worker's last figures. One that does not give them is an error."""
        give_up_s = time.monotonic() + LEAD_OUT_S + 10
        for worker in self.workers if self._has_started else ():
            while worker.news.get("state") != "finished":
                worker.check()
                if time.monotonic() > give_up_s:
                    raise ChildError("a swarm process did not report its figures in time")
                await asyncio.sleep(_LOOK_EVERY_S)

    def figures(self) -> dict[str, Any]:
        """Return the swarm's part of the report, as it stands."""
        tallies = [w.news["tally"] for w in self.workers if w.news.get("tally")]
        figures = merge_tallies(tallies, self.joined, Netem.parse(self.plan.netem).mean_loss < 1)
        drops = self._causes("drops")
        figures["clients"] = {
            "requested": self.plan.clients,
            "connected": self.joined,
            "dropped": drops.total(),
            "problems": dict(self._causes("failures") + drops),
            "ramp_s": self.ramp_s,
            "processes": len(self.workers),
            **figures["clients"],
        }
        figures["timeline"] = merge_timelines(self._steps, [each["timeline"] for each in tallies])
        return figures

    def _causes(self, kind: str) -> Counter[str]:
        return sum((Counter(worker.news.get(kind, {})) for worker in self.workers), Counter())


@contextlib.asynccontextmanager
async def start_swarm(
    plan: Plan, processes: int | None, stop: asyncio.Event
) -> AsyncIterator[Swarm]:
    async with contextlib.AsyncExitStack() as stack:
        workers = []
        for part in plan.split(processes):
            worker = await stack.enter_async_context(
                start_child("swarm", "hordegrid.client_sim.worker")
            )
            worker.order(plan=part.to_message(), swarm_size=plan.clients)
            workers.append(worker)
        yield Swarm(plan, workers, stop)
