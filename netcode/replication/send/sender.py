"""The sending half of the server's replication, as the tick sees it."""

from collections.abc import Iterator

import numpy as np

from hordegrid.netcode.datagrams import Datagrams, new_batch
from hordegrid.netcode.replication.publish.cells import NONE, max_cells
from hordegrid.netcode.replication.publish.frame import PublishedFrame, SenderFeedback
from hordegrid.netcode.replication.send import (
    ack_reader,
    congestion,
    interest,
    packet_pool,
    path_mtu,
    send_pass,
)
from hordegrid.netcode.replication.send.clients import SEND_STATE, VIEW, new_clients, phase_of
from hordegrid.netcode.replication.send.encoding import cache
from hordegrid.netcode.replication.send.input_queue import INPUT_QUEUE
from hordegrid.netcode.replication.send.packet_pool import PacketPool, new_packet_pool
from hordegrid.netcode.replication.send.packet_writer import new_packet_writer
from hordegrid.netcode.replication.wire.grid import NEWEST_PROTOCOL, Geometry
from hordegrid.netcode.replication.wire.inputs import INPUT_BYTES
from hordegrid.netcode.replication.wire.limits import FIRST_RTT_S
from hordegrid.spatial.jit import Column, Record, Records, kernel, records
from hordegrid.spatial.jit.unchecked import unchecked

MTU_TOO_SMALL = "the network drops large datagrams: the path to the client needs an MTU of 576"
"""What to tell the clients that `slots_below_base_mtu` lists."""


