"""Dashes, slows, stuns and knockback as their own client draws them, and a game's own inputs."""

import numpy as np
import pytest

from hordegrid.server import Game
from tests.movement_trials import FRAME_S, LINK, Drawing, measure_dashes
from tests.rig import Rig
from tests.server.arena import arena_scenario


@pytest.mark.parametrize("has_map", [False, True])
def test_a_dash_starts_within_an_input_and_is_hardly_corrected(has_map):
    starts_s, corrections_m = measure_dashes(20, seed=1, has_map=has_map)
    assert max(starts_s) <= 0.0501
    assert max(corrections_m) < 0.1


def test_a_dash_that_the_server_would_refuse_is_not_predicted():
    drawing = Drawing(Rig(arena_scenario(), netem="delay 50ms"))
    for refuse in (
        lambda: None,  # It is cooling down.
        lambda: drawing.rig.world.stun(drawing.player.id, 1.5),
        lambda: setattr(drawing.player, "attacks", ["bow"]),
    ):
        drawing.frames(1.5)
        drawing.dash((1, 0))
        drawing.frames(0.3)
        refuse()
        drawing.frames(0.3)
        drawing.dash((0, 1))
        assert np.ptp(drawing.frames(0.3), axis=0).max() < 0.02


@pytest.mark.parametrize(
    ("effect", "fastest_m_per_s"),
    [
        (lambda world, player: world.stun(player, 1), 11),
        (lambda world, player: world.scale_speed(player, 0.3, 1), 11),
        (lambda world, player: world.push(player, (0, 4), 0.4), 23),
    ],
    ids=["stun", "slow", "push"],
)
@pytest.mark.parametrize("seed", range(3))
def test_an_effect_is_reconciled_without_a_snap(effect, fastest_m_per_s, seed):
    drawing = Drawing(Rig(arena_scenario(), netem=LINK, seed=seed))
    drawing.rig.move(1, 0)
    before = drawing.frames(1)
    effect(drawing.rig.world, drawing.player.id)
    path = np.concatenate([before[-1:], drawing.frames(2)])
    assert np.hypot(*np.diff(path, axis=0).T).max() < fastest_m_per_s * FRAME_S
    assert abs(np.diff(path[-20:], axis=0) / FRAME_S - (5, 0)).max() < 0.3
    drawing.rig.move(0, 0)
    assert drawing.frames(1)[-1] == pytest.approx(drawing.true_xy, abs=0.01)


def test_a_teleport_is_not_smoothed():
    drawing = Drawing(Rig(arena_scenario()))
    drawing.rig.world.teleport(drawing.player.id, (30, 30))
    assert set(drawing.frames(0.3)[:, 0].round(1)) == {128, 30}


def test_every_press_and_the_last_axis_reach_the_game_through_loss():
    game, presses = Game(), []
    for name in "abcdefghijklmnop":
        game.button(name)
    for name in "uvwxyz":
        game.axis(name)
    game.system(lambda world: presses.extend(world.pressed("p").tolist()))
    rig = Rig(arena_scenario(), netem=LINK, game=game)
    rig.join()
    client = rig.client()
    client.set_axis("z", -1)
    client.set_axis("u", 0.5)
    client.set_button("a", True)
    for _ in range(20):
        client.set_button("p", True)
        client.set_button("p", False)
        rig.run(0.15)
    rig.run(0.5)
    assert presses == [client.player_id] * 20
    held = {name: round(float(column[0]), 2) for name, column in rig.world.inputs.items()}
    assert {name: value for name, value in held.items() if value} == {"a": 1, "u": 0.5, "z": -1}
