"""The part of `World` that decides who fights whom, and who may see what."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hordegrid.netcode.replication.publish.world_columns import EMITTED
from hordegrid.netcode.replication.wire.codec import MAX_EVENT_NAME_BYTES
from hordegrid.netcode.replication.wire.grid import PUBLIC
from hordegrid.netcode.replication.wire.traits import FACINGS, MAX_TEAMS
from hordegrid.server.api.base import WorldBase
from hordegrid.server.state import arguments, teams
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import Column, records


class TeamCalls(WorldBase):
    def set_team(self, ids: ArrayLike, team: ArrayLike) -> None:
        """Monsters start on team 0, and players on team 255."""
        members = self._known(ids)
        numbers = _teams("team", team, len(members))
        self._use_teams("set_team")
        self._edits.set_traits(members, team=numbers)

    def set_hostile(self, team: int, other: int, is_hostile: bool = True) -> None:
        """Make two teams foes of each other, or one its own. At first only team 0 has foes: all."""
        one, two = _teams("team", team, 1), _teams("other", other, 1)
        self._use_teams("set_hostile")
        self._sim.rules.hostility[one, two] = self._sim.rules.hostility[two, one] = bool(is_hostile)

    def are_foes(self, ids: ArrayLike, others: ArrayLike) -> Column:
        """Return whether the teams of entities are hostile, for pairs or for one against many."""
        ours, theirs = self.rows(ids), self.rows(arguments.ids(others, "others"))
        if len(ours) != len(theirs) and 1 not in (len(ours), len(theirs)):
            raise ValueError(f"others must be one id or {len(ours)}, not {len(theirs)}")
        numbers = self._sim.entities.traits["team"]
        return np.asarray(self._sim.rules.hostility[numbers[ours], numbers[theirs]])

    def targets(self, ids: ArrayLike) -> Column:
        """Return each monster's target, or -1."""
        return self._sim.horde.targets(self.rows(ids))

    def set_target(self, ids: ArrayLike, targets: ArrayLike) -> None:
        """Order monsters to attack, foe or not, until the target dies or hides. -1 clears it."""
        monsters = self._known(ids)
        self._edits.set_targets(monsters, self._known_or_none("targets", targets, len(monsters)))

    def leaders(self, ids: ArrayLike) -> Column:
        """Return whom each monster follows, or -1."""
        return self._sim.horde.leaders(self.rows(ids))

    def follow(self, ids: ArrayLike, leaders: ArrayLike) -> None:
        """Have monsters follow and defend leaders. One of team 0 joins its leader's. -1 ends it."""
        followers = self._known(ids)
        chosen = self._known_or_none("leaders", leaders, len(followers))
        if (chosen == followers).any():
            raise ValueError(
                f"leaders: entity {chosen[chosen == followers][0]} cannot follow itself"
            )
        self._use_teams("follow")
        self._edits.follow(followers, chosen)

    def hide(self, ids: ArrayLike) -> None:
        """Keep entities from every monster's AI, and from the clients of every other team."""
        hidden = self._known(ids)
        self._sim.protocol.use("hide")
        yes = np.ones(len(hidden), np.bool_)
        self._edits.set_traits(hidden, is_hidden=yes, has_been_hidden=yes)

    def show(self, ids: ArrayLike) -> None:
        shown = self._known(ids)
        self._edits.set_traits(shown, is_hidden=np.zeros(len(shown), np.bool_))

    def face(self, ids: ArrayLike, directions: ArrayLike) -> None:
        """Turn entities that stand still. One that moves or attacks turns by itself."""
        turned = self._known(ids)
        x, y = arguments.directions("directions", directions, len(turned)).T
        self._sim.protocol.use("face")
        facings = np.rint(np.arctan2(y, x) / math.tau * FACINGS).astype(np.int64) % FACINGS
        self._edits.set_traits(turned, facing=facings)

    def emit(
        self,
        name: str,
        xy: ArrayLike,
        value: ArrayLike = 0,
        *,
        team: ArrayLike | None = None,
        source: ArrayLike | None = None,
    ) -> None:
        """Tell the clients that see some places of an event there.

        Only `team` is told, if that is given. If a `source` is hidden, only its own team is.
        """
        text = name.encode(errors="replace") if isinstance(name, str) else b""
        if not 0 < len(text) <= MAX_EVENT_NAME_BYTES:
            raise ValueError(
                f"an event's name has 1 to {MAX_EVENT_NAME_BYTES} bytes, not {name!r:.60}"
            )
        x, y = self._to_units(xy)
        events = records(len(x), EMITTED)
        events["x"], events["y"], events["value"] = x, y, arguments.integers("value", value, len(x))
        events["name_bytes"], events["name"][:, : len(text)] = len(text), list(text)
        events["audience"] = PUBLIC if team is None else 1 + _teams("team", team, len(x))
        if source is not None:
            sources = arguments.optional_ids("source", source, len(x))
            if self._unspawned.contains(sources).any():
                self._views.spawn_early()
            events = events[: teams.keep_secrets(self._sim.entities, events, sources)]
        self._sim.protocol.use("emit")
        self._sim.emitted.add(events)

    @property
    def emitted(self) -> dict[str, Column]:
        """The events of the last whole tick: `name`, `x`, `y`, `value`, and `team` (or -1)."""
        events = self._sim.emitted.last_tick
        names = np.ascontiguousarray(events["name"]).view(f"S{MAX_EVENT_NAME_BYTES}")[:, 0]
        places = {axis: events[axis] / UNITS_PER_M for axis in "xy"}
        rest = {"value": events["value"], "team": events["audience"] - 1}
        return {"name": np.char.decode(names).astype(np.str_)} | places | rest

    def _use_teams(self, call: str) -> None:
        self._sim.protocol.use(call)
        self._sim.horde.set_count("has_teams", True)


def _teams(what: str, numbers: ArrayLike, count: int) -> Column:
    return arguments.integers(what, numbers, count, 0, MAX_TEAMS - 1)
