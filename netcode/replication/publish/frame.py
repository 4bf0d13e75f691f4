"""The seam between publishing and sending: frames go to the senders, and feedback comes back."""

from typing import NamedTuple

from hordegrid.netcode.replication.publish.encoder import BlockArena
from hordegrid.netcode.replication.wire.grid import Geometry
from hordegrid.spatial.jit import Column, Records


class PublishedFrame(NamedTuple):
    """One broadcast, as read-only views of the publisher's arrays, valid until the next publish.

    Any number of senders may read it. numba does not stop a kernel from setting a field of a record
    in a read-only array, so a test checks that none does.
    """

    geometry: Geometry
    version: int
    cells: Records  # of cells.CELL
    private_cells: Column  # by number: an index into `cells`, or NONE
    deltas: BlockArena  # finished; a cell's `delta` says which blocks are its own
    records: Records  # of dead_reckoning.RECORD, by row
    fields: Column  # [field, row]
    defaults: Column  # by field
    member_lists: Column  # see members.py
    # What the deltas contain, for audits
    changes: Records  # of dead_reckoning.CHANGE
    changed_cells: Column  # by change


class SenderFeedback(NamedTuple):
    """What one sender learnt while serving one frame. Cells are indexes into the frame's table."""

    version: int
    subscribed_cells: Column  # the next broadcast encodes deltas only for these
    over_budget_cells: Column  # some client's budget had no room for these, so they split sooner
