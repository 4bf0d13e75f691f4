"""What one process's bots do: their habits, and their script if there is one."""

from pathlib import Path
from typing import Any

from hordegrid.client_sim import bots
from hordegrid.client_sim.bot_script import BotScript, Director
from hordegrid.client_sim.peers import Peers
from hordegrid.client_sim.plan import Plan
from hordegrid.client_sim.terrain import predict_on_terrain
from hordegrid.client_sim.wayfinding import Wayfinder
from hordegrid.netcode.scripts import load_script

PLAY_EVERY_S = 0.02


class Troupe:
    """Building one compiles its kernels."""

    def __init__(self, plan: Plan, peers: Peers, seed: int) -> None:
        self._peers = peers
        self._bots, self._habits = bots.new_bots(plan.clients, seed), bots.Habits()
        script = load_script(Path(plan.script), "bots", BotScript) if plan.script else None
        self._director = script and Director(script, peers, plan.first_bot, self._bots)
        peers.keeps_mail = script is not None
        self._play_at_s = 0.0
        self._wayfinder = Wayfinder(peers)
        self.act(0.0)
        self._wayfinder.steer(self._bots, 0.0)
        predict_on_terrain(peers.terrain, peers.replicas, 0, 0.0)

    def learn(self, scenario: dict[str, Any]) -> None:
        self._habits = bots.habits_of(scenario)

    def set_playing(self, peer: int, is_playing: bool) -> None:
        self._bots["is_playing"][peer] = is_playing

    def act(self, now_s: float) -> None:
        if self._director:
            self._director.run(now_s)
        if now_s >= self._play_at_s:
            self._play_at_s, replicas = now_s + PLAY_EVERY_S, self._peers.replicas
            bots.play(
                self._habits,
                replicas.geometry,
                self._bots,
                replicas.states,
                replicas.next_inputs,
                now_s,
            )
            if self._peers.terrain.streams:
                self._wayfinder.steer(self._bots, now_s)
