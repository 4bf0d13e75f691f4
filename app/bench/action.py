"""What war, projectiles and status effects add to a tick, beside the same world without them.

Every world is a real server's core with no clients, which still publishes. They take turns, for a
second each, so that the host's drift falls on all alike, and sleep between ticks as a server does.
"""

import contextlib
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hordegrid import terminal
from hordegrid.bench.errors import BenchError
from hordegrid.netcode.io.udp import UdpSocket
from hordegrid.report.text import number
from hordegrid.server import Game, Scenario, World, load_scenario
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.net.core import ServerCore
from hordegrid.spatial import UNITS_PER_M
from hordegrid.spatial.jit import Column

SHARE = 0.1
"""There is one projectile, or one monster with a status effect, for every ten monsters."""
_WARM_UP_S = 3
_TOLERANCE = 0.1
_ARROW = {"speed": 60, "range": 40, "radius": 0.3, "damage": 1}
_EFFECT_S = 3


@dataclass(frozen=True)
class Case:
    name: str
    cpu_ms_mean: float
    cpu_ms_p99: float
    added_ms: float
    """To the mean of plain battlefield. It includes the game's calls that keep the load up."""
    load: float
    """The mean number of monsters fighting, of projectiles, or of monsters with an effect."""
    hits_per_s: float
    phases_ms: dict[str, float]


@dataclass(frozen=True)
class ActionBench:
    monsters: int
    cases: list[Case]


class _Server:
    def __init__(
        self, scenario: Scenario, game: Game, load: Callable[[HostedWorld], int], udp: UdpSocket
    ) -> None:
        self._world, self._load = HostedWorld(scenario, game=game, max_players=1), load
        self._core = ServerCore(self._world, udp, bytes(32), [udp.address], 1)
        self.cpu_ms: list[float] = []
        self.loads: list[int] = []
        self.hits = 0
        self.take_phase_times_s = self._core.schedule.take_phase_times_s

    def run_second(self) -> None:
        tick_rate, started_s = self._world.scenario.world.tick_rate, time.perf_counter()
        for tick in range(tick_rate):
            time.sleep(max(started_s + tick / tick_rate - time.perf_counter(), 0))
            before_s = time.process_time()
            self._core.schedule.run_tick(time.perf_counter(), time.time())
            self.cpu_ms.append((time.process_time() - before_s) * 1000)
            self.hits += len(self._world.simulation.population.hits)
        self.loads.append(self._load(self._world))


def compare_features(monsters: int, duration_s: float, seed: int = 1) -> ActionBench:
    plain, count = load_scenario(monsters=monsters, seed=seed), round(monsters * SHARE)
    kinds = plain.model_dump()["kinds"] | {"turret": {"targetable": False}}
    armed = _with(plain, kinds=kinds, projectiles={"arrow": _ARROW})
    rows = np.random.default_rng(seed).permutation(monsters)
    setups = {
        "battlefield": (plain, _idle(), _fighting, 0),
        "under protocol 2": (_with(plain, replication={"min_protocol": 2}), _idle(), _fighting, 0),
        "two armies at war": (plain, _war(), _fighting, 0.8 * monsters),
        "projectiles": (armed, _volleys(count), _flying, count),
        "slowed": (plain, _effects(count, rows, stuns=False), _affected, count),
        "stunned": (plain, _effects(count, rows, stuns=True), _affected, count),
    }
    with contextlib.closing(UdpSocket(("127.0.0.1", 0))) as udp:
        servers = [
            _Server(scenario, game, load, udp) for scenario, game, load, _ in setups.values()
        ]
        for second in range(_WARM_UP_S + math.ceil(duration_s)):
            for server in servers:
                if second == _WARM_UP_S:
                    server.cpu_ms, server.loads, server.hits = [], [], 0
                    server.take_phase_times_s()
                server.run_second()
    cases, plain_ms = [], float(np.mean(servers[0].cpu_ms))
    for (name, (*_, least)), server in zip(setups.items(), servers, strict=True):
        mean_ms, load = float(np.mean(server.cpu_ms)), float(np.mean(server.loads))
        if load < least * (1 - _TOLERANCE):
            raise BenchError(f"{name}: the load was to be {least:,.0f}, and was {load:,.0f}")
        p99_ms, hits_per_s = (
            float(np.percentile(server.cpu_ms, 99)),
            server.hits / len(server.loads),
        )
        spent_s = server.take_phase_times_s()
        phases_ms = {phase: 1000 * each / len(server.cpu_ms) for phase, each in spent_s.items()}
        cases.append(Case(name, mean_ms, p99_ms, mean_ms - plain_ms, load, hits_per_s, phases_ms))
    return ActionBench(monsters, cases)


