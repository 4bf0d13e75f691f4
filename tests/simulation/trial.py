"""One seed's run: a period of faults, then a calm period, then the checks."""

import functools
import hashlib
from collections import Counter, deque
from random import Random
from typing import NamedTuple
from unittest import mock

import numpy as np
from numba.np import numpy_support

from hordegrid.client_sim.client.core import Status
from hordegrid.netcode import Grant
from hordegrid.netcode.replication.send.interest import STALE
from hordegrid.server.net.gateways import hub
from hordegrid.server.storage.saved_players import RETRY_EVERY_S
from hordegrid.spatial.fixed import to_units
from tests.gateway_rig import GatewayRig
from tests.rig import Rig
from tests.simulation.characters import SAVED_WITHIN_S, Characters
from tests.simulation.faults import Faults
from tests.simulation.gateway_faults import GatewayFaults
from tests.simulation.schedule import AMPLE_BUDGET, draw_schedule
from tests.simulation.secret_game import SecretGame, spectator_grant
from tests.simulation.secret_truth import SecretTruth
from tests.simulation.simulated_client import SimulatedClient
from tests.simulation.truth import Truth
from tests.simulation.worlds import game_of, scenario_of

CONVERGE_S = 2.0
REJOIN_S = 2.0
"""Once a broken connection has timed out, the time to be let in again."""
RECOVERY_S = 10.0
MESSAGES_PER_S = 3
MAX_INPUTS_BEHIND = 14
"""The calm link's round trip at 60 inputs a second, and the few that the server may queue."""
ATTACKS_PER_S = 3
# numba converts every record layout anew for each new server, which would take a third of a trial.
_CACHED_CONVERSIONS = {
    name: functools.cache(getattr(numpy_support, name))
    for name in ("from_struct_dtype", "as_struct_dtype")
}


class Publication(NamedTuple):
    """What the server had published at one tick, as far as it concerns one client."""

    subscribed: set
    """The records in the client's cells."""
    player_xy: tuple | None
    """Where its player truly was, if it has one that was alive."""
    is_deferring: bool
    """Some of those cells wait for the client's budget. They must lie outside its granted view."""
    is_waiting: bool
    """Its view has stayed behind for terrain, so its player's cell is sent only in part."""


class SeedFailedError(AssertionError):
    pass


def run_seed(seed, say=lambda line: None, schedule=None):
    """Return the finished trial, or raise an error that says how to see it fail again."""
    # The server's pools are large and barely used. In huge pages, they take a while to clear.
    used_huge_pages = np._core.multiarray._set_madvise_hugepage(False)
    try:
        with mock.patch.multiple(numpy_support, **_CACHED_CONVERSIONS):
            trial = Trial(schedule or draw_schedule(seed), say)
            with mock.patch.object(hub, "LOST_AFTER_S", trial.schedule.timeout_s):
                trial.run()
    except Exception as error:
        replay = f"Replay it with: python -m tests.simulation {seed}"
        raise SeedFailedError(f"seed {seed}: {error!r}\n{replay}") from error
    finally:
        np._core.multiarray._set_madvise_hugepage(used_huge_pages)
    return trial


