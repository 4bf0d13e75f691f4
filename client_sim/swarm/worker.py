"""One process of a swarm: many bots, each with its own socket, connection and replica."""

import asyncio
import gc
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from hordegrid.client_sim.audit.auditor import DRAIN_S, Audit
from hordegrid.client_sim.audit.replica_snapshot import precompile_replica_snapshots
from hordegrid.client_sim.audit.scoring import precompile_scoring
from hordegrid.client_sim.audit.stream import keep_auditing
from hordegrid.client_sim.audit.timeline import Timeline
from hordegrid.client_sim.bots.driver import BotDriver
from hordegrid.client_sim.client.control_client import ControlClient, control_client
from hordegrid.client_sim.client.core import ClientCore, JoinOptions, Status
from hordegrid.client_sim.client.frame import precompile_frames
from hordegrid.client_sim.client.sockets import ImpairedSockets
from hordegrid.client_sim.swarm.plan import Plan
from hordegrid.client_sim.swarm.processes import Parent, run_as_child
from hordegrid.client_sim.swarm.stats import WorkerStats
from hordegrid.client_sim.swarm.web_sockets import BotWebSockets
from hordegrid.netcode.common import scaled_time
from hordegrid.netcode.link import Netem
from hordegrid.netcode.transport import read_token

POLL_S = 0.002
SAMPLE_EVERY_S = 0.05
REPORT_EVERY_S = 0.25
"""In real time, as is the parent's limit on silence."""
_CONCURRENT_TOKEN_REQUESTS = 16
_DISCONNECTS_PER_POLL = 16
_INTERRUPTED_DRAIN_S = 0.5


