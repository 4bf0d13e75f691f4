import numpy as np
import pytest
from scipy import ndimage

from hordegrid.spatial.jit import kernel
from hordegrid.spatial.paths.edits import new_terrain, paste
from hordegrid.spatial.paths.sight import in_sight, in_sight_units
from hordegrid.spatial.paths.terrain import is_blocked, same_component
from tests.spatial.paths import reference
from tests.spatial.paths.reference import drawn, random_map, random_patch, random_tile, touched


@kernel
def ask(terrain, x0, y0, x1, y1):
    return (
        is_blocked(terrain, x0, y0),
        same_component(terrain, x0, y0, x1, y1),
        in_sight(terrain, x0, y0, x1, y1),
    )


@kernel
def sees(terrain, size, x0, y0, x1, y1):
    return in_sight_units(terrain, size, x0, y0, x1, y1)


def check_components(terrain, blocked):
    ours, (theirs, count) = terrain.components[terrain.regions], ndimage.label(~blocked)
    assert ((ours == 0) == blocked).all()
    pairs = set(zip(ours[~blocked].tolist(), theirs[~blocked].tolist(), strict=True))
    assert len(pairs) == len(np.unique(ours[~blocked])) == count


@pytest.mark.parametrize("seed", range(20))
def test_an_edited_terrain_equals_one_built_afresh(seed):
    random = np.random.default_rng(seed)
    blocked = random_map(random, 150)
    terrain = new_terrain(blocked)
    for _ in range(15):
        x, y, mask = random_patch(random, blocked)
        under = blocked[y : y + mask.shape[0], x : x + mask.shape[1]]
        assert paste(terrain, x, y, mask) == (under != mask).any()
        under[:] = mask
        check_components(terrain, blocked)
    fresh = new_terrain(blocked)
    for name in ("blocked", "moves", "stops", "regions"):
        assert (getattr(terrain, name) == getattr(fresh, name)).all()


def test_components_follow_single_tiles_round_a_sector_corner():
    random = np.random.default_rng(3)
    blocked = np.ones((40, 40), bool)
    terrain = new_terrain(blocked)
    for x, y, wall in random.integers([29, 29, 0], [35, 35, 5], (3000, 3)).tolist():
        blocked[y, x] = wall < 2
        paste(terrain, x, y, np.array([[wall < 2]]))
        check_components(terrain, blocked)


def test_a_chequerboard_has_the_most_regions_and_a_comb_the_most_links():
    y, x = np.indices((96, 96))
    for blocked in ((x + y) % 2 == 1, (x + y + x // 32 + y // 32) % 2 == 1, y % 2 == 1):
        check_components(new_terrain(blocked), blocked)


def test_a_paste_is_clipped_and_marks_only_its_own_sectors():
    terrain = new_terrain(np.zeros((64, 64), bool))
    paste(terrain, 62, -1, np.ones((3, 3), bool))
    assert np.argwhere(terrain.blocked).tolist() == [[0, 62], [0, 63], [1, 62], [1, 63]]
    assert terrain.sectors["version"].tolist() == [1, 2, 1, 1]


@pytest.mark.parametrize("outside", [(-1, 0), (0, -1), (2, 0), (0, 2), (2**40, 0)])
def test_off_the_map_is_a_wall(outside):
    terrain = new_terrain(drawn("..", ".."))
    assert ask(terrain, *outside, 0, 0) == (True, False, False)
    assert ask(terrain, 0, 0, *outside) == (False, False, False)


def test_sight_between_centres_is_exact():
    random = np.random.default_rng(1)
    blocked = random.random((14, 17)) < 0.1
    terrain, answers = new_terrain(blocked), []
    for _ in range(2000):
        one, other = random_tile(random, blocked), random_tile(random, blocked)
        answers.append(ask(terrain, *one, *other)[2])
        assert answers[-1] == reference.in_sight(blocked, one, other)
    assert 0.2 < np.mean(answers) < 0.8


@pytest.mark.parametrize("size", [1, 2, 3, 2048, 2**27])
def test_sight_between_positions_is_exact(size):
    """Small tiles put many ends on edges and corners, and huge ones would show an overflow."""
    random = np.random.default_rng(size)
    blocked = random.random((8, 8)) < 0.15
    terrain = new_terrain(blocked)
    for x0, y0, x1, y1 in random.integers(8 * size, size=(2000, 4)).tolist():
        expected = not any(blocked[y, x] for x, y in touched((x0, y0), (x1, y1), size))
        assert sees(terrain, size, x0, y0, x1, y1) == expected
