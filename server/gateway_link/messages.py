"""The link's messages. Each is a msgpack array: the link's version, a kind, and then its fields.

The world sends each gateway a `Batch` on every tick, and the gateway answers each with a `Reply`.
"""

from typing import Any, NamedTuple

import msgpack

LINK_VERSION = 2
MAX_MESSAGE_BYTES = 1 << 30
MALFORMED = ValueError, TypeError, LookupError, OverflowError
"""What reading a message raises, if its fields are not as they should be."""


class Hello(NamedTuple):
    """A gateway repeats this for as long as it hears nothing."""

    gateway_id: int
    host: str
    port: int
    max_clients: int
    grid_checksum: int | None  # if it has pinned one
    was_attached: bool


class Refused(NamedTuple):
    """It is the same in every version of the link."""

    reason: str


class Forgotten(NamedTuple):
    """The world has given up on this gateway, or is another world."""

    gateway_id: int


class Batch(NamedTuple):
    gateway_id: int
    world_id: int  # a hello may reach both a world and its successor
    number: int
    events: Any  # see events.py
    tick: int
    frame: Any  # the arguments of `Mirror.follow`, or None if there is nothing to send to clients
    is_resync: bool  # it starts a frame, and depends on no earlier batch
    cells: Any
    views: Any
    pauses_messages: bool
    is_probe: bool  # the gateway is far behind, and is to stay silent so that its clients move


class Reply(NamedTuple):
    gateway_id: int
    world_id: int
    number: int  # of the batch that it answers
    events: Any
    needs_resync: bool
    inputs: Any  # of RELAYED_INPUT
    connections: int
    cpu_s: float  # of the tick before
    work_s: float


Message = Hello | Refused | Forgotten | Batch | Reply
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Hello, Refused, Forgotten, Batch, Reply)}


class VersionError(ValueError):
    """The other end is of a release whose link is another."""


def pack(message: Message) -> bytes:
    return msgpack.packb([LINK_VERSION, type(message).__name__, *message])


def packed_in(packer: msgpack.Packer, message: Message) -> memoryview:
    """As `pack`, without a copy. The packer has `autoreset` off, and the view must be released."""
    packer.reset()
    packer.pack([LINK_VERSION, type(message).__name__, *message])
    return packer.getbuffer()


def unpack(packed: bytes) -> Message:
    version, kind, *fields = msgpack.unpackb(packed)
    if version != LINK_VERSION and kind != Refused.__name__:
        raise VersionError(version_mismatch(version))
    message: Message = _KINDS[kind](*fields)
    return message


def version_mismatch(theirs: object) -> str:
    return (
        f"one end speaks version {LINK_VERSION} of the gateway link and the other {theirs!r:.20}:"
        " run the same release of hordegrid on both"
    )
