"""The netcode 1.02 standard: connect tokens, the handshake and packet encryption. Neither end
touches a socket or a clock. Kernels process the steady traffic a batch at a time, and queue an
event for Python to handle at each handshake step, disconnect and timeout.
"""

from hordegrid.netcode.transport.client import ClientTransport
from hordegrid.netcode.transport.endpoint import Connected, Disconnected, Resumed
from hordegrid.netcode.transport.server import ServerTransport
from hordegrid.netcode.transport.tokens import ConnectToken, TokenError, mint_token, read_token

__all__ = [
    "ClientTransport",
    "ConnectToken",
    "Connected",
    "Disconnected",
    "Resumed",
    "ServerTransport",
    "TokenError",
    "mint_token",
    "read_token",
]
