"""Compares a client's transcript with a trace's expectations.

Each key of a check's `expect` is judged by the method of that name, or else must simply be equal.
"""

import math
import reprlib
from collections import Counter, defaultdict

import numpy as np

from tests.conformance.listener import Listener, ProtocolError

MAX_PROBLEMS = 10
_ENTITY_TOLERANCE_M = 0.001
_POSITION_TOLERANCE_M = 0.003
_FACING_TOLERANCE = 1.01 * math.tau / 256
_CONTROL, _GAME, _TERRAIN = range(3)


def judge(trace, transcript):
    """Return a sentence for each of the first problems."""
    checks = [line for line in trace if line["op"] == "check"]
    if (count := sum(line["op"] == "state" for line in transcript)) != len(checks):
        return [f"the transcript has {count} states, for the trace's {len(checks)} checks"]
    rules, problems, remaining = _Rules(trace[0]["judge"]), [], enumerate(checks)
    try:
        for line in transcript:
            if line["op"] == "sent":
                rules.listener.take(line)
                continue
            number, check = next(remaining)
            place = f"{trace[0]['name']}, check {number} at {check['t']:.3f} s ({check['note']})"
            problems += [f"{place}: {problem}" for problem in rules.judge(line, check["expect"])]
    except ProtocolError as error:
        problems.append(f"{trace[0]['name']}: in what the client sent, {error}")
    return problems[:MAX_PROBLEMS]


