import numpy as np
import pytest
from scipy.spatial import cKDTree

from tests.server.worlds import CENTRE, cast, distances, target_of, value, world_with

CAST = {"shape": "circle", "range": 8, "damage": 25, "cooldown": 4}


@pytest.mark.parametrize("shape", ["circle", "cone", "melee"])
@pytest.mark.parametrize("seed", range(4))
def test_an_attack_hits_what_brute_force_says(shape, seed):
    random = np.random.default_rng(seed)
    angle, turn = random.uniform(20, 300), random.integers(256) / 256 * 2 * np.pi
    world = world_with("wander", {"blow": CAST | {"shape": shape, "angle": angle}})
    ids, player = cast(world, *random.uniform(-12, 12, (600, 2)))
    world.step(seed + 3)
    player.attack("blow", aim=(np.cos(turn), np.sin(turn)))
    world.step()

    offsets = (world.positions(ids) - CENTRE) @ (1, 1j)
    is_hit = abs(offsets) <= 8
    if shape != "circle":
        is_hit &= abs(np.angle(offsets / np.exp(1j * turn), deg=True)) <= angle / 2
    if shape == "melee":
        is_hit &= abs(offsets) == abs(offsets[is_hit]).min()
    assert sorted(world.hits["id"]) == ids[is_hit].tolist() != []
    assert (value(world, "health", ids) == np.where(is_hit, 75, 100)).all()
    assert set(world.hits["attacker"]) == {player.id}


def test_knockback_moves_a_metre_in_a_fifth_of_a_second_and_then_lets_go():
    world = world_with("stand", {"cast": CAST | {"push": 1, "push_time": "0.2s"}})
    ids, player = cast(world, (3, 0), (0, -5), (3, 4), (0, 0), (20, 0))
    world.step(6)
    before = distances(world, ids)
    player.attack("cast")
    world.step(7)
    assert distances(world, ids) - before == pytest.approx([0.5] * 4 + [0], abs=0.03)
    world.step(60)
    assert distances(world, ids) - before == pytest.approx([1] * 4 + [0], abs=0.03)


def test_a_killed_monster_is_replaced_at_its_home_on_the_next_tick():
    world = world_with("wander", {"cast": CAST | {"damage": 100}})
    (victim,), player = cast(world, (2, 0))
    world.step(30)
    player.attack("cast")
    world.step()
    assert (world.deaths["id"].tolist(), world.deaths["killer"].tolist()) == ([victim], [player.id])
    assert world.monsters == 0
    world.step()
    (respawned,) = world.columns["id"][world.columns["kind"] == 0]
    assert (
        respawned != victim,
        value(world, "health", respawned),
        distances(world, respawned),
    ) == (True, 100, 2)


def test_monsters_deal_one_a_second_and_the_dead_player_returns_after_three():
    world = world_with()
    _, player = cast(world, (1.2, 0), (-1.2, 0), (0, 1.2))
    world.step(60)
    health = value(world, "health", player.id)
    world.step(600)
    assert health - value(world, "health", player.id) == 30

    world.damage(player.id, 1000)
    world.step()
    assert world.deaths["id"].tolist() == [player.id]
    world.step(179)
    assert not player.is_alive
    world.step()
    assert value(world, "health", player.id) == 300


def test_threat_picks_the_target_and_small_leads_do_not_change_it():
    world = world_with("stand", health=1000)
    (monster,), near, far = cast(world, (1, 0), players=[(0, 0), (6, 0)])
    world.step(30)
    targets = [target_of(world, monster)]
    for attacker, damage in ((far, 100), (near, 105), (near, 20)):
        world.damage(monster, damage, attacker.id)
        world.step(6)
        targets.append(target_of(world, monster))
    world.remove_player(near)
    world.step(8)
    assert [*targets, target_of(world, monster)] == [near.id, far.id, far.id, near.id, far.id]


@pytest.mark.parametrize("spacing", [0.7, 0])
def test_a_horde_surrounds_a_player_instead_of_collapsing(spacing):
    world = world_with(population={"spacing": spacing}, damage=0)
    ids, _ = cast(world, *np.random.default_rng(1).normal((5, 0), 0.5, (150, 2)))
    world.step(900)
    points = world.positions(ids)
    gaps = cKDTree(points).query(points, 2)[0][:, 1]
    sectors = np.histogram(np.angle((points - CENTRE) @ (1, 1j)), 8, (-np.pi, np.pi))[0]
    assert (np.percentile(gaps, 10) > 0.55) == (sectors.min() > 0) == bool(spacing)
    assert np.median(distances(world, ids)) < 6


def test_monsters_on_one_spot_come_apart():
    world = world_with(damage=0)
    ids, _ = cast(world, *[(4, 0)] * 20)
    world.teleport(ids, CENTRE)
    world.step(600)
    points = world.positions(ids)
    assert cKDTree(points).query(points, 2)[0][:, 1].min() > 0.4


@pytest.mark.parametrize("phase", range(6))
def test_a_monster_that_the_game_flings_into_range_is_hit(phase):
    world = world_with("stand", {"cast": CAST | {"range": 2}}, speed=1)
    ids, player = cast(world, (5.5, 0))
    world.step(6 + phase)
    world.push(ids, (-4, 0), 0.1)
    world.step(5)
    player.attack("cast")
    world.step()
    assert world.hits["id"].tolist() == ids.tolist()
