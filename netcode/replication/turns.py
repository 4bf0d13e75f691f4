"""A client's turn: once a broadcast, copy what it watches into its parcels, within its budget."""

from typing import NamedTuple

from hordegrid.netcode.replication import encoder, interest, parcels, parity, wire
from hordegrid.netcode.replication.cells import Tree
from hordegrid.netcode.replication.encoder import Shelf
from hordegrid.netcode.replication.grid import Geometry, versions_in
from hordegrid.netcode.replication.interest import LAPSED, LIVE, STALE, UNSENT, Interest
from hordegrid.netcode.replication.parcels import Post
from hordegrid.netcode.replication.publisher import Published
from hordegrid.netcode.replication.viewers import REPAIR_SHARE
from hordegrid.spatial.jit import Bytes, Column, Record, Records, helper, inline, int64, kernel

CONFIRM_EVERY_MS = 200
STALE_MS = 400
"""A cell that cannot have its keyframe within this is dropped, so that it leaves no ghosts."""
KEYFRAME_BYTES_PER_TICK = 300_000
"""Shared by all clients, so that a crowd joining at once cannot make a tick late."""
FLUSH_AT_DATAGRAMS = 256
OUTBOX_DATAGRAMS = 2048
"""FLUSH_AT_DATAGRAMS and the largest turn."""
_KEYFRAME_BYTES_PER_MEMBER = 12


class Source(NamedTuple):
    """Where a turn gets its blocks."""

    geometry: Geometry
    tree: Tree
    published: Published
    shelf: Shelf
    scratch: Bytes
    keyframe_allowance: Column


@kernel
def take_turns(
    source: Source, watching: Interest, post: Post, viewers: Records, first: int, done: int
) -> int:
    """Serve the viewers whose tick this is, and repair for all, going round from `first`.

    Stop when the outbox should be sent. Return how many are done, to pass in again.
    """
    state = post.state[0]
    period = source.geometry.period_ticks
    while done < len(viewers) and post.outbox.fill[0] < FLUSH_AT_DATAGRAMS:
        state.peer = (first + done) % len(viewers)
        viewer = viewers[state.peer]
        if viewer.is_active:
            if viewer.has_losses:
                parcels.resend_lost(post, viewer)
            if state.peer % period == state.tick % period:
                _take_turn(source, watching, post, viewer, state.version)
        done += 1
    return done


@inline
def _take_turn(
    source: Source, watching: Interest, post: Post, viewer: Record, version: int
) -> None:
    viewer.credit = min(viewer.credit + viewer.allowance, viewer.burst)
    repair_credit = viewer.repair_credit + REPAIR_SHARE * viewer.allowance
    viewer.repair_credit = min(repair_credit, REPAIR_SHARE * viewer.burst)

    previous = watching.watches[viewer.first_watch : viewer.first_watch + viewer.watches]
    if parcels.give_up_if_swamped(post, viewer):
        for index in range(len(previous)):
            if previous[index].state == LIVE:
                previous[index].state = STALE
    interest.choose_cells(source.geometry, source.tree, watching, viewer, version)
    watches = watching.watches[viewer.first_watch : viewer.first_watch + viewer.watches]
    parcels.plan_turn(post, viewer, _spend_budget(source, viewer, watches, version))

    first_number = viewer.next_parcel
    confirm_before = version - versions_in(source.geometry, CONFIRM_EVERY_MS)
    parcels.open_parcel(post, viewer)
    for index in range(len(watches)):
        _send_cell(source, post, viewer, watches[index], version, confirm_before)
        if viewer.loss:
            first_number = parity.cover_whole_groups(post, viewer, first_number)
    for index in range(len(previous)):
        if not previous[index].is_kept and previous[index].state != UNSENT:
            _send_drop(source, post, viewer, previous[index])
    parcels.send_parcel(post, viewer)
    if viewer.loss:
        parity.send_parities(post, viewer, first_number, viewer.next_parcel)


@inline
def _spend_budget(source: Source, viewer: Record, watches: Records, version: int) -> int:
    """Decide what each cell gets, before any parcel states the granted view. Return the bytes.

    Deltas come first, since a missed one costs a keyframe. Keyframes leave a reserve for the next
    broadcast's deltas, and stop at the first that does not fit, so the nearest is never starved.
    """
    credit = int64(viewer.credit)
    is_saved_up = credit == viewer.burst
    for index in range(len(watches)):
        watch = watches[index]
        cell = source.tree.cells[watch.cell]
        watch.gets_delta = watch.state != UNSENT and cell.changed_version == version
        if watch.gets_delta:
            if credit > 0 and _encode(source, cell, int64(wire.DELTA), version):
                credit -= cell.delta.size
            else:
                watch.gets_delta, watch.state = False, STALE

    can_send = True
    for index in range(len(watches)):
        watch = watches[index]
        if watch.state == LIVE:
            watch.live_version = version
            continue
        cell = source.tree.cells[watch.cell]
        fits = credit - cell.members * _KEYFRAME_BYTES_PER_MEMBER >= viewer.burst // 4
        can_send = can_send and (fits or is_saved_up) and source.keyframe_allowance[0] > 0
        if can_send and _encode(source, cell, int64(wire.KEYFRAME), version):
            watch.state, watch.keyframe_version, watch.live_version = LIVE, version, version
            credit -= cell.keyframe.size
            source.keyframe_allowance[0] -= cell.keyframe.size
            is_saved_up = False
        else:
            interest.shrink_view(viewer, watch.distance)
            waited = version - watch.live_version
            if watch.state == STALE and waited > versions_in(source.geometry, STALE_MS):
                watch.state = LAPSED
    return int64(viewer.credit - credit)


@inline
def _encode(source: Source, cell: Record, kind: int, version: int) -> bool:
    return encoder.encode(source.geometry, source.published, source.shelf, cell, kind, version)


@inline
def _send_cell(
    source: Source, post: Post, viewer: Record, watch: Record, version: int, confirm_before: int
) -> None:
    if watch.state == LAPSED:
        _send_drop(source, post, viewer, watch)
    if watch.state == UNSENT:
        return
    cell = source.tree.cells[watch.cell]
    if watch.gets_delta:
        _send_blocks(source.shelf, post, viewer, cell.delta)
    if watch.keyframe_version == version:
        _send_blocks(source.shelf, post, viewer, cell.keyframe)
    elif not watch.gets_delta:
        if watch.told_version > confirm_before:
            return
        size = encoder.write_confirmation(source.scratch, cell, version)
        parcels.add_block(post, viewer, source.scratch[:size])
    watch.told_version = version


@helper
def _send_drop(source: Source, post: Post, viewer: Record, watch: Record) -> None:
    size = encoder.write_drop(source.scratch, int64(watch.key))
    parcels.add_block(post, viewer, source.scratch[:size])
    watch.state = UNSENT


@helper
def _send_blocks(shelf: Shelf, post: Post, viewer: Record, blocks: Record) -> None:
    for index in range(blocks.first, blocks.first + blocks.count):
        parcels.add_block(post, viewer, shelf.data[shelf.ends[index] : shelf.ends[index + 1]])
