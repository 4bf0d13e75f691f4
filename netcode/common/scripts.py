"""Loading users' game modules and bot scripts, and reporting where in them an error arose."""

import contextlib
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

_Entry = TypeVar("_Entry")
_Function = TypeVar("_Function", bound=Callable[..., object])
_OUR_FOLDERS = tuple(
    str(Path(__file__).parents[2] / name) for name in ("server", "client_sim", "netcode")
)


class ScriptError(ValueError):
    """A game module or bot script cannot be loaded."""


class GameError(RuntimeError):
    """A game's or a bot's own function raised an exception, which is this one's `__cause__`."""

    def __init__(self, function: Callable[..., object], tick: int, cause: BaseException) -> None:
        self.name = name_of(function)
        self.tick = tick
        super().__init__(f"{self.name} failed at tick {tick}: {describe(cause)}")


def name_of(function: Callable[..., object]) -> str:
    return str(getattr(function, "__name__", function))


def plain(function: _Function) -> _Function:
    """Reject a coroutine or generator function, whose body would not run when it is called."""
    checks = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if any(check(body) for check in checks for body in (function, type(function).__call__)):
        raise TypeError(f"{name_of(function)} must be a plain function, without async or yield")
    return function


def describe(error: BaseException) -> str:
    """Format an exception, with the last line of the user's own code in its traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    user_frames = [
        f
        for f in frames
        if not (f.filename.startswith(("<", *_OUR_FOLDERS)) or "-packages" in f.filename)
    ]
    last = user_frames[-1] if user_frames else None
    location = f" ({last.filename}, line {last.lineno})" if last else ""
    return f"{type(error).__name__}: {error}{location}"


def read_script(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        raise ScriptError(f"{path} is not a Python file") from None


def load_script(path: Path, name: str, kind: type[_Entry], source: bytes | None = None) -> _Entry:
    """Run a file as a module, and return its object of that name. It may import its neighbours.

    `source` stands in for the file's content.
    """
    source = read_script(path) if source is None else source
    spec = importlib.util.spec_from_file_location(f"hordegrid_{name}_{path.stem}", path)
    if not (spec and spec.loader):
        raise ScriptError(f"{path} is not a Python file")
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        # From source, since a cached copy misses an edit made within the same second.
        exec(compile(source, path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise ScriptError(f"{path} does not load: {describe(error)}") from error
    if not isinstance(entry := getattr(module, name, None), kind):
        raise ScriptError(f"{path} must define `{name} = {kind.__name__}()`")
    return entry


def imported_neighbours(path: Path) -> dict[str, Path]:
    """Return the files of the modules that have been imported from a script's folder, by name."""
    found = {}
    for name, module in list(sys.modules.items()):
        file, top = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
        start = f"{path.parent}{os.sep}{top}"
        if (
            top != "hordegrid"
            and file
            and (file == f"{start}.py" or file.startswith(start + os.sep))
        ):
            found[name] = Path(file)
    return found


@contextlib.contextmanager
def importing_afresh(path: Path) -> Iterator[None]:
    """Have a script's neighbours imported again. After an error, the old ones are put back."""
    neighbours = imported_neighbours(path)
    old = {name: sys.modules.pop(name) for name in neighbours}
    for file in neighbours.values():
        with contextlib.suppress(OSError):  # Bytecode would miss an edit within the same second.
            Path(importlib.util.cache_from_source(file)).unlink()
    importlib.invalidate_caches()
    try:
        yield
    except BaseException:
        sys.modules.update(old)
        raise
