import numpy as np
import pytest

from hordegrid.server.scenario import behaviour_tree
from hordegrid.spatial.jit.compile_events import on_compile
from tests.server.worlds import CENTRE, cast, distances, value, world_with


def random_tree(random, names, depth=0):
    shape = random.choice(["leaf", "not", "selector", "sequence"]) if depth < 4 else "leaf"
    if shape == "leaf":
        names.append(len(names))
        return {"player_within": names[-1]}
    if shape == "not":
        return {"not": random_tree(random, names, depth + 1)}
    return {
        str(shape): [random_tree(random, names, depth + 1) for _ in range(random.integers(1, 4))]
    }


def evaluate(node, truths, visited):
    ((name, content),) = node.items()
    if name == "player_within":
        visited.append(content)
        return truths[content]
    if name == "not":
        return not evaluate(content, truths, visited)
    return {"selector": any, "sequence": all}[name](
        evaluate(child, truths, visited) for child in content
    )


def test_a_flat_program_visits_the_leaves_that_its_tree_would():
    random = np.random.default_rng(1)
    for _ in range(500):
        names, expected, visited, program = [], [], [], behaviour_tree.Program()
        tree = random_tree(random, names)
        truths = random.random(len(names)) < 0.5
        evaluate(tree, truths, expected)
        at = program.add(tree, "tree")
        while at != behaviour_tree.END:
            _, on_success, on_failure, units, *_ = program.instructions[at]
            visited.append(units // 1024)
            at = on_success if truths[visited[-1]] else on_failure
        assert visited == expected


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ("wonder", "tree: there is no node 'wonder'; did you mean 'wander'"),
        ({"selector": ["chase", {"sequence": []}]}, r"tree.selector\[1\]: sequence takes a list"),
        ({"chase": 3}, "takes no value"),
        ("player_within", "needs a value"),
        ({"far_from_home": -1}, "cannot be negative"),
        ({"far_from_home": [5, 30]}, "then a shorter one"),
        ({"hurt": 50}, "not a share"),
        ({"patrol": [[1, 2]]}, "2 to 64 points"),
        ({"selector": ["chase"], "sequence": ["flee"]}, "a table with one key"),
    ],
)
def test_a_bad_tree_is_explained(tree, message):
    with pytest.raises(ValueError, match=message):
        behaviour_tree.Program().add(tree, "tree")


def test_another_tree_needs_no_compiling():
    world_with().step()
    compiled = []
    with on_compile(compiled.append):
        world_with(
            {"selector": [{"sequence": [{"not": "hurt"}, {"chance": 0.5}, "patrol"]}, "flee"]}
        ).step(12)
    assert compiled == []


def test_the_hurt_flee_and_the_whole_attack():
    world = world_with({"selector": [{"sequence": [{"hurt": "50%"}, "flee"]}, "attack", "chase"]})
    ids, player = cast(world, (5, 0), (-5, 0))
    world.damage(ids, [50, 51], player.id)
    world.step(120)
    assert (distances(world, ids) > (1.5, 10)).tolist() == [False, True]
    assert value(world, "health", player.id) < 300


def test_a_patrol_goes_round_its_points():
    route = [[6, 0], [6, 6], [-3, 2]]
    world = world_with({"patrol": route})
    (ids,) = cast(world, (0, 0), players=[])
    reached = []
    for _ in range(1200):
        world.step()
        near = [n for n, point in enumerate(route) if distances(world, ids, CENTRE + point) < 0.5]
        reached += near if near != reached[-1:] else []
    assert reached[:7] == [0, 1, 2, 0, 1, 2, 0]


def test_a_leash_brings_a_chaser_all_the_way_home():
    tree = {"selector": [{"sequence": [{"far_from_home": [8, 1]}, "go_home"]}, "chase"]}
    world = world_with(tree)
    ids, player = cast(world, (0, 0), players=[(5, 0)])
    player.move(0.7, 0)
    path = []
    for _ in range(420):
        world.step()
        path += distances(world, ids).tolist()
    assert 8 < max(path) < 8.5
    assert path[-1] <= 1
    assert not value(world, "vx", ids)


def test_chance_holds_for_its_share():
    world = world_with({"sequence": [{"chance": "30%"}, "wander"]})
    (ids,) = cast(world, *np.zeros((3000, 2)), players=[])
    world.step(12)
    assert np.mean(value(world, "vx", ids) | value(world, "vy", ids) != 0) == pytest.approx(
        0.3, abs=0.03
    )


LEAVES = (
    *("wander", "wander", "stand", "go_home", "travel", "chase", "attack", "flee", "sees_player"),
    *({"far_from_home": [6, 3]}, {"player_within": 4}, {"chance": 0.5}, "hurt", "patrol"),
)


def random_behaviour(random, depth=0):
    shape = random.choice(["leaf", "leaf", "not", "selector", "sequence"]) if depth < 3 else "leaf"
    if shape == "leaf":
        return LEAVES[random.integers(len(LEAVES))]
    if shape == "not":
        return {"not": random_behaviour(random, depth + 1)}
    return {str(shape): [random_behaviour(random, depth + 1) for _ in range(2)]}


def test_skipping_idle_monsters_changes_nothing():
    idle_actions = set()
    for seed in range(60):
        random = np.random.default_rng(seed)
        last = ("wander", "stand")[seed % 2]
        tree = {"selector": [{"sequence": [random_behaviour(random) for _ in "ab"]}, last]}
        xy = np.concatenate([random.uniform(0, 256, (100, 2)), random.normal(128, 9, (100, 2))])
        quick, slow = (world_with(tree if seed else None) for _ in "ab")
        idle_actions.add(int(quick.simulation.horde.rules.kinds["idle_action"][0]))
        slow.simulation.horde.rules.kinds["idle_action"] = behaviour_tree.NO_IDLE_ACTION
        for world in (quick, slow):
            ids = world.spawn("minion", xy.round(-1 if seed % 3 else 1).clip(0, 256))
            world.add_player(CENTRE).move(1, 0)
            world.step(100)
            world.damage(ids[::3], 10)
            world.step(140)
        ours, theirs = quick.simulation, slow.simulation
        for name in ("x", "y", "vx", "vy"):
            assert (quick.columns[name] == slow.columns[name]).all(), (seed, name)
        assert ours.horde.state.ai.tobytes() == theirs.horde.state.ai.tobytes(), seed
    assert idle_actions == {
        behaviour_tree.WANDER,
        behaviour_tree.STAND,
        behaviour_tree.NO_IDLE_ACTION,
    }
