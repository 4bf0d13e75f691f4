"""What the server knows, from which a trace's expectations come, or against which they are held."""

import math
from collections import Counter

import numpy as np

from hordegrid.netcode.replication.receive.replica import LAYER_SHIFT
from hordegrid.netcode.replication.wire.fields import ID_LOW_BITS
from hordegrid.spatial.fixed import UNITS_PER_M


class Truth:
    def __init__(self, rig):
        self.rig = rig
        self.deaths, self.attackers, self.hits, self.events = set(), set(), Counter(), Counter()
        self.positions = {}
        """The player's, by the number of steps of input that had been applied."""

    def note_tick(self):
        world = self.rig.world
        self.deaths.update(world.deaths["id"].tolist())
        self.hits.update(_rows(world.hits, "id", "damage", "attack"))
        self.attackers.update(_rows(world.hits, "id", "attacker"))
        self.events.update(_rows(world.emitted, "name", "value"))

    def note_player(self):
        rig = self.rig
        steps = int(rig.server.sender._clients.input_queues["cursor_ticks"][rig.slot()])
        self.positions[steps] = rig.world.positions(rig.client().player_id)[0]

    def position_after(self, steps):
        before, after = self.positions[math.floor(steps)], self.positions[math.ceil(steps)]
        return (before + (after - before) * (steps % 1)).round(5).tolist()

    def confirm(self, state):
        """Fail if the recorded client reports a death, a hit or an event that did not happen."""
        for entity, event in state["changes"]:
            assert event != "died" or entity in self.deaths
            assert event != "despawned" or not self.rig.world.is_alive(entity)[0]
        for entity, _, attacker, damage, attack in state["hits"]:
            assert attacker == -1 or (entity, attacker) in self.attackers  # It may be hidden.
            self.hits[entity, damage, attack] -= 1
        self.events.subtract((event[0], event[4]) for event in state["events"])
        assert not -self.hits, "a hit was made up, or reported twice"
        assert not -self.events, "an event was made up, or reported twice"

    def entities(self, records, tick, still_facings):
        """Return a transcript's rows, from the server's published records in every layer."""
        top_layers = {key % 2**LAYER_SHIFT: rest for key, *rest in sorted(records)}
        return [
            self._row(entity, record, tick, still_facings[entity])
            for entity, record in sorted(top_layers.items())
        ]

    def _row(self, entity, record, tick, still_facing):
        version, x, y, vx, vy, *words = record
        elapsed = tick - version * self.rig.world.scenario.period_ticks
        place = [round((p + v * elapsed) / UNITS_PER_M, 4) for p, v in ((x, vx), (y, vy))]
        has_traits = len(words) > len(self.rig.replicas.grid.fields)  # not in a game of protocol 1
        traits = words[-1] * has_traits
        team, given_facing = traits % 512 - 1, (traits >> 9) % 512 - 1
        team = team if team >= 0 else 255 if words[0] < 0 else 0
        facing = math.atan2(vy, vx) if vx or vy else still_facing
        facing = given_facing * math.tau / 256 if given_facing >= 0 else facing
        flags = [bool(traits >> bit & 1) for bit in (18, 19)]
        return [entity, *place, team, round(facing, 4), *flags, self._fields(words)]

    def _fields(self, words):
        fields, values = self.rig.replicas.grid.fields, []
        second_words = iter(words[len(fields) :])
        for field, word in zip(fields, words, strict=False):
            if field.holds == "float":
                word = float(np.int32(word).view(np.float32))
            values.append(word + (next(second_words) << ID_LOW_BITS if field.holds == "id" else 0))
        return values


def _rows(columns, *names):
    return zip(*(columns[name].tolist() for name in names), strict=True)
