"""What a seed stands for: a world, its clients, and what goes wrong when.

All of it is drawn before anything runs, so a seed keeps its meaning when the code changes.
"""

from dataclasses import dataclass
from random import Random

SIZE_M = 128
AMPLE_BUDGET = 2_000_000
SMALL_BUDGET = 20_000
FAULT_TICKS = 100
MIN_FAULTS_S = 3.0
FIRST_SECRET_SEED = 1_000_000
"""From this seed on, the game has teams, secrets, projectiles and status effects."""
FIRST_SAVED_SEED = 2_000_000
"""From this seed on it instead has saved players, who keep their client ids."""
FIRST_GATEWAY_SEED = 3_000_000
"""From this seed on there are gateways, and the seeds take turns at being of those three kinds."""

RATES = {
    (10, 10): 20,
    (10, 5): 5,
    (20, 20): 15,
    (20, 10): 5,
    (30, 15): 5,
    (60, 20): 45,
    (60, 60): 5,
}
"""Ticks and broadcasts a second, and how often each pair is drawn."""

LINK_FAULTS = {
    "loss": lambda r: f"delay 50ms 10ms distribution normal loss {r.choice((5, 15, 30, 50, 80))}%",
    "bursts": lambda r: f"delay 30ms loss gemodel {r.randint(3, 10)}% {r.randint(5, 30)}%",
    "reordering": lambda r: f"delay {r.randint(200, 500)}ms 200ms reorder {r.randint(1, 40)}%",
    "duplicates": lambda r: f"delay 100ms 90ms duplicate {r.randint(10, 90)}%",
    "corruption": lambda r: f"delay 30ms corrupt {r.randint(5, 50)}%",
    "rate_limit": lambda r: f"delay 20ms rate {r.choice((128, 256, 1000))}kbit limit 10",
    "blackout": lambda r: "loss 100%",
}
FAULTS = dict.fromkeys(LINK_FAULTS, 4) | {
    "blackout": 8,
    "restore_link": 4,
    "clock_drift": 2,
    "freeze": 3,
    "server_stall": 2,
    "leave": 3,
    "kick": 1,
    "look": 4,
    "teleport": 4,
    "crowd": 6,
    "mass_death": 6,
    "crash": 0.6,
    "restart": 0.6,
}
"""Each is a method of `Faults`, or a link's. The number is how often it is drawn."""
PLAYER_FAULTS = {"change_port": 16, "client_crash": 8, "database": 6, "hold": 4, "reload": 3}
GATEWAY_FAULTS = {
    "gateway_kill": 10,
    "gateway_drain": 5,
    "gateway_stall": 8,
    "gateway_delay": 8,
    "gateway_partition": 12,
    "gateway_overload": 2,
}


@dataclass(frozen=True)
class Fault:
    at_s: float
    name: str
    peer: int
    seed: int
    """For its details."""


@dataclass(frozen=True)
class ClientPlan:
    """One client. It is a player unless it has a place to spectate."""

    joins_at_s: float
    spectate: tuple[float, float] | None
    radius: int
    budget: int


@dataclass(frozen=True)
class Schedule:
    seed: int
    tick_rate: int
    broadcast_rate: int
    first_tick: int
    monsters: int
    speed: float
    timeout_s: int
    clock_lead_s: float
    calm_delay_ms: int
    faults_s: float
    plans: tuple[ClientPlan, ...]
    faults: tuple[Fault, ...]
    has_attacks: bool
    has_map: bool
    has_fields: bool
    tolerance_m: float

    @property
    def has_secrets(self):
        return _kind_of(self.seed) == FIRST_SECRET_SEED

    @property
    def has_saved_players(self):
        return _kind_of(self.seed) == FIRST_SAVED_SEED

    @property
    def gateways(self):
        return (2, 1, 2, 3, 2)[self.seed % 5] * (self.seed >= FIRST_GATEWAY_SEED)

    @property
    def linger_s(self):
        choices_s = (0, 2, 0, 4) if self.gateways else (0, 4, 60, 60)
        return choices_s[self.seed % 4] * self.has_saved_players

    def protocol_of(self, peer):
        return 1 if _kind_of(self.seed) == 0 and (self.seed + peer) % 4 == 3 else 2


def _kind_of(seed):
    """Return the first seed of the same kind of game."""
    firsts = 0, FIRST_SECRET_SEED, FIRST_SAVED_SEED
    if seed >= FIRST_GATEWAY_SEED:  # Secrets get one turn in nine, since their oracle is slow.
        return firsts[(0, 2, 0, 2, 1, 0, 2, 0, 2)[seed % 9]]
    return max(first for first in firsts if first <= seed)


def draw_point(random):
    return random.uniform(0, SIZE_M), random.uniform(0, SIZE_M)


def draw_schedule(seed, rates=RATES):
    random = Random(seed)
    tick_rate, broadcast_rate = _weighted(random, rates)
    faults_s = max(MIN_FAULTS_S, random.uniform(0.5, 1.3) * FAULT_TICKS / tick_rate)
    plans = [_draw_plan(random, faults_s, peer) for peer in range(random.randint(2, 4))]
    times_s = sorted(random.uniform(0, faults_s) for _ in range(random.randint(6, 20)))
    weights = FAULTS | (PLAYER_FAULTS if _kind_of(seed) == FIRST_SAVED_SEED else {})
    weights |= GATEWAY_FAULTS if seed >= FIRST_GATEWAY_SEED else {}
    faults = [
        Fault(
            at_s, _weighted(random, weights), random.randrange(len(plans)), random.getrandbits(32)
        )
        for at_s in times_s
    ]
    faults = sorted([*faults, *_draw_overloads(seed, faults_s)], key=lambda fault: fault.at_s)
    return Schedule(
        seed=seed,
        tick_rate=tick_rate,
        broadcast_rate=broadcast_rate,
        first_tick=random.choice((0, 0, 2**16 - 50, 2**31 - 50, 2**32 - 50)),
        monsters=random.choice((20, 150, 400)),
        speed=random.choice((0.0, 3.2, 3.2, 12.0)),
        timeout_s=random.choice((2, 3, 3, 5, 10)),
        clock_lead_s=random.uniform(-90, 1e6),
        calm_delay_ms=random.choice((0, 40, 60)),
        faults_s=faults_s,
        plans=tuple(plans),
        faults=tuple(faults),
        has_attacks=random.random() < 0.6,
        has_map=random.random() < 0.3,
        has_fields=random.random() < 0.5,
        tolerance_m=random.choice((0.05, 0.25, 0.25, 1.0)),
    )


def _draw_overloads(seed, faults_s):
    """From their own random numbers, so that the rest of the seed is the same without them."""
    random = Random(-seed)
    return [
        Fault(random.uniform(0, faults_s), "overload", 0, random.getrandbits(32))
        for _ in range(3 * (seed % 5 == 0))
    ]


def _draw_plan(random, faults_s, peer):
    is_spectator = peer > 0 and random.random() < 0.5
    return ClientPlan(
        joins_at_s=random.uniform(0, faults_s) if random.random() < 0.2 else 0.0,
        spectate=draw_point(random) if is_spectator else None,
        radius=random.choice((12, 32, 32, 64, 200)),
        budget=random.choice((AMPLE_BUDGET, AMPLE_BUDGET, AMPLE_BUDGET, SMALL_BUDGET)),
    )


def _weighted(random, weights):
    return random.choices(list(weights), list(weights.values()))[0]
