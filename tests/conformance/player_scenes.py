"""Scenes of a player: its fights, its secrets, and its predicted movement on a map."""

import math

import numpy as np

from hordegrid.netcode.session.control_messages import Retune
from hordegrid.server import Game
from hordegrid.spatial.fixed import to_units
from tests.conformance.recorder import Recorder
from tests.conformance.replica_scenes import REORDERING, spawn_old
from tests.rig import LOSSY, Rig
from tests.server.arena import arena_scenario, put

_START, _FAR = (48.0, 48.0), (208.0, 208.0)
"""The middles of two chunks."""
_SURPRISE_S = 0.3
"""A client has heard, after so long, of what the server has done to its player."""


def _secret_game():
    """It has the most words that a record can have."""
    game = Game()
    game.field("master", holds="id")
    game.field("energy", 1.5, holds="float", seen_by="team")
    game.field("gold", -7, seen_by="owner")
    game.field("mark", holds="id", seen_by="team")
    for number in range(24):
        game.field(f"spare{number}", number)
    for name in ("block", "jump"):
        game.button(name)
    for name in ("zoom", "lean"):
        game.axis(name)
    game.on_join(lambda world, player: world.teleport(player.id, (100, 100)))
    return game


def secrets(seed):
    """A fight among teams, with hidden entities, every kind of field and every kind of input."""
    random = np.random.default_rng(seed)
    rig = Rig(arena_scenario(seed=seed), seed=seed, game=_secret_game())
    trace, world = Recorder("secrets", seed, rig), rig.world
    dummies = spawn_old(world, "dummy", random.uniform(97, 103, (6, 2)), 2**28 + np.arange(6))
    trace.join()
    player, (foe, rogue, ally, spy, *_) = trace.player, dummies.tolist()
    world.set_team([player.id, *dummies], [1, 2, 2, 1, 1, 2, 2])
    world.set(dummies, health=10_000, energy=random.normal(0, 1e3, 6), master=dummies[::-1])
    world.set([player.id, ally], gold=2**31 - 1, mark=rogue, spare23=-(2**31))
    walkers = put(world, "walker", *random.uniform(85, 115, (12, 2)), team=1, energy=0.1)
    far = put(world, "dummy", (240, 20), team=1, master=player.id)
    world.hide([rogue, spy])
    world.face([foe, ally], [(0, -1), (-1, 1)])
    world.stun(foe, 60)
    player.track([far, ally])
    held = {row[0] for row in trace.settle("at first")["entities"]}
    assert {spy, far} <= held
    assert rogue not in held
    _use_every_input(trace, dummies)
    for link in (LOSSY, REORDERING):
        rig.set_link(link)
        for _ in range(8):
            _change_secrets(trace, random, np.array([*dummies, *walkers]))
            for _ in range(5):  # Each packet has a hit, which shows if it is applied twice.
                world.damage(player.id, 1)
                trace.run(0.05)
            trace.check(link)
        trace.settle(f"after {link}")
    world.damage(player.id, 10_000)
    trace.run(0.3)
    assert [player.id, "died"] in trace.settle("the player is dead")["changes"]
    return trace.finish("team cell", "private cell", "high generation", "left_view", "migration")


def _use_every_input(trace, dummies):
    world = trace.world
    trace.act("button", name="jump", is_down=True)
    trace.do("axis", name="lean", value=-0.3)
    trace.do("attack", name="cleave", x=1, y=0, tick=world.tick)
    trace.run(0.2)
    assert (world.inputs["jump"][0], round(world.inputs["lean"][0], 2)) == (True, -0.3)
    trace.act("button", name="block", is_down=True)
    trace.do("button", name="block", is_down=False)
    trace.do("move", x=-3, y=4)
    trace.do("attack", name="bow", x=-0.31, y=-0.77, tick=world.tick - 1.7)
    world.damage(dummies[2], 3, attacker=dummies[0])
    world.emit("Explosion, größer als 31 Bytes", (101.3, 99.2), -(2**31))
    world.emit("x", [(90, 90), (110, 110)], [2**31 - 1, 0], team=1)
    trace.run(0.2)
    trace.act("move", x=0, y=0)
    state = trace.settle("after the attacks")
    assert {hit[2] for hit in state["hits"]} >= {trace.player.id, dummies[0]}
    assert len(state["events"]) == 3


