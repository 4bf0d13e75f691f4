"""Holding players, letting them enter, and the handlers around a world's life."""

import pytest

from hordegrid.server import Game, World
from tests.rig import Rig, scenario_with


def logging_game():
    game, log = Game(), []
    game.on_join(lambda world, player: log.append(("join", player.is_alive)))
    game.on_respawn(lambda world, player: log.append(("respawn", player.is_alive)))
    return game, log


def world_with_player(**players):
    game, log = logging_game()
    world = World(scenario_with(players={"respawn_after": 0.5} | players), game=game)
    player = world.add_player((9, 9))
    world.step(2)
    return world, player, log


def test_nobody_sees_a_held_player_until_it_enters_nor_anywhere_but_where_on_respawn_puts_it():
    game, log = logging_game()
    game.on_respawn(lambda world, player: world.teleport(player.id, (200, 200)))
    game.on_message(lambda world, player, xy: player.enter(xy))
    rig = Rig(scenario_with(players={"hold": True}), 2, game=game)
    rig.join(1, spectate=(128, 128), radius=200)
    rig.join(0)
    rig.run(4)
    assert (rig.events(1), log) == ([], [("join", False)])
    for phase in range(3):
        rig.peers.send(0, [50, 50])
        rig.run_until(lambda: rig.held_ids(1), 1)
        assert rig.replicas.entities(1, rig.world.tick)["x"].round().tolist() == [200]
        rig.world.players[rig.client().player_id].hold()
        rig.run(0.5 + phase / 60)
    assert log[1:] == [("respawn", True)] * 3


def test_a_dead_player_can_be_held_back_or_revived_early_and_returns_once():
    world, player, log = world_with_player()
    world.damage(player.id, 1000)
    world.step()
    player.hold()
    world.step(60)
    assert (player.is_held, player.is_alive) == (True, False)
    player.enter((30, 40))
    world.step()
    assert world.positions(player.id).tolist() == [[30, 40]]
    world.damage(player.id, 1000)
    world.step()
    player.enter()
    world.step()
    assert (player.is_alive, len(log)) == (True, 3)
    world.step(60)
    assert len(log) == 3


@pytest.mark.parametrize("hold", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_any_order_of_calls_leaves_one_player_that_is_where_it_was_last_told(hold, seed):
    world = World(scenario_with(players={"respawn_after": 0.1, "hold": hold}, seed=seed))
    player = world.add_player()
    for _ in range(200):
        calls = [player.hold, player.enter, lambda: world.damage(player.id, 1000), world.step]
        calls[world.random.integers(len(calls))]()
        assert (world.columns["kind"] == -1).sum() == player.is_alive
    world.step(10)
    assert player.is_alive != player.is_held
    world.remove_player(player)
    world.step(10)
    assert len(set(world.spawn("minion", [(1, 1)] * 3).tolist())) == 3
    assert not world._sim.roster.respawns._queue


def test_entering_does_nothing_to_a_living_player_and_checks_its_point():
    world, player, log = world_with_player()
    player.enter((50, 50))
    world.step(2)
    assert (world.positions(player.id).tolist(), len(log)) == ([[9, 9]], 1)
    with pytest.raises(ValueError, match="outside the world"):
        player.enter((-1, 0))


def test_a_world_is_started_or_resumed_and_a_failing_stop_handler_spares_the_rest(tmp_path, caplog):
    game = Game()
    game.on_start(lambda world: world.state.update(log=["start"]))
    game.on_resume(lambda world: world.state["log"].append("resume"))
    game.on_stop(lambda world: 1 / 0)
    game.on_stop(lambda world: world.state["log"].append("stop"))
    world = World(scenario_with(), game=game)
    world.stop()
    world.save(tmp_path / "world")
    resumed = World(scenario_with(), game=game, snapshot=tmp_path / "world")
    assert resumed.state["log"] == ["start", "stop", "resume"]
    assert "ZeroDivisionError" in caplog.text
