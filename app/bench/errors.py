"""How a benchmark fails."""


class BenchError(RuntimeError):
    """A benchmark could not run, or its answers disagreed. Either way it has no figures."""
