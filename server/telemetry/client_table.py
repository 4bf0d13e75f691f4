"""Each connected client's figures, as the control plane lists them."""

import itertools
import math
from typing import Any

from hordegrid.server.frontend.interfaces import Session
from hordegrid.server.net.core import ServerCore
from hordegrid.spatial.fixed import UNITS_PER_M


class ClientTable:
    """A gateway reports its clients' figures four times a second."""

    def __init__(self, core: ServerCore) -> None:
        self._core = core

    def __len__(self) -> int:
        return len(self._core.admission)

    def traffic_totals(self) -> dict[str, int]:
        own, others = self._core.transport.totals(), self._core.gateways.counters()
        return {name: count + others[name] for name, count in own.items()}

    def page(self, offset: int, limit: int, now_s: float) -> dict[str, Any]:
        sessions = self._core.admission.by_client_id.values()
        return {
            "time_s": now_s,
            "total": len(self),
            "netem": str(self._core.links.usual),
            "clients": [
                self._describe(session, now_s)
                for session in itertools.islice(sessions, offset, offset + limit)
            ],
        }

    def view_of(self, session: Session, now_s: float) -> dict[str, float] | None:
        """Return a client's view in metres, or None before its welcome."""
        if not session.is_welcomed:
            return None
        x, y, radius, *_ = self._core.sender.views[session.slot].item()
        granted = int(session.host.figures_of(session.slot, now_s)["granted_radius"])
        view = {"x": x, "y": y, "radius": radius, "granted": granted}
        return {name: length / UNITS_PER_M for name, length in view.items()}

    def _describe(self, session: Session, now_s: float) -> dict[str, Any]:
        figures = session.host.figures_of(session.slot, now_s)
        gateway = self._core.gateways.attached.get(session.host.id)
        rtt_s = float(figures["rtt_s"]) if session.is_welcomed else math.nan
        return {
            "id": str(session.client_id),  # a backend's may not fit a JavaScript number
            "slot": session.slot,
            "gateway": gateway and gateway.name,
            "role": session.grant.role,
            "netem": str(self._core.links.impaired.get(session.slot, "")),
            "rtt_ms": None if math.isnan(rtt_s) else round(rtt_s * 1000, 1),
            "silent_s": round(float(figures["silent_s"]) + (gateway.silent_s if gateway else 0), 2),
            "packets_received": int(figures["packets_received"]),
            "packets_numbered": int(figures["packets_numbered"]),
            "bytes_sent": int(figures["bytes_sent"]),
            "byte_budget": int(figures["bytes_per_s"]) if session.is_welcomed else None,
            "packet_bytes": int(figures["packet_bytes"]) if session.is_welcomed else None,
            "view": self.view_of(session, now_s),
        }
