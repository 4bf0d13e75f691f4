"""The terms on which a client is welcomed, or the reason why it is not."""

from pydantic import BaseModel

from hordegrid.netcode.replication.wire.grid import NEWEST_PROTOCOL
from hordegrid.netcode.replication.wire.limits import MIN_BYTES_PER_S
from hordegrid.netcode.session.control_messages import Hello, Welcome, grid_mismatch
from hordegrid.netcode.session.grants import Grant
from hordegrid.spatial.fixed import to_units


class Terms(BaseModel, frozen=True):
    """All that a frontend needs to know of its world's settings."""

    welcome: Welcome
    """What every client's welcome has in common."""
    protocol_2_feature: str | None
    default_grant: Grant
    linger_s: float
    message_bytes_per_s: int
    repairs: bool
    seed: int

    def reason_to_refuse(self, grant: Grant, hello: Hello) -> str | None:
        if agreed_protocol(hello) < max(hello.protocol, 2 if self.protocol_2_feature else 1):
            offered = {hello.protocol, hello.max_protocol or hello.protocol}
            return self.protocol_mismatch(" to ".join(map(str, sorted(offered))))
        if hello.checksum not in (None, self.welcome.checksum):
            return grid_mismatch(self.welcome.checksum, hello.checksum or 0)
        if hello.centre and grant.role != "spectator":
            return "the connect token does not allow spectating"
        return None

    def protocol_mismatch(self, offered: str) -> str:
        if feature := self.protocol_2_feature:
            needs = f"the game needs protocol 2, because it uses {feature}"
            return f"{needs}, and the client speaks {offered}"
        return f"the server speaks protocol 1 to {NEWEST_PROTOCOL}, and the client {offered}"

    def welcome_for(self, grant: Grant, hello: Hello, **own: object) -> Welcome:
        """`own` has the rest of what differs from one client to the next."""
        budget = min(hello.byte_budget or grant.byte_budget, grant.byte_budget)
        granted = {
            "protocol": agreed_protocol(hello),
            "radius": allowed_radius(grant, hello.radius),
            "max_radius": allowed_radius(grant, None),
            "byte_budget": max(budget, MIN_BYTES_PER_S),
        }
        return self.welcome.model_copy(update=granted | own)


def agreed_protocol(hello: Hello) -> int:
    return min(hello.max_protocol or hello.protocol, NEWEST_PROTOCOL)


def allowed_radius(grant: Grant, wanted: int | None) -> int:
    most = to_units(grant.view_radius)
    return min(wanted or most, most)