class Trial:
    def __init__(self, schedule, say):
        self.schedule, self._say = schedule, say
        self.coverage = Counter()
        """How often each thing happened, to show that the seeds go deep enough."""
        self.connections, self.is_restarting = [], False
        self.calm_link = f"delay {schedule.calm_delay_ms}ms"
        self._random, self._digest = Random(schedule.seed), hashlib.sha256()
        self._scenario, self._game = scenario_of(schedule), game_of(schedule)
        self._secret_game = schedule.has_secrets and SecretGame(self._game, schedule)
        self._game.on_message(self._on_message)
        self._characters = schedule.has_saved_players and Characters(self._game, self.coverage)
        new_rig = (
            functools.partial(GatewayRig, gateways=schedule.gateways) if schedule.gateways else Rig
        )
        self.rig = rig = new_rig(
            self._scenario,
            len(schedule.plans) * (6 if schedule.gateways else 1 + 2 * schedule.has_saved_players),
            self.calm_link,
            schedule.seed,
            schedule.first_tick,
            self._game,
            self._characters.table if self._characters else None,
        )
        rig.timeout_s, rig.clock_lead_s = schedule.timeout_s, schedule.clock_lead_s
        self._truth = self._new_truth()
        rig.tamper = self._digest_datagrams
        self._started_s, self._split_roots = rig.now_s, 0
        self.clients = []
        while schedule.gateways and not rig.up_gateways:
            self._step()
        self.clients = [
            SimulatedClient(self, peer, plan) for peer, plan in enumerate(schedule.plans)
        ]

    @property
    def fingerprint(self):
        """Of every event, each datagram's time and size, and what the clients held at the end."""
        return self._digest.hexdigest()[:16]

    def run(self):
        self._inject_faults()
        self._calm()
        self._wait_for_congestion_control()
        self._wait_for_lost_gateways()
        self._wait_for_saves()
        for connection in self.connections:
            is_open = any(connection is client.connection for client in self.clients)
            connection.up.check(is_complete=is_open)
            connection.down.check(is_complete=is_open)
            self.coverage["messages"] += len(connection.up.received) + len(connection.down.received)
        players = [client for client in self.clients if not client.plan.spectate]
        assert len(self.rig.world.players) == len(players), "a player outlived its connection"
        self._count_server_totals()
        schedule = self.schedule
        self.coverage.update(
            at_60_hz=schedule.tick_rate == 60,
            attacks=schedule.has_attacks,
            map=schedule.has_map,
            fields=schedule.has_fields,
        )

    def note(self, name, *details):
        line = f"{self.rig.now_s - self._started_s:6.2f} s  {name}  {' '.join(details)}"
        self.coverage[name] += 1
        self._digest.update(line.encode())
        self._say(line)

    def grant_for(self, plan):
        if plan.spectate and self._secret_game:
            players = [
                c.connection.client_id for c in self.clients if c.connection and not c.plan.spectate
            ]
            return spectator_grant(self._random, plan, players)
        return Grant("spectator" if plan.spectate else "player", plan.radius, plan.budget)

    def is_gone(self, connection):
        """Say whether its server has been replaced."""
        return connection.truth is not self._truth

    def player_of(self, client):
        players, connection = self.rig.world.players.values(), client.connection
        return next(
            (p for p in players if connection and p.client_id == connection.client_id), None
        )

    def replace_server(self):
        """Start again with the same key and address. Ids and ticks repeat, with other meanings."""
        self._count_server_totals()
        self._split_roots, self.is_restarting = 0, False
        scenario = self._scenario.model_copy(update={"seed": self._random.getrandbits(32)})
        if self._characters:
            self._characters.note_new_server()
        self.rig.start_server(scenario, len(self.rig.ports), self.schedule.first_tick, self._game)
        self._truth = self._new_truth()
        self.note("new_server")

    def _new_truth(self):
        if self._secret_game:
            return SecretTruth(self.rig, self._secret_game, self.coverage)
        fields = self.rig.world.simulation.sync_grid.fields
        return Truth(self.rig, [field.name for field in fields])

    def _inject_faults(self):
        rig, due = self.rig, deque(self.schedule.faults)
        faults = (GatewayFaults if self.schedule.gateways else Faults)(self)
        for tick in range(round(self.schedule.faults_s * rig.tick_rate)):
            while due and due[0].at_s * rig.tick_rate < tick + 1:
                faults.inject(due.popleft())
            faults.end_expired()
            self._chat()
            self._step()
        faults.stop()
        for client in self.clients:
            client.away_until_s = 0.0
        self.note("calm")

    def _calm(self):
        """Give each client 2 s: from now, or from its new connection if a fault broke one."""
        rig, waiting = self.rig, list(self.clients)
        last_admission_s = rig.now_s + self.schedule.timeout_s + REJOIN_S
        last_admission_s += RETRY_EVERY_S * self.schedule.has_saved_players
        since_s = dict.fromkeys(waiting, rig.now_s)
        published = {client: {} for client in waiting}
        tick_s = 1 / rig.tick_rate
        lag_s = self.schedule.calm_delay_ms / 1000 + 1 / self.schedule.broadcast_rate + tick_s
        while waiting:
            self._step()
            for client in list(waiting):
                if not self._is_admitted(client):
                    assert rig.now_s < last_admission_s, f"client {client.peer} is shut out"
                    since_s[client] = rig.now_s
                left_s = since_s[client] + CONVERGE_S - rig.now_s
                if left_s < lag_s:
                    assert rig.status(client.peer) == Status.JOINED, "a client has no welcome"
                    published[client][rig.world.tick] = self._publication_for(client)
                if left_s < tick_s / 2:
                    self._check_replica(client, published[client])
                    waiting.remove(client)
        assert all(map(self._is_admitted, self.clients)), "a client was dropped in the calm"

    def _wait_for_congestion_control(self):
        """After it has backed off, views are smaller and messages wait, but not for good."""
        until_s = self.rig.now_s + RECOVERY_S
        for client in self.clients:
            is_ample = client.plan.budget == AMPLE_BUDGET
            while is_ample and client.is_view_cut:
                assert self.rig.now_s < until_s, f"client {client.peer}'s view stays cut short"
                self._step()
            migrations, settled_s = client.migrations_while_cut(), self.rig.now_s + CONVERGE_S
            while is_ample and migrations & client.migrations_while_cut():
                assert self.rig.now_s < settled_s, f"client {client.peer} keeps migrated records"
                self._step()
            logs = (client.connection.up, client.connection.down)
            while any(log.received != log.sent for log in logs) and self.rig.now_s < until_s:
                self._step()

    def _wait_for_lost_gateways(self):
        """The players that did not move stay for a timeout, and then for `linger`."""
        until_s = self.rig.now_s + self.schedule.timeout_s + self.schedule.linger_s
        while self.schedule.gateways and len(self.rig.server.admission) > len(self.clients):
            assert self.rig.now_s < until_s, "a session outlived its connection"
            self._step()

    def _wait_for_saves(self):
        until_s = self.rig.now_s + SAVED_WITHIN_S
        while self._characters and not self._characters.are_saved:
            assert self.rig.now_s < until_s, "a character is still not saved"
            self._step()

    def _step(self):
        self.rig.step()
        self._truth.follow()
        for session in self.rig.server.admission.by_client_id.values():
            if session.grant.game_data or not session.fallback:
                self._connection_of(session.grant).truth = self._truth
        if not self.rig.is_frozen:
            for client in self.clients:
                client.after_poll()
                if self.schedule.has_attacks and self._is_time_to(ATTACKS_PER_S):
                    client.attack(self._random)
        self._count_splits()

    def _is_time_to(self, per_s):
        return self._random.random() < per_s / self.rig.tick_rate

    def _chat(self):
        rig, random = self.rig, self._random
        for client in self.clients:
            if self._is_time_to(MESSAGES_PER_S) and not rig.is_frozen:
                client.play(random)
        for player in rig.world.players.values():
            if self._is_time_to(MESSAGES_PER_S):
                player.send(self._connection_of(player).down.write(random))

    def _on_message(self, world, player, message):
        self.connections[message[2]].up.received.append(message)

    def _connection_of(self, grant_or_player):
        return self.connections[int(grant_or_player.game_data)]

    def _is_admitted(self, client):
        server, connection = self.rig.server, client.connection
        session = connection and server.admission.by_client_id.get(connection.client_id)
        if not (session and session.is_welcomed and (found := self.rig.frontend_of(session))):
            return False
        port = found[0].transport.connections["port"][found[1]]
        is_own = self._connection_of(session.grant) is connection
        return is_own and port == self.rig.ports[client.peer] and not client.is_moving

    def _publication_for(self, client):
        player, world = self.player_of(client), self.rig.world
        frontend, slot = self.rig.frontend_of(self.rig.session(client.peer))
        subscriptions = frontend.sender.subscriptions_of(slot)
        return Publication(
            subscribed=self.rig.published_for(client.peer),
            player_xy=tuple(world.positions(player.id)[0]) if player and player.is_alive else None,
            is_deferring=STALE in subscriptions["state"],
            is_waiting=self.rig.server.sender.views["is_waiting"][self.rig.slot(client.peer)],
        )

    def _check_replica(self, client, published_by_tick):
        """Compare with the world, and with what was published, at the tick last heard of."""
        state, connection, who = client.state, client.connection, f"client {client.peer}"
        assert state["tick"] in published_by_tick, f"{who} has heard nothing lately"
        due, player_xy, is_deferring, is_waiting = published_by_tick[state["tick"]]
        held = self.rig.replica_of(client.peer)
        if is_deferring:
            assert client.is_view_cut or is_waiting, f"{who} is behind, and was not told"
            due, held = ({r for r in each if _is_in_view(state, *r[2:4])} for each in (due, held))
        migrating = {entity for entity, _ in client.migrations_while_cut()}
        waiting = {record for record in held - due if record[0] in migrating}
        held, is_behind = held - waiting, is_deferring or bool(waiting)
        assert held == due, f"{who} lacks {len(due - held)} records, and has {len(held - due)} more"

        self.coverage["entities_compared"] += self._truth.check_view(client, only_in_view=is_behind)
        if not is_deferring:
            self.coverage.update(self._truth.check_recent_events(client))
        if (centre := connection.centre or player_xy) and not is_waiting:
            centre = tuple(map(to_units, centre))
            assert (state["view_x"], state["view_y"]) == centre, f"{who} looks elsewhere"
        if not connection.centre:
            applied = state["input_ticks"] // self._scenario.period_ticks
            assert 0 <= state["inputs_made"] - applied <= MAX_INPUTS_BEHIND, f"{who}'s inputs lag"
        client.check_history()
        self.coverage["records_compared"] += len(held)
        self._digest.update(repr(sorted(held)).encode())

    def _count_splits(self):
        frame = self.rig.server.publisher.frame
        roots = frame.geometry.columns * frame.geometry.rows
        split = np.count_nonzero(frame.cells["is_split"][:roots])
        if change := int(split - self._split_roots):
            self.coverage["splits" if change > 0 else "merges"] += abs(change)
        self._split_roots = split

    def _count_server_totals(self):
        server = self.rig.server
        totals = server.counters()
        assert totals["malformed_acks"] == 0, "the server found an ack packet malformed"
        self.coverage.update(resumes=totals["resumes"], failovers=server.admission.failovers)
        self.coverage.update(
            {f"packets_{name}": totals[name] for name in server.sender.packet_counts}
        )
        self.coverage["resyncs"] += sum(each.resyncs for each in server.gateways.attached.values())

    def _digest_datagrams(self, batch):
        """Keys are drawn afresh in each run, so the bytes differ. They decide nothing."""
        if count := batch.fill[0]:
            sizes = batch.envelopes["size"][:count].tobytes()
            self._digest.update(self.rig.now_s.hex().encode() + sizes)


def _is_in_view(state, x, y):
    return np.hypot(x - state["view_x"], y - state["view_y"]) < state["granted"]
