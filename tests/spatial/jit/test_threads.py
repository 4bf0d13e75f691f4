import threading

import numpy as np
import pytest

from hordegrid.spatial.jit import kernel, threads
from hordegrid.spatial.jit.intrinsics import copy_memory
from hordegrid.spatial.jit.threads import Part, ThreadPool, acquire_gil, release_gil


@pytest.mark.parametrize("count", [1, 2, 3, 64])
@pytest.mark.parametrize("rows", [0, 1, 131_071, 131_072, 1_000_001, 5_000_000])
def test_the_parts_are_aligned_and_cover_every_row_once(count, rows):
    parts = ThreadPool(count).parts_of(rows)
    assert [part.first for part in parts] == [0, *(part.end for part in parts[:-1])]
    assert parts[-1].end == rows
    assert not any(part.first % threads.PART_ALIGNMENT for part in parts)
    assert len(parts) == max(1, min(count, rows // threads.MIN_PART_ROWS))


@kernel
def meet(arrived, seen, part):
    """Spin until the other part has started too, which it cannot while this one has the GIL."""
    state = release_gil(part)
    arrived[part.first] = 1
    for _ in range(10**9):
        copy_memory(seen[part.first], arrived)
        if seen[part.first, 1 - part.first]:
            break
    acquire_gil(state)
    return seen[part.first, 1 - part.first]


def test_the_parts_run_at_the_same_time():
    arrays, parts = (
        (np.zeros(2, np.int64), np.zeros((2, 2), np.int64)),
        [Part(0, 1, True), Part(1, 2, True)],
    )
    meet(np.ones(2, np.int64), arrays[1].copy(), parts[0])
    assert ThreadPool(2).run(meet, parts, *arrays) == [1, 1]


def test_an_error_is_raised_only_once_every_part_has_ended():
    failed, ended = threading.Event(), []

    def work(part):
        if part.first == 0:
            failed.set()
            raise KeyError(part)
        failed.wait()
        ended.append(sum(range(10**6)))

    with pytest.raises(KeyError):
        ThreadPool(2).run(work, [Part(0, 1, True), Part(1, 2, True)])
    assert ended


@pytest.mark.parametrize("count", [0, 65, 1.5, "2"])
def test_a_bad_count_is_refused(count):
    with pytest.raises(ValueError, match="threads must be from 1 to 64"):
        ThreadPool(count)
