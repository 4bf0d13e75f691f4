import asyncio
import json
import random
import signal

import pytest
from click.testing import CliRunner

from hordegrid.cli.commands import hordegrid
from hordegrid.loadtest import capacity_runner
from hordegrid.loadtest.capacity import MAX_TRIALS, Range, Search, Trial
from hordegrid.loadtest.capacity_report import print_capacity
from hordegrid.loadtest.capacity_trial import assess
from hordegrid.report.thresholds import Threshold
from tests.app.cli.test_run import assert_gone, wait_for
from tests.app.report.test_gateways import gateway, summary
from tests.app.report.test_verdict import healthy, report_with
from tests.processes import started

CLIENTS = Range(200, 1, 5000)


def search(passes, span=CLIENTS, needed_s=0, stop_after=None):
    """Search with trials that pass if `passes(value, duration_s, the trial's number)`."""
    found = Search(span, duration_s=10, max_duration_s=120, precision=0.1)

    async def trial(value, duration_s):
        if len(found.trials) == stop_after:
            return None
        broken = () if passes(value, duration_s, len(found.trials)) else ("too slow",)
        return Trial(value, duration_s, broken, needed_s, ("few",) * (duration_s < needed_s))

    asyncio.run(found.run(trial))
    return found.result()


@pytest.mark.parametrize("limit", [1, 2, 7, 199, 200, 201, 1234, 4999])
def test_it_brackets_the_limit_and_tries_both_ends_twice(limit):
    result = search(lambda value, *_: value <= limit)
    assert result["most"] <= limit < result["fails_at"] <= result["most"] * 1.1 + 1
    assert (result["limited_by"], result["broken"]) == ("thresholds", ["too slow"])
    values = [trial["value"] for trial in result["trials"]]
    assert values.count(result["most"]) == values.count(result["fails_at"]) == 2
    assert len(values) < 14


@pytest.mark.parametrize("outlier", range(12))
def test_no_one_noisy_trial_changes_the_answer(outlier):
    result = search(lambda value, _, number: (value <= 700) != (number == outlier))
    assert 700 / 1.1 <= result["most"] <= 700 < result["fails_at"]


def test_it_ends_even_if_every_trial_is_a_coin_toss():
    for seed in range(50):
        toss = random.Random(seed).random
        assert len(search(lambda *_, toss=toss: toss() < 0.5)["trials"]) <= MAX_TRIALS


def test_the_ends_of_the_range():
    result = search(lambda *_: True)
    assert (result["most"], result["limited_by"]) == (5000, "range")
    result = search(lambda *_: False)
    assert (result["most"], result["fails_at"]) == (None, 1)


@pytest.mark.parametrize(("limit", "least"), [(0, 0), (0.012, 0.01), (0.33, 0.3)])
def test_it_searches_shares_down_to_zero(limit, least):
    result = search(lambda value, *_: value <= limit, Range(0.05, 0, 0.95, 0.005))
    assert least <= result["most"] <= limit


def test_the_answer_comes_from_a_trial_with_enough_samples():
    result = search(lambda value, time_s, _: value <= (900 if time_s < 50 else 600), needed_s=50)
    assert 600 / 1.1 <= result["most"] <= 600


def test_a_trial_that_was_lengthened_too_little_is_lengthened_again():
    async def trial(value, duration_s):
        needed_s = 20 if duration_s == 10 else 40
        return Trial(value, duration_s, (), needed_s, ("few",) * (duration_s < needed_s))

    found = Search(Range(5, 1, 5), duration_s=10, max_duration_s=120, precision=0.1)
    asyncio.run(found.run(trial))
    assert ([each.duration_s for each in found.trials], found.result()["most"]) == ([10, 23, 46], 5)


def test_too_few_samples_are_no_answer():
    result = search(lambda value, *_: value <= 700, needed_s=500)
    assert (result["most"], result["most_seen"]) == (None, 700)
    assert max(trial["duration_s"] for trial in result["trials"]) == 120


def test_an_interrupted_search_keeps_what_it_saw():
    result = search(lambda value, *_: value <= 700, stop_after=3)
    assert (result["most"], result["most_seen"], result["fails_at"]) == (None, 400, 800)
    assert result["interrupted"]


def good_report(netem="", **figures):
    usual = {
        "duration_s": 10,
        "tick__count": 600,
        "tick__latency_ms": {"count": 600, "p99_9": 5},
        "tick__own_latency_ms": {"p99_9": 20, "max": 20},
    }
    return report_with(netem, **usual | figures)


@pytest.mark.parametrize(
    ("figures", "words"),
    [
        ({"clients__requested": 3}, "3 clients could not join"),
        ({"clients__dropped": 2}, "2 clients were dropped"),
        ({"tick__skipped": 4}, "4 ticks were skipped"),
        ({"failure": "it died"}, "it died"),
        ({"gateways": [gateway(), gateway(is_lost=True)]}, "1 of 2 gateways fell silent"),
    ],
)
def test_some_things_must_hold_whatever_the_thresholds(figures, words):
    easy = [Threshold.parse("tick.count>0")]
    assert assess(1, good_report(), easy).passed
    assert assess(1, good_report(**figures), easy).broken == (words,)


def test_each_threshold_on_one_key_counts():
    both = [Threshold.parse("tick.count<5"), Threshold.parse("tick.count>0")]
    assert not assess(1, good_report(), both).passed


