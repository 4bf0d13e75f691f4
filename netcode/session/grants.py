"""A connect token's claims: what its holder may do. They travel as the token's user data.

version u8 | role u8 | largest view radius u32, in 1/1024 m | bytes per second u32 |
game data length u16 | game data | in version 2: eyes u8 | team or client id u64
"""

import struct
from dataclasses import dataclass, replace
from typing import Literal, get_args

from hordegrid.netcode.replication.wire.limits import (
    DEFAULT_BYTES_PER_S,
    DEFAULT_VIEW_RADIUS_M,
    MAX_BYTES_PER_S,
    MAX_VIEW_RADIUS_M,
    MIN_BYTES_PER_S,
)
from hordegrid.netcode.replication.wire.traits import MAX_TEAMS
from hordegrid.spatial.fixed import UNITS_PER_M, to_units

Role = Literal["player", "spectator"]

GRANT_VERSION = 2
"""A grant with no eyes is packed as version 1, which every release reads."""
MAX_GAME_DATA_BYTES = 192
_ROLES: tuple[Role, ...] = get_args(Role)
_HEAD = struct.Struct("<BBIIH")
_EYES = struct.Struct("<BQ")
_TEAM, _EVERY_TEAM, _CLIENT = 1, 2, 3
_FALLBACK, _FALLBACK_MARK = struct.Struct("<9sQQ"), b"\xfefallback"


@dataclass(frozen=True)
class Grant:
    role: Role = "player"
    view_radius: float = DEFAULT_VIEW_RADIUS_M
    byte_budget: int = DEFAULT_BYTES_PER_S
    game_data: bytes = b""
    sees_team: int | Literal["all"] | None = None
    """A spectator sees this team's secrets."""
    sees_client: int | None = None
    """A spectator sees all the secrets that the player of this client id does."""

    def __post_init__(self) -> None:
        if self.role not in _ROLES:
            raise ValueError(f"the role must be one of {_ROLES}, not {self.role!r}")
        if not 1 <= self.view_radius <= MAX_VIEW_RADIUS_M:
            raise ValueError(f"the view radius must be from 1 to {MAX_VIEW_RADIUS_M:,} m")
        if not MIN_BYTES_PER_S <= self.byte_budget <= MAX_BYTES_PER_S:
            limits = f"{MIN_BYTES_PER_S:,} to {MAX_BYTES_PER_S:,}"
            raise ValueError(f"the byte budget must be from {limits} bytes a second")
        if len(self.game_data) > MAX_GAME_DATA_BYTES:
            raise ValueError(f"a token holds at most {MAX_GAME_DATA_BYTES} bytes of game data")
        self._check_eyes()

    def _check_eyes(self) -> None:
        team, client = self.sees_team, self.sees_client
        if (team is not None) + (client is not None) > (self.role == "spectator"):
            raise ValueError("only a spectator has sees_team or sees_client, and only one of them")
        if team not in (None, "all", *range(MAX_TEAMS)):
            raise ValueError(f'sees_team is "all" or from 0 to {MAX_TEAMS - 1}, not {team!r}')
        if client is not None and not (isinstance(client, int) and 0 <= client < 2**64):
            raise ValueError(f"sees_client must be a client id, not {client!r}")

    def pack(self) -> bytes:
        role = _ROLES.index(self.role)
        radius = to_units(self.view_radius)
        eyes = b""
        if self.sees_client is not None:
            eyes = _EYES.pack(_CLIENT, self.sees_client)
        elif self.sees_team == "all":
            eyes = _EYES.pack(_EVERY_TEAM, 0)
        elif self.sees_team is not None:
            eyes = _EYES.pack(_TEAM, int(self.sees_team))
        version = GRANT_VERSION if eyes else 1
        head = _HEAD.pack(version, role, radius, self.byte_budget, len(self.game_data))
        return head + self.game_data + eyes

    @classmethod
    def unpack(cls, user_data: bytes) -> "Grant":
        version, role, radius, budget, size = _HEAD.unpack_from(user_data)
        if not 1 <= version <= GRANT_VERSION:
            raise ValueError(f"its user data has version {version}, not 1 to {GRANT_VERSION}")
        if role >= len(_ROLES):
            raise ValueError(f"there is no role {role}")
        game_data = user_data[_HEAD.size : _HEAD.size + size]
        grant = cls(_ROLES[role], radius / UNITS_PER_M, budget, game_data)
        if version == 1:
            return grant
        eyes, whose = _EYES.unpack_from(user_data.ljust(256, b"\0"), _HEAD.size + len(game_data))
        if eyes > _CLIENT:
            raise ValueError(f"there are no eyes of kind {eyes}")
        team: int | Literal["all"] | None = {_TEAM: whose, _EVERY_TEAM: "all"}.get(eyes)
        return replace(grant, sees_team=team, sees_client=whose if eyes == _CLIENT else None)


@dataclass(frozen=True)
class Fallback:
    """The user data of a fallback token. It grants nothing but to replace one gateway's session."""

    gateway_id: int
    session_number: int

    def pack(self) -> bytes:
        return _FALLBACK.pack(_FALLBACK_MARK, self.gateway_id, self.session_number)

    @classmethod
    def unpack(cls, user_data: bytes) -> "Fallback | None":
        """Return None for any other token's user data."""
        mark, gateway_id, session_number = _FALLBACK.unpack_from(user_data)
        return cls(gateway_id, session_number) if mark == _FALLBACK_MARK else None
