"""Plays the Python client against the simulated server, and writes down a trace as it goes."""

import random

from hordegrid.client_sim.client.core import Status
from hordegrid.netcode import PROTOCOL_ID, Grant, mint_token
from hordegrid.netcode.datagrams import address_of, append, contents, new_batch
from hordegrid.netcode.transport import read_token
from hordegrid.spatial.fixed import to_units
from tests.conformance.downlink import Downlink
from tests.conformance.files import FORMAT, address_from, address_text, from_base64, to_base64
from tests.conformance.listener import Listener
from tests.conformance.python_player import PythonPlayer
from tests.conformance.truth import Truth
from tests.rig import UNIX_S

CHECK_EVERY_S = 0.5
_CLIENT_ID = 2**63 + 12345
_ANSWERS_WITHIN_S = 0.12
"""A client has acknowledged a packet, or sent an input, after two periods and a frame."""
_SETTLED_PERIODS = 3
_ALWAYS_EQUAL = ("status", "changes", "hits", "events", "messages")


class Recorder:
    """A scene changes the rig's world and links, and calls this to act, wait and check."""

    def __init__(self, name, seed, rig, needs=()):
        self.rig, self.world, self.random = rig, rig.world, random.Random(seed)
        self.python, self.truth, self.down = PythonPlayer(), Truth(rig), Downlink("fec" in needs)
        rig.peers, rig.is_frozen = self.python.core, True
        self.lines = [{"op": "trace", "format": FORMAT, "name": name, "seed": seed}]
        self.lines[0]["needs"] = list(needs)
        self.checksum_failures = 0
        self.follows_player = False
        self.delivered = []
        """The game's messages that the client has reported."""
        self._end, self._batch = rig.client_end(rig), new_batch(1024)
        self._forwarded = self._frames = self._inputs_checked = self._input_bytes = 0
        self._welcome, self._welcomed_s, self._positions = None, 0.0, []

    @property
    def player(self):
        return self.world.players[self.rig.client().player_id]

    @property
    def server(self):
        return address_text(self.python.core.transport._attempts[0].servers[0])

    @property
    def now_s(self):
        return self.python.now_s

    def do(self, op, **keys):
        self.lines.append({"op": op} | keys)
        self.python.do(self.lines[-1])

    def join(self, spectate=None, radius=32, budget=256_000, timeout_s=10):
        rig, grant = self.rig, Grant("spectator" if spectate else "player", 200, budget)
        issue = {"unix_s": UNIX_S + rig.now_s, "timeout_s": timeout_s, "user_data": grant.pack()}
        token = mint_token(rig.key, PROTOCOL_ID, _CLIENT_ID, rig.token_addresses(), **issue)
        self.down.add_token(read_token(token), 0)
        view = {"spectate": spectate and list(spectate), "view_radius": radius}
        self.do("connect", t=rig.client_now_s, token=to_base64(token), **view)
        self.step()
        self.check("connecting", sent_packets=[["request", 0, self.server]])
        self.run_until(lambda: self._welcome, 8)
        self.run(0.2)
        hello = {"type": "hello", "radius": to_units(radius)}
        hello |= {"centre": [*map(to_units, spectate)]} if spectate else {}
        self.check(
            "joined",
            player_id=next(iter(self.world.players), None),
            sent_packets=[[kind, 0, self.server] for kind in ("response", "payload")],
            sent_control=[hello, {"type": "heartbeat", "checksum": self._welcome.checksum}],
        )

    def act(self, op, **keys):
        """Act midway between two inputs, so that a client a frame late still agrees on which."""
        while self._frames % self._welcome.period_ticks != 1:
            self.step()
        self.do(op, **keys)

    def step(self):
        rig = self.rig
        rig.step()
        self.truth.note_tick()
        if self.follows_player:
            self.truth.note_player()
        # Uneven frames keep every timer away from a tie, and the earliest from a late input.
        now_s = round(rig.client_now_s + self.random.uniform(0.001, 0.002) * self._is_open, 7)
        for data, source in self.down.pass_frame(self._arrivals(), now_s):
            self.do("datagram", **{"from": address_text(source), "data": to_base64(data)})
        self.do("update", t=now_s)
        self._frames += 1
        self._forward_sent()
        self._follow_connection()

    def run(self, duration_s, note=None, each_tick=lambda: None):
        """With a `note`, check at intervals."""
        for tick in range(1, round(duration_s * self.rig.tick_rate) + 1):
            each_tick()
            self.step()
            if note and tick % round(CHECK_EVERY_S * self.rig.tick_rate) == 0:
                self.check(note)

    def run_until(self, is_done, within_s):
        deadline_s = self.rig.now_s + within_s
        while not is_done():
            assert self.rig.now_s < deadline_s, f"not done within {within_s} s"
            self.step()

    def settle(self, note, is_partial=False, **expect):
        """Mend the link, and expect the records that the server has published for the client."""
        rig, in_a_row = self.rig, 0
        rig.set_link("")
        for _ in range(100):
            self.finish_period()
            held, published = rig.replica_of(), rig.published_for()
            in_a_row = (in_a_row + 1) * (held <= published if is_partial else held == published)
            if in_a_row == _SETTLED_PERIODS:
                return self.check(note, records=held, **expect)
        raise AssertionError("the client did not come to hold what the server has published")

    def finish_period(self):
        period = self._welcome.period_ticks * self.rig.server.shedder.level.frame_periods
        self.step()
        self.run_until(lambda: self.world.tick % period == period - 1, 1)

    def check(self, note, records=None, tiles=None, **expect):
        """Return the client's state. `records` are the server's, which it must hold."""
        tick = self.world.tick + 0.25
        self.do("check", t=self.now_s, note=note, tick=tick, tiles=tiles, expect=expect)
        state = self.python.transcript[-1]
        self.truth.confirm(state)
        self.delivered += state["messages"]
        self.down.features.update(event for _, event in state["changes"])
        expect |= {name: state[name] for name in _ALWAYS_EQUAL if name not in expect}
        expect |= {"connection": self.down.connection, "checksum_failures": self.checksum_failures}
        if records is not None:
            facings = {row[0]: row[4] for row in state["entities"]}
            expect["entities"] = self.truth.entities(records, tick, facings)
        if self._is_open and self.now_s - self._welcomed_s > _ANSWERS_WITHIN_S:
            expect |= self._expect_answers()
        return state

    def check_position(self, note):
        """Expect the place where the server will have the player, once it has those inputs."""
        self.check(note)
        steps = (self.now_s - self._welcomed_s) * self.rig.tick_rate
        self._positions.append((self.lines[-1]["expect"], steps))

    def last_ack(self):
        return self._listen().connections[self.down.connection].last_ack

    def finish(self, *features):
        """Return the trace, which must have these features."""
        assert not (lacking := set(features) - self.down.features), f"the trace has no {lacking}"
        for expect, steps in self._positions:
            expect["position"] = self.truth.position_after(steps)
        connections = self._listen().connections
        for expect in (line["expect"] for line in self.lines if line["op"] == "check"):
            if inputs := expect.get("sent_inputs"):
                sent = map(connections[expect["connection"]].inputs.get, inputs["inputs"])
                inputs["inputs"] = [n.to_bytes(self._input_bytes, "little").hex() for n in sent]
        self.lines[0]["judge"] = self._setup()
        return self.lines

    @property
    def _is_open(self):
        return self.down.is_welcomed and self.rig.status() == Status.JOINED

    def _setup(self):
        tokens, challenges = self.down.tokens, sorted(set(self.down.challenges))
        return {"tokens": tokens, "challenges": challenges, "input_bytes": self._input_bytes}

    def _listen(self):
        listener = Listener(self._setup())
        for line in self.python.transcript:
            if line["op"] == "sent":
                listener.take(line)
        return listener

    def _expect_answers(self):
        down, before_s = self.down, self.now_s - _ANSWERS_WITHIN_S
        received = [number for number, at_s in down.received.items() if at_s < before_s][-16:]
        unheard = range(down.given_up, max(down.received, default=0) + 2)
        lost = [] if down.has_fec else [number for number in unheard if number not in down.received]
        periods_per_s = self.rig.tick_rate / self._welcome.period_ticks
        made, end = (int((t - self._welcomed_s) * periods_per_s) for t in (before_s, self.now_s))
        if self._welcome.player_id is None:
            made, end = 0, -1
        first, self._inputs_checked = self._inputs_checked, made
        return {
            "sent_acks": {"received": received, "lost": lost},
            "sent_fragment_acks": [[c, down.first_missing(c, before_s)] for c in range(3)],
            "sent_inputs": {"first": first, "inputs": range(first, made), "end": end + 1},
        }

    def _arrivals(self):
        batch = self._batch
        batch.fill[0] = 0
        self._end.receive(batch, self.now_s)
        rows = enumerate(contents(batch))
        return [(data, address_of(batch, row)) for row, (peer, data) in rows if data and not peer]

    def _forward_sent(self):
        batch, transcript = self._batch, self.python.transcript
        batch.fill[0] = 0
        for line in transcript[self._forwarded :]:
            if line["op"] == "sent":
                assert append(batch, from_base64(line["data"]), 0, address_from(line["to"]))
        self._forwarded = len(transcript)
        self._end.send(batch, self.now_s)

    def _follow_connection(self):
        core, down = self.python.core, self.down
        if attempt := core.transport._attempts.get(0):
            down.add_token(attempt.ticket, down.connection)
            down.add_token(attempt.fallback, down.connection + 1)
        if (welcome := core.peers[0].welcome) is not self._welcome:
            self._welcome, self._welcomed_s, self._input_bytes = (
                welcome,
                self.now_s,
                welcome.input_bytes,
            )
            self._frames = self._inputs_checked = 0
            down.note_welcome(welcome)
