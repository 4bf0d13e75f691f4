"""The real cores talk over a lossy link, and what some of the clients send or get is damaged.

Each connection is damaged in one way and one direction, so that it lives long enough for that to
get deep. Payload kinds are learnt from the traffic: a new kind needs nothing here.
"""

from collections import Counter
from dataclasses import dataclass

import msgpack
import numpy as np
from nacl import bindings

from hordegrid.client_sim.client.core import JoinOptions, Status
from hordegrid.netcode import PROTOCOL_ID, Grant
from hordegrid.netcode.datagrams import (
    MAX_PAYLOAD_BYTES,
    PAYLOAD_START,
    ROW_BYTES,
    address_of,
    append,
    content_of,
)
from hordegrid.netcode.transport import TokenError
from hordegrid.netcode.transport.packets import seal_packet
from hordegrid.netcode.transport.table import CONNECTED
from tests.fuzz.mutation import EDGES, mutated_bytes, mutated_tree
from tests.netcode.transport.standard import Token, number
from tests.rig import FIRST_PORT, LOSSY, Rig, scenario_with

CLIENTS = 24
BYSTANDER = 0
UP, DOWN = "up", "down"
MUTANTS = 4
"""Sent ahead of each intact payload or datagram."""
_ARENA = {
    "attacks": {"cast": {"shape": "cone", "range": 8, "damage": 60, "push": 1, "cooldown": 0.1}},
    "bots": {"attack": "cast", "attack_every": 0.2},
    "population": {"deaths_per_second": 0.1},
}


@dataclass
class Fault:
    direction: str = ""
    layer: str | int = ""
    """A payload kind, "message", "datagram", "forgery" (which is encrypted), or "token"."""
    until_s: float = 0.0
    share: float = 0.7


@dataclass
class _GivenToken(Token):
    """Its private part is genuine, whatever that holds."""

    plain: bytes = b""

    def private(self):
        encrypt = bindings.crypto_aead_xchacha20poly1305_ietf_encrypt
        return encrypt(
            self.plain[:1008].ljust(1008, b"\0"), self.associated(), self.nonce, self.key
        )


class FaultInjector:
    def __init__(self, random, rig, victims):
        self.random, self.rig = random, rig
        self.faults = {peer: Fault() for peer in victims}
        self.damaged, self._times_chosen = Counter(), Counter()
        layers = ("message", "datagram", "forgery")
        self._choices = {(way, layer) for way in (UP, DOWN) for layer in layers} | {(UP, "token")}
        self._tap(UP, rig.peers.transport, rig.peers._channels, rig.up, lambda peer: peer)
        channels = rig.server.sessions._channels
        self._tap(DOWN, rig.server.transport, channels, rig.down, self._peer_in_slot)

    def run(self, duration_s):
        for _ in range(round(duration_s * self.rig.tick_rate)):
            for peer, fault in self.faults.items():
                if self.rig.now_s >= fault.until_s or self.rig.status(peer) == Status.CLOSED:
                    self._reconnect(peer)
                elif self.rig.status(peer) == Status.JOINED and self.random.random() < 0.1:
                    self._use(peer)
            self.rig.step()

    def _reconnect(self, peer):
        rig, random = self.rig, self.random
        if rig.status(peer) != Status.CLOSED:
            rig.peers.disconnect(peer)
        states = rig.replicas.states
        self.damaged["state packets refused"] += int(states["malformed_packets"][peer])
        states["malformed_packets"][peer] = 0
        # Each kind of damage is chosen in rotation, and a payload kind three times as often.
        choice = min(sorted(self._choices, key=str), key=lambda each: self._times_chosen[each])
        self._times_chosen[choice] += 1 if isinstance(choice[1], int) else 3
        fault = Fault(*choice)
        fault.until_s = rig.now_s + (1 if fault.layer == "token" else random.uniform(1, 4))
        self.faults[peer] = fault
        if fault.layer == "token":
            self._connect_with_damaged_token(peer)
        else:
            spectate = random.choice([None, None, (50, 50)])
            budget, is_observed = random.choice([4000, 256_000]), random.random() < 0.5
            rig.connect(peer, spectate, 20, budget, is_observed=is_observed)

    def _connect_with_damaged_token(self, peer):
        random = self.random
        token = _GivenToken(key=self.rig.key, protocol_id=PROTOCOL_ID, expires=2**40)
        parts = [number(random.getrandbits(64), 8), token.session(), Grant(game_data=b"x").pack()]
        part = random.randrange(1, len(parts) + 1)
        if part < len(parts):
            parts[part] = mutated_bytes(random, parts[part])
        token.plain = b"".join(parts)
        whole = bytes(token)
        if part == len(parts):
            at = random.choice([0, 21, 1085])  # the head, the times, the public session
            whole = (whole[:at] + mutated_bytes(random, whole[at:])).ljust(2048, b"\0")[:2048]
        self.damaged[UP, "token"] += 1
        try:
            self.rig.peers.connect(peer, whole, JoinOptions(), self.rig.now_s)
        except TokenError:
            self.damaged["tokens refused"] += 1

    def _use(self, peer):
        """Do what a game does with a client, whatever that has come to hold."""
        peers, now_s = self.rig.peers, self.rig.now_s
        peers.replicas.entities(peer, peers.replicas.server_tick(peer, now_s), smoothed=True)
        peers.replicas.own_position(peer, now_s)
        peers.replicas.take_events(peer)
        peers.replicas.event_names()
        peers.terrain.read(peer, "blocked", 0, 0, np.zeros((200, 200), bool))
        peers.look(peer, (self.random.uniform(0, 99), 50), 20)
        peers.send(peer, {"say": b"x" * self.random.choice([1, 3000])})

    def _peer_in_slot(self, slot):
        return int(self.rig.server.transport.connections["port"][slot]) - FIRST_PORT

    def _should_damage(self, peer, direction, layer):
        fault = self.faults.get(peer, Fault())
        is_damaged = (fault.direction, fault.layer) == (direction, layer)
        is_damaged = is_damaged and self.random.random() < fault.share
        self.damaged[direction, layer] += is_damaged
        return is_damaged

    def _tap(self, direction, transport, channels, link, peer_of):
        random = self.random
        send_packed, seal, push = channels.send_packed, transport.seal, link.push

        def damage_message(slot, channel, packed):
            if self._should_damage(peer_of(slot), direction, "message"):
                message = msgpack.unpackb(packed, strict_map_key=False)
                packed = msgpack.packb(mutated_tree(random, message))
                packed = mutated_bytes(random, packed) if random.random() < 0.1 else packed
            send_packed(slot, channel, packed)

        def damage_payload(slot, payload):
            self._choices.add((direction, payload[0]))
            count = MUTANTS * self._should_damage(peer_of(slot), direction, payload[0])
            return [mutated_bytes(random, payload)[:MAX_PAYLOAD_BYTES] for _ in range(count)]

        def damage_datagram(peer, datagram):
            if self._should_damage(peer, direction, "datagram"):
                return [mutated_bytes(random, datagram) for _ in range(MUTANTS)]
            if self._should_damage(peer, direction, "forgery"):
                slots = range(len(transport.connections))
                return [self._forgery(transport, s) for s in slots if peer_of(s) == peer]
            return []

        channels.send_packed = damage_message
        transport.seal = lambda batch, now_s: seal(_with_mutants(batch, damage_payload), now_s)
        link.push = lambda batch, now_s: push(_with_mutants(batch, damage_datagram), now_s)

    def _forgery(self, transport, slot):
        """Return a packet of any type, number and size, under the connection's own key."""
        random, connection = self.random, transport.connections[slot]
        header, key = connection["associated"][:-1].tobytes(), connection["send_key"].tobytes()
        is_fresh = random.random() < 0.9
        sequence = int(connection["next_sequence"]) if is_fresh else random.choice(EDGES) * 2
        body = random.randbytes(random.choice([0, 1, 7, 8, 9, 308, 1175, 1200, 1201]))
        return seal_packet(random.randrange(16), sequence % 2**64, body, header, key)


