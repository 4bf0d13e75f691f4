"""Fields of every sort, the queries for rules, a game's own inputs, and bad arguments."""

import numpy as np
import pytest

from hordegrid.server import Game
from hordegrid.server.snapshot import save
from tests.server.arena import arena, gather, join, place, put, walled_arena


def typed_game():
    game = Game()
    game.field("master", holds="id")
    game.field("heat", 0.5, holds="float")
    game.field("gold", seen_by="owner")
    game.button("jump")
    game.axis("throttle")
    return game


def test_fields_hold_floats_and_the_ids_of_much_reused_rows():
    world = arena(typed_game())
    pet = put(world, "dummy", 100, 100)
    for _ in range(200):
        world.despawn(master := put(world, "dummy", 50, 50))
        world.step()
    assert master > 2**31
    assert (world.get(pet, "master"), world.get(pet, "heat")) == ([-1], [0.5])
    world.set(pet, master=master, heat=-1.25)
    world.columns["heat"][world.rows(pet)] *= 2
    fresh = put(world, "dummy", 1, 1, master=master)
    assert world.get([pet, fresh], "master").tolist() == [master, master]
    assert world.get([pet, master, -1], "heat", default=9).tolist() == [-2.5, 9, 9]
    assert world.get([pet, -1], "team", default=-1).tolist() == [0, -1]


def test_get_reads_a_dead_player_but_gives_the_default_for_one_that_left():
    world = arena(typed_game())
    dead, gone = join(world, (1, 1)), join(world, (1, 1))
    world.set(dead.id, gold=4)
    world.damage(dead.id, 1000)
    world.remove_player(gone)
    world.step(2)
    assert world.get([dead.id, gone.id, -1], "gold", default=-7).tolist() == [4, -7, -7]


def test_a_games_own_field_called_team_still_works():
    game = Game()
    game.field("team", 4)
    world = arena(game)
    dummy = put(world, "dummy", 1, 1)
    world.step()
    world.columns["team"][0] += 1
    assert world.get(dummy, "team") == [5]


@pytest.mark.parametrize("seed", range(3))
def test_nearest_matches_brute_force(seed):
    random, world = np.random.default_rng(seed), arena()
    ids = put(world, "dummy", *random.integers(0, 256, (400, 2)))
    world.step()
    points, radii = random.integers(0, 256, (200, 2)), random.choice([0, 5, 20, np.inf], 200)
    mask, excluded = random.random(400) < [1, 0.3, 0.01][seed], random.choice(ids, 200)
    points[:50] = world.positions(excluded[:50])
    found = world.nearest(points, radii, where=mask if seed else None, exclude=excluded)
    distances = np.linalg.norm(points[:, None] - world.positions(ids), axis=2)
    is_allowed = mask & (ids != excluded[:, None]) & (distances <= radii[:, None])
    nearest = ids[np.where(is_allowed, distances, np.inf).argmin(axis=1)]
    assert found.tolist() == np.where(is_allowed.any(axis=1), nearest, -1).tolist()


def test_can_see_respects_walls():
    ends = [(120, 100), (120, 130), (110.5, 100), (0, 256)]
    assert walled_arena().can_see((100, 100), ends).tolist() == [False, True, False, True]
    assert walled_arena().can_see(ends, (100, 100)).tolist() == [False, True, False, True]
    assert arena().can_see((100, 100), ends).all()


def test_positions_at_a_past_tick_are_where_entities_were():
    world = arena()
    walker, history = put(world, "walker", 128, 128), {}
    for _ in range(40):
        world.step()
        history[world.tick] = place(world, walker)
    for tick in range(world.tick - 15, world.tick + 1):
        assert world.positions(walker, tick=tick)[0] == pytest.approx(history[tick], abs=0.002)


def test_a_games_own_inputs_are_columns_and_a_press_counts_once():
    game, presses = typed_game(), []
    game.system(lambda world: presses.extend(world.pressed("jump").tolist()))
    world = arena(game)
    idle, active = join(world, (1, 1)), join(world, (2, 2))
    active.set_button("jump", True)
    active.set_axis("throttle", -1)
    world.step(5)
    inputs = {name: column.tolist() for name, column in world.inputs.items()}
    assert inputs == {"id": [idle.id, active.id], "jump": [False, True], "throttle": [0, -1]}
    assert presses == [active.id]


def test_a_broadcast_reaches_only_the_players_named():
    world = arena()
    players, dummy = [join(world, (1, 1)) for _ in range(3)], put(world, "dummy", 1, 1)
    world.broadcast("a", to=np.array([players[0].id, players[0].id, dummy]))
    world.broadcast("b", to=players[:2])
    world.broadcast("c", to=[])
    assert [player.take_messages() for player in players] == [["a", "b"], ["b"], []]


def test_an_event_with_a_hidden_source_is_for_its_team_alone():
    world = arena()
    seen, hidden = put(world, "dummy", 1, 1, 2, 2, team=3)
    world.hide(hidden)
    world.emit("étincelle", [(1, 1), (2, 2)], [5, -6], source=[seen, hidden])
    world.emit("other", (2, 2), team=4, source=hidden)
    assert gather(world, "emitted", 2) == [
        {"name": "étincelle", "x": 1, "y": 1, "value": 5, "team": -1},
        {"name": "étincelle", "x": 2, "y": 2, "value": -6, "team": 3},
    ]


