"""The real server and client cores in one process, on a virtual clock and a virtual network."""

import numpy as np

from hordegrid.client_sim.audit.auditor import Audit
from hordegrid.client_sim.bots import default_ai
from hordegrid.client_sim.client.base import ClientBase
from hordegrid.client_sim.client.core import ClientCore, JoinOptions, Status
from hordegrid.netcode import PROTOCOL_ID, mint_token
from hordegrid.netcode.datagrams import NO_PEER, contents, pack_host
from hordegrid.netcode.link import Link, Netem
from hordegrid.netcode.replication.publish.world_columns import NO_ENTITY
from hordegrid.netcode.replication.receive import replica as replica_layout
from hordegrid.netcode.replication.send.interest import UNSENT
from hordegrid.netcode.replication.wire.grid import PRIVATE
from hordegrid.netcode.replication.wire.inputs import pack_move
from hordegrid.netcode.session.grants import Grant
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.net.core import ServerCore
from hordegrid.server.scenario.loader import load_scenario
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.storage.saved_players import SavedPlayers
from hordegrid.server.telemetry.audit_feed import AuditFeed

SERVER = ("127.0.0.1", 40000)
FIRST_PORT = 10000
UNIX_S = 1_800_000_000
DELAYED = "delay 50ms 10ms distribution normal"
LOSSY = f"{DELAYED} loss 15%"
CUT = "loss 100%"
EVENT_NAMES = (*replica_layout.REASONS, "arrived", "updated", "hit", "emitted")


def scenario_with(monsters=0, size=256, speed=3.2, population=None, **sections):
    """A small world of one kind of monster. `population` adds to its `[monsters]`."""
    content = {
        "name": "test",
        "world": {"width": size, "height": size},
        "kinds": {"minion": {"speed": speed, "damage": 0}},
        "monsters": {"count": monsters} | (population or {}),
    }
    return Scenario.model_validate(content | sections)


def small_battlefield(monsters=4000, **replication):
    scenario = load_scenario("battlefield", monsters=monsters)
    settings = scenario.replication.model_copy(update=replication)
    return scenario.model_copy(update={"replication": settings})


def tap(frontend, tapped, key):
    seal = frontend.transport.seal

    def note_and_seal(batch, now_s):
        known = frontend.sessions.by_slot
        tapped.extend((key(known[slot]), data) for slot, data in contents(batch) if slot in known)
        seal(batch, now_s)

    frontend.transport.seal = note_and_seal


class _ServerEnd:
    def __init__(self, rig):
        self.rig = rig

    def receive(self, batch):
        self.rig.up.pop(batch, self.rig.now_s)
        envelopes = batch.envelopes[: batch.fill[0]]
        envelopes["port"], envelopes["peer"] = self.rig.ports[envelopes["peer"]], NO_PEER

    def send(self, batch):
        envelopes = batch.envelopes[: batch.fill[0]]
        envelopes["peer"] = peers = (envelopes["port"] - FIRST_PORT) % len(self.rig.ports)
        envelopes["size"][envelopes["port"] != self.rig.ports[peers]] = 0
        self.rig.largest_datagram = max([self.rig.largest_datagram, *envelopes["size"].tolist()])
        self.rig.tamper(batch)
        self.rig.down.push(batch, self.rig.now_s)


class _ClientEnd:
    def __init__(self, rig):
        self.rig = rig

    def receive(self, batch, now_s):
        self.rig.down.pop(batch, self.rig.now_s)
        envelopes = batch.envelopes[: batch.fill[0]]
        envelopes["port"] = SERVER[1]
        envelopes["host_high"], envelopes["host_low"] = pack_host(SERVER[0])

    def send(self, batch, now_s):
        self.rig.up.push(batch, self.rig.now_s)


