"""A game's saved players, and the checks that none of them loses anything."""

from collections import Counter

from tests.server.storage.memory_table import MemoryTable

SAVED_WITHIN_S = 3.0


class Characters:
    """Each counts its player's messages."""

    def __init__(self, game, coverage):
        self.table, self._coverage = MemoryTable(), coverage
        self._true_counts = Counter()
        game.on_join(self._check_loaded)
        game.on_message(self._count)
        game.on_reconnect(lambda world, player: coverage.update(takeovers=1))

    def note_new_server(self):
        """What the old one had not written is lost."""
        self._true_counts = Counter({each: self._saved(each) for each in self.table.rows})

    @property
    def are_saved(self):
        return all(self._saved(each) == count for each, count in self._true_counts.items())

    def _saved(self, client_id):
        return self.table.data_of(client_id).get("messages", 0)

    def _check_loaded(self, world, player):
        loaded, true = player.data.get("messages", 0), self._true_counts[player.client_id]
        assert loaded == true, f"client id {player.client_id} loaded {loaded}, and had {true}"
        twins = [each for each in world.players.values() if each.client_id == player.client_id]
        assert twins == [player], f"client id {player.client_id} has two players"
        self._coverage["characters_loaded"] += loaded > 0

    def _count(self, world, player, message):
        self._true_counts[player.client_id] += 1
        player.data["messages"] = player.data.get("messages", 0) + 1
