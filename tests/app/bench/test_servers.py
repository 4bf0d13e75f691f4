"""The benchmarks that start real servers."""

import pytest

from hordegrid.bench import start, tick
from hordegrid.bench.errors import BenchError
from hordegrid.client_sim.swarm.coordinator import Swarm
from hordegrid.spatial.jit.cache import cache_root


@pytest.fixture
def without_warm_up(monkeypatch):
    monkeypatch.setattr(tick, "_warm_up", lambda: None)


@pytest.mark.usefixtures("without_warm_up")
def test_a_world_of_sentries_runs_beside_one_where_all_move(capsys):
    bench = tick.compare_movers(2000, 0.5)
    shares = bench.base.moving_share, bench.other.moving_share
    assert shares == pytest.approx((1, 0.12), abs=0.03)
    assert bench.work_ratio == bench.other.work_ms_p50 / bench.base.work_ms_p50
    tick.print_tick_bench(bench)
    assert f"{bench.other.moving_share:.1%}" in capsys.readouterr().out


def test_the_servers_own_count_of_threads_is_reported():
    bench = tick.compare_threads(2000, 0.2)
    assert (bench.base.threads, bench.other.threads) == (1, 2)
    assert bench.mean_work_ratio == bench.other.work_ms_mean / bench.base.work_ms_mean


def test_the_first_ticks_in_which_sentries_still_walk_are_not_measured(monkeypatch):
    start_measuring, ticks = Swarm.start_measuring, []

    async def note_tick(swarm, control):
        ticks.append((await control.info())["tick"])
        return await start_measuring(swarm, control)

    monkeypatch.setattr(Swarm, "start_measuring", note_tick)
    monkeypatch.setattr(tick, "LEAD_IN_TICKS", 120)
    tick._warm_up()
    assert ticks[0] >= 120


@pytest.mark.usefixtures("without_warm_up")
def test_a_server_that_did_other_work_than_was_asked_stops_the_benchmark(monkeypatch):
    run = tick._run
    monkeypatch.setattr(tick, "_run", lambda world, *rest: run(tick.with_sentries(world), *rest))
    with pytest.raises(BenchError, match="was to move 100% of 1,000 monsters, and moved 1"):
        tick.compare_sizes(1000, 2000, 0.5)


def test_a_real_server_is_timed_until_it_is_ready(monkeypatch):
    monkeypatch.setenv("HORDEGRID_KEY", "meant for another server")
    assert start.time_start(1000, 1, cache_root().parent) > 0


def test_a_server_that_cannot_start_gives_its_reason(tmp_path):
    with pytest.raises(BenchError, match=r"did not start: hordegrid: .*seed"):
        start.time_start(1000, -1, tmp_path)


def fake_starts(monkeypatch, kernel_names):
    """A real cold start takes a minute. Return the caches used, each with what it held before."""
    names, seen = iter(kernel_names), []

    def time_start(monsters, seed, cache):
        seen.append((cache, len(list(cache.iterdir()))))
        (cache / next(names)).touch()
        return (60, 2, 9, 3)[len(seen) - 1]

    monkeypatch.setattr(start, "time_start", time_start)
    return seen


def test_the_cold_start_gets_an_empty_cache_that_is_then_removed(monkeypatch, capsys):
    seen = fake_starts(monkeypatch, ["a.nbc"] * 4)
    bench = start.compare_starts(1000)
    cache = seen[0][0]
    assert (seen, cache.exists()) == ([(cache, 0), *[(cache, 1)] * 3], False)
    start.print_start_bench(bench)
    assert "20.0 times as long" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("names", "words"), [(["other"], "left no kernels"), (["a.nbc", *["b.nbc"] * 3], "warm start")]
)
def test_starts_that_were_not_cold_and_warm_are_refused(monkeypatch, names, words):
    fake_starts(monkeypatch, names)
    with pytest.raises(BenchError, match=words):
        start.compare_starts(1000)