class Rig:
    server_end, client_end = _ServerEnd, _ClientEnd

    def __init__(
        self, scenario, clients=1, netem="", seed=0, tick=0, game=None, table=None, threads=1
    ):
        """`table` stands for a database."""
        self.now_s, self.threads = 100.0, threads
        self.ports, self.table = FIRST_PORT + np.arange(clients), table
        self.largest_datagram = 0
        self.tamper = lambda batch: None
        self.is_frozen = self.is_server_stalled = False
        self.clock_lead_s = self.clock_drift = 0.0
        """How far the clients' clock is ahead of the server's, and what it gains each second."""
        self.timeout_s = 10
        self._client_id = 100 * seed
        link = Netem.parse(netem)
        self.down, self.up = (Link(link, clients, seed=2 * seed + way) for way in (0, 1))
        self.key = bytes(32)
        self.start_server(scenario, clients, tick, game)
        self.peers = ClientCore(clients, self.client_end(self))
        self.audit = None
        self._bots = default_ai.new_bots(clients, seed)
        self._bot_behaviour = default_ai.behaviour_of(scenario.model_dump(mode="json"))

    def start_server(self, scenario, clients, tick=0, game=None):
        self.world = HostedWorld(scenario, max_players=clients, game=game, threads=self.threads)
        self.world.simulation.entities.counts["tick"] = tick
        self.world.simulation.rebuild_index()
        self.saved = self.table and SavedPlayers(self.world.simulation.roster)
        self._batch, end = None, self.server_end(self)
        self.server = server = ServerCore(self.world, end, self.key, [SERVER], clients, self.saved)
        self.tick_rate = scenario.world.tick_rate
        self._feed = AuditFeed(server)

    @property
    def replicas(self):
        return self.peers.replicas

    @property
    def client_now_s(self):
        return self.now_s + self.clock_lead_s

    def set_link(self, netem, peer=None, *, up=True, down=True):
        for link in [self.up] * up + [self.down] * down:
            link.set_netem(Netem.parse(netem), peer)

    def shed_to(self, level_number):
        self.server.shedder._go_to(level_number)
        self.server.serve_at(self.server.shedder.level)

    def change_port(self, peer=0):
        """As a NAT would. What is sent to the old port is lost."""
        self.ports[peer] += len(self.ports)

    def connect(
        self, peer=0, spectate=None, radius=32, budget=256_000, grant=None, client_id=0, **options
    ):
        """Start to join with a fresh token, and return the client id that it holds."""
        grant = grant or Grant("spectator" if spectate else "player", radius, budget)
        self._client_id += 1  # the server's own are random, and a failure must replay
        client_id = client_id or self._client_id
        issue = {
            "unix_s": UNIX_S + self.now_s,
            "timeout_s": self.timeout_s,
            "user_data": grant.pack(),
        }
        token = mint_token(self.key, PROTOCOL_ID, client_id, self.token_addresses(), **issue)
        options = JoinOptions(spectate=spectate, **{"is_observed": True} | options)
        self.peers.connect(peer, token, options, self.client_now_s)
        return client_id

    def token_addresses(self):
        return [SERVER]

    def join(self, peer=0, **options):
        self.connect(peer, **options)
        self.run_until(lambda: self.status(peer) != Status.JOINING, 10)
        assert self.status(peer) == Status.JOINED, self.peers.peers[peer].close_reason

    def join_bots(self, **options):
        """Join every client as a player that steers itself."""
        everyone = range(len(self.peers.peers))
        for peer in everyone:
            self.connect(peer, is_observed=False, **options)
        self.run_until(lambda: all(self.status(peer) == Status.JOINED for peer in everyone), 20)
        self._bots["is_playing"] = True

    def start_audit(self, audited=16):
        self.audit = Audit(self.peers, audited)
        self.audit.start_measuring(self.now_s)
        return self.audit.findings

    def status(self, peer=0):
        return self.peers.peers[peer].status

    def step(self):
        """One server tick, and a poll of the clients halfway to the next."""
        self.now_s += 0.5 / self.tick_rate
        if not self.is_server_stalled:
            self.server.schedule.run_tick(self.now_s, UNIX_S + self.now_s)
            self._run_database()
        self.run_gateways()
        if self.audit:
            self._run_audit()
        self.now_s += 0.5 / self.tick_rate
        self.clock_lead_s += self.clock_drift / self.tick_rate
        if not self.is_frozen:
            self.peers.poll(self.client_now_s)
            replicas = self.replicas
            default_ai.play(
                self._bot_behaviour,
                replicas.geometry,
                self._bots,
                replicas.states,
                replicas.next_inputs,
                self.client_now_s,
            )

    def run_gateways(self):
        """See `GatewayRig`."""

    def run(self, duration_s):
        for _ in range(round(duration_s * self.tick_rate)):
            self.step()

    def run_until(self, is_done, within_s):
        """Return how long it took."""
        started_s = self.now_s
        while not is_done():
            assert self.now_s - started_s < within_s, f"not done within {within_s} s"
            self.step()
        return self.now_s - started_s

    def move(self, x, y, peer=0):
        self.replicas.next_inputs[peer] = pack_move(x, y)

    def client(self, peer=0):
        """Return what a user holds. Its `tick` and `position` read the real clock."""
        return ClientBase(self.peers, peer)

    def tap_payloads(self, key=lambda session: session.client_id):
        """Return a list that gets each payload's client id and bytes, before encryption."""
        tap(self.server.frontend, tapped := [], key)
        return tapped

    def events(self, peer=0):
        """Return (id, event name) since the last call."""
        log = self.replicas.take_events(peer)[0]
        return [(int(e["id"]), EVENT_NAMES[e["code"]]) for e in log]

    def replayed_events(self, peer=0):
        """Return the ids that a user would hold who had followed every event."""
        held = set()
        for entity, name in self.events(peer):
            if name not in ("hit", "emitted"):
                assert (name == "arrived") != (entity in held), f"{entity} {name} twice"
                held ^= {entity}
        return held

    def held_ids(self, peer=0):
        return set(self.replicas.entities(peer, self.world.tick)["id"].tolist())

    def total(self, name):
        return int(self.replicas.states[name].sum())

    def session(self, peer=0):
        return self.server.admission.by_client_id[self.peers.peers[peer].welcome.client_id]

    def slot(self, peer=0):
        return self.session(peer).slot

    def frontend_of(self, session):
        """Return what serves one of the world's sessions, and its slot there. Or else None."""
        return self.server.frontend, session.slot

    @property
    def send_states(self):
        """The sender's own records, by slot."""
        return self.server.sender._clients.send_states

    def published_for(self, peer=0):
        """Return the records that the server has published in a client's subscribed cells."""
        frame = self.server.publisher.frame
        frontend, slot = self.frontend_of(self.session(peer))
        subscriptions = frontend.sender.subscriptions_of(slot)
        cells = subscriptions["cell"][subscriptions["state"] != UNSENT]
        is_alive = frame.records["id"] != NO_ENTITY
        rows = np.flatnonzero(np.isin(frame.records["cell"], cells) & is_alive)
        columns = (frame.records[name][rows] for name in ("version", "x", "y", "vx", "vy"))
        audiences = frame.cells["audience"][frame.records["cell"][rows]]
        layers = np.digitize(audiences, [1, PRIVATE]) << replica_layout.LAYER_SHIFT
        table = np.column_stack(
            [frame.records["id"][rows] | layers, *columns, *frame.fields[:, rows]]
        )
        return set(map(tuple, table.tolist()))

    def replica_of(self, peer=0):
        """Return a client's records, in the form of `published_for`."""
        replica = self.replicas[peer]
        slots = np.flatnonzero(replica.entities["state"] != replica_layout.GONE)
        held = replica.entities[slots]
        fields = replica.fields[slots, : len(self.server.publisher.frame.fields)]
        columns = (held[name] for name in ("key", "version", "x", "y", "vx", "vy"))
        return set(map(tuple, np.column_stack([*columns, *fields.T]).tolist()))

    def is_in_sync(self, peer=0):
        """Only a link without delay can be in sync with a world that keeps changing."""
        period = self.world.scenario.period_ticks
        is_period_over = self.world.tick % period == period - 1
        return is_period_over and self.replica_of(peer) == self.published_for(peer)

    def _run_database(self):
        """A batch takes one tick."""
        if self._batch:
            self._batch.run(self.table)
            self.saved.finish_batch()
        self._batch = self.saved and self.saved.take_batch(self.now_s)

    def _run_audit(self):
        audit, epoch_s = self.audit, self.now_s - self.world.tick / self.tick_rate
        audit.epoch_s = epoch_s
        audit.rotate(self.now_s)
        self._feed.follow(list(audit.windows))
        for sample in self._feed.after_tick(epoch_s):
            audit.score(sample, self.now_s + 1e-6)
