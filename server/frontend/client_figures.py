"""How each client's connection is doing, as one table."""

import numpy as np

from hordegrid.netcode.replication.send.sender import Sender
from hordegrid.netcode.transport import ServerTransport
from hordegrid.spatial.jit import Column, Records, layout, records

CLIENT_FIGURES = layout(
    packets_received="<i8",
    packets_numbered="<i8",
    bytes_sent="<i8",
    bytes_per_s="<i8",
    silent_s="<f4",
    rtt_s="<f4",  # NaN until one has been measured
    granted_radius="<i4",
    packet_bytes="<i4",
)


def client_figures(
    transport: ServerTransport, sender: Sender, slots: Column, now_s: float
) -> Records:
    figures, connections = records(len(slots), CLIENT_FIGURES), transport.connections
    for name in ("packets_received", "bytes_sent"):
        figures[name] = connections[name][slots]
    numbered = connections["newest_sequence"][slots] - connections["first_sequence"][slots] + 1
    figures["packets_numbered"] = np.where(figures["packets_received"], numbered, 0)
    figures["silent_s"] = now_s - connections["heard_s"][slots]
    for name, column in sender.figure_columns(slots).items():
        figures[name] = column
    return figures
