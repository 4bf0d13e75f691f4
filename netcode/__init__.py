"""The networking that the server and its clients share: UDP sockets, the encrypted transport,
reliable channels, both ends of replication and of terrain streaming, and link impairment.
"""

from hordegrid.netcode.link import Netem, NetemError, Proxy
from hordegrid.netcode.replication.wire.fields import Field
from hordegrid.netcode.replication.wire.grid import PROTOCOL_ID, Grid
from hordegrid.netcode.session.grants import Grant
from hordegrid.netcode.terrain.cache import ChunkCache
from hordegrid.netcode.terrain.counts import ChunkStats
from hordegrid.netcode.transport import TokenError, mint_token

__all__ = [
    "PROTOCOL_ID",
    "ChunkCache",
    "ChunkStats",
    "Field",
    "Grant",
    "Grid",
    "Netem",
    "NetemError",
    "Proxy",
    "TokenError",
    "mint_token",
]
