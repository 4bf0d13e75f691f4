"""The named parts of a tick, and how long each took."""

import time
from collections.abc import Callable
from typing import ParamSpec

_Arguments = ParamSpec("_Arguments")


class Phases:
    def __init__(self) -> None:
        self.spent_s: dict[str, float] = {}
        """By phase, since `take` was last called."""

    def run(
        self,
        name: str,
        work: Callable[_Arguments, object],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> None:
        started_s = time.perf_counter()
        work(*args, **kwargs)
        self.spent_s[name] = self.spent_s.get(name, 0.0) + time.perf_counter() - started_s

    def take(self) -> dict[str, float]:
        spent_s, self.spent_s = self.spent_s, {}
        return spent_s
