"""The trace player of the Python client, and an example for the players of other clients."""

import numpy as np

from hordegrid.client_sim.client.base import ClientBase
from hordegrid.client_sim.client.core import ClientCore, JoinOptions, Status
from hordegrid.netcode.datagrams import address_of, append, content_of
from hordegrid.netcode.replication.receive import replica
from hordegrid.spatial.fixed import UNITS_PER_M
from tests.conformance.files import FORMAT, address_from, address_text, from_base64, to_base64

_STATUSES = {Status.JOINING: "connecting", Status.JOINED: "connected", Status.CLOSED: "closed"}
_CHANGES = (*replica.REASONS, "arrived")
_TRAITS = ("id", "x", "y", "team", "facing", "is_hidden", "is_stunned")


class PythonPlayer:
    """It is also its client's network."""

    def __init__(self):
        self.core = ClientCore(1, self)
        self.client = ClientBase(self.core, 0)
        self.now_s, self.inbox, self.transcript = 0.0, [], []

    def play(self, trace):
        for line in trace:
            self.do(line)
        return self.transcript

    def do(self, line):
        match line:
            case {"op": "trace", "format": number}:
                assert number == FORMAT
            case {"op": "connect", "t": now_s, "spectate": centre, "view_radius": radius}:
                centre, self.now_s = centre and tuple(centre), now_s
                options = JoinOptions(spectate=centre, view_radius=radius, is_observed=True)
                self.core.connect(0, from_base64(line["token"]), options, self.now_s)
            case {"op": "datagram", "from": source, "data": data}:
                self.inbox.append((from_base64(data), address_from(source)))
            case {"op": "update", "t": now_s}:
                self.now_s = now_s
                self.core.poll(now_s)
            case {"op": "move", "x": x, "y": y}:
                self.client.move(x, y)
            case {"op": "attack", "name": name, "x": x, "y": y, "tick": tick}:
                self.client.attack(name, (x, y), tick)
            case {"op": "button", "name": name, "is_down": is_down}:
                self.client.set_button(name, is_down)
            case {"op": "axis", "name": name, "value": value}:
                self.client.set_axis(name, value)
            case {"op": "send", "text": text}:
                if self.client.is_connected:
                    self.client.send(text)
            case {"op": "look", "centre": centre, "radius": radius}:
                self.core.look(0, centre and tuple(centre), radius)
            case {"op": "check", "tick": tick, "tiles": tiles}:
                self.transcript.append({"op": "state"} | self.state(tick, tiles))
            case _:
                raise ValueError(f"an unknown line: {line}")

    def receive(self, batch, now_s):
        for data, source in self.inbox:
            assert append(batch, data, 0, source)
        self.inbox.clear()

    def send(self, batch, now_s):
        for row in range(batch.fill[0]):
            if data := content_of(batch, row):
                to = address_text(address_of(batch, row))
                self.transcript.append({"op": "sent", "to": to, "data": to_base64(data)})

    def state(self, tick, tiles):
        peer, replicas = self.core.peers[0], self.core.replicas
        blocked = tiles and self.client.terrain.blocked(*tiles).ravel()
        return logs_of(replicas) | {
            "status": _STATUSES[peer.status],
            "close_reason": peer.close_reason or None,
            "may_return": peer.may_return,
            "player_id": peer.welcome and peer.welcome.player_id,
            "tick": peer.welcome and replicas.server_tick(0, self.now_s),
            "position": peer.welcome and self._position(),
            "entities": entities_of(replicas, tick) if peer.welcome else [],
            "messages": self.core.take_messages(0),
            "checksum_failures": int(replicas.states["checksum_failures"][0]),
            "blocked": tiles and "".join(np.where(blocked, "1", "0")),
        }

    def _position(self):
        self.core.replicas.states["shown_s"] = -1e9  # A position that is seldom read is unsmoothed.
        terrain = self.core.terrain if self.client.terrain else None
        return list(self.core.replicas.own_position(0, self.now_s, terrain))


def entities_of(replicas, tick):
    columns = replicas.entities(0, tick)
    fields = zip(*(columns[f.name].tolist() for f in replicas.grid.fields), strict=True)
    traits = zip(*(columns[name].tolist() for name in _TRAITS), strict=True)
    return [[*row, list(values)] for row, values in zip(traits, fields, strict=True)]


def logs_of(replicas):
    logs = {"changes": [], "hits": [], "events": []}
    log, names = replicas.take_events(0)[0], replicas.event_names().tolist()
    for entity, version, _, attacker, code, attack, damage in log.tolist():
        tick = version * replicas.geometry.period_ticks
        if code == replica.HIT:
            logs["hits"].append([entity, tick, attacker, damage, attack])
        elif code == replica.EMITTED:
            x, y = entity / UNITS_PER_M, attacker / UNITS_PER_M
            logs["events"].append([names[attack], tick, x, y, damage])
        else:
            logs["changes"].append([entity, _CHANGES[code]])
    return logs
