"""`world.state` and `player.data` as msgpack, and what to do about parts that it cannot hold."""

import reprlib
from typing import Any

import msgpack

from hordegrid.netcode.channels.channel import plain_number
from hordegrid.server.snapshot.archive import ArchiveError

MAX_SEARCHED_VALUES = 1_000_000
MAX_SEARCHED_DEPTH = 100
"""The limits of one save's search for bad values, which holds up the tick."""


def pack_state(state: dict[str, Any], name: str = "world.state") -> bytes:
    """Pack all of it, or raise an ArchiveError that names a part at fault."""
    packed, omissions = pack_what_can_be(state, name)
    if omissions:
        raise ArchiveError(omissions[0])
    return packed


def pack_what_can_be(state: dict[str, Any], name: str = "world.state") -> tuple[bytes, list[str]]:
    """Pack all but the bad values, and return a sentence about each of those.

    A dict loses the entry. A list gets None in its place, so that the other items do not move.
    """
    try:
        return _pack_checked(state), []
    except Exception as error:
        if not isinstance(state, dict):
            return _pack({}), [f"{name} cannot be saved: it is a {type(state).__name__}"]
        search = _Search(name)
        kept = search.sound_state(state)
        if not search.omissions:
            raise ArchiveError(f"{name} cannot be saved: {_cause(error)}") from None
    return _pack_checked(kept), search.omissions


def pack_for_hash(state: dict[str, Any]) -> bytes:
    """Pack cheaply, for comparison only. A key with a bad value in it is left out."""
    try:
        return _pack(state)
    except Exception:
        if not isinstance(state, dict) or len(state) == 1:
            return b""
        return b"".join(pack_for_hash({key: value}) for key, value in state.items())


def unpack_state(packed: bytes) -> dict[str, Any]:
    return dict(msgpack.unpackb(packed, strict_map_key=False))


def _pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value, default=plain_number)
    return packed


def _pack_checked(state: dict[Any, Any]) -> bytes:
    """msgpack packs some things that it cannot unpack, such as a tuple as a key."""
    packed = _pack(state)
    unpack_state(packed)
    return packed


def _fault_of(key: Any, value: Any) -> str | None:
    try:
        _pack_checked({key: value})
    except Exception as error:
        return _cause(error)
    return None


def _is_plain(value: Any) -> bool:
    """Recognise the commonest sound values, faster than packing them would."""
    if type(value) is int:
        return -(2**63) <= value < 2**64
    return value.isascii() if type(value) is str else type(value) in (float, bool, type(None))


def _cause(error: Exception) -> str:
    if isinstance(error, msgpack.StackError):
        return "it is nested too deeply"
    return str(error) or type(error).__name__


class _SearchTooLongError(Exception):
    pass


class _Search:
    """Copies a state without its bad values."""

    def __init__(self, name: str) -> None:
        self.omissions: list[str] = []
        self._name = name
        self._values_left = MAX_SEARCHED_VALUES
        self._keys: list[Any] = []
        self._containers: list[int] = []

    def sound_state(self, state: dict[Any, Any]) -> dict[Any, Any]:
        kept = {}
        for key, value in state.items():
            if not (fault := _fault_of(key, value)):
                kept[key] = value
                continue
            found = len(self.omissions)
            self._keys, self._containers = [], [id(state)]
            try:
                self._copy_into(kept, key, value)
            except _SearchTooLongError:
                del self.omissions[found:]
            if len(self.omissions) == found:
                kept.pop(key, None)
                self._keys = [key]
                self._omit(fault)
        return kept

    def _copy_into(self, parent: dict[Any, Any], key: Any, value: Any) -> None:
        self._values_left -= 1
        if self._values_left < 0:
            raise _SearchTooLongError
        self._keys.append(key)
        is_container = isinstance(value, dict | list | tuple) and type(value) is not msgpack.ExtType
        if not _is_plain(key) and _fault_of(key, None):
            self._omit("a key must be a string, bytes or a number that msgpack can hold")
        elif _is_plain(value):
            parent[key] = value
        elif fault := self._fault_of_container(value) if is_container else _fault_of(0, value):
            self._omit(fault)
        else:
            parent[key] = self._copy_of(value) if is_container else value
        self._keys.pop()

    def _copy_of(self, container: dict[Any, Any] | list[Any] | tuple[Any, ...]) -> Any:
        is_dict = isinstance(container, dict)
        kept: dict[Any, Any] = {}
        self._containers.append(id(container))
        for key, value in (
            container.items() if isinstance(container, dict) else enumerate(container)
        ):
            self._copy_into(kept, key, value)
        self._containers.pop()
        return kept if is_dict else [kept.get(index) for index in range(len(container))]

    def _fault_of_container(self, container: object) -> str | None:
        if id(container) in self._containers:
            return "it contains itself"
        return "it is nested too deeply" if len(self._keys) > MAX_SEARCHED_DEPTH else None

    def _omit(self, fault: str) -> None:
        path = "".join(f"[{reprlib.repr(key)}]" for key in self._keys[:6])
        more = "..." if len(self._keys) > 6 else ""
        self.omissions.append(f"{self._name}{path}{more} cannot be saved: {fault}")
