"""Each gateway's figures: as they are now, as metrics, and over a measurement."""

from collections.abc import Iterator
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from hordegrid.netcode.common.distribution import Distribution
from hordegrid.server.net.gateways.attachment import Attachment
from hordegrid.server.net.gateways.hub import GatewayHub


def list_gateways(hub: GatewayHub) -> list[dict[str, Any]]:
    return [
        {
            "address": gateway.name,
            "web_url": gateway.web_url,
            "state": gateway.state,
            "clients": len(gateway.sessions.by_number),
            "max_clients": gateway.max_clients,
            "cpu_ms": round(gateway.mean_cpu_s * 1000, 3),
            "lag_ms": round(gateway.lag_s * 1000, 1),
            "overload_level": gateway.status["overload_level"],
            "resyncs": gateway.resyncs,
        }
        for gateway in hub.listed
    ]


def gateway_metrics(hub: GatewayHub) -> Iterator[Metric]:
    listed = hub.listed
    up = sum(gateway.state == "up" for gateway in listed)
    yield GaugeMetricFamily("hordegrid_gateways", "Gateways that take new clients.", up)
    gauge, counter = GaugeMetricFamily, CounterMetricFamily
    for kind, name, meaning, values in (
        (gauge, "up", "1 unless it is silent.", [g.state != "silent" for g in listed]),
        (gauge, "clients", "Its clients.", [len(g.sessions.by_number) for g in listed]),
        (gauge, "lag_seconds", "How far it is behind the world.", [g.lag_s for g in listed]),
        (gauge, "overload_level", "0 for none.", [g.status["overload_level"] for g in listed]),
        (counter, "cpu_seconds", "Its CPU time.", [g.cpu_s for g in listed]),
        (counter, "resyncs", "Times that it missed ticks.", [g.resyncs for g in listed]),
    ):
        family = kind(f"hordegrid_gateway_{name}", meaning, labels=["gateway"])
        for gateway, value in zip(listed, values, strict=True):
            family.add_metric([gateway.name], value)
        yield family
    labels = ["gateway", "direction"]
    traffic = counter("hordegrid_gateway_link_bytes", "Between it and the world.", labels=labels)
    for gateway in listed:
        for direction, size_bytes in gateway.link_bytes.items():
            traffic.add_metric([gateway.name, direction], size_bytes)
    yield traffic


class GatewayMeasurement:
    """One gateway. If it is restarted, its successor has another."""

    def __init__(self, gateway: Attachment) -> None:
        self._gateway = gateway
        self._times = {name: Distribution() for name in ("cpu", "work", "lag")}
        self._bytes_before, self._resyncs_before = gateway.link_bytes.copy(), gateway.resyncs
        self._ticks = self._shed_ticks = 0
        self._is_lost = False

    def add_tick(self) -> None:
        gateway = self._gateway
        for reply in gateway.replies:
            self._times["cpu"].record(reply.cpu_s * 1000)
            self._times["work"].record(reply.work_s * 1000)
        if gateway.replies:
            self._times["lag"].record(gateway.lag_s * 1000)
        self._ticks += 1
        self._shed_ticks += gateway.status["overload_level"] > 0
        self._is_lost |= gateway.sessions.is_silent and not gateway.is_draining

    def figures(self, duration_s: float) -> dict[str, Any]:
        gateway = self._gateway
        return {
            "address": gateway.name,
            "clients": len(gateway.sessions.by_number),
            **{f"{name}_ms": times.summary() for name, times in self._times.items()},
            "resyncs": gateway.resyncs - self._resyncs_before,
            "overload_share": self._shed_ticks / self._ticks if self._ticks else None,
            "peak_rss_mb": gateway.status.get("peak_rss_mb"),
            **{
                f"link_{way}_bytes_per_s": (size_bytes - self._bytes_before[way]) / duration_s
                for way, size_bytes in gateway.link_bytes.items()
            },
            "is_lost": self._is_lost,
        }
