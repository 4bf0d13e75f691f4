"""Applies a scenario's timeline of impairments to one process's bots, and times convergence."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hordegrid.client_sim.audit.replica_snapshot import has_converged
from hordegrid.client_sim.client.core import ClientCore, Status
from hordegrid.netcode.link import Netem
from hordegrid.netcode.replication.receive.eviction import EVICT_AFTER_S

CHECK_EVERY_S = 0.02


@dataclass
class _Step:
    at_s: float
    netem: Netem
    bots: int  # it applies to this many of the process's first bots
    began_s: float | None = None
    version: int = 0  # the first broadcast after it began
    waiting: set[int] = field(default_factory=set)
    converged_bots: int = 0
    slowest_s: float = 0.0


class Timeline:
    """`set_netem(netem, peer)` changes a bot's link. Call `advance` after each poll."""

    def __init__(
        self, core: ClientCore, initial_netem: Netem, set_netem: Callable[[Netem, int], None]
    ) -> None:
        self.has_link_changed = False
        self.excused_timeouts = 0
        """Evictions in view that a cut link explains."""
        self._core, self._initial_netem, self._set_netem = core, initial_netem, set_netem
        self._steps: list[_Step] = []
        self._upcoming: deque[_Step] = deque()
        self._converging: list[_Step] = []
        self._started_s, self._check_at_s = math.inf, -math.inf
        self._server_links: dict[int, bool] = {}
        count = len(core.peers)
        self._is_cut_here, self._is_cut_at_server = np.zeros((2, count), np.bool_)
        self._excused_until_s = np.full(count, -math.inf)
        self._timeouts = np.zeros(count, np.int64)

    def plan(self, steps: list[dict[str, Any]], first_bot: int, swarm_size: int) -> None:
        """A step's share is taken from the swarm's first bots, so smaller shares nest in larger."""
        for step in in_order(steps):
            bots = math.ceil(round(step["share"] * swarm_size, 6)) - first_bot
            bots = min(max(bots, 0), len(self._core.peers))
            self._steps.append(_Step(step["at"], Netem.parse(step["netem"]), bots))

    def start(self, now_s: float) -> None:
        self._excuse_timeouts(now_s)
        self._started_s, self._upcoming = now_s, deque(self._steps)

    def stop(self, now_s: float) -> None:
        self._excuse_timeouts(now_s)
        self._upcoming.clear()
        self._converging.clear()

    def advance(self, now_s: float, server_tick: float) -> None:
        while self._upcoming and now_s - self._started_s >= self._upcoming[0].at_s:
            self._begin(self._upcoming.popleft(), now_s, server_tick)
        if now_s >= self._check_at_s and (self.has_link_changed or self._converging):
            self._check_at_s = now_s + CHECK_EVERY_S
            self._excuse_timeouts(now_s)
            for step in self._converging:
                self._check(step, now_s)
            self._converging = [step for step in self._converging if step.waiting]

    def set_server_links(self, links: list[tuple[int, bool]], now_s: float) -> None:
        """Record the clients whose links the server impairs, as (client id, is cut)."""
        self._excuse_timeouts(now_s)
        self._server_links = dict(links)
        for number in range(len(self._core.peers)):
            self.update_peer(number)

    def update_peer(self, number: int) -> None:
        """Call this when a bot joins, since the server may have reported its link already."""
        if welcome := self._core.peers[number].welcome:
            self.has_link_changed |= welcome.client_id in self._server_links
            self._is_cut_at_server[number] = self._server_links.get(welcome.client_id, False)

    def to_message(self) -> list[dict[str, Any]]:
        return [
            {
                "was_reached": step.began_s is not None,
                **{name: getattr(step, name) for name in ("bots", "converged_bots", "slowest_s")},
            }
            for step in self._steps
        ]

    def _begin(self, step: _Step, now_s: float, server_tick: float) -> None:
        self._excuse_timeouts(now_s)
        step.began_s, step.waiting = now_s, set(range(step.bots))
        step.version = int(server_tick) // self._core.replicas.geometry.period_ticks + 1
        for earlier in self._converging:
            earlier.waiting -= step.waiting
        self._converging.append(step)
        for peer in range(step.bots):
            self._set_netem(step.netem, peer)
        self._is_cut_here[: step.bots] = step.netem.mean_loss >= 1
        self.has_link_changed |= step.bots > 0 and step.netem != self._initial_netem

    def _check(self, step: _Step, now_s: float) -> None:
        assert step.began_s is not None
        replicas = self._core.replicas
        has_version = np.flatnonzero(replicas.states["version"] >= step.version).tolist()
        for peer in step.waiting.intersection(has_version):
            is_joined = self._core.peers[peer].status == Status.JOINED
            if is_joined and has_converged(replicas, peer, step.version):
                step.waiting.remove(peer)
                step.converged_bots += 1
                step.slowest_s = now_s - step.began_s

    def _excuse_timeouts(self, now_s: float) -> None:
        # A cell can time out because of a cut that has already ended.
        self._excused_until_s[self._is_cut_here | self._is_cut_at_server] = now_s + EVICT_AFTER_S
        timeouts = self._core.replicas.states["timeouts_in_view"].copy()
        self.excused_timeouts += int(
            (timeouts - self._timeouts)[self._excused_until_s >= now_s].sum()
        )
        self._timeouts = timeouts


def in_order(steps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(steps, key=lambda step: step["at"])


def merge_timelines(
    steps: list[dict[str, Any]], parts: list[list[dict[str, Any]]]
) -> list[dict[str, Any]]:
    """Return the report's `timeline`, from the scenario's steps and each process's message."""
    merged = []
    for number, step in enumerate(in_order(steps)):
        found = [part[number] for part in parts]
        bots, converged = (sum(each[name] for each in found) for name in ("bots", "converged_bots"))
        slowest_s = max((each["slowest_s"] for each in found), default=None)
        merged.append(
            {
                "at_s": step["at"],
                "netem": step["netem"],
                "share": step["share"],
                "was_reached": any(each["was_reached"] for each in found),
                "bots": bots,
                "converged_bots": converged,
                "converged_s": slowest_s if converged == bots > 0 else None,
            }
        )
    return merged
