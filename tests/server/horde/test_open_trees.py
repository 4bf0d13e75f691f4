"""The nodes through which a game reaches into a behaviour tree."""

import numpy as np
import pytest

from hordegrid.server import Game, ScenarioError
from tests.server.arena import arena, arena_scenario, gather, join, place, put, walled_arena


def world_of(tree, game=None, make=arena):
    kinds = {"own": {"speed": 3, "behaviour": "own", "sight": 50, "give_up": 60}}
    return make(game, kinds=kinds, behaviours={"own": tree})


def game_that_logs(calls):
    game = Game()
    game.field("phase")
    game.field("heat", holds="float", seen_by="server")
    game.field("master", holds="id")
    game.node("note")(lambda world, ids: calls.append(ids.tolist()))
    return game


@pytest.mark.parametrize("comparison", ["<", "<=", "==", "!=", ">=", ">"])
@pytest.mark.parametrize(
    ("name", "values"),
    [("phase", [-5, 2, 3]), ("heat", [0.05, 0.1, 0.3]), ("master", [-1, 2**40, 2**40 + 1])],
)
def test_a_tree_compares_a_field(comparison, name, values):
    calls = []
    tree = {"sequence": [{"field": [name, comparison, values[1]]}, {"call": "note"}]}
    world = world_of(tree, game_that_logs(calls))
    ids = put(world, "own", *[100] * 6, **{name: values})
    world.step(7)
    assert calls == [
        [i for i, v in zip(ids, values, strict=True) if eval(f"{v}{comparison}{values[1]}")]
    ]


def test_a_node_gets_all_of_a_ticks_monsters_in_one_array_and_the_tree_goes_on():
    calls = []
    world = world_of(
        {"sequence": [{"call": "note"}, {"call": "note"}, "wander"]}, game_that_logs(calls)
    )
    ids = put(world, "own", *np.full((3000, 2), 100))
    world.step(7)
    assert len(calls) == 3
    assert sorted(entity for call in calls for entity in call) == ids.tolist()
    assert (world.positions(ids) != 100).any(axis=1).all()


@pytest.mark.parametrize("node", ["target_within", "leader_within"])
def test_a_tree_tests_the_distance_to_its_target_or_leader(node):
    calls = []
    world = world_of({"sequence": [{node: 8}, {"call": "note"}]}, game_that_logs(calls))
    near, far, _alone = put(world, "own", 107, 100, 110, 100, 200, 200)
    other = put(world, "dummy", 100, 100)
    (world.set_target if node == "target_within" else world.follow)([near, far], other)
    world.step(7)
    assert calls == [[near]]


def test_a_monster_shoots_at_its_cooldown_and_faces_its_target():
    world = world_of({"selector": [{"shoot": "arrow"}, "chase"]})
    archer, player = put(world, "own", 100, 145), join(world, (100, 100))
    hits = gather(world, "hits", 360)
    assert 139 < place(world, archer)[1] <= 140.1, "it walks into range, and stops"
    assert len(hits) == 4
    assert hits[0] == {
        "id": player.id,
        "attacker": archer,
        "damage": 30,
        "attack": world.attack("arrow"),
    }
    assert world.facing(archer) == pytest.approx([1.5 * np.pi], abs=0.03)


def test_a_monster_does_not_shoot_at_a_wall():
    world = world_of({"shoot": "arrow"}, make=walled_arena)
    archer, player = put(world, "own", 100, 100), join(world, (120, 100))
    world.set_target(archer, player.id)
    assert gather(world, "impacts", 120) == []


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({"field": ["phse", ">", 1]}, "behaviours.own: field: there is no field 'phse'; did you"),
        ({"call": "nte"}, "behaviours.own: call: there is no @game.node 'nte'; did you"),
    ],
)
def test_a_name_that_the_game_lacks_is_refused(tree, message):
    with pytest.raises(ScenarioError, match=message):
        world_of(tree, game_that_logs([]))


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"behaviours": {"own": {"shoot": "arow"}}}, "no projectile 'arow'"),
        ({"behaviours": {"own": {"field": ["phase", "=>", 1]}}}, "no comparison '=>'"),
        ({"behaviours": {"own": {"field": "phase"}}}, "a name, a comparison and a number"),
        ({"attacks": {"a": {"shoots": "arow"}}}, "attacks.a.shoots names 'arow'"),
        ({"attacks": {"a": {"damage": 3}}}, "shape is missing"),
        ({"attacks": {"a": {"shape": "cone"}}}, "range is missing"),
        ({"attacks": {"a": {"shoots": "arrow", "damage": 3}}}, "need a shape"),
        ({"attacks": {"a": {"move": 50, "move_time": 0}}}, "attacks.a.move is faster"),
        ({"attacks": {}, "projectiles": {"coin": {"speed": 1, "range": 1}}}, "name of a kind"),
        ({"attacks": {}, "projectiles": {"a": {"speed": 2000, "range": 1}}}, "a is faster"),
        ({"teams": {"hostile": [[1, 256]]}}, "less than 256"),
    ],
)
def test_a_bad_scenario_names_its_fault(sections, message):
    with pytest.raises(ValueError, match=message):
        arena_scenario(**sections)
