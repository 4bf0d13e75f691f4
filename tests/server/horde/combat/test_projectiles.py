"""Projectiles and props."""

import math

import numpy as np
import pytest

from hordegrid.netcode.replication.wire.inputs import pack_attack
from hordegrid.server.horde.combat import target_grid
from tests.server.arena import ATTACKS, arena, gather, health, join, place, put, walled_arena


@pytest.fixture(autouse=True, params=["target grid", "index"])
def _both_ways_to_find_bodies(request, monkeypatch):
    monkeypatch.setattr(target_grid, "_ROWS_PER_PROJECTILE", 10**6 * (request.param != "index"))


def test_an_arrow_passes_friends_and_props_and_hurts_only_the_first_foe():
    world = arena()
    shooter, friend, first, second = put(
        world, "dummy", *[(x, 100) for x in (100, 105, 110, 110.5)], team=[1, 1, 2, 2]
    )
    put(world, "coin", 107, 100)
    (arrow,) = world.shoot("arrow", (100, 100), (5, 0), attacker=shooter)
    (impact,) = gather(world, "impacts", 60)
    assert health(world, [shooter, friend, first, second]) == [100, 100, 70, 100]
    assert impact == {
        "id": arrow,
        "kind": world.kind("arrow"),
        "attacker": shooter,
        "target": first,
        "x": pytest.approx(110 - 0.65, abs=0.01),
        "y": 100,
    }
    assert not world.is_alive(arrow)[0]


@pytest.mark.parametrize(("distance", "is_hit"), [(40.6, True), (40.7, False)])
def test_it_ends_exactly_at_its_range(distance, is_hit):
    world = arena()
    dummy = put(world, "dummy", 100 + distance, 100)
    world.shoot("arrow", (100, 100), (1, 0))
    assert len(gather(world, "impacts", 60)) == is_hit == (health(world, dummy) == [70])
    assert (world.columns["id"] >= 0).sum() == 1


def test_a_grenade_has_an_impact_where_its_range_ends_and_the_edge_stops_an_arrow():
    world = arena()
    world.shoot("grenade", (100, 100), (0, -1))
    world.shoot("arrow", (3, 50), (-1, 0))
    ends = [(round(i["x"], 1), round(i["y"], 1), i["target"]) for i in gather(world, "impacts", 60)]
    assert ends == [(0, 50, -1), (100, 90, -1)]


def test_25_m_a_tick_does_not_tunnel_through_a_wall_or_hit_what_leans_on_its_far_side():
    world = walled_arena(kinds={"dummy": {"speed": 0, "radius": 3}})
    dummy = put(world, "dummy", 111.1, 100)
    world.shoot("bullet", (100, 100), (1, 0))
    (impact,) = gather(world, "impacts", 10)
    assert (impact["x"], impact["target"]) == (pytest.approx(110, abs=0.01), -1)
    assert health(world, dummy) == [100]


@pytest.mark.parametrize("wait", range(6))
def test_it_hits_what_has_only_just_spawned_or_been_teleported(wait):
    world = arena()
    moved = put(world, "dummy", 10, 10)
    world.step(10 + wait)
    spawned = put(world, "dummy", 105, 100)
    world.teleport(moved, (105, 120))
    world.shoot("bullet", [(100, 100), (100, 120)], (1, 0))
    world.step(2)
    assert health(world, [spawned, moved]) == [99, 99]


def test_a_body_that_crosses_its_path_within_a_tick_is_hit():
    world = arena()
    dummy = put(world, "dummy", 100.5, 95)
    world.step(12)
    world.shoot("arrow", (100, 100), (1, 0))
    world.step()
    world.push(dummy, (0, 20), 2 / 60)
    world.step()
    assert health(world, dummy) == [70]


def slow_first_hit(start, velocity, bodies, velocities, radius, range_m):
    """Move everything in tiny steps. Return the first body touched, and how narrowly it was."""
    times = np.linspace(0, range_m / np.hypot(*velocity), 4000)[:, None, None]
    gaps = np.linalg.norm(bodies + velocities * times - (start + velocity * times), axis=2) - radius
    is_touched = gaps <= 0
    firsts = np.where(is_touched.any(axis=0), is_touched.argmax(axis=0), len(times))
    soonest, next_soonest = np.sort(firsts)[:2]
    is_doubtful = abs(gaps[: soonest + 200].min(axis=0)).min() < 0.02
    is_doubtful |= soonest < len(times) and next_soonest - soonest < 3
    return (firsts.argmin() if soonest < len(times) else None), is_doubtful


