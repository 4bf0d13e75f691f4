"""Teams, targets and followers."""

import numpy as np
import pytest

from hordegrid.server.horde.foe_search import FoeSearch
from hordegrid.server.horde.state import RUN_ROWS
from hordegrid.server.state.entities import NO_ROW
from tests.server.arena import arena, gather, health, join, place, put, walled_arena


def test_hostile_monsters_find_chase_and_kill_each_other():
    world = arena()
    red, blue = put(world, "fighter", 100, 100, team=1), put(world, "dummy", 108, 100, team=2)
    world.step(30)
    assert world.targets([red, blue]).tolist() == [blue, red]
    (death,) = gather(world, "deaths", 720)
    assert (death["id"], death["killer"]) == (blue, red)


@pytest.mark.parametrize(
    ("one", "other", "fight"),
    [(1, 1, False), (1, 3, False), (0, 0, False), (0, 3, True), (1, 65, False), (2, 1, True)],
)
def test_only_hostile_teams_fight(one, other, fight):
    world = arena()
    put(world, "dummy", 20, 20, team=2)  # so that the search runs
    put(world, "dummy", 200, 20, team=1)
    ids = [put(world, "fighter", 100 + at, 100, team=team) for at, team in enumerate((one, other))]
    world.step(90)
    assert (max(health(world, ids)) < 100) == fight == world.are_foes(*ids)[0]


def test_a_team_can_be_its_own_foe_and_peace_ends_a_fight():
    world = arena()
    ids = put(world, "fighter", 100, 100, 101, 100, team=7)
    world.set_hostile(7, 7)
    world.step(30)
    assert world.targets(ids).tolist() == ids[::-1].tolist()
    world.set_hostile(7, 7, False)
    world.step(6)
    assert world.targets(ids).tolist() == [-1, -1]


def test_a_monster_passes_over_a_nearer_allied_player():
    world = arena()
    monster = put(world, "fighter", 100, 100, team=1)
    join(world, (101, 100), team=1)
    foe = join(world, (107, 100), team=2)
    world.step(30)
    assert world.targets(monster) == [foe.id]


def test_a_monster_retaliates_only_against_a_foe_that_is_not_hidden():
    world = arena()
    victims = put(world, "dummy", 100, 100, 100, 101, 100, 102, team=1)
    attackers = put(world, "dummy", 150, 100, 150, 101, 150, 102, team=[2, 1, 2])
    world.hide(attackers[2])
    world.step()
    world.damage(victims, 1, attacker=attackers)
    assert world.targets(victims).tolist() == [attackers[0], -1, -1]


def test_monsters_lose_and_cannot_find_a_hidden_foe():
    world = arena()
    monster, player = put(world, "fighter", 100, 100), join(world, (101, 100))
    world.step(30)
    assert world.targets(monster) == [player.id]
    world.hide(player.id)
    assert gather(world, "hits", 180) == []
    world.show(player.id)
    assert gather(world, "hits", 60)


def test_an_ordered_target_is_kept_at_any_distance_against_any_threat():
    world = arena()
    monster, friend = put(world, "fighter", 100, 100, team=1), put(world, "dummy", 150, 100, team=1)
    foe = put(world, "dummy", 101, 100, team=2)
    world.set_target(monster, friend)
    world.step(12)
    world.damage(monster, 50, attacker=foe)
    world.step(900)
    assert world.targets(monster) == [friend]
    assert health(world, friend)[0] < 100
    world.set_target(monster, -1)
    assert world.targets(monster) == [-1]


@pytest.mark.parametrize("kind", ["fighter", "plain"])
def test_a_pet_joins_its_leaders_team_and_keeps_up(kind):
    world = arena()
    player, pet = join(world, (100, 100), team=1), put(world, kind, 95, 100)
    world.follow(pet, player.id)
    player.speed = 3
    player.move(1, 0)
    world.step(900)
    assert np.hypot(*(place(world, pet) - place(world, player.id))) < 4
    assert (world.get(pet, "team"), world.leaders(pet)) == ([1], [player.id])
    assert health(world, player.id) == [300]


def test_a_pet_follows_round_a_wall():
    world = walled_arena()
    player, pet = join(world, (114, 100)), put(world, "fighter", 106, 100)
    world.follow(pet, player.id)
    world.step(600)
    assert np.hypot(*(place(world, pet) - (114, 100))) < 3.5


@pytest.mark.parametrize("leader_strikes", [False, True])
def test_a_pet_joins_its_leaders_fight_beyond_its_own_sight(leader_strikes):
    world = arena()
    player, foe = join(world, (100, 100), team=1), put(world, "dummy", 118, 100, team=2)
    pet = put(world, "fighter", 98, 100)
    world.follow(pet, player.id)
    world.step(30)
    assert world.targets(pet) == [-1]
    victim, attacker = (foe, player.id) if leader_strikes else (player.id, foe)
    world.damage(victim, 1, attacker=attacker)
    assert any((hit["id"], hit["attacker"]) == (foe, pet) for hit in gather(world, "hits", 420))


def test_a_respawned_monster_keeps_its_team_but_a_pet_or_a_prop_does_not_return():
    world = arena(population={"respawn": True})
    soldier, pet = put(world, "dummy", 100, 100, team=5), put(world, "fighter", 50, 50)
    world.follow(pet, soldier)
    put(world, "coin", 20, 20)
    world.step()
    assert world.monsters == 2
    world.damage([soldier, pet], 100)
    world.step(70)
    columns = world.columns
    assert columns["team"][columns["id"] >= 0].tolist() == [5]


def test_a_reused_row_starts_afresh():
    world = arena()
    old, other = put(world, "fighter", 100, 100, team=9), put(world, "dummy", 10, 10)
    world.follow(old, other)
    world.hide(old)
    world.stun(old, 100)
    world.step()
    world.despawn(old)
    world.step()
    new = put(world, "walker", 100, 100)
    world.step(30)
    assert world.rows(new) == [0]
    assert [world.get(new, name)[0] for name in ("team", "is_hidden", "is_stunned")] == [0, 0, 0]
    assert world.leaders(new) == [-1]
    assert np.hypot(*(place(world, new) - 100)) > 2


@pytest.mark.parametrize("seed", range(6))
def test_the_search_finds_the_nearest_visible_foe_as_brute_force_does(seed):
    random = np.random.default_rng(seed)
    sight = [3.0, 10.0, 45.0][seed % 3]
    make = walled_arena if seed % 2 else arena
    world = make(kinds={"dummy": {"speed": 0, "behaviour": "still", "sight": sight, "give_up": 50}})
    xy = random.normal(105, random.choice([8, 30]), (RUN_ROWS // 2, 2)).clip(0, 255)
    ids = put(world, "dummy", *xy, team=random.choice([1, 1, 1, 1, 2, 3, 65, 66], len(xy)))
    world.set_hostile(3, 65)
    world.hide(ids[::7])
    sim = world.simulation
    sim.flush_spawns()
    sim.rebuild_index()
    FoeSearch(sim.horde.rules, sim._stale_index).find_candidates(sim.entities, sim.horde.state, 0)

    xy, found = world.positions(ids), sim.horde.state.ai["candidate"][: len(ids)]
    for row, entity in enumerate(ids):
        distances = np.hypot(*(xy - xy[row]).T)
        is_seen = world.are_foes(entity, ids) & ~world.get(ids, "is_hidden")
        is_seen &= (distances <= sight) & world.can_see(xy[row], xy)
        assert (found[row] != NO_ROW) == is_seen.any()
        assert not is_seen.any() or distances[found[row]] == distances[is_seen].min()
    assert (found != NO_ROW).sum() > 20
