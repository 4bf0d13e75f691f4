"""Whatever the network does, a client converges on the server's world or is told why not."""

import gc
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.simulation import trial
from tests.simulation.planted_bugs import BUGS
from tests.simulation.schedule import FAULTS, draw_schedule
from tests.simulation.simulated_client import SimulatedClient
from tests.simulation.trial import SeedFailedError, run_seed
from tests.simulation.truth import DIED, Truth

SEEDS = 150
WORLDS = ("at_60_hz", "attacks", "map", "fields")
CONSEQUENCES = (
    "overload",
    "splits",
    "merges",
    "packets_resent",
    "packets_given_up",
    "evictions",
    "timed_out",
    "told",
    "new_server",
    "messages",
    "records_compared",
    "entities_compared",
    "hits_compared",
    "deaths_compared",
)


def first_failure():
    with pytest.raises(SeedFailedError) as failure:
        list(map(run_seed, range(100)))
    return str(failure.value)


def run_plain(seed, *rates):
    """Run a seed's faults in the plainest world, at these rates of ticks and broadcasts."""
    plain = {"has_attacks": False, "has_map": False, "has_fields": False, "tolerance_m": 0.25}
    return run_seed(seed, schedule=replace(draw_schedule(seed, {rates: 1}), **plain))


def send_states_by_tick(monkeypatch, seed, *rates):
    """Run a seed, and return the sender's per-client records, indexed [tick, slot]."""
    history, step = [], trial.Trial._step

    def step_and_record(self):
        step(self)
        history.append(self.rig.send_states.copy())

    monkeypatch.setattr(trial.Trial, "_step", step_and_record)
    run_plain(seed, *rates)
    return np.stack(history)


def test_every_seed_passes_and_together_they_cover_every_fault():
    seeds_with = Counter()
    for seed in range(SEEDS):
        seeds_with.update(list(+run_seed(seed).coverage))
        if seed % 20 == 0:
            gc.collect()  # A trial's large pools are in cycles.
    assert [name for name in (*WORLDS, *FAULTS, *CONSEQUENCES) if seeds_with[name] < 10] == []


@pytest.mark.parametrize("seed", [162, 378])
def test_a_small_budget_is_not_spent_on_resending_a_whole_outage(seed):
    assert run_plain(seed, 10, 10).coverage["packets_given_up"]


@pytest.mark.parametrize("seed", [162])
def test_entities_that_migrated_while_a_view_was_cut_short_do_not_stay(monkeypatch, seed):
    run_seed(seed)
    monkeypatch.setattr(SimulatedClient, "migrations_while_cut", lambda self: set())
    with pytest.raises(SeedFailedError, match="lacks 0 records"):
        run_seed(seed)


def test_events_are_due_only_for_what_a_growing_view_already_covered(monkeypatch):
    """Told of no death, a client passes only if its view was cut to nothing just before."""
    check, verdicts = Truth.check_recent_events, []

    def check_without_deaths(truth, client):
        if (compared := check(truth, client))["deaths_compared"]:
            events, version = client.events(), int(client.state["version"])
            is_told = (events["code"] != DIED) | (events["version"] < version)
            with monkeypatch.context() as patch:
                patch.setattr(client, "events", lambda: events[is_told])
                with pytest.raises(AssertionError, match="was not told of a death"):
                    check(truth, client)
                patch.setitem(client.connection.cut_views, version - 1, (np.zeros(2), 0))
                verdicts.append(check(truth, client)["deaths_compared"])
        return compared

    monkeypatch.setattr(Truth, "check_recent_events", check_without_deaths)
    for seed in range(10):
        run_seed(seed)
    assert set(verdicts) == {0}


def test_a_round_trip_that_hovers_at_the_limit_does_not_cut_the_budget_repeatedly(monkeypatch):
    is_draining = send_states_by_tick(monkeypatch, 328, 20, 10)["congestion"]["is_draining"]
    cuts_by_slot = (is_draining[1:] & ~is_draining[:-1]).sum(axis=0)
    assert cuts_by_slot.max() > 0, "this seed no longer causes congestion"
    assert cuts_by_slot.max() <= 2


def test_a_first_round_trip_that_spans_a_stall_does_not_delay_retransmission(monkeypatch):
    states = send_states_by_tick(monkeypatch, 1209, 20, 20)
    after_first_sample = states[states["rtt_samples"] == 1]
    # Congestion control keeps the raw sample. Retransmission timers use `rtt_s`.
    first_samples_s = after_first_sample["congestion"]["base_rtt_s"]
    assert first_samples_s.max() > 1.5, "this seed no longer stalls during a first round trip"
    assert after_first_sample["rtt_s"].max() < 0.6


def test_a_seed_replays_identically_in_another_process():
    log = []
    fingerprint = run_seed(1, log.append).fingerprint
    replay = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "1"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "random"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "\n".join([*log, f"Seed 1 passed, with the fingerprint {fingerprint}."]) in replay.stdout
    assert run_seed(2).fingerprint != fingerprint


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(monkeypatch, name):
    BUGS[name].plant(monkeypatch)
    assert re.search(BUGS[name].symptom, first_failure())


def test_a_failure_says_how_to_replay_it(monkeypatch):
    BUGS["send: no repair"].plant(monkeypatch)
    failure = first_failure()
    seed = int(failure.split()[-1])
    assert failure.endswith(f"python -m tests.simulation {seed}")
    with pytest.raises(SeedFailedError) as again:
        run_seed(seed)
    assert str(again.value) == failure


def test_it_fails_if_replicas_are_given_too_little_time(monkeypatch):
    monkeypatch.setattr(trial, "CONVERGE_S", 0.6)
    assert "records" in first_failure()
