import pytest

from hordegrid.server.api.world import HostedWorld
from hordegrid.server.horde import player_search
from hordegrid.server.replay.recorder import state_hash
from tests.rig import small_battlefield


@pytest.mark.parametrize("players", [3, 60])
def test_listing_the_idle_first_gives_the_same_world(monkeypatch, players):
    def hashes(entries_per_seeker):
        monkeypatch.setattr(player_search, "ENTRIES_PER_SEEKER", entries_per_seeker)
        world = HostedWorld(small_battlefield(), max_players=players)
        for number in range(players):
            world.add_player().move(number % 3 - 1, 1)
        found = [(world.step(), state_hash(world.simulation))[1] for _ in range(180)]
        assert world.simulation.horde.fighting > players
        return found

    assert hashes(0) == hashes(10**9)
