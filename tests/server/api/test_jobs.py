"""`world.submit` and `on_result`."""

import sys
import threading

import pytest

from hordegrid.server import Game, JobError, ScriptError, World
from hordegrid.server.api import jobs
from tests.rig import scenario_with


@pytest.fixture
def world():
    game, results = Game(), []
    game.on_result(lambda world, tag, result: results.append((tag, result)))
    world = World(scenario_with(), game=game)
    world.results = results
    return world


def finish(world):
    assert world.wait_for_jobs()
    world.step()
    return world.results


def test_ticks_go_on_while_jobs_wait_and_each_result_comes_once_with_its_tag(world):
    gate, tag = threading.Event(), object()
    for _ in range(jobs.THREADS - 1):
        world.submit(gate.wait, 10, tag="slow")
    world.submit(divmod, 7, 2, tag=tag)
    while not world.results:
        world.step()
    assert world.results == [(tag, [3, 1])]
    gate.set()
    assert finish(world)[1:] == [("slow", True)] * (jobs.THREADS - 1)


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError.*test_jobs.py"),
        (sys.exit, "exit failed: SystemExit"),
        (set, "result of set cannot be recorded"),
        (lambda: bytes(2 << 20), "the limit is"),
    ],
)
def test_a_failure_is_a_result_that_names_its_cause(world, job, cause):
    world.submit(job)
    ((_, result),) = finish(world)
    with pytest.raises(JobError, match=cause):
        raise result


def test_a_handler_that_trips_over_a_result_does_not_stop_the_world(caplog):
    game = Game()
    game.on_result(lambda world, tag, result: result["name"])
    world = World(scenario_with(), game=game)
    world.submit(lambda: 1 / 0)
    world.wait_for_jobs()
    world.step(2)
    assert "not subscriptable" in caplog.text


def test_the_pending_jobs_are_bounded_and_their_results_come_a_share_at_a_time(world):
    accepted = [world.submit(int, tag=number) for number in range(jobs.MAX_PENDING + 1)]
    assert accepted == [True] * jobs.MAX_PENDING + [False]
    assert len(finish(world)) == jobs.RESULTS_PER_TICK
    world.step(20)
    assert sorted(tag for tag, _ in world.results) == list(range(jobs.MAX_PENDING))


def test_what_cannot_be_run_or_recorded_is_refused(world):
    async def fetch(): ...

    with pytest.raises(TypeError, match="without async"):
        world.submit(fetch)
    with pytest.raises(ValueError, match="takes a function"):
        world.submit("fetch")
    game = Game()
    game.on_start(lambda world: world.submit(int, tag=object()))
    with pytest.raises(ScriptError, match="a tag in on_start"):
        World(scenario_with(), game=game)
