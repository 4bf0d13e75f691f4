"""Players against players, and what a game can give each of them."""

import math

import numpy as np
import pytest

from hordegrid.netcode.replication.wire.inputs import pack_attack
from tests.server.arena import ATTACKS, arena, gather, health, join, place, put, walled_arena


@pytest.mark.parametrize(
    ("attack", "expected"),
    [("cleave", [300, 280, 300, 100, 80, 100]), ("sweep", [300, 300, 300, 100, 93, 93])],
)
def test_an_attack_hits_foes_or_else_any_monster_of_another_team(attack, expected):
    world = arena()
    attacker = join(world, (100, 100), team=1)
    others = [join(world, (101, 100), team=team).id for team in (1, 2, 3)]
    others += put(world, "dummy", *[101] * 6, team=[1, 2, 3]).tolist()
    world.step(8)
    attacker.attack(attack)
    world.step()
    assert health(world, [attacker.id, *others]) == [300, *expected]
    assert world.used(attack).tolist() == [attacker.id]


def test_in_a_free_for_all_nobody_hits_itself():
    world = arena()
    one, other = join(world, (100, 100)), join(world, (101, 100))
    world.set_hostile(255, 255)
    one.attack("cleave")
    world.step()
    assert health(world, [one.id, other.id]) == [300, 280]


def test_a_wall_shields_a_player():
    world = walled_arena()
    attacker, foe = join(world, (109, 100), team=1), join(world, (112, 100), team=2)
    attacker.attack("cleave")
    assert gather(world, "hits", 2) == []
    assert foe.is_alive


@pytest.mark.parametrize(("lag_ticks", "is_hit"), [(0, False), (13, True)])
def test_a_dashing_foe_is_hit_where_the_attacker_saw_it(lag_ticks, is_hit):
    world = arena()
    join(world, (100, 100), team=1)
    foe = join(world, (104.5, 100), team=2)
    world.step(20)
    foe.attack("dash", (1, 0))
    world.step(12)
    swing = pack_attack(list(ATTACKS), "cleave", (1, 0), world.tick + 1 - lag_ticks)
    world.simulation.roster.commands["input"][0] = swing
    assert len(gather(world, "hits", 1)) == is_hit


def test_an_attack_knocks_a_player_back_without_turning_it():
    world = arena()
    attacker, foe = join(world, (100, 100), team=1), join(world, (102, 100), team=2)
    world.face(foe.id, (0, 1))
    attacker.attack("bash", (1, 0))
    for _ in range(20):
        world.step()
        assert world.facing(foe.id) == [math.pi / 2]
    assert place(world, foe.id) == pytest.approx([105, 100])


def test_each_player_has_its_own_attacks_health_and_home():
    world = arena(players={"respawn_after": 0.1})
    player = world.add_player((100, 100))
    player.attacks, player.max_health, player.home = ["sweep"], 500, (20, 30)
    dummy = put(world, "dummy", 101, 100)
    world.step(8)
    for attack in ("cleave", "dash", "bow", "sweep"):
        player.attack(attack)
        world.step(15)
    assert health(world, [player.id, dummy]) == [500, 93]
    assert place(world, player.id).tolist() == [100, 100]

    world.damage(player.id, 450)
    world.heal(player.id, 1000)
    assert health(world, player.id) == [500]
    world.damage(player.id, 500)
    world.step(10)
    assert (health(world, player.id), place(world, player.id).tolist()) == ([500], [20, 30])


def test_a_player_faces_its_aim_for_a_while_then_its_way_and_keeps_that_when_it_stops():
    world = arena()
    player, facings = join(world, (100, 100)), []
    player.move(-1, 0)
    player.attack("sweep", (0, 1))
    for ticks in (10, 30):
        world.step(ticks)
        facings += world.facing(player.id).tolist()
    player.move(0, 0)
    world.step(10)
    assert [*facings, *world.facing(player.id)] == [math.pi / 2, math.pi, math.pi]


def test_a_walker_faces_its_way_and_keeps_that_when_stunned():
    world = arena()
    ids = put(world, "walker", *np.full((500, 2), 128))
    world.step(10)
    headings = np.arctan2(world.columns["vy"], world.columns["vx"])
    for _ in range(2):
        errors = (world.facing(ids) - headings + math.pi) % math.tau - math.pi
        assert abs(errors).max() < math.tau / 256
        world.stun(ids, 1)
        world.step()
