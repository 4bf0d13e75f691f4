"""Transport, wire format, both ends of replication, and link impairment."""

from hordegrid.netcode.grants import Grant
from hordegrid.netcode.link import Netem, NetemError, Proxy
from hordegrid.netcode.replication.grid import PROTOCOL_ID, Field, Grid
from hordegrid.netcode.transport import TokenError, mint_token

__all__ = [
    "PROTOCOL_ID",
    "Field",
    "Grant",
    "Grid",
    "Netem",
    "NetemError",
    "Proxy",
    "TokenError",
    "mint_token",
]
