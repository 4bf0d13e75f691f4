import numpy as np

from hordegrid.server.state.stale_index import StaleIndex


def test_a_lazy_index_still_shows_the_world_as_it_was():
    random, early, late = np.random.default_rng(1), StaleIndex(99, 99, 1), StaleIndex(99, 99, 1)
    for rows in (50, 50, 80, 0):
        x, y = random.integers(0, 99 << 10, (2, rows), np.int32)
        early.rebuild((x, y, np.arange(rows)), 7, lazily=False)
        late.rebuild((x, y, np.arange(rows)), 7, lazily=True)
        x[:] = y[:] = 0
        for name in ("x", "y", "ids"):
            assert (getattr(late.index, name) == getattr(early.index, name))[:rows].all()
