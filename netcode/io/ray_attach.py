"""Attaching to a Ray cluster, for the drivers of swarms and of gateways. It imports Ray."""

import logging
import os
import socket

from hordegrid.netcode.io.udp import parse_address

# Ray reads these as it is imported.
os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
os.environ.setdefault("RAY_ENABLE_AUTO_CONNECT", "0")  # or a call while detached starts a cluster

import ray

__all__ = ["attach", "last_line", "ray"]

_CONNECT_TIMEOUT_S = 5.0


def attach(address: str) -> None:
    """Raise ConnectionError with the cause, if it fails."""
    try:
        head = (os.getenv("RAY_ADDRESS") or address) if address == "auto" else address  # as in Ray
        # Ray itself would try for minutes, and given `local` it would start a cluster.
        if head != "auto":
            socket.create_connection(parse_address(head), _CONNECT_TIMEOUT_S).close()
        ray.init(head, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:
        raise ConnectionError(_explain(error, address)) from None


def last_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1].strip()


def _explain(error: Exception, address: str) -> str:
    if isinstance(error, ConnectionRefusedError):
        return "nothing is listening there"
    if isinstance(error, ConnectionError) and address == "auto":  # Ray's words name its own flags.
        return "no running cluster was found: run this command on one of its nodes"
    return last_line(error)
