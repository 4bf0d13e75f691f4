"""A load test from start to report, against a server that it starts or an existing one."""

import asyncio
import contextlib
import json
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hordegrid.client_sim.client.control_client import ClientError, ControlClient, control_client
from hordegrid.client_sim.swarm.coordinator import Swarm, start_swarm
from hordegrid.client_sim.swarm.plan import Plan
from hordegrid.client_sim.swarm.processes import Child, ChildError, start_child
from hordegrid.loadtest.spatial_stats import spatial_stats
from hordegrid.report.model import Report, build_report
from hordegrid.report.text import running_line
from hordegrid.server.scenario.loader import ScenarioSource
from hordegrid.server.scenario.model import Scenario
from hordegrid.terminal import COMPILE_NOTE, Progress

_PROGRESS_EVERY_S = 1.0
_POLL_EVERY_S = 0.05


@dataclass(frozen=True)
class OwnServer:
    """What else a load test's own server may have. Bots never get the scenario's database."""

    source: ScenarioSource | None = None
    database: str | None = None
    reloads_on_change: bool = False
    threads: int = 1
    gateways: int = 0
    ray: str | None = None
    """The Ray cluster on which the gateways run, instead of this machine."""


@dataclass(frozen=True, kw_only=True)
class LoadTest:
    """It ends early with a partial report if `stop` is set, or on a failure while measuring."""

    plan: Plan
    duration_s: float
    """On the clock of the plan's `time_scale`."""
    processes: int | None
    admin_token: str | None
    stop: asyncio.Event
    progress: Progress
    collects_spatial_stats: bool = False
    """Whether to add the density map and the index's timings, once the measuring is over."""
    first_tick: int = 0
    """Measuring starts once the server has reached this tick."""

    async def with_own_server(
        self,
        scenario: Scenario,
        record: Path | None = None,
        host: str = "127.0.0.1",
        own: OwnServer | None = None,
    ) -> Report:
        content, time_scale = scenario.model_dump(mode="json"), self.plan.time_scale
        async with start_child("server", "hordegrid.loadtest.server_process", time_scale) as server:
            server.send_command(
                scenario=content,
                host=host,
                clients=self.plan.clients,
                uses_websockets=self.plan.uses_websockets,
                time_scale=time_scale,
                admin_token=self.admin_token,
                record=record and str(record),
                **json.loads(json.dumps(asdict(own or OwnServer()), default=str)),
            )
            try:
                report = await self._against_child(server, content)
            except (ClientError, ChildError):
                await _stop(server)  # a server failure is the root cause, so it is raised first
                raise
            try:
                await _stop(server)
            except ChildError as error:
                report["failure"] = str(error)
            return report

    async def _against_child(self, server: Child, scenario: dict[str, Any]) -> Report:
        async with start_swarm(self.plan, self.processes, self.stop) as swarm:
            await self._wait_for_start(swarm, server, lambda: "url" in server.status)
            if self.stop.is_set():
                return self._report(scenario, None, swarm)
            self.progress.say(f"The live view is at {server.status['url']}")
            async with control_client(server.status["url"], self.admin_token) as control:
                return await self._drive(swarm, server.status["url"], control, scenario)

    async def against(
        self, url: str, control: ControlClient, scenario: dict[str, Any], ray: str | None = None
    ) -> Report:
        async with start_swarm(self.plan, self.processes, self.stop, ray) as swarm:
            await self._wait_for_start(swarm, None, lambda: True)
            if self.stop.is_set():
                return self._report(scenario, None, swarm)
            return await self._drive(swarm, url, control, scenario)

    async def _wait_for_start(
        self, swarm: Swarm, server: Child | None, is_up: Callable[[], bool]
    ) -> None:
        children, started_s = [*swarm.workers, *filter(None, [server])], time.perf_counter()

        def show() -> None:
            if server:
                server.check()
            if any("compiling" in child.status for child in children):
                elapsed_s = time.perf_counter() - started_s
                self.progress.show("compiling", f"{elapsed_s:.0f} s; {COMPILE_NOTE}")
            else:
                self.progress.show("starting")

        await swarm.wait_until(lambda: is_up() and swarm.is_ready(), show)

    async def _drive(
        self, swarm: Swarm, url: str, control: ControlClient, scenario: dict[str, Any]
    ) -> Report:
        def show() -> None:
            self.progress.show("joining", f"{swarm.joined} of {self.plan.clients} clients")

        await swarm.join(url, self.admin_token, show)
        while not self.stop.is_set() and (await control.info())["tick"] < self.first_tick:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_EVERY_S)
        if self.stop.is_set():
            return self._report(scenario, None, swarm)
        path, figures, failure = await swarm.start_measuring(control), None, None
        ends_s = time.perf_counter() + self.plan.real_s(self.duration_s)
        # Each request counts in a tick's CPU, so a slowed clock must not bring more of them a tick.
        every_s = self.plan.real_s(_PROGRESS_EVERY_S)
        try:
            while not self.stop.is_set() and (left_s := ends_s - time.perf_counter()) > 0:
                figures = await control.json("GET", path)
                line = running_line(self._report(scenario, figures, swarm), self.duration_s)
                self.progress.show("measuring", line)
                with contextlib.suppress(TimeoutError):
                    wait_s = min(every_s, left_s, ends_s - time.perf_counter())
                    await asyncio.wait_for(self.stop.wait(), wait_s)
                for worker in swarm.workers:
                    worker.check()
        except (ClientError, ChildError) as error:
            failure = str(error)
        swarm.stop_measuring()
        try:
            figures = await control.json("DELETE", path)
            await swarm.collect()
        except (ClientError, ChildError) as error:
            failure = failure or str(error)
        report = self._report(scenario, figures, swarm, failure)
        return report | await self._spatial_stats(url, report)

    async def _spatial_stats(self, url: str, report: Report) -> Report:
        if self.collects_spatial_stats and not report["failure"]:
            self.progress.show("analysing", "timing the spatial index on the final world")
            try:
                return await spatial_stats(url, self.admin_token, report)
            except ClientError as error:
                self.progress.say(f"The report will have no density map: {error}")
        return {}

    def _report(
        self,
        scenario: dict[str, Any],
        figures: Report | None,
        swarm: Swarm,
        failure: str | None = None,
    ) -> Report:
        report = build_report(scenario, self.plan.to_message(), figures, swarm.figures())
        return report | {"interrupted": self.stop.is_set() or bool(failure), "failure": failure}


async def _stop(server: Child) -> None:
    """Let a running server finish its files, and raise if it failed."""
    if "url" in server.status:
        server.send_command(do="stop")
        await server.wait()
        server.check()