@pytest.mark.parametrize("seed", range(3))
def test_hits_on_moving_bodies_match_a_slow_reference(seed):
    random, world = np.random.default_rng(seed), arena()
    ids = put(world, "walker", *random.uniform(88, 168, (150, 2)), health=10**6)
    world.step(random.integers(5, 20))
    starts, angles = random.uniform(100, 156, (60, 2)), random.uniform(0, math.tau, 60)
    arrows = world.shoot("arrow", starts, np.column_stack([np.cos(angles), np.sin(angles)]))
    world.step()
    velocity = np.column_stack([world.columns["vx"], world.columns["vy"]]) / 1024
    bodies, compared = world.positions(ids), 0
    targets = {impact["id"]: impact["target"] for impact in gather(world, "impacts", 45)}
    for arrow, start in zip(arrows.tolist(), starts, strict=True):
        first, is_doubtful = slow_first_hit(start, velocity[arrow], bodies, velocity[ids], 0.65, 40)
        if not is_doubtful:
            assert targets.get(arrow) == (None if first is None else ids[first])
            compared += first is not None
    assert compared > 20


def test_a_players_arrow_leaves_from_where_it_stood_along_a_fine_aim():
    world = arena()
    player, dummy = join(world, (100, 100), team=1), put(world, "dummy", 139, 100.47, team=2)
    player.move(0, 1)
    player.attack("bow", (39, 0.47))
    world.step()
    (arrow,) = world.columns["id"][world.columns["kind"] == world.kind("arrow")]
    assert place(world, arrow).tolist() == [100, 100]
    assert world.columns["vy"][world.rows(arrow)] == [12], "half a step of the coarse aim"
    (hit,) = gather(world, "hits", 60)
    assert (hit["id"], hit["attacker"], hit["attack"]) == (dummy, player.id, world.attack("bow"))


@pytest.mark.parametrize(("lag_ticks", "is_hit"), [(0, False), (12, True)])
def test_a_shot_catches_up_against_where_its_shooter_saw_others(lag_ticks, is_hit):
    world = arena()
    shooter, runner = join(world, (100, 100), team=1), join(world, (102, 100), team=2)
    world.step(20)
    runner.speed = 10
    runner.move(0, 1)
    world.step(11)
    shot = pack_attack(list(ATTACKS), "bow", (1, 0), world.tick + 1 - lag_ticks)
    world.simulation.roster.commands["input"][0] = shot
    hits = gather(world, "hits", 60)
    assert [(hit["id"], hit["attacker"]) for hit in hits] == [(runner.id, shooter.id)] * is_hit


def test_an_arrow_hurts_a_hidden_foe_once_and_flies_on():
    world = arena()
    hidden, behind = put(world, "dummy", 105, 100, 120, 100)
    world.hide(hidden)
    world.shoot("arrow", (100, 100), (1, 0))
    assert [impact["target"] for impact in gather(world, "impacts", 60)] == [hidden, behind]


def test_a_game_can_steer_or_remove_a_projectile():
    world = arena()
    above, ahead = put(world, "dummy", 102, 120, 130, 50)
    steered, removed = world.shoot("arrow", [(100, 100), (100, 50)], (1, 0))
    world.step(3)
    rows = world.rows(steered)
    world.columns["vx"][rows], world.columns["vy"][rows] = 0, 1024
    world.despawn(removed)
    world.step(60)
    assert health(world, [above, ahead]) == [70, 100]


def test_a_prop_is_left_alone_and_goes_when_its_lifetime_ends():
    world = arena(population={"deaths_per_second": 1})
    player, coin = join(world, (100, 100), team=1), put(world, "coin", 101, 100)
    world.step()
    player.attack("cleave")
    world.damage(coin, 1000)
    assert gather(world, "hits", 59) == []
    assert (place(world, coin).tolist(), world.monsters) == ([101, 100], 0)
    assert gather(world, "deaths", 1) == []
    assert not world.is_alive(coin)[0]


def test_props_are_no_part_of_a_population_that_names_no_kinds():
    world = arena(monsters=400)
    assert (world.monsters, len(world.columns["id"])) == (400, 400)
