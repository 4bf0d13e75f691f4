"""The client's end of replication, for one connection or a whole swarm's."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from hordegrid.netcode.datagrams import (
    Datagrams,
    new_batch,
)
from hordegrid.netcode.replication.receive import (
    batches,
    extrapolation,
    prediction,
    rehash,
)
from hordegrid.netcode.replication.receive.decoding.decoded import new_decoded
from hordegrid.netcode.replication.receive.event_log import EventLog
from hordegrid.netcode.replication.receive.eviction import EVICT_AFTER_S
from hordegrid.netcode.replication.receive.fec_decoder import (
    FEC_DECODER,
    reset_fec_decoder,
)
from hordegrid.netcode.replication.receive.replica import (
    SCAN,
    SLOT_BITS,
    STATE,
    Replica,
    TableSizes,
    new_replica,
)
from hordegrid.netcode.replication.receive.slabs import Slabs
from hordegrid.netcode.replication.wire import codec
from hordegrid.netcode.replication.wire.fields import columns_of, default_words
from hordegrid.netcode.replication.wire.grid import NEWEST_PROTOCOL, Grid
from hordegrid.netcode.replication.wire.inputs import INPUT_BYTES
from hordegrid.netcode.replication.wire.movement import DASH
from hordegrid.spatial.fixed import UNITS_PER_M
from hordegrid.spatial.jit import (
    Bytes,
    Column,
    Records,
    descriptors,
    records,
)
from hordegrid.spatial.jit.arrays import copy_of
from hordegrid.spatial.jit.unchecked import unchecked

MAX_ENTITIES = 1 << SLOT_BITS
MAX_CELLS = 1 << 18
_MIN_ENTITIES = 1024
_MIN_CELLS = 64
_ENTITY_LOAD_AFTER_REHASH = 0.75
_CELL_LOAD_AFTER_REHASH = 0.55
_KEPT_ON_REOPENING = (
    "records_applied",
    "checksums_verified",
    "checksum_failures",
    "timeouts_in_view",
    "held_controls",
)


class ReplicaFullError(RuntimeError):
    """The server sent more than any view can hold."""


class ReplicaSet:
    """One replica per peer, all of the same server. Kernels work through them all in one call."""

    def __init__(
        self,
        grid: Grid,
        tick_rate: int,
        period_ticks: int,
        peers: int,
    ) -> None:
        self.grid = grid
        self.geometry = grid.geometry(tick_rate, period_ticks)
        self.states = records(peers, STATE)
        self.next_inputs = np.full(peers, batches.NO_INPUT, np.int64)
        """The input that each peer's next ack packet will carry."""
        self.busy_s: dict[int, float] = {}
        """For each peer under `observe`, the time spent applying, evicting and verifying."""
        self._decoded = new_decoded(default_words(grid.fields))
        self.set_dashes(())
        self._fec_decoders = records(peers, FEC_DECODER)
        self._scan = records(1, SCAN)
        self._has_received = np.zeros(peers, np.bool_)
        self._listed = np.zeros(peers, np.int64)
        self._positions_m = np.zeros((peers, 2))
        self._apply_packets = unchecked(batches.apply_packets)
        self._maintain = unchecked(batches.maintain)
        self._maintain_and_ack = unchecked(batches.maintain_and_ack)
        self._extrapolate = unchecked(extrapolation.extrapolate)
        self._predict = unchecked(prediction.predict)
        self._predict_all = unchecked(prediction.predict_all)
        self._logs: dict[int, EventLog] = {}
        self._received = np.zeros((peers, codec.PACKET_WINDOW), np.uint8)
        self._slabs = Slabs()
        self._smallest = TableSizes(_MIN_ENTITIES, _MIN_CELLS, len(self._decoded.defaults))
        self._slabs_in_use: dict[int, Bytes] = {}
        slab = self._slabs.allocate(self._smallest.slab_bytes)
        self._unopened = new_replica(
            records(1, STATE), slab[:0], self._scan, self._smallest, slab, False
        )
        self._replicas = [self._unopened] * peers
        self._descriptors = descriptors.new_descriptors(peers)

    def __getitem__(self, peer: int) -> Replica:
        return self._replicas[peer]

    def set_dashes(self, dashes: Sequence[tuple[int, int, int]]) -> None:
        self.predictor = prediction.new_predictor(self.geometry, np.array(list(dashes), DASH))

    def precompile(self) -> None:
        """Compile every kernel now, so that no server has to wait for it."""
        nothing = new_batch(0)
        self.observe(0, True)
        self.receive(nothing, 0.0)
        self.update(nothing, 0.0)
        self._maintain(self.geometry, self[0], self._decoded.defaults, 0.0)
        self.entities(0, 0.0)
        self.own_position(0, 0.0)
        prediction.reach(self.predictor, self.states, 0)
        self.view_centres(0.0)
        self.observe(0, False)

    def open(
        self,
        peer: int,
        tick: int,
        now_s: float,
        *,
        is_observed: bool = False,
        input_bytes: int = INPUT_BYTES,
        protocol: int = NEWEST_PROTOCOL,
    ) -> None:
        """Start a peer on an empty replica, given the tick that its welcome names."""
        self.states[peer] = records(1, STATE)[0]
        reset_fec_decoder(self._fec_decoders, peer)
        self._logs.pop(peer, None)
        self.busy_s.pop(peer, None)
        self._install(peer, self._smallest, is_observed)
        state = self.states[peer]
        state["clock_offset"] = tick - now_s * self.geometry.tick_rate
        state["is_open"], state["ack_at_s"] = True, now_s
        state["extra_input_bytes"], state["protocol"] = input_bytes - INPUT_BYTES, protocol

    def reopen(self, peer: int, tick: int, now_s: float, **options: Any) -> None:
        """As `open`, in the same world. What it held is logged as timed out, and totals go on."""
        kept = {name: self.states[name][peer] for name in _KEPT_ON_REOPENING}
        self._maintain(self.geometry, self[peer], self._decoded.defaults, now_s + 2 * EVICT_AFTER_S)
        self._drain_events(peer)
        log = self._logs.get(peer, EventLog())
        self.open(peer, tick, now_s, **options)
        self._logs[peer] = log
        for name, value in kept.items():
            self.states[name][peer] = value

    def observe(self, peer: int, is_observed: bool) -> None:
        """Start or stop keeping what an audit needs: updates, smoothing offsets and time spent."""
        self._rehash(peer, is_observed, 0, 0)
        self.states["logs_updates"][peer] = is_observed
        self._logs.pop(peer, None)
        self.busy_s.pop(peer, None)
        if is_observed:
            self.busy_s[peer] = 0.0

    def receive(self, batch: Datagrams, now_s: float) -> None:
        """Apply the state and FEC packets in a decrypted batch, and clear their `peer`."""
        if self.busy_s:
            for peer in self.busy_s.keys() & batch.envelopes["peer"][: batch.fill[0]].tolist():
                started_s = time.perf_counter()
                self._apply(batch, peer, peer + 1, now_s)
                self._maintain(self.geometry, self[peer], self._decoded.defaults, float(now_s))
                self._has_received[peer] = False
                self.busy_s[peer] += time.perf_counter() - started_s
        self._apply(batch, 0, len(self.states), now_s)

    def update(self, out: Datagrams, now_s: float) -> None:
        """Maintain each replica that got a packet or owes an ack, and add those acks to `out`."""
        self._maintain_and_ack(
            self.geometry,
            self._descriptors,
            self._unopened,
            self.states,
            self._fec_decoders,
            self._decoded.defaults,
            self._has_received,
            self._listed,
            self.next_inputs,
            out,
            float(now_s),
        )

    def take_events(self, peer: int) -> tuple[Records, int]:
        """Return an observed peer's log, oldest first, and how many older events were dropped."""
        self._drain_events(peer)
        return self._logs.pop(peer, EventLog()).take()

    def event_names(self) -> Column:
        """Return the names of emitted events, by the numbers that the logs give them."""
        names = self._decoded.names[self._decoded.names["size"] > 0]
        texts = (text[:size].tobytes().decode(errors="replace") for size, text in names)
        return np.array(list(texts), np.str_)

    def server_tick(self, peer: int, now_s: float) -> float:
        return now_s * self.geometry.tick_rate + float(self.states["clock_offset"][peer])

    def own_position(
        self, peer: int, now_s: float, terrain: prediction.WallSource | None = None
    ) -> tuple[float, float]:
        """Predict where a peer's player is, in metres. In a world with a map, pass `terrain`."""
        walls = prediction.NO_WALLS
        if terrain is not None:
            x, y = self.states[["view_x", "view_y"]][peer].item()
            distance = prediction.reach(self.predictor, self.states, peer)
            walls = terrain.walls_around(peer, x, y, distance)
        x, y = self._predict(self.predictor, walls, self.states, peer, float(now_s))
        return x / UNITS_PER_M, y / UNITS_PER_M

    def view_centres(self, now_s: float) -> Column:
        """Predict every peer's position, ignoring walls, as [peer, axis] in metres.

        It is NaN until a peer's first state packet. The array is valid until the next call.
        """
        self._predict_all(
            self.predictor, prediction.NO_WALLS, self.states, float(now_s), self._positions_m
        )
        return self._positions_m

    def entities(self, peer: int, tick: float, *, smoothed: bool = False) -> dict[str, Column]:
        """Return a peer's entities at a tick: `id`, `x`, `y` in metres, traits and fields."""
        # The allocator is much quicker with sizes that it has seen before.
        capacity = 1 << int(self.states["entities_used"][peer]).bit_length()
        defaults = self._decoded.defaults
        out = extrapolation.EntityColumns(
            np.empty(capacity, np.int64),
            np.empty(capacity),
            np.empty(capacity),
            np.empty((len(defaults), capacity), np.int32),
            np.empty(capacity),
            np.empty(capacity, np.int32),
            np.empty(capacity, np.bool_),
            np.empty(capacity, np.bool_),
        )
        count = self._extrapolate(self.geometry, self[peer], float(tick), smoothed, out)
        columns = {name: column[..., :count] for name, column in out._asdict().items()}
        words = columns.pop("fields")
        return columns | columns_of(self.grid.fields, words)  # A field hides a trait of its name.

    def _apply(self, batch: Datagrams, first_peer: int, end_peer: int, now_s: float) -> None:
        row = 0
        while True:
            row = self._apply_packets(
                self.geometry,
                self._descriptors,
                self._unopened,
                self.states,
                self._fec_decoders,
                self._decoded,
                batch,
                row,
                (first_peer, end_peer),
                self._has_received,
                float(now_s),
            )
            if row == batch.fill[0]:
                return
            peer = int(batch.envelopes["peer"][row])
            header = self._decoded.header[0]
            cells = int(header["blocks"] + header["migrations"])
            self._rehash(peer, len(self[peer].smoothing_offsets) > 0, int(header["entries"]), cells)

    def _rehash(self, peer: int, is_observed: bool, more_entities: int, more_cells: int) -> None:
        old = self[peer]
        kept_entities, kept_cells = rehash.count_kept(old)
        entities = _table_size(
            (kept_entities + more_entities) / _ENTITY_LOAD_AFTER_REHASH, _MIN_ENTITIES
        )
        cells = _table_size((kept_cells + more_cells) / _CELL_LOAD_AFTER_REHASH, _MIN_CELLS)
        if entities > MAX_ENTITIES or cells > MAX_CELLS:
            raise ReplicaFullError(
                f"the view holds {kept_entities:,} entities in {kept_cells:,} cells"
            )
        self._drain_events(peer)
        self._install(peer, TableSizes(entities, cells, self._smallest.fields), is_observed)
        rehash.copy_into(self[peer], old)

    def _drain_events(self, peer: int) -> None:
        if count := self.states["events"][peer]:
            events = copy_of(self[peer].events[:count])
            self._logs.setdefault(peer, EventLog()).add(events)
            self.states["events"][peer] = 0

    def _install(self, peer: int, sizes: TableSizes, is_observed: bool) -> None:
        """Give a peer empty tables. Its old ones stay intact until the next call."""
        slab = self._slabs.allocate(sizes.slab_bytes)
        if peer in self._slabs_in_use:
            self._slabs.free(self._slabs_in_use[peer])
        state, received = self.states[peer : peer + 1], self._received[peer]
        self._slabs_in_use[peer] = slab
        self._replicas[peer] = new_replica(state, received, self._scan, sizes, slab, is_observed)
        batches.put_descriptor(self._descriptors, peer, self[peer])


def _table_size(slots: float, minimum: int) -> int:
    return max(minimum, 1 << int(slots).bit_length())
