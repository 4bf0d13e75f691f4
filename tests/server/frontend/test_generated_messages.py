"""Whatever players send to a game that hands it back to the engine, nobody else is harmed."""

import logging
import math
from random import Random

import msgpack
import pytest

from hordegrid.client_sim.client.core import Status
from hordegrid.netcode.channels.channel import MAX_MESSAGE_BYTES, Channel, framed
from hordegrid.netcode.common.scripts import GameError
from hordegrid.netcode.session.control_messages import MAX_REASON_CHARACTERS
from hordegrid.netcode.session.message_limits import MAX_DEPTH, MAX_VALUES
from hordegrid.server import Game, World
from hordegrid.server.replay.recorder import Recorder
from hordegrid.server.replay.verify import replay
from tests.messages import SCALARS, generated, nested
from tests.rig import Rig, scenario_with

GAME = """
import logging

from hordegrid.server import Game

game = Game()


@game.on_message
def hear(world, player, message):
    world.state["last"] = {"by": {player.client_id: [message]}}
    world.state["unsent"] = [*world.state.get("unsent", []), message]
    logging.getLogger("game").info("%.100r", message)
    match message:
        case ["kick", reason]:
            player.kick(reason)
        case ["raise", cause]:
            raise ValueError(cause)
        case ["relay", _]:
            world.broadcast(message)
        case _:
            player.send({"echo": [message]})


@game.system
def relay(world):
    for message in world.state.pop("unsent", []):
        world.broadcast({"said": message})


@game.on_join
def greet(world, player):
    player.send(world.state.get("last"))
"""
BYSTANDER, PLAYERS = 0, (1, 2, 3)
ACTIONS = ("kick", "raise", "relay", "echo")
# Each is packed, and goes inside `[action, ...]`. That adds a level, two values and some bytes.
ROOM_BYTES = MAX_MESSAGE_BYTES - 7
AT_LIMITS = [
    msgpack.packb(nested(MAX_DEPTH - 1)),
    msgpack.packb([msgpack.Timestamp(1)] * (MAX_VALUES - 3)),
    msgpack.packb("é" * ((ROOM_BYTES - 5) // 2)),
    msgpack.packb([bytes(ROOM_BYTES - 8000), [0.5] * 1500], use_single_float=True),
]
PAST_LIMITS = [
    msgpack.packb(nested(MAX_DEPTH)),
    b"\x91" * 1023 + b"\0",
    b"\x91" * 5000 + b"\0",
    msgpack.packb([0] * (MAX_VALUES - 2)),
    msgpack.packb(bytes(MAX_MESSAGE_BYTES)),
    *(msgpack.packb({key: 0}) for key in (None, 0.5, (1, 2), msgpack.Timestamp(1))),
    *(b"\xa3\xed\xa0\x80", b"\xd4\xff\0", b"\xd4\x80\0", b"\xc1", b"\xdd\xff\xff\xff\xff", b"\0\0"),
]


def with_action(action, packed):
    return b"\x92" + msgpack.packb(action) + packed


def control_message(random):
    numbers = [math.nan, math.inf, 1e308, -1, 0, 1, 2**30 - 1, 1 - 2**30, 2**64 - 1, "9" * 3000]
    keys = random.sample(["protocol", "checksum", "radius", "byte_budget"], random.randrange(2))
    kind = random.choice(["look"] * 4 + ["hello", "heartbeat", "goodbye", generated(random)])
    message = {"type": kind} | {key: random.choice(numbers + SCALARS) for key in keys}
    return message | {"centre": random.choice([None, random.choices(numbers, k=2)])}


def script(random):
    """Return each message's channel, its bytes, and whether the server must kick its sender."""
    sound = AT_LIMITS + [msgpack.packb(generated(random)) for _ in range(60)]
    steps = [(Channel.GAME, with_action(random.choice(ACTIONS), each), False) for each in sound]
    steps += [(Channel.GAME, with_action("echo", each), True) for each in PAST_LIMITS]
    steps += [(Channel.CONTROL, msgpack.packb(control_message(random)), False) for _ in range(30)]
    steps += [(Channel.CONTROL, msgpack.packb({"type": "look", "more": bytes(5000)}), True)]
    random.shuffle(steps)
    return steps


def settle(rig, peer):
    """Run until the server has read a client's messages, or dropped it."""
    rig.run_until(lambda: not rig.peers.has_unsent(peer), 60)
    rig.run(0.05)


@pytest.mark.parametrize("seed", range(2))
def test_generated_messages_harm_nobody_else(seed, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    (tmp_path / "game.py").write_text(GAME)
    players = {"message_bytes_per_second": "1M"}
    scenario = scenario_with(50, module=str(tmp_path / "game.py"), players=players)
    random, rig = Random(seed), Rig(scenario, clients=1 + len(PLAYERS))
    rig.server.schedule.recorder = recorder = Recorder(tmp_path / "recording", rig.server.sim)
    rig.join(BYSTANDER)
    rig.set_link("delay 30ms", BYSTANDER)

    for number, (channel, packed, is_refused) in enumerate(script(random)):
        peer = random.choice(PLAYERS)
        if rig.status(peer) == Status.JOINED and peer_is_leaving(rig, peer, random):
            rig.peers.disconnect(peer)
            rig.run(0.05)
        if rig.status(peer) != Status.JOINED:
            rig.run_until(lambda: len(rig.server.sessions) <= len(PLAYERS), 15)
            rig.join(peer)
        rig.peers._channels.write(peer, channel, framed(packed))
        settle(rig, peer)
        if is_refused:
            rig.run_until(lambda peer=peer: rig.status(peer) == Status.CLOSED, 3)
            assert "a message on" in rig.peers.peers[peer].close_reason
        assert len(rig.peers.peers[peer].close_reason) <= MAX_REASON_CHARACTERS
        assert rig.status(BYSTANDER) == Status.JOINED, rig.peers.peers[BYSTANDER].close_reason
        if number % 10 == 0 or len(packed) > 100_000:
            rig.world.save(tmp_path / "snapshot")
            resumed = World(scenario, snapshot=tmp_path / "snapshot", max_players=4)
            assert msgpack.packb(resumed.state) == msgpack.packb(rig.world.state)

    rig.peers.send(BYSTANDER, "still here")
    rig.run_until(lambda: {"said": "still here"} in rig.peers.take_messages(BYSTANDER), 30)
    recorder.close()
    result = replay(tmp_path / "recording")
    assert (result.ticks, result.first_difference, result.unverifiable) == (
        rig.world.tick,
        None,
        None,
    )
    assert "message_not_sent" in caplog.messages
    assert (
        max(len(each.getMessage() + str(vars(each).get("fields"))) for each in caplog.records)
        < 5000
    )


def peer_is_leaving(rig, peer, random):
    """One that is being kicked leaves at once, and so do some others."""
    return not rig.server.sessions.by_slot[rig.slot(peer)].is_welcomed or random.random() < 0.1


UNSENDABLE = {
    "large": bytes(MAX_MESSAGE_BYTES),
    "deep": nested(1100),
    "overflow": 2**64,
    "key": {0.5: 1},
    "surrogate": "\ud800",
}


def world_with_a_player(game):
    world = World(scenario_with(), game=game, max_players=1)
    player = world.add_player()
    world.step(2)
    return world, player


@pytest.mark.parametrize("name", UNSENDABLE)
def test_what_cannot_be_sent_stops_no_system_and_kicks_no_player(name, caplog):
    caplog.set_level(logging.INFO)
    game, results = Game(), []
    game.on_message(lambda world, player, message: player.send(UNSENDABLE[name]))
    game.system(
        lambda world: results.extend(p.send(UNSENDABLE[name]) for p in world.players.values())
    )
    world, player = world_with_a_player(game)
    world.deliver(player, "history, please")
    world.step(100)
    assert (set(results), player._roster.kicked) == ({False}, {})
    assert caplog.messages.count("message_not_sent") == 2
    with pytest.raises(ValueError, match="cannot be sent"):
        player.send(UNSENDABLE[name])


@pytest.mark.parametrize(("message", "hears_players"), [({1}, True), (2**64, False)])
def test_a_mistake_that_no_player_could_cause_still_stops_the_world(message, hears_players):
    game = Game()
    game.on_join(lambda world, player: player.send(message))
    if hears_players:
        game.on_message(lambda world, player, message: None)
    with pytest.raises(GameError, match="cannot be sent"):
        world_with_a_player(game)


@pytest.mark.parametrize("name", [*UNSENDABLE, "text", "digits"])
def test_any_reason_for_a_kick_reaches_the_client(name):
    reason = (UNSENDABLE | {"text": "😀" * MAX_MESSAGE_BYTES, "digits": 10**5000})[name]
    game = Game()
    game.on_join(lambda world, player: player.kick(reason))
    rig = Rig(scenario_with(), game=game)
    rig.connect()
    rig.run_until(lambda: rig.status() == Status.CLOSED, 1)
    assert 0 < len(rig.peers.peers[0].close_reason) <= MAX_REASON_CHARACTERS
    assert "closed the connection" not in rig.peers.peers[0].close_reason
