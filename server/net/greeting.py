"""The terms on which a client is welcomed, or the reason why it is not."""

from hordegrid.netcode.replication.wire.grid import NEWEST_PROTOCOL
from hordegrid.netcode.replication.wire.inputs import input_bytes
from hordegrid.netcode.replication.wire.limits import MIN_BYTES_PER_S
from hordegrid.netcode.session.control_messages import Hello, Welcome, grid_mismatch
from hordegrid.netcode.session.grants import Grant
from hordegrid.netcode.terrain.chunks import MapLayout
from hordegrid.server.simulation import Simulation
from hordegrid.spatial.fixed import to_units


def reason_to_refuse(sim: Simulation, checksum: int, grant: Grant, hello: Hello) -> str | None:
    if _agreed_protocol(hello) < max(hello.protocol, sim.protocol.version):
        offered = {hello.protocol, hello.max_protocol or hello.protocol}
        return protocol_mismatch(sim, " to ".join(map(str, sorted(offered))))
    if hello.checksum not in (None, checksum):
        return grid_mismatch(checksum, hello.checksum or 0)
    if hello.centre and grant.role != "spectator":
        return "the connect token does not allow spectating"
    return None


def protocol_mismatch(sim: Simulation, offered: str) -> str:
    if feature := sim.protocol.feature:
        needs = f"the game needs protocol 2, because it uses {feature}"
        return f"{needs}, and the client speaks {offered}"
    return f"the server speaks protocol 1 to {NEWEST_PROTOCOL}, and the client {offered}"


def welcome_for(
    sim: Simulation,
    grant: Grant,
    hello: Hello,
    client_id: int,
    player_id: int | None,
    map_layout: MapLayout | None,
) -> Welcome:
    declared = sim.declarations
    return Welcome(
        protocol=_agreed_protocol(hello),
        grid=sim.sync_grid.to_message(),
        checksum=sim.sync_grid.checksum,
        tick=sim.tick,
        tick_rate=sim.scenario.world.tick_rate,
        period_ticks=sim.scenario.period_ticks,
        client_id=client_id,
        radius=min(hello.radius or 1 << 62, to_units(grant.view_radius)),
        byte_budget=max(min(hello.byte_budget or 1 << 62, grant.byte_budget), MIN_BYTES_PER_S),
        player_id=player_id,
        kinds=sim.scenario.kind_names,
        attacks=list(sim.scenario.attacks),
        map=map_layout,
        max_radius=to_units(grant.view_radius),
        projectiles=list(sim.scenario.projectiles),
        dashes=sim.rules.dashes.tolist(),
        input_bytes=input_bytes(sim.scenario.has_shots, len(declared.buttons), len(declared.axes)),
        buttons=list(declared.buttons),
        axes=list(declared.axes),
    )


def _agreed_protocol(hello: Hello) -> int:
    return min(hello.max_protocol or hello.protocol, NEWEST_PROTOCOL)
