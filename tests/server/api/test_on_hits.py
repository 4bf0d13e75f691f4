"""`on_hits`, and healing."""

import numpy as np
import pytest

from hordegrid.server import Game, GameError, load_scenario
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.replay.recorder import state_hash
from tests.server.arena import arena, gather, health, join, put


def arena_with(*handlers):
    game = Game()
    for handler in handlers:
        game.on_hits(handler)
    return arena(game)


def halve(world, hits):
    hits["damage"] //= 2


def test_every_source_of_damage_passes_the_handler_before_health_changes():
    seen = {}

    def shield(world, hits):
        assert world.get(hits["id"], "health").tolist() == [1] * len(hits["id"])
        seen.update(zip(hits["attack"].tolist(), hits["damage"].tolist(), strict=True))
        hits["damage"] = 0

    world = arena_with(shield)
    player, monster = join(world, (100, 100)), put(world, "fighter", 101, 100, health=1)
    world.set(player.id, health=1)
    world.shoot("arrow", (90, 100), (1, 0))
    world.damage(monster, 5, attack="bash")
    world.step()
    player.attack("cleave")
    assert gather(world, "hits", 40) == []
    assert seen == {
        world.attack("cleave"): 20,
        world.attack("bash"): 5,
        world.attack("arrow"): 30,
        -1: 10,
    }
    assert health(world, [player.id, monster]) == [1, 1]


def test_handlers_run_in_order_and_values_are_rounded_and_kept_in_range():
    def scale(world, hits):
        hits["damage"] = hits["damage"] * np.array([0.26, -1, 1e30])

    world = arena_with(halve, scale)
    ids = put(world, "dummy", *[100] * 6)
    world.step()
    world.damage(ids, 20)
    assert health(world, ids) == [97, 100, 0]


def test_reflected_damage_is_shaped_too_and_two_mirrors_end(caplog):
    def thorns(world, hits):
        world.damage(hits["attacker"], 2, attacker=hits["id"])

    world = arena_with(halve, thorns)
    one, other = put(world, "dummy", *[100] * 4)
    world.step()
    world.damage(one, 20, attacker=other)
    assert health(world, [one, other]) == [100 - 10 - 3, 100 - 4]
    assert "after 8 rounds" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda hits: hits.__setitem__("damage", [1, 2, 3]), "damage must be one number or 1"),
        (lambda hits: hits.__setitem__("damage", np.nan), "damage must be a number"),
        (lambda hits: hits.__setitem__("id", 0), 'only "damage"'),
        (lambda hits: hits["id"].fill(0), "read-only"),
    ],
)
def test_a_bad_change_is_a_game_error_that_hurts_nobody(change, message):
    world = arena_with(lambda world, hits: change(hits))
    dummy = put(world, "dummy", 100, 100)
    world.step()
    with pytest.raises(GameError, match=message):
        world.damage(dummy, 5)
    assert health(world, dummy) == [100]


def test_a_failure_that_a_players_message_caused_does_not_stop_the_world():
    game = Game()
    game.on_hits(lambda world, hits: 1 // int(hits["damage"][0]))
    game.on_message(lambda world, player, amount: world.damage(player.id, amount))
    world = arena(game)
    player = join(world, (100, 100))
    world.deliver(player, 0)
    world.step(2)
    world.damage(player.id, 1)
    assert health(world, player.id) == [299]


def test_a_handler_that_changes_nothing_gives_the_same_battlefield():
    hashes, counts = [], []
    for has_handler in (False, True):
        game = Game()
        if has_handler:
            game.on_hits(lambda world, hits: counts.append(len(hits["id"])))
        world = HostedWorld(load_scenario(monsters=3000), game=game, max_players=4)
        players = [world.add_player(world.positions(row)[0]) for row in (1000, 2000)]
        for _ in range(10):
            for player in players:
                player.attack("cast")
            world.step(60)
        hashes.append(state_hash(world.simulation))
    assert hashes[0] == hashes[1]
    assert sum(counts) > 100


def test_healing_adds_up_stops_at_full_health_and_does_not_raise_the_dead():
    world = arena()
    ids = put(world, "dummy", *[100] * 8, health=[10, 90, 500, 5])
    world.step()
    world.damage(ids[3], 5)
    world.heal([*ids, ids[0]], 30)
    assert health(world, ids) == [70, 100, 500, 0]


@pytest.mark.parametrize(
    "line",
    [
        "hits['damage'] *= 1.58",
        "hits['damage'] /= 0.633",
        "hits['damage'][hits['id'] >= 0] *= 1.58",
        "hits['damage'][0] += 5.8",
        "hits['damage'][:] = 15.8",
        "hits['damage'] = hits['damage'] * 1.58",
        "hits['damage'] <<= 1; hits['damage'] -= np.minimum(hits['damage'], 4)",
        "shield = np.array([-6]); shield += hits['damage']; hits['damage'] = shield * 4",
    ],
)
def test_damage_is_rounded_however_it_is_written(line):
    world = arena_with(lambda world, hits: exec(line, {"hits": hits, "np": np}))
    dummy = put(world, "dummy", 50, 50, health=100)
    world.step()
    world.damage(dummy, 10)
    assert health(world, dummy) == [84]
