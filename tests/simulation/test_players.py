"""Whatever happens to its address, its process or the database, a player loses nothing."""

import gc
import re
from collections import Counter

import pytest

from tests.simulation.planted_bugs import PLAYER_BUGS
from tests.simulation.schedule import FIRST_SAVED_SEED, PLAYER_FAULTS
from tests.simulation.trial import SeedFailedError, run_seed

SEEDS = range(FIRST_SAVED_SEED, FIRST_SAVED_SEED + 50)
COVERED = (*PLAYER_FAULTS, "resumes", "takeovers", "characters_loaded")


def test_every_seed_passes_and_together_they_cover_every_fault():
    seeds_with = Counter()
    for seed in SEEDS:
        seeds_with.update(list(+run_seed(seed).coverage))
    gc.collect()  # A trial's large pools are in cycles.
    assert [name for name in COVERED if seeds_with[name] < 3] == []


@pytest.mark.parametrize("name", PLAYER_BUGS)
def test_a_planted_bug_is_caught(monkeypatch, name):
    PLAYER_BUGS[name].plant(monkeypatch)
    with pytest.raises(SeedFailedError) as failure:
        list(map(run_seed, SEEDS))
    assert re.search(PLAYER_BUGS[name].symptom, str(failure.value))
