"""In random games on random networks, no packet tells a client what it may not know."""

import gc
import re
from collections import Counter

import pytest

from tests.simulation.planted_bugs import LEAKS
from tests.simulation.schedule import FIRST_SECRET_SEED
from tests.simulation.trial import SeedFailedError, run_seed

SEEDS = range(FIRST_SECRET_SEED, FIRST_SECRET_SEED + 16)
COVERED = ("public", "team", "private", "vanished", "team_events", "events_compared", "map")


def test_every_seed_passes_and_together_they_use_every_route():
    seeds_with = Counter()
    for seed in SEEDS:
        seeds_with.update(list(+run_seed(seed).coverage))
    gc.collect()  # A trial's large pools are in cycles.
    assert [name for name in COVERED if seeds_with[name] < 3] == []


@pytest.mark.parametrize("name", LEAKS)
def test_a_planted_leak_is_caught(monkeypatch, name):
    LEAKS[name].plant(monkeypatch)
    with pytest.raises(SeedFailedError) as failure:
        list(map(run_seed, SEEDS))
    assert re.search(LEAKS[name].symptom, str(failure.value))


def test_a_view_may_be_waiting_for_terrain_when_it_is_checked():
    assert run_seed(1_000_567).coverage["entities_compared"]


def test_a_dead_leader_may_time_out_just_after_a_frame_that_shows_its_pet():
    assert run_seed(1_000_802).coverage["private"]


def test_hits_are_not_due_in_the_broadcast_of_a_respawn():
    assert run_seed(1_000_550).coverage["entities_compared"]


def test_an_entity_whose_record_never_follows_its_migration_goes_when_its_wait_ends():
    assert run_seed(1_000_925).coverage["entities_compared"]
