"""The audit's arithmetic, against a direct reading of the definitions."""

import numpy as np
import pytest

from hordegrid.client_sim.audit.scoring import EntityScorer, Findings, UpdateAgeScorer
from hordegrid.netcode.common.distribution import Distribution
from hordegrid.netcode.replication.receive.replica import EVENT, HIT, UPDATED
from hordegrid.netcode.session.audit_format import DUE, SEEN, Sample


@pytest.mark.parametrize("seed", range(5))
def test_ghosts_and_missing_follow_their_definitions(seed):
    random = np.random.default_rng(seed)
    ids = random.choice(2**53, 300, replace=False)
    scorer, findings = EntityScorer(tick_rate=60), Findings()
    in_cells, is_near, is_held = np.ones((3, len(ids)), bool)
    history, ghosts, missing, observations = [], 0, 0, 0
    for tick in range(0, 500, 10):
        in_view = in_cells & is_near
        history.append((in_cells, in_view))
        if tick >= 60:
            cells, views = np.array(history[-7:]).transpose(1, 0, 2)
            ghosts += (is_held & ~cells.any(0)).sum()
            missing += (~is_held & views.all(0)).sum()
            observations += (in_view | is_held & ~cells.any(0)).sum()
        seen = np.array([(entity, 3072, 4096) for entity in ids[in_view]], SEEN)
        sample = Sample(1, tick, 0.0, seen, ids[in_cells], ids[:0], np.zeros(0, DUE))
        zeros = np.zeros(is_held.sum())
        scorer.score(sample, {"id": ids[is_held], "x": zeros, "y": zeros}, findings)
        in_cells, is_near, is_held = (
            now ^ (random.random(len(ids)) < 0.1) for now in (in_cells, is_near, is_held)
        )

    assert (findings.ghosts, findings.missing, findings.observations) == (
        ghosts,
        missing,
        observations,
    )
    assert min(ghosts, missing) > 100
    assert findings.position_error_m.summary()["p50"] == pytest.approx(5, abs=0.005)


def updates(*events):
    return np.array([(*event, -1, UPDATED, 0, 0) for event in events], EVENT)


def test_an_update_is_aged_until_it_or_a_newer_one_is_applied_or_the_audit_ends():
    scorer, findings, ages_ms = UpdateAgeScorer(), Findings(), []
    findings.update_age_ms.record_all = ages_ms.extend
    scorer.match_events(updates((1, 10, 5.1)), 9, findings)  # applied before it is listed
    due = [(1, 10, 1.0), (2, 10, 1.0), (2, 11, 1.05), (3, 10, 1.0)]
    scorer.add_due(np.array(due, DUE), clock_offset_s=4)
    events = updates((3, 9, 5.1), (2, 12, 5.3), (2, 10, 5.4), (3, 12, 5.5))
    events["code"][-1] = HIT  # a hit does not update its position
    scorer.match_events(events, 12, findings)
    assert not scorer.is_drained
    scorer.close(8.0, findings)
    assert ages_ms == pytest.approx([100, 300, 250, 3000])


def test_distributions_merge_and_agree_with_numpy():
    values = np.random.default_rng(1).lognormal(2, 2, 30_000)
    one_by_one, at_once, merged = Distribution(), Distribution(), Distribution()
    for value in values[:5000]:
        one_by_one.record(value)
    at_once.record_all(values[5000:])
    for part in (one_by_one, at_once, Distribution()):
        merged.merge(part.encode())
    expected = np.sort(values)[np.array([15_000, 28_500, 29_700, 29_970, 30_000]) - 1]
    summary = merged.summary()
    assert summary.pop("mean") == pytest.approx(values.mean(), rel=0.0001)
    assert list(summary.values()) == pytest.approx([30_000, *expected], rel=0.003)
    assert Distribution().summary() == dict.fromkeys(merged.summary()) | {"count": 0}
