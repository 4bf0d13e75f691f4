"""The true world, read as a game reads it, and the checks of a replica against it.

It asks the publisher only which broadcasts an overload left out, and the sender nothing, so a fault
of theirs cannot hide itself.
"""

from collections import Counter, defaultdict

import numpy as np

from hordegrid.netcode.replication.receive.replica import DIED, GONE, HIT, MIGRATING
from hordegrid.spatial import UNITS_PER_M

ROUNDING_M = 0.012
"""The wire rounds each axis to a 2,048th of a 32 m cell."""


def rounding_m(vx, vy):
    """A short record, which only a slowly moving entity gets, may be up to 2.5 such steps out."""
    fastest = np.maximum(np.abs(vx), np.abs(vy))
    return ROUNDING_M * np.where((fastest > 0) & (fastest < 64), 5, 1)


class Broadcast:
    """Every living entity at a broadcast's tick, in order of id."""

    def __init__(self, world, field_names):
        columns = world.columns
        rows = np.flatnonzero(columns["id"] >= 0)
        rows = rows[np.argsort(columns["id"][rows])]
        self.ids = columns["id"][rows]
        self.xy_m = np.column_stack([columns["x"][rows], columns["y"][rows]]) / UNITS_PER_M
        self.velocities = np.column_stack([columns["vx"][rows], columns["vy"][rows]])
        self.fields = np.column_stack([columns[name][rows] for name in field_names])

    def rows_of(self, ids, who):
        assert not len(unknown := np.setdiff1d(ids, self.ids)), f"{who} holds ghosts: {unknown}"
        return np.searchsorted(self.ids, ids)

    def ids_within(self, centre_m, radius_m):
        return self.ids[np.hypot(*(self.xy_m - centre_m).T) < radius_m]


class Truth:
    """The history of one server's world, by version, which is the number of a broadcast."""

    def __init__(self, rig, field_names):
        self._publisher, world = rig.server.publisher, rig.world
        self._world, self._field_names = world, field_names
        self._period_ticks, self._tick = world.scenario.period_ticks, world.tick
        self._broadcasts = {world.tick // self._period_ticks: Broadcast(world, field_names)}
        self._hits, self._deaths = defaultdict(Counter), defaultdict(set)

    def follow(self):
        world = self._world
        if world.tick == self._tick:
            return
        self._tick = world.tick
        frame = self._publisher.frame
        is_broadcast = world.tick == frame.version * self._period_ticks
        version = frame.version + frame.periods * (not is_broadcast)
        hits = (world.hits[name].tolist() for name in ("id", "attacker", "damage"))
        self._hits[version].update(zip(*hits, strict=True))
        self._deaths[version].update(world.deaths["id"].tolist())
        if is_broadcast:
            self._broadcasts[version] = Broadcast(world, self._field_names)

    def check_records(self, replica, who):
        """At any time, each record that a client holds was true when it was made."""
        slots = np.flatnonzero(replica.entities["state"] != GONE)
        for version in np.unique(replica.entities["version"][slots]).tolist():
            own = slots[replica.entities["version"][slots] == version]
            held, true = replica.entities[own], self._broadcasts[version]
            rows = true.rows_of(held["key"], who)
            xy_m = np.column_stack([held["x"], held["y"]]) / UNITS_PER_M
            _check_positions(xy_m, true.xy_m[rows], rounding_m(held["vx"], held["vy"]), who)
            velocities = np.column_stack([held["vx"], held["vy"]])
            assert (velocities == true.velocities[rows]).all(), f"{who} has wrong velocities"
            *fields, traits = replica.fields[own].T
            is_true = (fields == true.fields[rows].T).all() and not traits.any()
            assert is_true, f"{who} has wrong fields"

    def check_events(self, events, who):
        """At any time, each hit and death that a client was told of did happen."""
        for version in np.unique(events["version"][np.isin(events["code"], (HIT, DIED))]).tolist():
            invented = _hits_in(events, version) - self._hits[version]
            assert not invented, f"{who} was told of hits that never were: {invented}"
            died = events["id"][(events["version"] == version) & (events["code"] == DIED)]
            assert set(died.tolist()) <= self._deaths[version], f"{who} was told of false deaths"

    def check_view(self, client, *, only_in_view):
        """Once in sync, a client shows the world as it was at the last broadcast that it got.

        Return how many entities were compared.
        """
        state, replicas, who = client.state, client.rig.replicas, f"client {client.peer}"
        version = int(state["tick"]) // self._period_ticks
        true, tolerance_m = self._broadcasts[version], self._world.scenario.replication.tolerance
        shown = replicas.entities(client.peer, version * self._period_ticks)
        xy_m = np.column_stack([shown["x"], shown["y"]])
        centre_m, radius_m = view_of(state)
        holes = np.setdiff1d(true.ids_within(centre_m, radius_m - ROUNDING_M), shown["id"])
        assert not len(holes), f"{who} is missing {holes}"

        is_current = np.ones(len(xy_m), bool)
        if only_in_view:
            entities = replicas[client.peer].entities
            in_view = _is_within(entities["x"], entities["y"], state)
            is_current = np.isin(
                shown["id"], entities["key"][in_view & (entities["state"] != MIGRATING)]
            )
        rows = true.rows_of(shown["id"][is_current], who)
        _check_positions(xy_m[is_current], true.xy_m[rows], tolerance_m + ROUNDING_M, who)
        fields = np.column_stack([shown[name][is_current] for name in self._field_names])
        assert (fields == true.fields[rows]).all(), f"{who} shows stale fields"
        return len(rows)

    def check_recent_events(self, client):
        """Once in sync, a client is told of each hit and death in its view. Return how many."""
        version, events = int(client.state["tick"]) // self._period_ticks, client.events()
        view, watched = view_of(client.state), client.held_before(version)
        # What a view that was cut short has only now taken in comes as keyframes, without events.
        for centre_m, radius_m in (view, client.connection.cut_views.get(version - 1, view)):
            before = self._broadcasts[version - 1].ids_within(centre_m, radius_m - ROUNDING_M)
            watched &= set(before.tolist())
        hits = Counter({hit: n for hit, n in self._hits[version].items() if hit[0] in watched})
        assert hits <= _hits_in(events, version), f"client {client.peer} was not told of a hit"
        died = events["id"][(events["version"] == version) & (events["code"] == DIED)]
        deaths = self._deaths[version] & watched
        assert deaths <= set(died.tolist()), f"client {client.peer} was not told of a death"
        return Counter(hits_compared=hits.total(), deaths_compared=len(deaths))


def _hits_in(events, version):
    hits = events[(events["version"] == version) & (events["code"] == HIT)]
    return Counter(hits[["id", "attacker", "damage"]].tolist())


def view_of(state):
    centre_m = np.array([state["view_x"], state["view_y"]]) / UNITS_PER_M
    return centre_m, state["granted"] / UNITS_PER_M


def _is_within(x, y, state):
    return np.hypot(x - state["view_x"], y - state["view_y"]) < state["granted"]


def _check_positions(xy_m, true_xy_m, allowed_m, who):
    errors_m = np.hypot(*(xy_m - true_xy_m).T)
    wrong_m = errors_m[~(errors_m <= allowed_m)]
    assert not len(wrong_m), f"{who} has a position that is {wrong_m.max():.2f} m out"