class Sender:
    """Serves published frames to its own clients. Several senders may serve the same frame."""

    def __init__(self, geometry: Geometry, max_clients: int, *, repairs: bool = True) -> None:
        self.max_clients = max_clients
        self.malformed_acks = 0
        self.view_share = 1.0
        """How much of each requested radius may be granted."""
        self.tick_rate = geometry.tick_rate
        self._geometry = geometry
        self._repairs = repairs
        self._clients = new_clients(max_clients)
        self.views = self._clients.views
        """By slot, for the sessions and the world to write."""
        self.notices = self._clients.notices
        self.input_queues = self._clients.input_queues
        """By slot, for input pacing to consume."""
        self._is_mtu_too_small = self._clients.send_states["path"]["is_too_small"]
        self._protocols = self._clients.send_states["protocol"]
        self._slots_used = self._views_used = 0
        self._version = NONE  # of the frame last served
        self._frame_periods = 1
        self._frame_shape: tuple[int, ...] = ()
        self._interest = interest.new_interest(max_cells(geometry))
        self._cache = cache.new_block_cache(max_cells(geometry))
        self._pool = new_packet_pool()
        self._writer = new_packet_writer(self._pool, new_batch(send_pass.OUTBOX_DATAGRAMS))
        self._read_acks = unchecked(ack_reader.read_acks)
        self._serve_clients = unchecked(send_pass.serve_clients)

    def precompile(self, frame: PublishedFrame) -> None:
        """Compile the kernels on empty input. It changes nothing."""
        nobody = records(1, SEND_STATE)
        _free_packets(self._pool, nobody, 0)
        _start_congestion_control(nobody, 0, 0, 0.0)
        self.read_acks(new_batch(1), 0.0)
        interest.keep_as_stale(self._interest, nobody, 0)
        self._serve(frame, slots=0, first=0, done=0)

    def open_view(self, slot: int, x: int, y: int, radius: int) -> None:
        """Lengths are in units."""
        self.views[slot] = records(1, VIEW)[0]
        view = self.views[slot]
        view["x"], view["y"], view["radius"], view["player_row"] = x, y, radius, NONE
        view["private_cell"], view["send_slot"] = NONE, slot
        self._views_used = max(self._views_used, slot + 1)

    def add_client(
        self,
        slot: int,
        x: int,
        y: int,
        radius: int,
        bytes_per_s: int,
        protocol: int = NEWEST_PROTOCOL,
    ) -> None:
        """Both steps at once, for a sender that has no world above it."""
        self.open_view(slot, x, y, radius)
        self.start_serving(slot, bytes_per_s, INPUT_BYTES, protocol)

    def start_serving(self, slot: int, bytes_per_s: int, input_bytes: int, protocol: int) -> None:
        send_states = self._clients.send_states
        self.input_queues["extra_bytes"][slot] = input_bytes - INPUT_BYTES
        send_states[slot] = records(1, SEND_STATE)[0]
        period_s = self._geometry.period_ticks / self._geometry.tick_rate
        _start_congestion_control(send_states, slot, bytes_per_s, period_s)
        client = send_states[slot]
        client["protocol"], client["oldest_packet"] = protocol, NONE
        client["rtt_s"] = FIRST_RTT_S
        client["path"]["packet_bytes"] = path_mtu.FULL_PACKET_BYTES
        client["is_active"] = True
        self._slots_used = max(self._slots_used, slot + 1)

    def remove_client(self, slot: int) -> None:
        _free_packets(self._pool, self._clients.send_states, slot)
        self._clients.send_states["is_active"][slot] = self._is_mtu_too_small[slot] = False
        self.input_queues[slot] = records(1, INPUT_QUEUE)[0]

    @property
    def used_views(self) -> Records:
        return self.views[: self._views_used]

    def read_acks(self, batch: Datagrams, now_s: float) -> None:
        """Take the ack packets out of a batch of decrypted payloads."""
        self.malformed_acks += self._read_acks(
            self._geometry, self._pool, self._clients, batch, self._repairs, float(now_s)
        )

    def send(self, frame: PublishedFrame, tick: int, now_s: float) -> Iterator[Datagrams]:
        """Yield this tick's payloads. Each batch must be sent before the next is asked for."""
        self._follow(frame)
        scratch, outbox = self._writer.scratch[0], self._writer.outbox
        scratch["tick"], scratch["version"], scratch["now_s"] = tick, frame.version, now_s
        scratch["previous_version"], scratch["view_share"] = frame.previous_version, self.view_share
        scratch["lag"] = tick // self._geometry.period_ticks - frame.version
        scratch["keyframe_bytes_left"] = send_pass.KEYFRAME_BYTES_PER_TICK
        slots = self._slots_used
        # The tick's keyframe bytes go to whoever comes first, so the first slot jumps about.
        first = tick * 7919 % max(1, slots)
        done = 0
        while True:
            outbox.fill[0] = 0
            done = self._serve(frame, slots, first, done)
            yield outbox
            if done == slots:
                return

    def feedback(self) -> SenderFeedback:
        """Return what the next publish needs to know. It is valid until the next `send`."""
        return interest.feedback_of(self._interest, self._version)

    def is_due(self, frame: PublishedFrame, slot: int, tick: int) -> bool:
        """Say whether a client's send pass falls on a tick, as `clients.is_due` does."""
        periods = frame.periods if self._protocols[slot] > 1 else 1
        period_ticks = self._geometry.period_ticks
        return phase_of(slot, periods * period_ticks) == tick - frame.version * period_ticks

    def refill_bytes(self, slot: int) -> int:
        """Return a client's budget for one broadcast."""
        return int(self._clients.send_states[slot]["refill_bytes"])

    def take_spare_bytes(self, slot: int, wanted_bytes: int) -> int:
        """Hand over up to so many of the tokens that would overflow at the client's next refill.

        Its next send pass therefore has as many tokens as it would have had anyway.
        """
        client = self._clients.send_states[slot]
        overflow = self._tokens_after_refill(client) - int(client["bucket_bytes"])
        taken = max(0, min(overflow, wanted_bytes))
        client["tokens"] -= taken
        return taken

    def take_bytes(self, slot: int, wanted_bytes: int) -> int:
        """Hand over up to so many tokens ahead of the next send pass, which may then go short."""
        client = self._clients.send_states[slot]
        taken = max(0, min(self._tokens_after_refill(client), wanted_bytes))
        client["tokens"] -= taken
        return taken

    def slots_below_base_mtu(self) -> list[int]:
        """Return the clients whose paths carry some datagrams, but not those of the base size."""
        return list(self._is_mtu_too_small[: self._slots_used].nonzero()[0].tolist())

    def rtt_s(self, slot: int) -> float:
        """Return a client's smoothed round-trip time, or the usual guess at it."""
        client = self._clients.send_states[slot]
        return float(client["rtt_s"]) if client["is_active"] else FIRST_RTT_S

    def granted_view(self, slot: int) -> tuple[int, int, int]:
        """Return its centre and its radius, in units."""
        x, y, *_ = self.views[slot].item()
        return x, y, int(self._clients.send_states["granted_radius"][slot])

    def figure_columns(self, slots: Column) -> dict[str, Column]:
        clients, geometry = self._clients.send_states, self._geometry
        refill_bytes = clients["refill_bytes"][slots]
        return {
            "granted_radius": clients["granted_radius"][slots],
            "bytes_per_s": refill_bytes * geometry.tick_rate // geometry.period_ticks,
            "rtt_s": np.where(clients["rtt_samples"][slots], clients["rtt_s"][slots], np.nan),
            "packet_bytes": clients["path"]["packet_bytes"][slots],
        }

    def skip_frames(self) -> None:
        """Call this when frames are to be missed, or the last one will not be served to its end."""
        send_states = self._clients.send_states[: self._slots_used]
        interest.keep_as_stale(self._interest, send_states, self._cache.frame_number.item())

    def subscriptions_of(self, slot: int) -> Records:
        client = self._clients.send_states[slot]
        first = client["first_subscription"]
        return self._interest.subscriptions[first : first + client["subscription_count"]]

    def cut_view_count(self) -> int:
        """Return how many clients are granted a smaller view than they asked for."""
        clients = self._clients.send_states
        is_cut = clients["granted_radius"] < self.views["radius"]
        return int(np.count_nonzero(clients["is_active"] & is_cut))

    def measured_rtts_s(self) -> Column:
        clients = self._clients.send_states
        return np.asarray(clients["rtt_s"][clients["is_active"] & (clients["rtt_samples"] > 0)])

    @property
    def packet_counts(self) -> dict[str, int]:
        """Totals since the start. The keys are released metric labels: "parities" is FEC."""
        sent, resent, given_up, fec_packets = self._writer.totals.item()
        return {"sent": sent, "resent": resent, "given_up": given_up, "parities": fec_packets}

    def _tokens_after_refill(self, client: Record) -> int:
        return int(client["tokens"] + self._frame_periods * client["refill_bytes"])

    def _follow(self, frame: PublishedFrame) -> None:
        if frame.version != self._version:
            self._version, self._frame_periods = frame.version, frame.periods
            cache.start_frame(self._cache)
            interest.start_frame(self._interest)
        if frame.fields.shape != self._frame_shape:
            self._frame_shape = frame.fields.shape
            self._cache = cache.with_room_for(self._cache, frame)

    def _serve(self, frame: PublishedFrame, slots: int, first: int, done: int) -> int:
        return self._serve_clients(
            frame, self._interest, self._cache, self._writer, self._clients, slots, first, done
        )


@kernel
def _start_congestion_control(
    send_states: Records, slot: int, bytes_per_s: int, period_s: float
) -> None:
    congestion.start(send_states[slot], bytes_per_s, period_s)


@kernel
def _free_packets(pool: PacketPool, send_states: Records, slot: int) -> None:
    client = send_states[slot]
    while client.is_active and client.oldest_packet != NONE:
        packet_pool.free_oldest(pool, client)
