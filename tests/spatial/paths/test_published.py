"""Moving AI's benchmarks, whose shortest lengths are known."""

from pathlib import Path

import numpy as np
import pytest

from hordegrid.spatial.maps import Patch, load_map, load_scen
from hordegrid.spatial.paths import Pathfinder

FOLDER = Path(__file__).parents[4] / "shared" / "maps" / "movingai"
NAMES = (
    "16room_000",
    "AR0011SR",
    "Berlin_0_1024",
    "Berlin_0_256",
    "arena",
    "brc202d",
    "den520d",
    "maze512-4-0",
    "random512-10-0",
)
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason=f"the public maps are not in {FOLDER}")


def lengths(finder, queries, rows, algorithm):
    paths = finder.find_batch(queries.starts[rows], queries.goals[rows], algorithm, threads=1)
    return np.array([path.length if path else -1 for path in paths])


@pytest.mark.parametrize("name", NAMES)
def test_a_sample_has_the_published_lengths(name):
    finder = Pathfinder(load_map(FOLDER / f"{name}.map"))
    (queries,) = load_scen(FOLDER / f"{name}.map.scen").steps
    rows = np.random.default_rng(1).choice(np.flatnonzero(queries.lengths > 0), 150, replace=False)
    published = queries.lengths[rows]
    assert lengths(finder, queries, rows, "jps") == pytest.approx(published, abs=0.006)
    assert lengths(finder, queries, rows[:20], "astar") == pytest.approx(published[:20], abs=0.006)
    shares = lengths(finder, queries, rows, "hierarchical") / published
    assert shares.min() > 0
    assert shares.mean() < 1.05


def test_the_changing_map_has_the_published_lengths():
    scen = load_scen(FOLDER / "dao_arena2.scen")
    finder = Pathfinder(np.zeros((scen.height, scen.width), bool))
    for step in scen.steps:
        if isinstance(step, Patch):
            finder.set_blocked(*step)
            continue
        for algorithm, rows in (("jps", slice(None)), ("astar", slice(None, None, 5))):
            found = lengths(finder, step, rows, algorithm)
            assert found == pytest.approx(step.lengths[rows], abs=1e-6)
        assert (
            (lengths(finder, step, slice(None), "hierarchical") < 0) == (step.lengths < 0)
        ).all()
