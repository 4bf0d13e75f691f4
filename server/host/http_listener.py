"""The listening socket of a control plane, a web port or a gateway's health checks."""

import socket

from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.udp import listen_error, resolve


def bind_http(address: Address, name: str = "HTTP") -> socket.socket:
    """On `::` it serves IPv4 too, as the UDP socket does."""
    try:
        host, port = resolve(address)
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        is_dual = host == "::" and socket.has_dualstack_ipv6()
        return socket.create_server((host, port), family=family, dualstack_ipv6=is_dual)
    except OSError as error:
        raise listen_error(name, address, error) from None