class Worker:
    """Building one compiles every kernel."""

    def __init__(self, plan: Plan, swarm_size: int) -> None:
        self._plan, self._swarm_size = plan, swarm_size
        netem, count = Netem.parse(plan.netem), plan.clients
        self._delay_s = netem.delay_s + 4 * netem.jitter_s
        seed = hash((plan.seed, plan.first_bot)) % 2**62
        self._web = BotWebSockets(count) if plan.uses_websockets else None
        self._sockets = ImpairedSockets(count, netem, seed, self._web)
        self._core = ClientCore(count, self._sockets)
        self._audit = Audit(self._core, plan.audited)
        self._timeline = Timeline(self._core, netem, self._sockets.set_netem)
        self._stats: WorkerStats | None = None
        self._is_measuring = False
        self._requested_radii = np.zeros(count)
        self._bots = BotDriver(
            self._core, seed, count=count, first_bot=plan.first_bot, script_path=plan.script
        )
        self._joined = 0
        self._failures: Counter[str] = Counter()
        self._drops: Counter[str] = Counter()
        precompile_frames(self._core.replicas)
        precompile_scoring()
        precompile_replica_snapshots(self._core.replicas)
        gc.freeze()

    async def run(self, control: ControlClient, parent: Parent) -> None:
        """Join, and follow the parent's commands: `measure`, then `stop`."""
        scenario = (await control.info())["scenario"]
        self._timeline.plan(scenario["timeline"], self._plan.first_bot, self._swarm_size)
        self._bots.set_scenario(scenario)
        socket = await control.audit()
        try:
            async with asyncio.TaskGroup() as group:
                tasks = [
                    group.create_task(self._keep_polling()),
                    group.create_task(self._join_all(control, scenario)),
                    group.create_task(
                        keep_auditing(self._audit, self._core, self._timeline, socket)
                    ),
                    group.create_task(self._keep_reporting(parent)),
                ]
                await self._run_commands(parent)
                for task in tasks:
                    task.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            self._stop_measuring()
            self._audit.close(scaled_time.now_s())
            parent.report(**self._status())
        parent.report(state="finished")
        await self._disconnect_all()
        await socket.close()

    async def _run_commands(self, parent: Parent) -> None:
        while (command := await parent.next_command())["do"] != "stop":
            self._audit.start_measuring(scaled_time.now_s())
            self._timeline.start(scaled_time.now_s())
            self._stats = WorkerStats(self._core, self._sockets, self._audit, self._timeline)
            self._is_measuring = True
        self._stop_measuring()
        # Whoever pressed Ctrl-C is waiting in real time.
        drain_s = (
            _INTERRUPTED_DRAIN_S * scaled_time.scale() if command["is_interrupted"] else DRAIN_S
        )
        deadline_s = scaled_time.now_s() + drain_s
        while not self._audit.is_drained and scaled_time.now_s() < deadline_s:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    def _stop_measuring(self) -> None:
        self._audit.stop_measuring(scaled_time.now_s())
        if self._stats and self._is_measuring:
            self._timeline.stop(scaled_time.now_s())
            self._stats.stop()
        self._is_measuring = False

    async def _keep_polling(self) -> None:
        sample_at_s = polled_s = scaled_time.now_s()
        has_more = False
        while True:
            await scaled_time.sleep(0 if has_more else POLL_S)
            now_s = scaled_time.now_s()
            if not has_more:  # A backlog counts as lateness until it has been read.
                if self._stats and self._is_measuring:
                    self._stats.poll_lateness_ms.record((now_s - polled_s - POLL_S) * 1000)
                polled_s = now_s
            self._audit.take_snapshots(now_s)
            has_more = self._core.poll_one_batch(scaled_time.now_s())
            self._handle_status_changes()
            self._audit.end_failed_over(now_s)
            self._timeline.advance(now_s, self._audit.server_tick(now_s))
            self._audit.run_frames(now_s)
            self._bots.update(now_s)
            if self._stats and self._is_measuring and now_s >= sample_at_s:
                sample_at_s = now_s + SAMPLE_EVERY_S
                self._stats.sample_views(self._requested_radii)
                self._stats.read_counters()

    def _handle_status_changes(self) -> None:
        while self._core.changed:
            number = self._core.changed.pop()
            peer = self._core.peers[number]
            welcome = peer.welcome if peer.status == Status.JOINED else None
            self._joined += bool(peer.welcome) and not self._requested_radii[number]
            self._requested_radii[number] = welcome.radius if welcome else 0
            self._timeline.update_peer(number)
            self._bots.set_playing(number, bool(welcome and welcome.player_id is not None))
            if not welcome:
                (self._drops if peer.welcome else self._failures)[peer.close_reason] += 1

    async def _join_all(self, control: ControlClient, scenario: dict[str, Any]) -> None:
        plan, started_s = self._plan, scaled_time.now_s()
        centre = scenario["world"]["width"] / 2, scenario["world"]["height"] / 2
        options = JoinOptions(spectate=centre if plan.spectates else None)
        numbers = iter(range(plan.clients))

        async def join_some() -> None:
            for peer in numbers:
                await scaled_time.sleep(started_s + peer / plan.spawn_rate - scaled_time.now_s())
                token = await self._open_socket(control, peer)
                self._core.connect(peer, token, options, scaled_time.now_s())

        await asyncio.gather(*(join_some() for _ in range(_CONCURRENT_TOKEN_REQUESTS)))

    async def _open_socket(self, control: ControlClient, peer: int) -> bytes:
        """Return the token to join with."""
        plan = self._plan
        role = "spectator" if plan.spectates else "player"
        claims = {"role": role, "view_radius": plan.view_radius, "byte_budget": plan.byte_budget}
        if self._web:
            token, url = await control.web_token(**claims)
            server = read_token(token).addresses[0]
            await self._web.open(peer, url, server, partial(self._on_socket_closed, peer))
        else:
            token = await control.token(**claims)
            self._sockets.open(peer, read_token(token).addresses[0])
        return token

    def _on_socket_closed(self, peer: int, reason: str) -> bool:
        """Return whether the bot needs another, to resume on."""
        if self._core.peers[peer].status == Status.JOINING:
            self._core.disconnect(peer, f"the WebSocket closed: {reason or 'no reason was given'}")
        return self._core.peers[peer].status == Status.JOINED

    async def _keep_reporting(self, parent: Parent) -> None:
        while True:
            await asyncio.sleep(REPORT_EVERY_S * (4 if self._stats else 1))
            parent.report(state="running", **self._status())

    def _status(self) -> dict[str, Any]:
        return {
            "joined": self._joined,
            "failures": dict(self._failures),
            "drops": dict(self._drops),
            "stats": self._stats.to_message() if self._stats else None,
        }

    async def _disconnect_all(self) -> None:
        for peer in range(self._plan.clients):
            if (
                self._timeline.has_link_changed
            ):  # a link that was left cut would drop the disconnect
                self._sockets.set_netem(Netem(), peer)
            self._core.disconnect(peer)
            if peer % _DISCONNECTS_PER_POLL == 0:
                self._core.poll(scaled_time.now_s())
                await scaled_time.sleep(POLL_S)
        for wait_s in (0, min(self._delay_s, 1.0), 0):  # the link delays the disconnects
            await scaled_time.sleep(wait_s)
            self._core.poll(scaled_time.now_s())
        self._sockets.close()


async def _work(parent: Parent) -> None:
    command = await parent.next_command()
    plan = Plan(**command["plan"])
    scaled_time.set_scale(plan.time_scale)
    worker = Worker(plan, command["swarm_size"])
    parent.report(state="ready")
    command = await parent.next_command()
    async with control_client(command["url"], command["admin_token"]) as control:
        await worker.run(control, parent)


if __name__ == "__main__":
    run_as_child(_work)
