import numpy as np
import pytest

from hordegrid.netcode.replication.wire.fields import STANDARD_FIELDS
from hordegrid.server.state.entities import new_entities
from hordegrid.server.state.index.stale import StaleIndex
from hordegrid.spatial.grid.cursor import within_radius
from hordegrid.spatial.jit import kernel
from hordegrid.spatial.jit.threads import ThreadPool

SIZE_M, ROWS = 600, 40_000


@kernel
def list_within(index, x, y, radius, ids):
    count = 0
    for at in within_radius(index, x, y, radius):
        ids[count] = index.ids[at]
        count += 1
    return count


def within(index, *circle):
    ids = np.zeros(ROWS, np.int64)
    return ids[: list_within(index, *map(int, circle), ids)].tolist()


def early_and_late(random, rows, *, is_in_order):
    entities = new_entities(ROWS, STANDARD_FIELDS, 1)
    x, y = random.normal(SIZE_M / 2, SIZE_M / 4, (2, ROWS)).clip(0, SIZE_M - 0.01) * 1024
    order = np.lexsort((x, y // (40 << 10))) if is_in_order else slice(None)
    entities.x[:], entities.y[:] = x[order], y[order]
    entities.id[:] = np.where(random.random(ROWS) < 0.9, np.arange(ROWS), -1)
    indexes = [StaleIndex(SIZE_M, SIZE_M, 1, ThreadPool()) for _ in range(2)]
    for index, lazily in zip(indexes, (False, True), strict=True):
        index.rebuild(entities, rows, 7, lazily=lazily)
    entities.x[:] += 3000
    return entities, *indexes


@pytest.mark.parametrize("rows", [0, 50, ROWS])
def test_a_lazy_index_still_shows_the_world_as_it_was(rows):
    entities, early, late = early_and_late(np.random.default_rng(1), rows, is_in_order=False)
    for name in ("x", "y", "ids"):
        count = np.count_nonzero(entities.id[:rows] >= 0)
        assert (getattr(late.index, name) == getattr(early.index, name))[:count].all()


@pytest.mark.parametrize("is_in_order", [True, False])
def test_the_rows_around_a_few_entities_answer_as_all_do_and_in_the_same_order(is_in_order):
    random = np.random.default_rng(2)
    entities, early, late = early_and_late(random, ROWS - 5, is_in_order=is_in_order)
    picks = 0
    for count in [1, 2] * 30 + [200]:
        picks += not late.is_sorted
        late.is_sorted = False
        ids, radius = random.choice(entities.id, count), int(random.integers(20 << 10))
        index = late.index_around(entities, ids, radius)
        for row in ids[ids >= 0]:
            circle = entities.x[row], entities.y[row], radius
            assert within(index, *circle) == within(early.index, *circle)
    assert late.is_sorted
    assert picks > 30


def test_the_order_is_the_same_where_most_blocks_are_empty():
    entities = new_entities(ROWS, STANDARD_FIELDS, 1)
    entities.id[:] = np.arange(ROWS)
    entities.x[:], entities.y[:] = np.random.default_rng(3).integers(
        400 << 10, 600 << 10, (2, ROWS)
    )
    entities.x[:2] = entities.y[:2] = 66 << 10, 62 << 10
    late = StaleIndex(SIZE_M, SIZE_M, 1, ThreadPool())
    late.rebuild(entities, ROWS, 0, lazily=True)
    circle = 66 << 10, 66 << 10, 8 << 10
    assert within(late.index_around(entities, np.array([0]), 8 << 10), *circle) == [1, 0]
    assert within(late.index, *circle) == [1, 0]


def test_asking_around_the_dead_sorts_nothing():
    entities, _, late = early_and_late(np.random.default_rng(4), ROWS, is_in_order=True)
    late.index_around(entities, np.flatnonzero(entities.id < 0)[:3], 8 << 10)
    assert not late.is_sorted
