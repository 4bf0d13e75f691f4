"""The faults of gateways, and of their links to the world."""

from hordegrid.server.frontend.load_shedding import LEVELS
from tests.simulation.faults import Faults


class GatewayFaults(Faults):
    def __init__(self, trial):
        super().__init__(trial)
        self._ends = []  # when, and what to call

    def end_expired(self):
        super().end_expired()
        due = [end for at_s, end in self._ends if at_s <= self.rig.now_s]
        self._ends = [(at_s, end) for at_s, end in self._ends if at_s > self.rig.now_s]
        for end in due:
            end()

    def stop(self):
        self._ends = [(0.0, end) for _, end in self._ends]
        super().stop()
        for gateway in self.rig.gateways:
            self._serve_at(gateway, 0)
            for pipe in (gateway.down, gateway.up):
                pipe.delay_s = 0.0

    def gateway_kill(self, random, client):
        gateway = self._gateway_of(client, random)
        gateway.kill()
        return self._after(random.uniform(0, 3), gateway.start, gateway)

    def gateway_drain(self, random, client):
        gateway = self._gateway_of(client, random)
        if gateway.core:
            gateway.drain()
        return self._after(random.uniform(0.3, 2), gateway.start, gateway)

    def gateway_stall(self, random, client):
        gateway = self._gateway_of(client, random)
        return self._set_for(random.expovariate(1), gateway, "is_stalled", gateway)

    def gateway_delay(self, random, client):
        gateway = self._gateway_of(client, random)
        gateway.down.delay_s, gateway.up.delay_s = (random.expovariate(8) for _ in range(2))
        return f"port {gateway.address[1]}, {gateway.down.delay_s + gateway.up.delay_s:.2f} s"

    def gateway_partition(self, random, client):
        """What is sent meanwhile is either lost, or held up."""
        gateway, duration_s = self._gateway_of(client, random), random.expovariate(1.2)
        how, ways = (
            random.choice(("is_broken", "is_held")),
            random.choice(("up", "down", "up down")),
        )
        for way in ways.split():
            detail = self._set_for(duration_s, getattr(gateway, way), how, gateway)
        return f"{detail}, {ways} {how}"

    def gateway_overload(self, random, client):
        number = random.choice([n for n, level in enumerate(LEVELS) if not level.refuses_joins])
        self._serve_at(self._gateway_of(client, random), number)

    def _serve_at(self, gateway, number):
        if gateway.core and gateway.core.service:
            gateway.core.service.frontend.serve_at(LEVELS[number])

    def _gateway_of(self, client, random):
        """Return the client's own, if it has one."""
        sessions, other = self.rig.server.admission.by_client_id, random.choice(self.rig.gateways)
        session = client.connection and sessions.get(client.connection.client_id)
        return (session and self.rig.gateway_of(session)) or other

    def _set_for(self, duration_s, owner, name, gateway):
        setattr(owner, name, True)
        return self._after(duration_s, lambda: setattr(owner, name, False), gateway)

    def _after(self, duration_s, end, gateway):
        self._ends.append((self.rig.now_s + duration_s, end))
        return f"port {gateway.address[1]}, for {duration_s:.2f} s"
