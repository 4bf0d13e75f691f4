"""Swapping a world's code and numbers between ticks."""

import numpy as np
import pytest

from hordegrid.server import Game, GameError, Scenario
from hordegrid.server.api.operations.reloadable import Version
from hordegrid.server.api.operations.reloader import TRIAL_S
from hordegrid.server.api.world import HostedWorld
from tests.movement_trials import Drawing
from tests.rig import Rig, scenario_with
from tests.server.arena import arena, arena_scenario, gather, health, join, put


def changed(scenario, **changes):
    """Each keyword is a key's path, with __ for the dots."""
    content = scenario.model_dump()
    for path, value in changes.items():
        *tables, key = path.split("__")
        table = content
        for name in tables:
            table = table[name]
        table[key] = value
    return Scenario.model_validate(content)


def reload(world, game=None, **changes):
    world.game_runner.reloader.apply(Version(changed(world.scenario, **changes), game or Game()))


def test_new_numbers_reach_the_monsters_and_players_that_are_there():
    world = arena()
    player, own = join(world, (100, 100)), join(world, (20, 20))
    own.speed = 1
    walker, dummy = put(world, "walker", 200, 200), put(world, "dummy", 102, 100)
    world.step(12)
    reload(
        world,
        kinds__walker__speed=2,
        attacks__sweep__damage=11,
        projectiles__arrow__damage=1,
        players__speed=9,
        players__health=40,
        waves=[{"at": 0.5, "count": 7, "kinds": {"coin": 1}}],
    )
    player.attack("sweep")
    world.shoot("arrow", (102, 95), (0, 1))
    assert [hit["damage"] for hit in gather(world, "hits", 20)] == [11, 1]
    assert (player.speed, own.speed, health(world, [player.id, dummy])) == (9, 1, [40, 88])
    before = world.positions(walker)
    world.step(30)
    assert np.hypot(*(world.positions(walker) - before)[0]) == pytest.approx(1, abs=0.05)
    assert (world.columns["kind"] == world.kind("coin")).sum() == 7
    assert health(world, join(world, (9, 9)).id) == [40]


def test_a_reload_of_the_code_alone_puts_its_new_events_in_the_welcome():
    rig, game = Rig(scenario_with()), Game()
    game.event("boom")
    rig.world.game_runner.reloader.apply(Version(rig.world.scenario, game))
    rig.join(0)
    assert rig.peers.peers[0].welcome.events == ["boom"]


def test_trees_and_wars_change_and_the_games_own_wars_stay():
    world = arena(behaviours={"roam": {"patrol": [[9, 0], [0, 9]]}})
    walker, *others = put(world, "walker", *np.full((4, 2), 99), team=[1, 2, 3, 4])
    world.set_hostile(1, 4)
    world.step(20)
    reload(world, behaviours__roam="stand", teams__hostile=[[1, 3]])
    world.step(6)
    assert not world.columns["vx"].any()
    assert world.are_foes(walker, others).tolist() == [False, True, True]


def test_a_client_predicts_the_new_dash():
    drawing = Drawing(Rig(arena_scenario(), netem="delay 50ms"))
    reload(drawing.rig.world, attacks__dash__move=7)
    drawing.frames(0.3)
    drawing.dash((1, 0))
    assert drawing.frames(1)[-1, 0] == pytest.approx(135, abs=0.02)
    assert max(drawing.corrections_m) < 0.01


def with_field():
    game = Game()
    game.field("new")
    return game


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"world__width": 300}, "world.width has changed"),
        ({"seed": 9}, "seed has changed"),
        ({"monsters__count": 5}, "monsters.count has changed"),
        ({"kinds__rat": {"speed": 1}}, "the list of kinds"),
        ({"kinds__dummy__team": 1}, "kinds.dummy.team"),
        ({"kinds__dummy__lifetime": 1}, "whether kinds.dummy has a lifetime"),
        ({"behaviours__roam": {"call": "missing"}}, "there is no @game.node 'missing'"),
        ({"game": with_field()}, "fields have changed"),
    ],
)
def test_what_cannot_change_live_is_named_and_changes_nothing(changes, cause):
    world = arena()
    scenario, rules = world.scenario, world.simulation.horde.rules
    with pytest.raises(ValueError, match=cause):
        reload(world, attacks__sweep__damage=11, **changes)
    assert (world.scenario, world.simulation.horde.rules is rules) == (scenario, True)


def test_a_reload_cannot_shut_out_clients_of_protocol_1():
    with pytest.raises(ValueError, match="now has teams, so protocol 2"):
        reload(HostedWorld(scenario_with()), teams__hostile=[[1, 2]])


def counting(step, fails_at=None):
    game = Game()
    ticks = game.counter("ticks", labels=["side"])

    @game.system
    def count(world):
        assert world.tick != fails_at
        world.state["sum"] = world.state.get("sum", 0) + step
        ticks.labels("left").inc()

    return game


def test_new_code_that_soon_raises_is_taken_back_and_later_stops_the_world(caplog):
    world = arena(counting(1))
    world.step(5)
    reload(world, counting(100, fails_at=8), players__speed=9)
    world.step(5)
    assert (world.state["sum"], world.scenario.players.speed) == (5 + 200 + 2, 5)
    assert "the reload was undone" in caplog.text
    (family,) = world.game_runner.game.metrics.collect()
    assert [sample[:3] for sample in family.samples] == [
        ("hordegrid_game_ticks_total", {"side": "left"}, 9)
    ]
    reload(world, counting(1, fails_at=12 + world.scenario.ticks(TRIAL_S)))
    with pytest.raises(GameError):
        world.step(1000)


def test_quick_reloads_are_taken_back_one_at_a_time():
    world = arena(counting(1))
    reload(world, counting(10, fails_at=6))
    world.step(2)
    reload(world, counting(100, fails_at=3))
    world.step(8)
    assert world.state["sum"] == 10 * 2 + 10 * 2 + 1 * 4
