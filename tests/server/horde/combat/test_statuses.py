"""Stuns, changes of speed, knockback and dashes."""

import numpy as np
import pytest

from tests.server.arena import arena, gather, join, place, put, walled_arena


def steps_m(world, entity, ticks):
    places = [place(world, entity)]
    for _ in range(ticks):
        world.step()
        places.append(place(world, entity))
    return np.hypot(*np.diff(places, axis=0).T)


def mover(world, is_player):
    """Return one that goes 0.1 m a tick."""
    if not is_player:
        walker = put(world, "walker", 128, 128)
        world.step(8)
        return walker
    player = join(world, (60, 128))
    player.speed = 6
    player.move(1, 0)
    return player.id


@pytest.mark.parametrize("is_player", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_effects_stack_and_expire_as_a_plain_list_of_them_says(seed, is_player):
    random, world = np.random.default_rng(seed), arena()
    entity, effects = mover(world, is_player), []
    for _ in range(300):
        effects = [(factor, ticks) for factor, ticks in effects if ticks > 0]
        if random.random() < 0.12 and len(effects) < 4:
            factor, ticks = (
                random.choice([None, 0, 0.25, 0.5, 0.75, 1.5, 2]),
                random.integers(1, 40),
            )
            effects.append((factor, ticks))
            if factor is None:
                world.stun(entity, ticks / 60)
            else:
                world.scale_speed(entity, factor, ticks / 60)
        factors = [1, *(factor or 0 for factor, _ in effects)]
        assert world.get(entity, "is_stunned")[0] == any(factor is None for factor, _ in effects)
        assert steps_m(world, entity, 1) == pytest.approx(
            [0.1 * min(factors) * max(factors)], abs=0.003
        )
        effects = [(factor, ticks - 1) for factor, ticks in effects]


def test_a_fifth_effect_replaces_the_weakest_and_an_aura_takes_one_place():
    world = arena()
    walker = mover(world, False)
    world.scale_speed(walker, 0.75, 10)
    for _ in range(20):
        world.scale_speed(walker, 0.5, 0.1)
        world.step()
    assert steps_m(world, walker, 12)[[0, -1]] == pytest.approx([0.05, 0.075], abs=0.002)
    world.scale_speed([walker] * 4, [0.6, 0.5, 0.4, 0.1], [4, 3, 2, 1])
    assert steps_m(world, walker, 250)[[0, 200, -1]] == pytest.approx([0.01, 0.06, 0.1], abs=0.002)


def test_a_slowed_chaser_is_slow_and_a_cleanse_frees_it():
    world = arena()
    chaser, goal = put(world, "fighter", 10, 100), put(world, "dummy", 200, 100)
    world.set_target(chaser, goal)
    world.step(12)
    world.scale_speed(chaser, 0.25, 100)
    assert steps_m(world, chaser, 60).sum() == pytest.approx(1, abs=0.02)
    world.cleanse(chaser)
    assert steps_m(world, chaser, 60).sum() == pytest.approx(4, abs=0.05)


def test_the_stunned_do_not_attack_and_death_ends_a_stun():
    world = arena(players={"respawn_after": 0.1})
    monster, player = put(world, "fighter", 101, 100), join(world, (100, 100))
    world.stun([monster, player.id], [2, 100])
    player.attack("cleave")
    assert gather(world, "hits", 115) == []
    assert [hit["attacker"] for hit in gather(world, "hits", 30)] == [monster]
    world.damage(player.id, 1000)
    world.step(20)
    assert player.is_alive
    assert not world.get(player.id, "is_stunned")[0]


@pytest.mark.parametrize("is_player", [False, True])
@pytest.mark.parametrize("stun_first", [False, True])
def test_a_push_moves_the_stunned_in_full_and_they_then_go_on_as_before(is_player, stun_first):
    world = arena()
    entity = mover(world, is_player)
    calls = [lambda: world.push(entity, (0, 3)), lambda: world.stun(entity, 0.5)]
    for call in calls[:: -1 if stun_first else 1]:
        call()
    expected = [0.25] * 12 + [0] * 18 + [0.1] * 10
    assert steps_m(world, entity, 40) == pytest.approx(expected, abs=0.002)


def test_haste_a_push_and_a_dash_stop_at_a_wall():
    world = walled_arena()
    pushed, dasher, hasted = (join(world, (108, y)) for y in (95, 100, 105))
    world.push(pushed.id, (30, 0))
    dasher.attack("dash", (1, 0))
    hasted.move(1, 0)
    world.scale_speed(hasted.id, 8, 5)
    world.step(60)
    assert (world.positions([pushed.id, dasher.id, hasted.id])[:, 0] < 110).all()


def test_a_dash_covers_its_distance_whatever_the_slow_and_waits_for_its_cooldown():
    world = arena()
    player = join(world, (100, 100))
    world.scale_speed(player.id, 0.1, 10)
    for y in (104, 104, 108):
        player.attack("dash", (0, 1))
        world.step(30)
        assert place(world, player.id) == pytest.approx([100, y], abs=0.01)


def test_a_stun_ends_a_dash():
    world = arena()
    player = join(world, (100, 100))
    player.attack("dash", (1, 0))
    world.step(6)
    world.stun(player.id, 1 / 60)
    world.step(30)
    assert place(world, player.id) == pytest.approx([102, 100], abs=0.01)
