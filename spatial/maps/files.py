"""What the readers share: bounds on their input, and errors that say where they arose."""

import codecs
import contextlib
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from hordegrid.spatial.maps.tile_map import MapError

MAX_FILE_MIB = 256
MAX_ELEMENTS = 2_000_000


@contextlib.contextmanager
def within(place: str) -> Iterator[None]:
    """Put `place` in front of the message of any MapError."""
    try:
        yield
    except MapError as error:
        raise MapError(f"{place}: {error}") from None


def quoted(value: object) -> str:
    """Quote something from a file, briefly and without its control characters."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


class Budget:
    """A bound on what one map may use of something."""

    def __init__(self, limit: int, refusal: str) -> None:
        self._left, self._refusal = limit, refusal

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise MapError(self._refusal)


class Files:
    """Reads a map's file and those that it refers to, under common bounds."""

    def __init__(self) -> None:
        self._bytes = Budget(
            MAX_FILE_MIB << 20, f"a map's files may hold {MAX_FILE_MIB} MiB at most"
        )
        self.elements = Budget(MAX_ELEMENTS, f"a map may hold {MAX_ELEMENTS:,} elements at most")

    def read(self, path: Path) -> str:
        """Return a file's text, with no byte order mark and with plain line ends."""
        try:
            status = path.stat()
            # A pipe or a device might never end.
            data = self._take(path, status.st_size) if stat.S_ISREG(status.st_mode) else None
        except OSError as error:
            raise MapError(f"cannot be read: {error.strerror}") from None
        except (UnicodeError, ValueError) as error:
            raise MapError(str(error)) from None
        if data is None:
            raise MapError("this is not a regular file")
        return _decoded(data).replace("\r\n", "\n").replace("\r", "\n")

    def _take(self, path: Path, size: int) -> bytes:
        self._bytes.spend(size)
        with path.open("rb") as file:
            return file.read(size)


def referred_to(folder: Path, source: str) -> Path:
    """Find a file that another names, perhaps as Windows spells paths."""
    return folder / source.replace("\\", "/")


def _decoded(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")  # only names can differ


class Lines:
    """The lines of a text that are not blank, stripped, one at a time."""

    def __init__(self, text: str) -> None:
        self._text, self._offset = text, 0
        self._matches = re.finditer(r"\S[^\n]*", text)
        self.number = 1
        """The number of the line last returned."""

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> str:
        match = next(self._matches)
        self.number += self._text.count("\n", self._offset, match.start())
        self._offset = match.start()
        return match[0].rstrip()

    def take(self, what: str) -> str:
        """Return the next line, which must exist."""
        line = next(self, None)
        if line is None:
            raise MapError(f"the file ends before {what}")
        return line

    @contextlib.contextmanager
    def placing_errors(self) -> Iterator[None]:
        """Put the current line's number in front of the message of any MapError."""
        try:
            yield
        except MapError as error:
            raise MapError(f"line {self.number}: {error}") from None


def whole_number(text: str, what: str) -> int:
    """Read a number that cannot be negative."""
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise MapError(f"{what} must be a whole number from 0 to 999,999,999, not {quoted(text)}")
    return int(text)
