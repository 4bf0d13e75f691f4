"""Seeded link impairment, spelled as for `tc netem`."""

from hordegrid.netcode.link.link import Link
from hordegrid.netcode.link.netem import Netem, NetemError
from hordegrid.netcode.link.proxy import Proxy

__all__ = ["Link", "Netem", "NetemError", "Proxy"]
