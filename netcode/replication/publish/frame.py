"""The seam between publishing and sending: frames go to the senders, and feedback comes back."""

from typing import NamedTuple

from hordegrid.netcode.replication.wire.grid import Geometry
from hordegrid.spatial.jit import Column, Records


class PublishedFrame(NamedTuple):
    """One broadcast, as read-only views of the publisher's arrays, valid until the next publish.

    Any number of senders may read it. numba does not stop a kernel from setting a field of a record
    in a read-only array, so a test checks that none does.
    """

    geometry: Geometry
    version: int
    previous_version: int
    periods: int  # until the next frame: more than 1 only in an overload
    cells: Records  # of cells.CELL
    private_cells: Column  # by number: an index into `cells`, or NONE
    records: Records  # of record_table.RECORD, by row
    fields: Column  # [word, row]; it lacks the last words until the world needs protocol 2
    defaults: Column  # of all the words
    member_lists: Column  # see members.py
    changes: Records  # of record_table.CHANGE; a cell's `delta` says which are its own
    hits: Records  # what the changes refer to
    emitted: Records


class SenderFeedback(NamedTuple):
    """What one sender learnt while serving one frame. Cells are indexes into the frame's table."""

    version: int
    subscribed_cells: Column  # the next broadcast lists changes only for these
    over_budget_cells: Column  # some client's budget had no room for these, so they split sooner


def read_only(array: Column) -> Column:
    view = array.view()
    view.setflags(write=False)
    return view
