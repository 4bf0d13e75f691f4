"""How a real server's tick time grows with the monsters and the movers, and falls with threads."""

import asyncio
import math
from dataclasses import dataclass

from hordegrid import terminal
from hordegrid.bench.errors import BenchError
from hordegrid.client_sim.swarm.plan import Plan
from hordegrid.loadtest.run import LoadTest, OwnServer
from hordegrid.report.model import Report
from hordegrid.report.text import number
from hordegrid.server import Scenario, load_scenario
from hordegrid.stopping import until_interrupted

MOVING_SHARE = 0.12
_SHARE_TOLERANCE = 0.03
_WARM_UP_S = 0.1
LEAD_IN_TICKS = 30
"""Ticks left unmeasured: monsters spawn walking, and a sentry stops at its first AI update."""


@dataclass(frozen=True)
class Ticks:
    """One server's own figures, as `hordegrid run` reports them."""

    monsters: int
    moving_share: float
    count: int
    skipped: int
    cpu_ms_mean: float
    cpu_ms_p50: float
    work_ms_p50: float
    work_ms_p95: float
    """The median misses the ticks that publish and index, which are fewer than half."""
    peak_rss_mb: float
    work_ms_mean: float
    threads: int


@dataclass(frozen=True)
class TickBench:
    base: Ticks
    other: Ticks

    @property
    def cpu_ratio(self) -> float:
        return self.other.cpu_ms_p50 / self.base.cpu_ms_p50

    @property
    def mean_cpu_ratio(self) -> float:
        return self.other.cpu_ms_mean / self.base.cpu_ms_mean

    @property
    def work_ratio(self) -> float:
        return self.other.work_ms_p50 / self.base.work_ms_p50

    @property
    def mean_work_ratio(self) -> float:
        return self.other.work_ms_mean / self.base.work_ms_mean


def compare_sizes(monsters: int, large: int, duration_s: float, seed: int = 1) -> TickBench:
    _warm_up()
    worlds = (
        load_scenario("battlefield", monsters=count, seed=seed) for count in (monsters, large)
    )
    return TickBench(*(_measure(scenario, 1.0, duration_s) for scenario in worlds))


def compare_movers(monsters: int, duration_s: float, seed: int = 1) -> TickBench:
    _warm_up()
    scenario = load_scenario("battlefield", monsters=monsters, seed=seed)
    return TickBench(
        _measure(scenario, 1.0, duration_s),
        _measure(with_sentries(scenario), MOVING_SHARE, duration_s),
    )


def compare_threads(monsters: int, duration_s: float, seed: int = 1) -> TickBench:
    _warm_up(threads=2)
    scenario = load_scenario("battlefield", monsters=monsters, seed=seed)
    return TickBench(*(_measure(scenario, 1.0, duration_s, threads) for threads in (1, 2)))


def with_sentries(battlefield: Scenario) -> Scenario:
    """Make most monsters stand still instead of wandering. They still look for players."""
    content = battlefield.model_dump()
    *reactions, _wander = content["behaviours"]["hunter"]["selector"]
    content["behaviours"]["sentry"] = {"selector": [*reactions, "stand"]}
    shares = content["monsters"]["kinds"]
    for name, share in list(shares.items()):
        content["kinds"][f"{name}_sentry"] = content["kinds"][name] | {"behaviour": "sentry"}
        shares[name], shares[f"{name}_sentry"] = share * MOVING_SHARE, share * (1 - MOVING_SHARE)
    return Scenario.model_validate(content)


def print_tick_bench(bench: TickBench) -> None:
    console = terminal.new_console()
    console.print("The server's tick on the battlefield, with no clients")
    times = ">CPU mean ms", ">CPU p50 ms", ">work mean ms", ">work p50 ms", ">work p95 ms"
    table = terminal.new_table(
        ">monsters", ">moving", ">threads", ">ticks", ">skipped", *times, ">peak MB"
    )
    for ticks in (bench.base, bench.other):
        table.add_row(
            f"{ticks.monsters:,}",
            f"{ticks.moving_share:.1%}",
            f"{ticks.threads}",
            f"{ticks.count:,}",
            f"{ticks.skipped:,}",
            *map(number, (ticks.cpu_ms_mean, ticks.cpu_ms_p50)),
            *map(number, (ticks.work_ms_mean, ticks.work_ms_p50, ticks.work_ms_p95)),
            f"{ticks.peak_rss_mb:,.0f}",
        )
    terminal.print_table(console, table)
    console.print(
        f"On average, the second takes {bench.mean_cpu_ratio:.2f} times the CPU of the first,"
        f" and {bench.mean_work_ratio:.2f} times the work."
        f" By medians, it takes {bench.cpu_ratio:.2f} times the CPU,"
        f" and {bench.work_ratio:.2f} times the work."
    )


def _warm_up(threads: int = 1) -> None:
    """A server that had to compile would report the compiler's peak memory as its own."""
    _run(load_scenario("battlefield", monsters=100), _WARM_UP_S, threads)


def _measure(scenario: Scenario, moving_share: float, duration_s: float, threads: int = 1) -> Ticks:
    report, monsters = _run(scenario, duration_s, threads), scenario.monsters.count
    tick = report["tick"]
    if not tick["count"]:
        raise BenchError(f"the server finished no tick in {duration_s:g} s")
    if not (
        math.isclose(report["monsters"], monsters, rel_tol=_SHARE_TOLERANCE)
        and math.isclose(report["moving_share"], moving_share, abs_tol=_SHARE_TOLERANCE)
    ):
        raise BenchError(
            f"the server was to move {moving_share:.0%} of {monsters:,} monsters,"
            f" and moved {report['moving_share']:.0%} of {report['monsters']:,.0f}"
        )
    return Ticks(
        monsters=monsters,
        moving_share=report["moving_share"],
        count=tick["count"],
        skipped=tick["skipped"],
        cpu_ms_mean=tick["cpu_ms"]["mean"],
        cpu_ms_p50=tick["cpu_ms"]["p50"],
        work_ms_p50=tick["work_ms"]["p50"],
        work_ms_p95=tick["work_ms"]["p95"],
        peak_rss_mb=report["server"]["peak_rss_mb"],
        work_ms_mean=tick["work_ms"]["mean"],
        threads=report["server"]["threads"],
    )


def _run(scenario: Scenario, duration_s: float, threads: int) -> Report:
    async def work(stop: asyncio.Event) -> Report:
        with terminal.progress() as progress:
            test = LoadTest(
                plan=Plan(clients=0),
                duration_s=duration_s,
                processes=None,
                admin_token=None,
                stop=stop,
                progress=progress,
                first_tick=LEAD_IN_TICKS,
            )
            return await test.with_own_server(scenario, own=OwnServer(threads=threads))

    report = until_interrupted(work)
    if report["failure"]:
        raise BenchError(report["failure"])
    if report["interrupted"]:
        raise KeyboardInterrupt
    return report