def print_action_bench(bench: ActionBench) -> None:
    console = terminal.new_console()
    console.print(f"The tick with {bench.monsters:,} monsters and no clients")
    table = terminal.new_table(
        "world", ">load", ">hits a second", ">CPU mean ms", ">p99", ">added ms"
    )
    for case in bench.cases:
        times = number(case.cpu_ms_mean), number(case.cpu_ms_p99), f"{case.added_ms:+.2f}"
        table.add_row(case.name, f"{case.load:,.0f}", f"{case.hits_per_s:,.0f}", *times)
    terminal.print_table(console, table)


def _with(scenario: Scenario, **sections: Any) -> Scenario:
    return Scenario.model_validate(scenario.model_dump() | sections)


def _war() -> Game:
    """Every camp holds both armies, mixed, so nearly every monster has a foe in sight."""
    game = _idle()

    @game.on_start
    def take_sides(world: World) -> None:
        ids = world.columns["id"]
        world.set_team(ids, 1 + world.random.permutation(len(ids)) % 2)
        world.set_hostile(1, 2)

    return game


def _idle() -> Game:
    """Any game with a system has its invariants checked on every tick, so the base has one too."""
    game = Game()
    game.system(lambda world: None)
    return game


def _volleys(count: int) -> Game:
    """Arrows start among the monsters and fly in all directions. One monster in 20 is their foe."""
    game = Game()

    @game.on_start
    def take_sides(world: World) -> None:
        world.set_team(world.columns["id"][::20], 1)
        # The owner is a prop, and the monsters keep the peace, so that no cost is that of a war.
        world.state["owner"] = int(world.spawn("turret", (0, 0))[0])
        world.set_team(world.state["owner"], 2)
        for team, other, is_hostile in ((0, 1, False), (0, 2, False), (1, 2, True)):
            world.set_hostile(team, other, is_hostile)

    @game.system
    def top_up(world: World) -> None:
        assert isinstance(world, HostedWorld)
        missing, columns = min(count - _flying(world), count // 10), world.columns
        rows = world.random.integers(world.scenario.monsters.count, size=missing)
        xy = np.column_stack([columns["x"][rows], columns["y"][rows]]) / UNITS_PER_M
        world.shoot("arrow", xy, world.random.normal(size=(missing, 2)), world.state["owner"])

    return game


def _effects(count: int, rows: Column, stuns: bool) -> Game:
    """On every tick some effects end, and as many begin, on monsters all over the world."""
    game = Game()

    @game.system
    def renew(world: World) -> None:
        ticks = world.scenario.ticks(_EFFECT_S)
        turn = np.arange(world.tick * count // ticks, (world.tick + 1) * count // ticks)
        ids = world.columns["id"][rows[turn % len(rows)]]
        if stuns:
            world.stun(ids[ids >= 0], _EFFECT_S)
        else:
            world.scale_speed(ids[ids >= 0], 0.5, _EFFECT_S)

    return game


def _fighting(world: HostedWorld) -> int:
    return world.simulation.horde.fighting


def _flying(world: HostedWorld) -> int:
    return len(world.simulation.combat.projectiles.in_flight)


def _affected(world: HostedWorld) -> int:
    return int(world.simulation.entities.traits["has_status"].sum())
