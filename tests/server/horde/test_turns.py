import numpy as np
import pytest

from hordegrid.server import World
from hordegrid.server.horde.state import RUN_ROWS
from hordegrid.server.horde.turns import EVEN_ROWS, EVEN_RUNS, busy_turns, new_turns
from hordegrid.server.state.entities import MAX_ROWS
from tests.rig import scenario_with


@pytest.mark.parametrize(
    ("decision_ticks", "period_ticks"), [(6, 3), (6, 1), (6, 4), (6, 6), (1, 2)]
)
def test_every_run_has_one_turn_and_the_later_ones_avoid_broadcasts(decision_ticks, period_ticks):
    turns = new_turns(decision_ticks, period_ticks)
    assert sorted(turns[turns < MAX_ROWS]) == list(range(0, MAX_ROWS, RUN_ROWS))
    on_broadcast = turns[0][turns[0] < MAX_ROWS] // RUN_ROWS
    can_avoid = (decision_ticks, period_ticks) in ((6, 3), (6, 6))
    expected = range(0, EVEN_RUNS if can_avoid else MAX_ROWS // RUN_ROWS + 1, decision_ticks)
    assert on_broadcast.tolist() == list(expected)
    assert bool(busy_turns(turns)) == can_avoid


@pytest.mark.parametrize("rules_version", [2, 3])
def test_in_a_large_world_every_player_is_noticed_as_soon(rules_version):
    world = World(scenario_with(EVEN_ROWS, size=4000), rules_version=rules_version)
    places = np.arange(1, 13)[:, None] * [300, 300]
    monsters = world.spawn("minion", places)
    players = [world.add_player(place + 1).id for place in places]
    world.step(25)
    assert world.targets(monsters).tolist() == players
