"""The messages of the control channel, the same at both ends. Lengths are in 1/1024 m."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_serializer

from hordegrid.netcode.channels.channel import MessageError
from hordegrid.netcode.replication.wire.inputs import (
    INPUT_BYTES,
    MAX_ATTACKS,
    MAX_AXES,
    MAX_BUTTONS,
    MAX_INPUT_BYTES,
)
from hordegrid.netcode.terrain.chunks import MapLayout

HEARTBEAT_EVERY_S = 10.0
MAX_REASON_CHARACTERS = 1000
MAX_EVENTS = 1024

_Length = Annotated[int, Field(gt=-(2**30), lt=2**30)]
_Amount = Annotated[int, Field(gt=0)]
_Count = Annotated[int, Field(ge=0, lt=2**31)]
_Total = Annotated[int, Field(ge=0, lt=2**53)]
_Checksum = Annotated[int, Field(ge=0, lt=2**32)]
_Dashes = Annotated[list[tuple[_Count, _Count, _Count]], Field(max_length=MAX_ATTACKS)]


class _Message(BaseModel):
    # Unknown keys are ignored, so that either end may say more in a later release.
    model_config = ConfigDict(frozen=True)


class Hello(_Message):
    """The client's first message. An omitted limit defaults to the most that its token allows."""

    type: Literal["hello"] = "hello"
    protocol: int  # the oldest that it speaks
    max_protocol: int | None = None
    checksum: _Checksum | None = None  # of a pinned grid
    centre: tuple[_Length, _Length] | None = None  # asks to spectate
    radius: _Amount | None = None
    byte_budget: _Amount | None = None
    is_rejoin: bool = False  # it is automatic, so it must not take over from a live connection
    messages_received: _Total = 0  # before a failover


class Welcome(_Message):
    """The server's answer to `Hello`: the world's settings, and what the client was granted."""

    type: Literal["welcome"] = "welcome"
    protocol: int
    grid: dict[str, Any]
    checksum: _Checksum
    tick: Annotated[int, Field(ge=0, lt=2**53)]
    tick_rate: Annotated[int, Field(gt=0, le=1000)]
    period_ticks: Annotated[int, Field(gt=0, le=200)]
    client_id: int
    radius: _Amount
    byte_budget: _Amount
    player_id: int | None
    kinds: list[str]
    attacks: list[str]
    map: MapLayout | None = None
    max_radius: _Amount | None = None  # what the token allows
    # From protocol 2
    projectiles: list[str] = []
    dashes: _Dashes = []
    input_bytes: Annotated[int, Field(ge=INPUT_BYTES, le=MAX_INPUT_BYTES)] = INPUT_BYTES
    buttons: Annotated[list[str], Field(max_length=MAX_BUTTONS)] = []
    axes: Annotated[list[str], Field(max_length=MAX_AXES)] = []
    events: Annotated[list[str], Field(max_length=MAX_EVENTS)] = []  # those that the game declares
    messages_received: _Total | None = None  # only through a gateway


class Ticket(_Message):
    """A connect token with which the client can resume this connection from another address."""

    type: Literal["ticket"] = "ticket"
    token: bytes  # without its trailing zeros


class FallbackToken(_Message):
    """A connect token with which the client can move to another gateway, if its own fails."""

    type: Literal["fallback"] = "fallback"
    token: bytes  # without its trailing zeros
    is_due: bool = False  # its gateway is draining, so it should move now
    urls: list[str] | None = None  # for a client on a WebSocket, one for each of its addresses

    @model_serializer(mode="wrap")
    def _leave_out_no_urls(self, dump: Callable[["FallbackToken"], dict[str, Any]]) -> Any:
        return {name: value for name, value in dump(self).items() if value is not None}


class Confirm(_Message):
    """Through a gateway: how many of the game's messages the client, or the world, has received."""

    type: Literal["confirm"] = "confirm"
    count: _Total


class Retune(_Message):
    """A reload has changed what prediction depends on."""

    type: Literal["retune"] = "retune"
    dashes: _Dashes


class Heartbeat(_Message):
    """A check that both ends use the same grid. Only protocol 1 repeats it."""

    type: Literal["heartbeat"] = "heartbeat"
    checksum: _Checksum


class Look(_Message):
    """A client changes its view. Only a spectator may give a centre."""

    type: Literal["look"] = "look"
    centre: tuple[_Length, _Length] | None = None
    radius: _Amount | None = None


class Goodbye(_Message):
    """Why the server is about to close the connection."""

    type: Literal["goodbye"] = "goodbye"
    reason: str
    may_return: bool = False  # the cause will pass, so the client may reconnect later


ControlMessage = (
    Hello | Welcome | Ticket | FallbackToken | Confirm | Retune | Heartbeat | Look | Goodbye
)
_READER: TypeAdapter[ControlMessage] = TypeAdapter(
    Annotated[ControlMessage, Field(discriminator="type")]
)


def read_control(message: Any) -> ControlMessage | None:
    """Check a message. Return None for a type that this release does not know."""
    try:
        return _READER.validate_python(message)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "union_tag_invalid":
            return None
        location = ".".join(map(str, first["loc"]))
        raise MessageError(f"a bad control message: {location}: {first['msg']}") from None


def reason_text(reason: object) -> str:
    """Return text that can be sent and logged, from a reason that may hold a peer's message."""
    if isinstance(reason, bytes):
        reason = reason[:MAX_REASON_CHARACTERS]
    try:
        text = str(reason)
    except (RecursionError, ValueError):  # too deep, or an integer with too many digits
        text = f"a {type(reason).__name__} that cannot be shown"
    if len(text) > MAX_REASON_CHARACTERS:
        text = text[: MAX_REASON_CHARACTERS - 3] + "..."
    return text.encode(errors="replace").decode()


def grid_mismatch(servers: int, clients: int) -> str:
    return f"the grids differ: the server's checksum is {servers} and the client's is {clients}"