def test_a_trial_says_how_long_it_should_have_been():
    trial = assess(1, good_report(), [])
    assert (trial.passed, trial.needed_s, len(trial.too_few)) == (True, 50, 1)


@pytest.mark.parametrize(
    ("figures", "cause"),
    [
        ({"replication__update_age_ms__p99": 450}, "update age p99 was 450 ms, over 200 ms"),
        (
            {"replication__view_granted_share": 0.33},
            "the view was not whole: 33% was granted, under 99%",
        ),
        ({"replication__false_evictions": 7}, "the view was not whole: 7 false evictions"),
    ],
)
@pytest.mark.parametrize("netem", ["", "loss 30%"])
def test_all_five_levels_must_hold_on_the_trials_own_link(netem, figures, cause):
    assert set(assess(1, healthy(netem=netem), []).levels.values()) == {"met"}
    assert assess(1, healthy(netem=netem, **figures), []).broken == (cause,)


def test_a_busy_swarm_is_blamed_for_what_clients_see_but_not_for_slow_ticks():
    busy = {"clients__generator_cpu_share": 0.99}
    assert assess(1, good_report(clients__dropped=1, **busy), []).is_generator_to_blame
    assert not assess(1, good_report(clients__dropped=1), []).is_generator_to_blame
    slow = assess(1, good_report(tick__latency_ms={"count": 600, "p99_9": 30}, **busy), [])
    assert (slow.passed, slow.is_generator_to_blame) == (False, False)


BUSY_SWARM = {"clients__dropped": 1, "clients__generator_cpu_share": 0.99}
BUSY_GATEWAY = {"gateways": [gateway(), gateway(cpu_ms=summary(16))]}


@pytest.mark.parametrize(
    ("figures", "gave_way", "words"),
    [
        ({"tick__skipped": 9, "gateways": [gateway()]}, "world", "The world gave way."),
        ({"tick__skipped": 9, **BUSY_GATEWAY}, "gateway", "A gateway gave way (gateway 10.0.0.1"),
        ({"tick__skipped": 9, "tick__cpu_ms": summary(17), **BUSY_GATEWAY}, "world", "17.0 ms"),
        ({"gateways": [gateway(overload_share=0.5)], **BUSY_SWARM}, "gateway", "shed load"),
        ({"gateways": [gateway()], **BUSY_SWARM}, "swarm", "The swarm gave way"),
        ({"time_scale": 0.1, "tick__cpu_ms": summary(17)}, "world", "17.0 ms"),
        ({"time_scale": 0.1, **BUSY_GATEWAY}, "gateway", "16.0 ms"),
        ({"time_scale": 0.1, "tick__skipped": 9}, "host", "lower --time-scale"),
        ({"clients__dropped": 1}, None, "1 clients were dropped"),
    ],
)
def test_it_says_what_gave_way(figures, gave_way, words, capsys):
    found = Search(CLIENTS, 10, 120, 0.1, trials=[assess(1, healthy(**figures), [])] * 2)
    print_capacity(found, "clients", "a clean link")
    assert (found.result()["fails_at"], found.result()["gave_way"]) == (1, gave_way)
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--vary=clients", "--clients=5"], "--start"),
        (["--vary=loss", "--netem=loss 5%"], "leave it out"),
        (["--vary=loss", "--clients=0"], "at least one client"),
        (["--vary=loss", "--max=200%"], "not a share"),
        (["--vary=monsters", "--start=9k", "--max=5k"], "is outside the range"),
    ],
)
def test_bad_usage(flags, words):
    result = CliRunner().invoke(hordegrid, ["capacity", *flags])
    assert (result.exit_code, words in result.stderr) == (2, True), result.output


def test_capacity_finds_the_limit_of_a_real_server(tmp_path, monkeypatch):
    def assess_ignoring_stalls(value, report, *args, **kwargs):
        """A busy machine may skip ticks at any load. That rule has its own test above."""
        return assess(value, report | {"tick": report["tick"] | {"skipped": 0}}, *args, **kwargs)

    monkeypatch.setattr(capacity_runner, "assess", assess_ignoring_stalls)
    flags = ("--vary=monsters", "--clients=0", "--start=100", "--max=200", "--duration=0.2s")
    flags += ("--threshold=monsters<150", f"--json={tmp_path / 'c'}")
    result = CliRunner().invoke(hordegrid, ["capacity", *flags], catch_exceptions=False)
    found = json.loads((tmp_path / "c").read_text())
    assert (result.exit_code, found["most"], found["fails_at"]) == (0, 100, 200), result.output
    assert [trial["value"] for trial in found["trials"]] == [100, 200, 100, 200]
    assert "Capacity: 100 monsters" in result.stdout
    assert (found["link"], "the view is whole" in found["unjudged"]) == ("a clean link", True)
    assert "Link: a clean link." in result.stdout
    assert "Service levels unjudged at 100 monsters: " in result.stdout
    assert "Limited at 200 monsters: monsters<150" in result.stdout


def test_ctrl_c_gives_the_result_so_far():
    with started("capacity", "--vary=clients", "--start=1", "--monsters=100") as process:
        children = wait_for(process, "starting")
        process.send_signal(signal.SIGINT)
        out, errors = process.communicate(timeout=30)
    assert (process.returncode, "No answer: interrupted" in out) == (0, True), errors
    assert_gone(children)
