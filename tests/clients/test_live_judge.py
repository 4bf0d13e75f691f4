"""The live judge passes the Python client, and fails one that has a bug."""

import sys

import numpy as np
import pytest

from tests.clients.live_judge import Program, judge_live, live_server
from tests.clients.live_scoring import Findings, Scorer, WorldSample
from tests.rig import LOSSY
from tests.test_layout import ROOT

PYTHON_CLIENT = [sys.executable, "-m", "tests.clients.python_program"]


class Faulty:
    """A real client, which forgets every hundredth entity, and never forgets any other."""

    def __init__(self, client):
        self.send, self._client, self._kept = client.send, client, {}

    def sample(self):
        held = self._client.sample()
        rows = dict(zip(held["id"], zip(held["x"], held["y"], strict=True), strict=True))
        self._kept |= {entity: xy for entity, xy in rows.items() if entity % 100}
        x, y = np.reshape(list(self._kept.values()), (-1, 2)).T
        return held | {"id": list(self._kept), "x": x, "y": y}


@pytest.fixture(scope="module")
def server():
    with live_server() as running:
        yield running


def test_the_python_client_passes_on_a_lossy_link(server):
    with Program(PYTHON_CLIENT, cwd=ROOT) as client:
        findings = judge_live(client, server, LOSSY, observations=5000)
    assert findings.problems == []
    assert np.median(findings.rtts_ms) > 80


def test_a_client_that_loses_and_keeps_entities_fails(server):
    with Program(PYTHON_CLIENT, cwd=ROOT) as client:
        findings = judge_live(Faulty(client), server, observations=10_000)
    assert findings.ghosts > 0 < findings.missing
    assert "ghosts" in findings.problems[0]


def test_a_program_that_ends_is_reported(server):
    failing = pytest.raises(AssertionError, match="ended, with status 3")
    with Program([sys.executable, "-c", "exit(3)"]) as client, failing:
        judge_live(client, server)


def scored(true_x_at, held_at, granted=30, **wrong):
    """Entity 0 stands in the view, and entity 1 is at `true_x_at(seconds)`, or dead at None."""
    findings = Findings(1)
    scorer = Scorer(findings, 60, 32)
    for tick in range(0, 241, 10):
        places = {0: 5, 1: true_x_at(tick / 60)}
        ids = np.array([entity for entity, x in places.items() if x is not None])
        xy = np.array([(places[entity], 0) for entity in ids], float)
        held = [0, 1] if held_at(tick / 60) else [0]
        sample = {"id": held, "x": [places[n] or 0 for n in held], "y": [0] * len(held)}
        sample |= {"tick": tick, "checksum_failures": 0}
        sample |= {name: change(sample[name]) for name, change in wrong.items()}
        scorer.add(WorldSample(tick, ids, xy, np.zeros(2), 30, granted, 0), sample)
    return findings


@pytest.mark.parametrize(
    ("true_x_at", "held_at", "counts"),
    [
        (lambda s: 10 if s < 2 else None, lambda s: s < 2.9, (0, 0)),
        (lambda s: 10 if s < 2 else None, lambda s: s < 3.1, (1, 0)),
        (lambda s: 10 if s < 2 else 63, lambda s: True, (0, 0)),
        (lambda s: 64.2, lambda s: True, (0, 0)),  # It may cross the edge between two samples.
        (lambda s: 10 if s < 2 else 65, lambda s: s < 3.3, (2, 0)),
        (lambda s: 40 if s < 2 else 29, lambda s: s > 2.9, (0, 0)),
        (lambda s: 40 if s < 2 else 29, lambda s: s > 3.1, (0, 1)),
        (lambda s: 31, lambda s: False, (0, 0)),
    ],
)
def test_ghosts_and_missing_count_from_a_second_on(true_x_at, held_at, counts):
    findings = scored(true_x_at, held_at)
    assert (findings.ghosts, findings.missing) == counts
    assert bool(findings.problems) == any(counts)


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ({"granted": 20}, "of the view"),
        ({"checksum_failures": lambda count: 1}, "checksum"),
        ({"x": lambda x: np.add(x, 0.6)}, "position error"),
        ({"tick": lambda tick: tick - 30}, "clock"),
    ],
)
def test_each_other_fault_is_a_problem(fault, problem):
    (found,) = scored(lambda s: 10, lambda s: True, **fault).problems
    assert problem in found
