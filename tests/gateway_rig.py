"""The rig with gateways: real cores, and virtual links between them and the world."""

from collections import deque

from hordegrid.netcode.datagrams import NO_PEER, pack_host
from hordegrid.netcode.link import Link, Netem
from hordegrid.server.gateway.core import GatewayCore
from hordegrid.server.gateway.service import GatewaySetup
from tests.rig import FIRST_PORT, SERVER, UNIX_S, Rig, tap

_HELLO_EVERY_S = 0.25


class _ServerEnd:
    """The world's socket, or a gateway's. Each has its own link from the clients."""

    def __init__(self, rig, port=SERVER[1]):
        self.rig, self.port = rig, port

    def receive(self, batch):
        self.rig.ups[self.port].pop(batch, self.rig.now_s)
        envelopes = batch.envelopes[: batch.fill[0]]
        envelopes["port"], envelopes["peer"] = self.rig.ports[envelopes["peer"]], NO_PEER

    def send(self, batch):
        if count := batch.fill[0]:
            envelopes, ports = batch.envelopes[:count], self.rig.ports
            envelopes["peer"] = peers = (envelopes["port"] - FIRST_PORT) % len(ports)
            envelopes["size"][envelopes["port"] != ports[peers]] = 0
            envelopes["port"] = self.port
            self.rig.tamper(batch)
            self.rig.down.push(batch, self.rig.now_s)


class _ClientEnd:
    def __init__(self, rig):
        self.rig = rig

    def receive(self, batch, now_s):
        self.rig.down.pop(batch, self.rig.now_s)
        envelopes = batch.envelopes[: batch.fill[0]]
        envelopes["host_high"], envelopes["host_low"] = pack_host(SERVER[0])

    def send(self, batch, now_s):
        envelopes = batch.envelopes[: batch.fill[0]]
        sizes = envelopes["size"].copy()
        for port in sorted(set(envelopes["port"].tolist())):
            envelopes["size"] = sizes * (envelopes["port"] == port)
            self.rig.ups[port].push(batch, self.rig.now_s)


class Pipe:
    """One direction of a link. Like ZeroMQ over TCP it keeps order, and loses only when broken."""

    def __init__(self):
        self.delay_s, self.is_broken, self.is_held = 0.0, False, False
        self.messages = deque()

    def send(self, message, now_s):
        if not self.is_broken:
            self.messages.append((now_s + self.delay_s, message))

    def receive(self, now_s):
        while self.messages and self.messages[0][0] <= now_s and not self.is_held:
            yield self.messages.popleft()[1]


class SimulatedGateway:
    def __init__(self, rig, number):
        self.rig, self.address = rig, (SERVER[0], SERVER[1] + 1 + number)
        self.core, self.is_stalled, self.is_draining = None, False, False
        self.down, self.up = Pipe(), Pipe()
        self._heard_s, self._tapped = 0.0, None

    def start(self, grid_checksum=None):
        rig = self.rig
        end = _ServerEnd(rig, self.address[1])
        setup = GatewaySetup(end, rig.key, self.address, len(rig.ports), grid_checksum)
        self.core = GatewayCore(setup, lambda data: self.up.send(data, rig.now_s), lambda: 0.0)
        self.down.messages.clear()
        self.is_stalled = self.is_draining = False
        self._heard_s = 0.0

    def kill(self):
        self.core = None

    def drain(self):
        self.is_draining = True
        self.core.drain()

    def run(self):
        now_s = self.rig.now_s
        if not self.core or self.is_stalled:
            return
        for message in self.down.receive(now_s):
            self._heard_s = now_s if self.core.read(message, now_s, UNIX_S + now_s) else 0.0
            if self.core.service and self._tapped is not self.core.service and self.rig.tapped:
                self._tapped = self.core.service
                tap(self.core.service.frontend, *self.rig.tapped)
        if now_s - self._heard_s >= _HELLO_EVERY_S:
            self._heard_s = now_s
            self.core.say_hello()


class GatewayRig(Rig):
    """Tokens lead to the gateways, or while none is up, to the world itself."""

    server_end, client_end = _ServerEnd, _ClientEnd

    def __init__(self, scenario, clients=1, netem="", seed=0, *more, gateways=2, **options):
        self.gateways, self.tapped = [SimulatedGateway(self, k) for k in range(gateways)], None
        self.ups = {
            SERVER[1] + k: Link(Netem.parse(netem), clients, seed=8 * seed + k)
            for k in range(1 + gateways)
        }
        super().__init__(scenario, clients, netem, seed, *more, **options)
        for gateway in self.gateways:
            gateway.start()

    def start_server(self, *arguments):
        super().start_server(*arguments)
        self.server.gateways.socket, self.tapped = self, None
        for gateway in self.gateways:
            gateway.down.messages.clear()

    def wait_for_gateways(self):
        self.run_until(lambda: len(self.up_gateways) == len(self.gateways), 2)
        return self

    @property
    def up_gateways(self):
        return [each for each in self.server.gateways.attached.values() if each.state == "up"]

    def receive(self):
        for number, gateway in enumerate(self.gateways):
            yield from ((number, message) for message in gateway.up.receive(self.now_s))

    def send(self, route, message):
        self.gateways[route].down.send(bytes(message), self.now_s)

    def run_gateways(self):
        for gateway in self.gateways:
            gateway.run()

    def token_addresses(self):
        return self.server.gateways.addresses_for_token(self.now_s) or [SERVER]

    def set_link(self, netem, peer=None, *, up=True, down=True):
        for link in [*self.ups.values()] * up + [self.down] * down:
            link.set_netem(Netem.parse(netem), peer)

    def tap_payloads(self, key=lambda session: session.client_id):
        """Call this before the gateways have attached."""
        self.tapped = super().tap_payloads(key), key
        return self.tapped[0]

    def gateway_of(self, session):
        return next((g for g in self.gateways if g.core and g.core.id == session.host.id), None)

    def frontend_of(self, session):
        if session.host is self.server.sessions:
            return super().frontend_of(session)
        gateway = self.gateway_of(session)
        own = gateway and gateway.core.service.world.by_number.get(session.number)
        is_served = own and own.is_welcomed and gateway.core.is_synced
        return (gateway.core.service.frontend, own.slot) if is_served else None
