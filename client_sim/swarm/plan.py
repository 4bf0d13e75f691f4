"""What a swarm is asked to do."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

MIN_AUDITED = 16
BOTS_PER_PROCESS = 1000


@dataclass(frozen=True, kw_only=True)
class Plan:
    clients: int
    netem: str = ""
    seed: int = 1
    spawn_rate: float = 100.0
    spectates: bool = False
    uses_websockets: bool = False
    view_radius: float | None = None
    byte_budget: int | None = None
    script: str | None = None
    audited: int = MIN_AUDITED
    first_bot: int = 0
    time_scale: float = 1.0
    """How fast the server's clock runs. The spawn rate and the link's delays follow it."""

    def real_s(self, duration_s: float) -> float:
        return duration_s / self.time_scale

    def split(self, processes: int | None) -> list["Plan"]:
        """Return each process's part. No part is empty."""
        count = min(processes or math.ceil(self.clients / BOTS_PER_PROCESS), self.clients)
        starts = [self.clients * part // count for part in range(count)] + [self.clients]
        return [
            replace(
                self,
                clients=starts[part + 1] - starts[part],
                first_bot=starts[part],
                spawn_rate=self.spawn_rate / count,
                audited=math.ceil(self.audited / count),
            )
            for part in range(count)
        ]

    def to_message(self) -> dict[str, Any]:
        return asdict(self)
