"""What each fault of a schedule does to a trial."""

from random import Random

import numpy as np

from hordegrid.client_sim.client.core import Status
from hordegrid.server.api.operations.reloadable import Version
from hordegrid.server.frontend.load_shedding import LEVELS
from tests.simulation.schedule import LINK_FAULTS, SIZE_M, draw_point
from tests.simulation.simulated_client import KICKED, LEFT, RESTARTING

CROWD = 600
"""Enough to split a cell, and its quarters too if it stands close."""


class Faults:
    def __init__(self, trial):
        self.trial, self.rig = trial, trial.rig
        self._unfreeze_at_s = self._resume_at_s = 0.0
        self._restart_at_s = None

    def inject(self, fault):
        random, client = Random(fault.seed), self.trial.clients[fault.peer]
        if fault.name in LINK_FAULTS:
            detail = self._impair(LINK_FAULTS[fault.name](random), random, fault.peer)
        else:
            detail = getattr(self, fault.name)(random, client)
        self.trial.note(fault.name, f"client {fault.peer}", detail or "")

    def end_expired(self):
        """End those that last a set time."""
        rig = self.rig
        rig.is_frozen = rig.now_s < self._unfreeze_at_s
        rig.is_server_stalled = rig.now_s < self._resume_at_s
        if self._restart_at_s is not None and rig.now_s >= self._restart_at_s:
            self._restart_at_s = None
            self.trial.replace_server()

    def stop(self):
        self._unfreeze_at_s = self._resume_at_s = self.rig.clock_drift = 0.0
        self._restart_at_s = self._restart_at_s and self.rig.now_s
        self.end_expired()
        self.rig.set_link(self.trial.calm_link)
        self.rig.shed_to(0)
        if self.rig.table:
            self.rig.table.is_away = False
            for player in self.rig.world.players.values():
                player.enter()

    # The link

    def _impair(self, netem, random, peer):
        ways = random.choice(("up", "down", "up and down", "up and down"))
        is_shared = random.random() < 0.3
        self.rig.set_link(netem, None if is_shared else peer, up="up" in ways, down="down" in ways)
        return f"{'and all others, ' * is_shared}{ways}: {netem}"

    def restore_link(self, random, client):
        self.rig.set_link(self.trial.calm_link, client.peer)

    # Time

    def clock_drift(self, random, client):
        self.rig.clock_drift = random.uniform(-0.1, 0.1)
        return f"and all others, {self.rig.clock_drift:+.1%}"

    def freeze(self, random, client):
        duration_s = random.expovariate(1 / 1.5)
        self._unfreeze_at_s = self.rig.now_s + duration_s
        return f"and all others, for {duration_s:.2f} s"

    def server_stall(self, random, client):
        duration_s = random.expovariate(1)
        self._resume_at_s = self.rig.now_s + duration_s
        return f"for {duration_s:.2f} s"

    def overload(self, random, client):
        number = random.choice([n for n, level in enumerate(LEVELS) if not level.refuses_joins])
        self.rig.shed_to(number)
        return f"level {number}"

    # Clients

    def leave(self, random, client):
        if self.rig.status(client.peer) != Status.CLOSED:
            client.connection.allowed_reasons.add(LEFT)
            self.rig.peers.disconnect(client.peer, LEFT)
            client.away_until_s = self.rig.now_s + random.choice((0, 0.3, 2))

    def change_port(self, random, client):
        self.rig.change_port(client.peer)

    def client_crash(self, random, client):
        """It tells nobody, and usually starts again on another port."""
        if self.rig.status(client.peer) != Status.CLOSED:
            self.leave(random, client)
            self.rig.peers.transport._outbox.clear()
            if random.random() < 0.8:
                self.rig.change_port(client.peer)

    def hold(self, random, client):
        if player := self.trial.player_of(client):
            player.enter(draw_point(random)) if player.is_held else player.hold()

    def kick(self, random, client):
        if player := self.trial.player_of(client):
            client.connection.allowed_reasons.add(KICKED)
            player.kick(KICKED)

    def look(self, random, client):
        if self.rig.status(client.peer) == Status.JOINED:
            client.look(draw_point(random), random.randint(4, client.plan.radius))

    # The world

    def teleport(self, random, client):
        """Every player and some of the monsters, each to a place of its own."""
        world, draw = self.rig.world, np.random.default_rng(random.getrandbits(32))
        ids, is_player = world.columns["id"], world.columns["kind"] == -1
        ids = ids[(ids >= 0) & (is_player | (draw.random(len(ids)) < random.random()))]
        world.teleport(ids, draw.uniform(0, SIZE_M, (len(ids), 2)))

    def crowd(self, random, client):
        draw = np.random.default_rng(random.getrandbits(32))
        xy = draw.normal(draw_point(random), random.choice((0.01, 2, 5)), (CROWD, 2))
        self.rig.world.spawn("minion", xy.clip(0, SIZE_M))

    def mass_death(self, random, client):
        """Players die too, and come back."""
        world, draw = self.rig.world, np.random.default_rng(random.getrandbits(32))
        ids = world.columns["id"]
        ids = ids[(ids >= 0) & (draw.random(len(ids)) < random.choice((0.7, 0.9, 1)))]
        if random.random() < 0.5:
            world.despawn(ids)
        else:
            world.damage(ids, 1000)

    # The server

    def database(self, random, client):
        self.rig.table.is_away ^= True
        return "goes away" if self.rig.table.is_away else "comes back"

    def reload(self, random, client):
        runner, scenario = self.rig.world.game_runner, self.rig.world.scenario
        players = scenario.players.model_copy(update={"speed": random.uniform(1, 9)})
        runner.reloader.apply(
            Version(scenario.model_copy(update={"players": players}), runner.game)
        )

    def crash(self, random, client):
        self._restart_at_s = self._resume_at_s = self.rig.now_s + random.uniform(0, 1)

    def restart(self, random, client):
        for each in self.trial.clients:
            if each.connection:
                each.connection.allowed_reasons.add(RESTARTING)
        self.rig.server.kick_all(RESTARTING, self.rig.now_s)
        self.trial.is_restarting = True
        self._restart_at_s = self.rig.now_s + random.uniform(0.2, 1)