class _Rules:
    def __init__(self, setup):
        self.listener, self._held = Listener(setup), set()
        self._state = self._connection = None

    def judge(self, state, expect):
        self._state, self._connection = state, self.listener.connections[expect["connection"]]
        problems = list(self._follow_changes())
        for name, expected in expect.items():
            if rule := getattr(self, f"_check_{name}", None):
                problems += [f"{name}: {problem}" for problem in rule(expected)]
            elif name != "connection" and state[name] != expected:
                problems.append(f"{name}: {_difference(state[name], expected)}")
        self.listener.packets.clear()
        self._connection.requests.clear()
        return problems

    def _follow_changes(self):
        """A user who follows the changes must hold what the client does."""
        for entity, event in self._state["changes"]:
            if (event == "arrived") == (entity in self._held):
                yield f"changes: {entity} has {event!r} twice in a row"
            (self._held.add if event == "arrived" else self._held.discard)(entity)
        ids = sorted(row[0] for row in self._state["entities"])
        if ids != sorted(self._held):
            yield f"changes: the entities differ from them by {_short(self._held ^ set(ids))}"
            self._held = set(ids)

    # What the client holds

    def _check_entities(self, expected):
        held, expected = ({row[0]: row for row in it} for it in (self._state["entities"], expected))
        if held.keys() != expected.keys():
            missing, extra = (_short(a.keys() - b) for a, b in ((expected, held), (held, expected)))
            yield f"it lacks {missing}, and should not hold {extra}"
        wrong = [id_ for id_ in held.keys() & expected if not _is_same(held[id_], expected[id_])]
        if wrong:
            yield f"{len(wrong)} differ, such as {held[wrong[0]]} for {expected[wrong[0]]}"

    def _check_changes(self, expected):
        got, expected = _by_id(self._state["changes"]), _by_id(expected)
        if wrong := [id_ for id_ in sorted({*got, *expected}) if got[id_] != expected[id_]]:
            first = wrong[0]
            yield f"{len(wrong)} ids differ, such as {first}: {got[first]} for {expected[first]}"

    def _check_hits(self, expected):
        return _compare_in_any_order(self._state["hits"], expected)

    def _check_events(self, expected):
        def in_units(rows):
            return [(*row[:2], round(row[2] * 1024), round(row[3] * 1024), row[4]) for row in rows]

        return _compare_in_any_order(in_units(self._state["events"]), in_units(expected))

    def _check_tick(self, bounds):
        if self._state["tick"] is None or not bounds[0] <= self._state["tick"] <= bounds[1]:
            yield f"{self._state['tick']} is not within {bounds}"

    def _check_position(self, expected):
        got = self._state["position"]
        if got is None or not math.dist(got, expected) <= _POSITION_TOLERANCE_M:
            yield f"it predicts {got}, and the server had {expected}"

    def _check_close_reason(self, part):
        if not (reason := self._state["close_reason"]) or part not in reason:
            yield f"{reason!r} should be a reason that contains {part!r}"

    # What it has sent

    def _check_sent_packets(self, expected):
        for kind, token, address in expected:
            if not {(kind, token, address), (kind, token, None)} & self.listener.packets:
                yield f"it sent no {kind} with token {token} to {address}"

    def _check_sent_control(self, expected):
        sent = iter(self._connection.messages(_CONTROL))
        for message in expected:
            if not any(all(each.get(k, 0) == v for k, v in message.items()) for each in sent):
                yield f"{message} is not in its place in {self._connection.messages(_CONTROL)}"
                return

    def _check_sent_messages(self, expected):
        if (sent := self._connection.messages(_GAME)) != expected:
            yield _difference(sent, expected)

    def _check_sent_prefetched(self, point):
        if point not in [each.get("prefetched") for each in self._connection.messages(_TERRAIN)]:
            yield f"it did not say that it holds the terrain at {point}"

    def _check_sent_orders(self, chunks):
        messages = self._connection.messages(_TERRAIN)
        levels = dict(order for message in messages for order in message["orders"])
        if lacking := [chunk for chunk in chunks if levels.get(chunk) != 0]:
            yield f"it has no request at level 0 for the chunks {lacking}"

    def _check_sent_inputs(self, expected):
        for number, packed in enumerate(expected["inputs"], expected["first"]):
            sent = self._connection.inputs.get(number)
            if sent != int.from_bytes(bytes.fromhex(packed), "little"):
                text = "none" if sent is None else sent.to_bytes(len(packed) // 2, "little").hex()
                yield f"input {number} is {text}, and not {packed}"
                return
        if max(self._connection.inputs, default=-1) >= expected["end"]:
            yield f"it has made more than {expected['end']} inputs"

    def _check_sent_acks(self, expected):
        if not (ack := self._connection.last_ack):
            yield "it has sent no ack packet"
            return
        if left_out := [number for number in expected["received"] if not ack.covers(number)]:
            yield f"it has not acknowledged the packets {_short(left_out)}"
        if claimed := [number for number in expected["lost"] if ack.covers(number)]:
            yield f"it has acknowledged the packets {_short(claimed)}, which it never had"

    def _check_sent_fragment_acks(self, expected):
        for channel, first_missing in expected:
            if (sent := self._connection.first_missing.get(channel, 0)) < first_missing:
                yield f"it has acknowledged {sent} fragments of {first_missing} on {channel}"

    def _check_sent_requests(self, keys):
        if lacking := set(keys) - self._connection.requests:
            yield f"it has not requested keyframes of the cells {sorted(lacking)}"

    def _check_sent_loss(self, expected):
        ack, (low, high) = self._connection.last_ack, expected["bounds"]
        if self.listener.is_on_a_stream and (ack.loss, ack.flags) == (0, 0):
            return
        if not low <= ack.loss <= high:
            yield f"it reports {ack.loss}, which is not within {[low, high]}"
        if bool(ack.flags & 1) != expected["is_bursty"]:
            yield f"its flags are {ack.flags}, but is_bursty should be {expected['is_bursty']}"


def _is_same(got, expected):
    _, x, y, team, facing, is_hidden, is_stunned, fields = got
    _, true_x, true_y, true_team, true_facing, *flags, true_fields = expected
    return (
        math.dist((x, y), (true_x, true_y)) <= _ENTITY_TOLERANCE_M
        and abs(math.remainder(facing - true_facing, math.tau)) <= _FACING_TOLERANCE
        and [team, is_hidden, is_stunned, len(fields)] == [true_team, *flags, len(true_fields)]
        and all(
            np.float32(value) == np.float32(true) if isinstance(true, float) else value == true
            for value, true in zip(fields, true_fields, strict=True)
        )
    )


def _by_id(changes):
    events = defaultdict(list)
    for entity, event in changes:
        events[entity].append(event)
    return events


def _compare_in_any_order(got, expected):
    got, expected = Counter(map(tuple, got)), Counter(map(tuple, expected))
    if got != expected:
        yield f"it lacks {_short(expected - got)}, and should not have {_short(got - expected)}"


def _difference(got, expected):
    return f"{reprlib.repr(got)} should be {reprlib.repr(expected)}"


def _short(items):
    return reprlib.repr(sorted(items))
