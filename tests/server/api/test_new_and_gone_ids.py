"""Calls that name an entity which has yet to appear, or which has gone."""

import numpy as np
import pytest

from tests.server.arena import arena, health, join, place, put


def test_orders_stay_in_order_when_one_names_a_new_id():
    world = arena()
    wolf, old = put(world, "fighter", 50, 50), put(world, "dummy", 90, 50)
    world.step()
    new = put(world, "dummy", 90, 90)
    world.set_target(wolf, new)
    world.set_target(wolf, old)
    world.follow(wolf, new)
    world.follow(wolf, -1)
    world.step()
    assert (world.targets(wolf), world.leaders(wolf)) == (old, -1)
    world.set_target(wolf, -1)
    assert world.targets(wolf) == -1


def test_a_monster_turns_on_an_attacker_that_has_yet_to_appear():
    world = arena()
    wolf = put(world, "fighter", 50, 50)
    world.step()
    before, new = health(world, wolf)[0], put(world, "dummy", 68, 50, team=3)
    world.damage(wolf, 1, attacker=new)
    world.step()
    assert (world.targets(wolf), health(world, wolf)) == (new, [before - 1])


def test_a_leader_that_has_gone_is_none_but_a_dead_player_still_leads():
    world = arena()
    owner, boss = join(world, (50, 50)), put(world, "dummy", 60, 60)
    pets = put(world, "fighter", 51, 50, 61, 60)
    world.follow(pets, [owner.id, boss])
    world.step()
    world.damage([owner.id, boss], 10**6)
    world.step(2)
    assert world.leaders(pets).tolist() == [owner.id, -1]
    world.remove_player(owner)
    world.step(3)
    assert world.leaders(pets).tolist() == [-1, -1]


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_volley_from_the_dead_spares_their_teams(tmp_path, is_restored):
    world = arena()
    bombs = np.array([put(world, "dummy", 50, 50, team=1), put(world, "dummy", 50, 80, team=2)])
    friends = [put(world, "dummy", 55, 50, team=1), put(world, "dummy", 55, 80, team=2)]
    foes = [put(world, "dummy", 60, 50, team=2), put(world, "dummy", 60, 80, team=1)]
    world.step()
    (full, _) = health(world, friends)
    world.damage(bombs, 10**6)
    world.step()
    if is_restored:
        world.save(tmp_path / "world")
        world = type(world)(world.scenario, snapshot=tmp_path / "world")
    xy = np.column_stack([world.deaths["x"], world.deaths["y"]])
    world.shoot("arrow", xy, (1, 0), attacker=world.deaths["id"])
    world.step(20)
    assert health(world, friends + foes) == [full, full, full - 30, full - 30]


def test_a_prop_cannot_be_made_a_target(caplog):
    world = arena()
    wolf, coin = put(world, "fighter", 50, 50), put(world, "coin", 60, 50)
    world.set_target(wolf, coin)
    world.step()
    assert world.targets(wolf) == -1
    assert "nothing can hit" in caplog.text


def test_holding_a_player_forgets_where_it_was_to_enter():
    world = arena()
    player = join(world, (50, 50))
    player.hold()
    world.step()
    player.enter((9, 9))
    player.hold()
    world.step()
    player.home = (100, 100)
    player.enter()
    world.step(2)
    assert place(world, player.id).tolist() == [100, 100]


def test_calls_take_no_ids_one_player_and_a_duration_each():
    world = arena()
    player, dummies = join(world, (9, 9)), put(world, "dummy", 50, 50, 50, 80)
    world.push([], [])
    world.face([], [])
    assert world.broadcast("one", to=player)
    assert world.broadcast("two", to=player.id)
    world.step()
    world.push(dummies, (6, 0), [0.1, 0.2])
    world.step(6)
    assert world.positions(dummies)[:, 0] == pytest.approx([56, 53], abs=0.1)
    assert player.take_messages() == ["one", "two"]


def test_finding_rows_agrees_with_a_search_of_the_ids():
    world, random = arena(), np.random.default_rng(1)
    ids = world.spawn("dummy", random.uniform(0, 200, (50, 2)))
    world.despawn(ids[::3])
    world.step()
    ids = np.concatenate([ids, world.spawn("dummy", np.ones((5, 2))), [-1, -7, 2**40, 2**22 - 1]])
    world.step()
    row_ids = world.columns["id"].tolist()
    for size in (0, 1, 1, 1, 2, 3, 100):
        wanted = random.choice(ids, size)
        due = [row_ids.index(i) if i >= 0 and i in row_ids else -1 for i in wanted.tolist()]
        rows, are_all_found = world.simulation.population.find(wanted)
        assert (rows.tolist(), are_all_found) == (due, -1 not in due)
