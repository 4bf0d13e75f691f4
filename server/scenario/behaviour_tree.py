"""Behaviour trees, and their compilation to the flat program that the horde's AI runs.

A program has one instruction for each leaf. Selectors, sequences and `not` leave no trace but
where each instruction jumps on success and on failure.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hordegrid.netcode.replication.wire.fields import Field, id_fields
from hordegrid.server.scenario.quantities import parse_share, suggest
from hordegrid.spatial.fixed import to_units
from hordegrid.spatial.jit import layout

# Snapshots store these numbers. Below STAND are the conditions, and `call`, which does not move it.
CALL = -5
ID_FIELD, FLOAT_FIELD, INT_FIELD = -4, -3, -2
LEADER_WITHIN = -1
SEES_FOE = 0
TARGET_WITHIN = 1
HURT = 2
FAR_FROM_HOME = 3
CHANCE = 4
# Actions. From CHASE to SHOOT they need a target, and count as fighting.
STAND = 5
WANDER = 6
PATROL = 7
GO_HOME = 8
CHASE = 9
FLEE = 10
ATTACK = 11
SHOOT = 12
FOLLOW = 13

# How a field may compare with its threshold, as bits
LESS, EQUAL, GREATER = 1, 2, 4
_COMPARISONS = {
    "<": LESS,
    "<=": LESS | EQUAL,
    "==": EQUAL,
    "!=": LESS | GREATER,
    ">=": EQUAL | GREATER,
    ">": GREATER,
}
_FIELD_OPS = {"int": INT_FIELD, "float": FLOAT_FIELD, "id": ID_FIELD}

ONLY_IF_SENT = 1
"""The value that makes a GO_HOME a `travel`."""

END = -1
NO_IDLE_ACTION = -1
_NO_LEASH = 1 << 30
WHOLE = 1 << 20
"""A share of 1, in an instruction."""
MAX_LEAVES = 256
MAX_DEPTH = 32
MAX_WAYPOINTS = 64
MAX_NAMED_NODES = 32

INSTRUCTION = layout(op="i4", on_success="i4", on_failure="i4", first="i8", second="i8", value="f8")


class Instruction(NamedTuple):
    op: int
    on_success: int
    on_failure: int
    first: int = 0
    second: int = 0
    value: float = 0.0


DEFAULT_TREE = {
    "selector": [
        {"sequence": ["sees_foe", {"selector": ["attack", "chase"]}]},
        {"sequence": [{"far_from_home": 30}, "go_home"]},
        "wander",
    ]
}
FOLLOWER_TREE = {
    "selector": [
        {"sequence": [{"not": {"leader_within": 25}}, "follow"]},
        {"sequence": ["sees_foe", {"selector": ["attack", "chase"]}]},
        "follow",
        "stand",
    ]
}
"""It takes the place of the default tree while a monster has a leader."""

_PLAIN_LEAVES = {
    "sees_foe": SEES_FOE,
    "sees_player": SEES_FOE,
    "stand": STAND,
    "wander": WANDER,
    "go_home": GO_HOME,
    "travel": GO_HOME,
    "chase": CHASE,
    "flee": FLEE,
    "attack": ATTACK,
}
_USUAL_VALUES = {
    "hurt": 1,
    "far_from_home": 30,
    "follow": 3,
    "patrol": [[10, 10], [-10, 10], [-10, -10], [10, -10]],
}
_DISTANCE_LEAVES = {
    "target_within": TARGET_WITHIN,
    "player_within": TARGET_WITHIN,
    "leader_within": LEADER_WITHIN,
    "follow": FOLLOW,
}
_NODES = [
    *("selector", "sequence", "not", "chance", "field", "shoot", "call"),
    *(_DISTANCE_LEAVES | _USUAL_VALUES | _PLAIN_LEAVES),
]


@dataclass
class Program:
    projectiles: Sequence[str] = ()
    fields: Sequence[Field] | None = None
    nodes: Sequence[str] | None = None
    """The game's fields and named nodes. Without them, their names are not checked."""
    instructions: list[Instruction] = field(default_factory=list)
    waypoints: list[tuple[int, int]] = field(default_factory=list)  # from home, in units

    def add(self, tree: Any, place: str) -> int:
        """Compile a tree and return where it starts. A ValueError names the place of a fault."""
        before = len(self.instructions)
        start = self._compile(tree, END, END, place, 0)
        if len(self.instructions) - before > MAX_LEAVES:
            raise ValueError(f"{place} has over {MAX_LEAVES} conditions and actions")
        return start

    def ops_from(self, start: int) -> set[int]:
        """Return the op of every instruction that a tree can reach."""
        reached = {start}
        for at in range(start, END, -1):
            if at in reached:
                reached |= {self.instructions[at].on_success, self.instructions[at].on_failure}
        return {self.instructions[at].op for at in reached - {END}}

    def idle_action(self, start: int) -> tuple[int, int]:
        """Return what a tree does when nothing is going on, and how far from home that holds.

        That is WANDER or STAND, or NO_IDLE_ACTION if it takes running the tree to tell.
        """
        actions, leash, at = [], _NO_LEASH, start
        while at != END:
            op, on_success, at, first, *_ = self.instructions[at]
            if op in (WANDER, STAND):
                actions.append(op)
                at = on_success
            elif op == FAR_FROM_HOME:
                leash = min(leash, first)
            elif op in (HURT, CHANCE, PATROL, CALL, *_FIELD_OPS.values()) or (
                op == GO_HOME and first != ONLY_IF_SENT
            ):
                return NO_IDLE_ACTION, 0
        return (actions[0], leash) if len(actions) == 1 else (NO_IDLE_ACTION, 0)

    def _compile(self, node: Any, on_success: int, on_failure: int, place: str, depth: int) -> int:
        """Children are compiled last to first, so every jump goes back and no program can loop."""
        name, value = _name_and_value(node, place)
        if depth == MAX_DEPTH:
            raise ValueError(f"{place} is nested over {MAX_DEPTH} deep")
        if name == "not":
            return self._compile(value, on_failure, on_success, f"{place}.not", depth + 1)
        if name in ("selector", "sequence"):
            if not (isinstance(value, list) and value):
                raise ValueError(f"{place}: {name} takes a list of one node or more")
            start = on_success if name == "sequence" else on_failure
            for index, child in reversed(list(enumerate(value))):
                jumps = (start, on_failure) if name == "sequence" else (on_success, start)
                start = self._compile(child, *jumps, f"{place}.{name}[{index}]", depth + 1)
            return start
        try:
            op, *operands = self._leaf(name, value)
        except ValueError as error:
            raise ValueError(f"{place}: {name}: {error}") from None
        self.instructions.append(Instruction(op, on_success, on_failure, *operands))
        return len(self.instructions) - 1

    def _leaf(self, name: str, value: Any) -> tuple[Any, ...]:
        if name in _PLAIN_LEAVES:
            if value is not None:
                raise ValueError(f'it takes no value: write just "{name}"')
            return _PLAIN_LEAVES[name], ONLY_IF_SENT if name == "travel" else 0, 0
        if value is None and (value := _USUAL_VALUES.get(name)) is None:
            raise ValueError(f"it needs a value: write {{ {name} = ... }}")
        if name in ("hurt", "chance"):
            return HURT if name == "hurt" else CHANCE, round(parse_share(value) * WHOLE), 0
        if name in _DISTANCE_LEAVES:
            return _DISTANCE_LEAVES[name], _distance(value), 0
        if name == "shoot":
            return SHOOT, _number_of("projectile", value, self.projectiles), 0
        if name == "call":
            return CALL, _number_of("@game.node", value, self.nodes), 0
        if name == "field":
            return self._field_test(value)
        if name == "far_from_home":
            far, near = value if _is_pair(value) else (value, value)
            if _distance(near) > _distance(far):
                raise ValueError("give the distance to turn back at, then a shorter one to stop at")
            return FAR_FROM_HOME, _distance(far), _distance(near)
        if not (
            isinstance(value, list)
            and 2 <= len(value) <= MAX_WAYPOINTS
            and all(map(_is_pair, value))
        ):
            raise ValueError(f"it takes 2 to {MAX_WAYPOINTS} points [x, y], in metres from home")
        self.waypoints += [(_offset(x), _offset(y)) for x, y in value]
        return PATROL, len(self.waypoints) - len(value), len(value)

    def _field_test(self, test: Any) -> tuple[int, int, int, float]:
        match test:
            case [str(name), str(comparison), int(value) | float(value)] if abs(value) < 1e38:
                _number_of("comparison", comparison, list(_COMPARISONS))
            case _:
                raise ValueError('it takes a name, a comparison and a number: ["phase", ">=", 2]')
        if self.fields is None:
            return INT_FIELD, 0, 0, 0.0
        number = _number_of("field", name, [each.name for each in self.fields])
        holds = self.fields[number].holds
        if holds == "id":
            number = len(id_fields(self.fields[:number]))
        threshold = float(np.float32(value)) if holds == "float" else float(value)
        return _FIELD_OPS[holds], number, _COMPARISONS[comparison], threshold


def _number_of(what: str, name: Any, names: Sequence[str] | None) -> int:
    if not isinstance(name, str) or (names is not None and name not in names):
        raise ValueError(f"there is no {what} {name!r}; {suggest(name, list(names or ()))}")
    return names.index(name) if names else 0


def _name_and_value(node: Any, place: str) -> tuple[str, Any]:
    if isinstance(node, dict) and len(node) == 1:
        ((name, value),) = node.items()
    elif isinstance(node, str):
        name, value = node, None
    else:
        raise ValueError(f'{place} must be a name such as "wander", or a table with one key')
    if name not in _NODES:
        raise ValueError(f"{place}: there is no node {name!r}; {suggest(name, _NODES)}")
    return name, value


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2


def _offset(metres: Any) -> int:
    if (
        isinstance(metres, bool)
        or not isinstance(metres, int | float)
        or not abs(metres) <= 250_000
    ):
        raise ValueError(f"{metres!r} is not a number of metres")
    return to_units(metres)


def _distance(metres: Any) -> int:
    if (units := _offset(metres)) < 0:
        raise ValueError("a distance cannot be negative")
    return units
