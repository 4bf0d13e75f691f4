"""Whatever happens to gateways and their links, clients converge or are told why not."""

import gc
import re
from collections import Counter

import pytest

from hordegrid.netcode.session.message_log import MessageLog
from hordegrid.server.gateway.service import Service
from hordegrid.server.net.admission import Admission
from tests.simulation.planted_bugs import Bug
from tests.simulation.schedule import FIRST_GATEWAY_SEED, GATEWAY_FAULTS
from tests.simulation.trial import SeedFailedError, run_seed

SEEDS = range(FIRST_GATEWAY_SEED, FIRST_GATEWAY_SEED + 18)
COVERED = (*GATEWAY_FAULTS, "failovers", "resyncs", "packets_read")


def _forget_player(real, self, session, released, *rest):
    if released.player_id is not None:
        released.player_id += 1
    real(self, session, released, *rest)


BUGS = {
    "a failover resends nothing": Bug(MessageLog, "keep", lambda *_: None, "came as|were lost"),
    "a failover changes the player": Bug(Admission, "fail_over", _forget_player, "another player"),
    "inputs are not relayed": Bug(Service, "take_inputs", lambda *_: b"", "inputs lag"),
}


def test_every_seed_passes_and_together_they_cover_every_fault():
    seeds_with = Counter()
    for seed in SEEDS:
        seeds_with.update(list(+run_seed(seed).coverage))
    gc.collect()  # A trial's large pools are in cycles.
    assert [name for name in COVERED if seeds_with[name] < 2] == []


@pytest.mark.parametrize("seed", [3004285, 3004522, 3005149, 3006017])
def test_a_seed_that_once_failed_passes(seed):
    assert run_seed(seed).coverage["records_compared"]


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(monkeypatch, name):
    BUGS[name].plant(monkeypatch)
    with pytest.raises(SeedFailedError) as failure:
        list(map(run_seed, SEEDS))
    assert re.search(BUGS[name].symptom, str(failure.value))
