"""What war, projectiles and status effects add to a tick, beside the same world without them.

Every world is a real server's core with no clients, which still publishes. They take turns, for a
second each, so that the host's drift falls on all alike, and sleep between ticks as a server does.
"""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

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
_BRIEF_S, _LONG_S = 3, 100_000
_PLAIN, _TEAMS = "battlefield", "with teams"


@dataclass(frozen=True)
class Case:
    name: str
    cpu_ms_mean: float
    cpu_ms_p99: float
    added_ms: float
    added_by_calls_ms: float
    load: float
    """The mean number of monsters fighting, of projectiles, or of monsters with an effect."""
    hits_per_s: float
    phases_ms: dict[str, float]


@dataclass(frozen=True)
class ActionBench:
    monsters: int
    cases: list[Case]


class _Setup(NamedTuple):
    scenario: Scenario
    game: Game
    load: Callable[[HostedWorld], int] = lambda world: 0
    due_load: float = 0
    base: str = _PLAIN


class _Server:
    def __init__(self, setup: _Setup, udp: UdpSocket) -> None:
        self._setup, self._world = (
            setup,
            HostedWorld(setup.scenario, game=setup.game, max_players=1),
        )
        self._schedule = ServerCore(self._world, udp, bytes(32), [udp.address], 1).schedule
        self.reset()

    def reset(self) -> None:
        self.cpu_ms, self._loads, self._hits = list[float](), list[int](), 0
        self._spent_s = Counter[str]()

    def run_second(self) -> None:
        tick_rate, started_s = self._world.scenario.world.tick_rate, time.perf_counter()
        for tick in range(tick_rate):
            time.sleep(max(started_s + tick / tick_rate - time.perf_counter(), 0))
            before_s = time.process_time()
            self._schedule.run_tick(time.perf_counter(), time.time())
            self.cpu_ms.append((time.process_time() - before_s) * 1000)
            self._hits += len(self._world.simulation.population.hits)
        self._loads.append(self._setup.load(self._world))
        self._spent_s.update(self._schedule.take_phase_times_s())

    @property
    def phases_ms(self) -> dict[str, float]:
        return {
            phase: 1000 * spent_s / len(self.cpu_ms) for phase, spent_s in self._spent_s.items()
        }

    @property
    def calls_ms(self) -> float:
        return sum(each for phase, each in self.phases_ms.items() if phase.startswith("system:"))

    def result(self, name: str, base: "_Server") -> Case:
        load, due_load = fmean(self._loads), self._setup.due_load
        if load < due_load * (1 - _TOLERANCE):
            raise BenchError(f"{name}: the load was to be {due_load:,.0f}, and was {load:,.0f}")
        return Case(
            name,
            cpu_ms_mean=fmean(self.cpu_ms),
            cpu_ms_p99=float(np.percentile(self.cpu_ms, 99)),
            added_ms=fmean(self.cpu_ms) - fmean(base.cpu_ms),
            added_by_calls_ms=self.calls_ms - base.calls_ms,
            load=load,
            hits_per_s=self._hits / len(self._loads),
            phases_ms=self.phases_ms,
        )


def compare_features(monsters: int, duration_s: float, seed: int = 1) -> ActionBench:
    plain, count = load_scenario(monsters=monsters, seed=seed), round(monsters * SHARE)
    kinds = plain.model_dump()["kinds"] | {"turret": {"targetable": False}}
    armed = _with(plain, kinds=kinds, projectiles={"arrow": _ARROW})
    rows = np.random.default_rng(seed).permutation(monsters)
    extended = _with(plain, replication={"min_protocol": 2})
    setups = {
        _PLAIN: _Setup(plain, _idle()),
        "under protocol 2": _Setup(extended, _idle()),
        "two armies at war": _Setup(plain, _war(), _fighting, 0.8 * monsters),
        _TEAMS: _Setup(armed, _volleys(count, False)),
        "projectiles": _Setup(armed, _volleys(count, True), _flying, count, base=_TEAMS),
        "slowed": _Setup(plain, _lasting_effects(rows[:count], False), _affected, count),
        "stunned": _Setup(plain, _lasting_effects(rows[:count], True), _affected, count),
        "slowed, renewed on every tick": _Setup(plain, _brief_slows(count, rows), _affected, count),
    }
    with contextlib.closing(UdpSocket(("127.0.0.1", 0))) as udp:
        servers = {name: _Server(setup, udp) for name, setup in setups.items()}
        for second in range(_WARM_UP_S + math.ceil(duration_s)):
            for server in servers.values():
                if second == _WARM_UP_S:
                    server.reset()
                server.run_second()
    cases = [servers[name].result(name, servers[setup.base]) for name, setup in setups.items()]
    return ActionBench(monsters, cases)


def print_action_bench(bench: ActionBench) -> None:
    console = terminal.new_console()
    console.print(f"The tick's CPU time in ms, with {bench.monsters:,} monsters and no clients")
    table = terminal.new_table("world", ">load", ">hits/s", ">mean", ">p99", ">added", ">in calls")
    for case in bench.cases:
        times = number(case.cpu_ms_mean), number(case.cpu_ms_p99)
        added = f"{case.added_ms:+.2f}", f"{case.added_by_calls_ms:+.2f}"
        table.add_row(case.name, f"{case.load:,.0f}", f"{case.hits_per_s:,.0f}", *times, *added)
    terminal.print_table(console, table)
    console.print(
        f"The projectiles are compared with {_TEAMS!r}, and the rest with {_PLAIN!r}. The last"
        " column is the part of what is added that the game spends on keeping the load up."
    )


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


def _volleys(count: int, fires: bool) -> Game:
    """Arrows start among the monsters and fly in all directions. One monster in 20 is their foe.

    The base draws as many points and aims, but does not fire.
    """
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
        usual = round(count * _ARROW["speed"] / _ARROW["range"] / world.scenario.world.tick_rate)
        missing = min(count - _flying(world), count // 10) if fires else usual
        columns, random = world.columns, world.random
        rows = random.integers(world.scenario.monsters.count, size=missing)
        xy = np.column_stack([columns["x"][rows], columns["y"][rows]]) / UNITS_PER_M
        aims = random.normal(size=(missing, 2))
        if fires:
            world.shoot("arrow", xy, aims, world.state["owner"])

    return game


def _lasting_effects(rows: Column, stuns: bool) -> Game:
    game = _idle()

    @game.on_start
    def affect(world: World) -> None:
        if stuns:
            world.stun(world.columns["id"][rows], _LONG_S)
        else:
            world.scale_speed(world.columns["id"][rows], 0.5, _LONG_S)

    return game


def _brief_slows(count: int, rows: Column) -> Game:
    """On every tick some slows end, and as many begin, on monsters all over the world."""
    game = Game()

    @game.system
    def renew(world: World) -> None:
        ticks = world.scenario.ticks(_BRIEF_S)
        turn = np.arange(world.tick * count // ticks, (world.tick + 1) * count // ticks)
        ids = world.columns["id"][rows[turn % len(rows)]]
        world.scale_speed(ids[ids >= 0], 0.5, _BRIEF_S)

    return game


def _fighting(world: HostedWorld) -> int:
    return world.simulation.horde.fighting


def _flying(world: HostedWorld) -> int:
    return len(world.simulation.combat.projectiles.in_flight)


def _affected(world: HostedWorld) -> int:
    return int(world.simulation.entities.traits["has_status"].sum())