def _with_mutants(batch, mutants_of):
    """Put each row's mutants ahead of it, as far as the batch has room."""
    peers = batch.envelopes["peer"][: batch.fill[0]].tolist()
    rows = [
        (content_of(batch, row), peer, address_of(batch, row)) for row, peer in enumerate(peers)
    ]
    spare, batch.fill[0] = len(batch.envelopes) - len(rows), 0
    for content, peer, address in rows:
        mutants = mutants_of(peer, content)[:spare] if content else []
        spare -= len(mutants)
        for each in filter(None, [*mutants, content]):
            append(batch, each[: ROW_BYTES - PAYLOAD_START], peer, address)
    return batch


def crowd_of_vandals(random, folder, duration_s=12, scenario=None, **sections):
    """Nothing may raise, one client that is left alone stays right, and every slot comes back."""
    scenario = scenario or scenario_with(1500, size=100, **_ARENA, **sections)
    rig = Rig(scenario, CLIENTS, LOSSY, seed=random.getrandbits(30))
    rig.join(BYSTANDER)
    rig._bots["is_playing"] = True
    injector = FaultInjector(random, rig, range(1, CLIENTS))
    injector.run(duration_s)
    assert rig.status(BYSTANDER) == Status.JOINED, rig.peers.peers[BYSTANDER].close_reason
    rig.set_link("")
    rig.run_until(lambda: rig.is_in_sync(BYSTANDER), 2)
    assert rig.replicas.states["checksum_failures"][BYSTANDER] == 0

    for peer in range(CLIENTS):
        rig.peers.disconnect(peer)
    rig.run(0.3)
    rig.server.sessions.kick_all("a token may have had no timeout", rig.now_s)
    rig.run_until(lambda: not rig.server.sessions, 6)
    assert not (rig.server.transport.connections["state"] == CONNECTED).any()
    return injector.damaged + Counter(
        {
            "ack packets refused": rig.server.sender.malformed_acks,
            "clients kicked": rig.server.sessions.kicked,
        }
    )


def lone_client(random, folder, scenario=None, **sections):
    """Alone in its process, a client adopts whatever terms the server's messages give it."""
    rig = Rig(scenario or scenario_with(50, size=100, **sections), seed=random.getrandbits(30))
    injector = FaultInjector(random, rig, [0])
    for _ in range(60):
        rig.peers.disconnect(0)
        rig.run(0.05)
        injector.faults[0] = Fault(DOWN, "message", share=random.choice([0.2, 1]))
        rig.connect()
        rig.run(0.25)
        if rig.status() == Status.JOINED:
            injector._use(0)
        injector.damaged[rig.status().name.lower()] += 1
    return injector.damaged


def clients_on_a_map(random, folder):
    streets = {"streets": [200, 200], "tile_size": 0.5, "door_every": 0.1}
    crowd = crowd_of_vandals(random, folder, 5, map=streets)
    return crowd + lone_client(random, folder, map=streets)