def _change_secrets(trace, random, ids):
    world, (shown, hidden, turned, tracked, hurt) = trace.world, random.choice(ids, (5, 3))
    world.show(shown)
    world.hide(hidden)
    world.set_team(turned, random.choice([1, 2], 3))
    trace.player.track(np.unique(tracked))
    world.damage(hurt, 1, attacker=shown[0])
    world.set(hurt, energy=random.normal(), mark=hidden[0], spare0=random.integers(2**19))
    world.emit("flash", random.uniform(90, 110, 2), random.integers(1000))


def prediction(seed):
    """The player runs and dashes among walls that change, under every status, and is teleported."""
    random, game = np.random.default_rng(seed), Game()
    game.on_join(lambda world, player: world.teleport(player.id, _START))
    scenario = arena_scenario(map={"streets": [256, 256], "tile_size": 1})
    rig = Rig(scenario, netem="delay 80ms", seed=seed, game=game)
    trace, world = Recorder("prediction", seed, rig), rig.world
    world.set_blocked(0, 0, random.random((256, 256)) < 0.3)
    _build_room(world, random)
    trace.join(radius=8)
    trace.follows_player = True
    trace.run(0.6)
    _check_terrain(trace, _START, "the first view", sent_orders=[9])
    _roam(trace, random, "among walls", 3)
    _build_room(world, random)
    trace.run(0.5)
    _check_terrain(trace, _START, "the walls have changed")
    player = trace.player
    surprises = {
        "stunned": lambda: world.stun(player.id, 0.6),
        "knocked back": lambda: world.push(player.id, random.uniform(-4, 4, 2), 0.6),
        "slowed and hastened": lambda: [
            world.scale_speed(player.id, factor, duration_s)
            for factor, duration_s in ((0.3, 0.6), (0.7, 0.9), (1.9, 1.1))
        ],
        "with a shorter dash": lambda: _retune(rig),
        "without a dash": lambda: setattr(player, "attacks", ["bow"]),
    }
    for note, surprise in surprises.items():
        surprise()
        trace.run(_SURPRISE_S)
        _roam(trace, random, note, 1)
    trace.act("move", x=0, y=0)
    trace.run(_SURPRISE_S)
    world.set_blocked(207, 207, np.zeros((3, 3), bool))
    world.teleport(player.id, _FAR)
    trace.run(1)
    _check_terrain(trace, _FAR, "after a teleport", sent_prefetched=[*map(to_units, _FAR)])
    return trace.finish()


def _build_room(world, random):
    """It keeps the player's view inside one chunk, which any client must therefore request."""
    room = np.ones((14, 14), bool)
    room[1:-1, 1:-1] = random.random((12, 12)) < 0.15
    room[6:8, 6:8] = False
    world.set_blocked(41, 41, room)


def _retune(rig):
    dashes = rig.world.simulation.rules.dashes
    dashes[-1] = to_units(2.5), 7, 20
    rig.server.sessions.send_control(rig.slot(), Retune(dashes=dashes.tolist()))


def _roam(trace, random, note, duration_s):
    """It ends with a pause in the checks, since the client cannot foresee the next surprise."""
    for _ in range(round(duration_s / 0.25)):
        angle, aim = random.uniform(0, math.tau, 2)
        length = random.choice([0.6, 1, 2])
        trace.act(
            "move", x=round(length * math.cos(angle), 3), y=round(length * math.sin(angle), 3)
        )
        x, y = round(math.cos(aim), 3), round(math.sin(aim), 3)
        trace.do("attack", name="dash", x=x, y=y, tick=trace.world.tick)
        trace.step()
        trace.act("attack", name="dash", x=-x, y=-y, tick=trace.world.tick)  # It is too soon.
        for _ in range(2):
            trace.run(0.1)
            trace.check_position(note)
    trace.run(_SURPRISE_S)


def _check_terrain(trace, centre, note, **expect):
    left, top = (int(axis) - 16 for axis in centre)
    walls = trace.world.blocked[top : top + 32, left : left + 32].ravel()
    blocked = "".join(np.where(walls, "1", "0"))
    trace.check(note, tiles=[left, top, 32, 32], blocked=blocked, **expect)


SCENES = secrets, prediction