BAD_CALLS = {
    "there is no field 'gld'": lambda w, ids, p: w.get(ids, "gld"),
    "entity 99 is not in the world": lambda w, ids, p: w.hide([*ids, 99]),
    "entity 98 is not in the world": lambda w, ids, p: w.set_target(ids, [p.id, 98]),
    "heat must be a number": lambda w, ids, p: w.set(ids, gold=3, heat=np.nan),
    "master must be whole": lambda w, ids, p: w.set(ids, master=-2),
    "gold must be whole": lambda w, ids, p: w.set(ids, gold=2**40),
    "team must be whole, from 0 to 255": lambda w, ids, p: w.set_team(ids, [1, 256]),
    "other must be whole": lambda w, ids, p: w.set_hostile(1, "red"),
    "cannot follow itself": lambda w, ids, p: w.follow(ids, ids[0]),
    "duration_s must be a number": lambda w, ids, p: w.stun(ids, [1, -1]),
    "factor must be a number from 0 to 8": lambda w, ids, p: w.scale_speed(ids, [0.5, 9], 1),
    "amount must be whole": lambda w, ids, p: w.heal(ids, -1),
    "there is no attack 'clave'": lambda w, ids, p: w.damage(ids, 1, attack="clave"),
    "there is no projectile 'arow'": lambda w, ids, p: w.shoot("arow", (1, 1), (1, 0)),
    "aims: expected one finite": lambda w, ids, p: w.shoot("arrow", (1, 1), (np.nan, 0)),
    "aims must be pairs": lambda w, ids, p: w.shoot("arrow", (1, 1), {}),
    "xy must be pairs": lambda w, ids, p: p.enter("here"),
    "offsets: expected one finite": lambda w, ids, p: w.push(ids, (np.nan, 0)),
    "duration_s must be a number from -": lambda w, ids, p: w.push(ids, (1, 0), np.inf),
    "default must be a number": lambda w, ids, p: w.get(ids, "gold", default="none"),
    "others must be integers": lambda w, ids, p: w.are_foes(ids, "red"),
    "attacks must be a list": lambda w, ids, p: setattr(p, "attacks", "bow"),
    "a speed must be from": lambda w, ids, p: setattr(p, "speed", "fast"),
    "outside the world": lambda w, ids, p: w.shoot("arrow", [(1, 1), (-1, 1)], (1, 0)),
    "at most 262,144 projectiles": lambda w, ids, p: w.shoot(
        "arrow", np.ones((1 << 19, 2)), (1, 0)
    ),
    "there is no kind 'arrow'": lambda w, ids, p: w.spawn("arrow", (1, 1)),
    "radius must be a number": lambda w, ids, p: w.nearest((1, 1), -1),
    "where must be 3 bools": lambda w, ids, p: w.nearest((1, 1), 1, where=ids),
    "from_xy and to_xy": lambda w, ids, p: w.can_see(np.ones((2, 2)), np.ones((3, 2))),
    "tick must be whole": lambda w, ids, p: w.positions(ids, tick=w.tick + 1),
    "an event's name": lambda w, ids, p: w.emit("x" * 33, (1, 1)),
    "value must be whole": lambda w, ids, p: w.emit("x", (1, 1), 0.5),
    "there is no button 'jmp'": lambda w, ids, p: w.pressed("jmp"),
    "there is no attack 'kick'": lambda w, ids, p: setattr(p, "attacks", ["bow", "kick"]),
    "max_health must be whole": lambda w, ids, p: setattr(p, "max_health", 0),
    "is outside the world of": lambda w, ids, p: setattr(p, "home", (1, 999)),
    "tracks up to 63": lambda w, ids, p: p.track(np.arange(100)),
    "goes from -1 to 1": lambda w, ids, p: p.set_axis("throttle", 2),
}


def everything_in(world):
    sim = world.simulation
    arrays = save.capture(sim).arrays | {
        "players": sim.roster.states,
        "controls": sim.roster.controls,
    }
    return {name: array.tobytes() for name, array in arrays.items()}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_a_bad_argument_names_itself_and_changes_nothing(message):
    world = arena(typed_game())
    ids, player = put(world, "fighter", 10, 10, 20, 20), join(world, (100, 100))
    before = everything_in(world)
    with pytest.raises(ValueError, match=message):
        BAD_CALLS[message](world, ids, player)
    assert everything_in(world) == before


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda game: game.field("a", seen_by="guild"), "seen_by must be one of"),
        (lambda game: game.field("a", holds="text"), "holds must be one of"),
        (lambda game: game.field("a", 5, holds="id"), "starts as -1"),
        (lambda game: game.field("a", 1e39, holds="float"), "fit in 32 bits"),
        (lambda game: [game.field(f"a{n}", holds="id") for n in range(16)], "counts as two"),
        (lambda game: [game.axis(f"a{n}") for n in range(7)], "at most 6 axes"),
        (lambda game: game.button("id"), "already have the name"),
        (lambda game: game.node(print), "a node needs a name"),
    ],
)
def test_a_bad_declaration_is_refused(declare, message):
    with pytest.raises(ValueError, match=message):
        declare(Game())


def test_an_offset_moves_periodic_work_to_another_tick():
    game, ticks = Game(), []
    game.system(lambda world: world.every(0.2, 5) and ticks.append(world.tick))
    arena(game).step(30)
    assert ticks == [5, 17, 29]
