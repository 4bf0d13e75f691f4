import numpy as np
import pytest

from hordegrid.spatial.jit import kernel, sorting


@kernel
def sort(items, scratch):
    sorting.sort_by_key(items, scratch)


@pytest.mark.parametrize("count", [0, 1, 2, 48, 49, 5000])
@pytest.mark.parametrize("key_bits", [2, 12, 24])
def test_it_sorts_as_numpy_does(count, key_bits):
    keys = np.random.default_rng(count).integers(0, 2**key_bits, count)
    items = keys << sorting.KEY_SHIFT | np.arange(count)
    expected = np.sort(items)
    sort(items, np.full(sorting.scratch_length(count), 7))
    assert (items == expected).all()
