"""A game's own counters and gauges."""

import re
from collections.abc import Iterator, Sequence
from typing import TypeVar

from prometheus_client import Counter, Gauge, Metric

_Kind = TypeVar("_Kind", Counter, Gauge)
_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")


class GameMetrics:
    def __init__(self) -> None:
        self._metrics: dict[str, tuple[Counter | Gauge, tuple[str, ...]]] = {}

    def add(self, kind: type[_Kind], name: str, meaning: str, labels: Sequence[str]) -> _Kind:
        labels = (labels,) if isinstance(labels, str) else tuple(labels)
        for word in (name, *labels):
            if not (isinstance(word, str) and _NAME.fullmatch(word)):
                raise ValueError(f"a metric's name or label has a-z, 0-9 and _ only: {word!r}")
        if (key := name.removesuffix("_total")) in self._metrics:
            raise ValueError(f"the game already has a metric {name!r}")
        metric = kind(f"hordegrid_game_{name}", meaning or name, labels, registry=None)
        self._metrics[key] = metric, labels
        return metric

    def collect(self) -> Iterator[Metric]:
        for metric, _ in self._metrics.values():
            yield _read(metric)

    def take_over(self, old: "GameMetrics") -> None:
        """Go on from the values of the game that this one replaces."""
        for key, (metric, labels) in self._metrics.items():
            earlier, its_labels = old._metrics.get(key, (None, ()))  # noqa: SLF001
            if earlier is None or earlier is metric:
                continue
            is_alike = (type(earlier), its_labels) == (type(metric), labels)
            for sample in _read(earlier).samples if is_alike else ():
                series = metric.labels(**sample.labels) if labels else metric
                if isinstance(series, Gauge):
                    series.set(sample.value)
                else:
                    series.reset()
                    series.inc(sample.value)


def _read(metric: Counter | Gauge) -> Metric:
    """The library adds each counter's time of creation, which no other metric here has."""
    (family,) = metric.collect()
    family.samples = [each for each in family.samples if each.name != f"{family.name}_created"]
    return family
