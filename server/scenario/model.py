"""The scenario schema. Lengths are in metres, speeds in metres a second, and times in seconds."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from hordegrid.netcode.link import Netem
from hordegrid.netcode.replication.wire.codec import MAX_SPEED
from hordegrid.netcode.replication.wire.fields import STANDARD_FIELDS
from hordegrid.netcode.replication.wire.fields import Field as ReplicatedField
from hordegrid.netcode.replication.wire.grid import Grid
from hordegrid.netcode.replication.wire.inputs import MAX_ATTACKS
from hordegrid.netcode.replication.wire.limits import DEFAULT_BYTES_PER_S, DEFAULT_VIEW_RADIUS_M
from hordegrid.netcode.replication.wire.traits import MAX_TEAMS, MONSTERS_TEAM
from hordegrid.netcode.session.grants import Grant
from hordegrid.server.scenario.behaviour_tree import Program
from hordegrid.server.scenario.quantities import parse_count, parse_duration_s, parse_share, suggest
from hordegrid.spatial.fixed import UNITS_PER_M, to_units
from hordegrid.spatial.maps.tile_map import MAX_SIDE_TILES

FORMAT_VERSION = 1
MAX_MONSTERS = 8_000_000
MAX_SPEED_M_PER_S = 200
MAX_HEALTH = 1_000_000_000
_MIN_SCALED_WORLD_M = 64.0

Count = Annotated[int, BeforeValidator(parse_count)]
Share = Annotated[float, BeforeValidator(parse_share)]
Seconds = Annotated[float, BeforeValidator(parse_duration_s), Field(le=1e6)]
Metres = Annotated[float, Field(gt=0, le=250_000, strict=True)]
Speed = Annotated[float, Field(ge=0, le=MAX_SPEED_M_PER_S, strict=True)]
Damage = Annotated[Count, Field(le=1_000_000_000)]
Health = Annotated[Count, Field(gt=0, le=MAX_HEALTH)]
Radius = Annotated[float, Field(ge=0, le=16, strict=True)]
Team = Annotated[int, Field(ge=0, lt=MAX_TEAMS, strict=True)]
Point = tuple[float, float]
Tile = Annotated[int, Field(ge=0, lt=MAX_SIDE_TILES, strict=True)]
Tiles = Annotated[int, Field(ge=1, le=MAX_SIDE_TILES, strict=True)]


def _listed(names: Any) -> Any:
    return [names] if isinstance(names, str) else names


def _rounded(metres: float) -> float:
    return to_units(metres) / UNITS_PER_M


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class WorldSettings(Section):
    width: Metres
    height: Metres
    tick_rate: Annotated[Count, Field(ge=10, le=240)] = 60
    scales_with_monsters: bool = False
    """Whether `--monsters` resizes the world and its areas, to keep the density."""


class MapSettings(Section):
    """The map: either a `file`, or generated `streets` with this width and height in tiles."""

    file: str | None = None
    collision: Annotated[list[str], BeforeValidator(_listed)] | None = None
    level: str | None = None
    streets: tuple[Tiles, Tiles] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63, strict=True)] = 1
    tile_size: Annotated[float, Field(ge=0.25, le=64, strict=True), AfterValidator(_rounded)] = 2.0
    doors: list[tuple[Tile, Tile, Tiles, Tiles]] = []
    """x, y, width and height, in tiles. Generated streets add doors of their own."""
    door_every: Annotated[Seconds, Field(gt=0)] | None = None
    """If set, one of the doors opens or closes this often."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (not self.file) == (self.streets is None):
            raise ValueError("give either a file or streets = [width, height]")
        if self.streets and self.collision is not None:
            raise ValueError("collision names are for Tiled maps, and these are generated streets")
        if self.streets and self.level is not None:
            raise ValueError("a level is for an LDtk project, and these are generated streets")
        if self.door_every and not (self.doors or self.streets):
            raise ValueError("door_every needs doors")
        return self

    def size_m(self, columns: int, lines: int) -> tuple[float, float]:
        return columns * self.tile_size, lines * self.tile_size


class Travel(Section):
    """This share of the monsters is always travelling, in groups, to goals `beyond` metres away."""

    share: Share
    group: Annotated[Count, Field(ge=1, le=MAX_MONSTERS)] = 100
    beyond: Metres = 200.0
    to: dict[str, Share] | None = None
    """The share of goals in each area; by default, that of `[monsters]`."""


class Replication(Section):
    broadcast_rate: Annotated[Count, Field(ge=5, le=60)] = 20
    tolerance: Annotated[Metres, Field(ge=0.05, le=8)] = 0.25
    sync_cell: Count = 32
    view_radius: Metres = DEFAULT_VIEW_RADIUS_M
    byte_budget: Count = DEFAULT_BYTES_PER_S
    repair: bool = True
    """Forward error correction and retransmission. Turn it off to measure their effect."""
    min_protocol: Literal[1, 2] = 1
    """A game comes to need protocol 2 by using it. With 2 here, it does so from the start."""


class Teams(Section):
    hostile: list[tuple[Team, Team]] = []


class Area(Section):
    """A named region. It is in the middle of the world unless it has a `centre`."""

    shape: Literal["world", "square", "disc"]
    size: Metres | None = None
    """A square's side, or a disc's diameter."""
    centre: Point | None = None
    camps: Annotated[Count, Field(le=100_000)] = 0
    """If set, monsters cluster around this many points, instead of filling the area evenly."""
    camp_sigma: Metres = 18.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.size is None) != (self.shape == "world") or (
            self.shape == "world" and self.centre
        ):
            raise ValueError("a square or a disc needs a size; the world takes no size or centre")
        return self


class Kind(Section):
    speed: Speed
    health: Health = 100
    turn_every: tuple[Seconds, Seconds] = (1.0, 3.0)
    sight: Annotated[Metres, Field(le=1000)] = 10.0
    give_up: Metres = 12.0
    reach: Metres = 1.5
    damage: Damage = 1
    cooldown: Seconds = 1.0
    behaviour: str | None = None
    """One of `[behaviours]`. Without it the kind hunts, and wanders within 30 m of home."""
    team: Team = MONSTERS_TEAM
    radius: Radius = 0.35
    """Of its body, for projectiles."""
    targetable: bool = True
    """If not, it is a prop: nothing sees or hurts it, and without a behaviour it stands."""
    lifetime: Annotated[Seconds, Field(gt=0)] | None = None
    respawn: bool | None = None
    """By default, as `[monsters]` says."""

    @model_validator(mode="before")
    @classmethod
    def _default_speed(cls, content: Any) -> Any:
        is_prop = isinstance(content, dict) and content.get("targetable") is False
        return {"speed": 0} | content if is_prop else content

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.give_up < self.sight:
            raise ValueError(f"give_up ({self.give_up} m) is less than sight ({self.sight} m)")
        if self.turn_every[0] > self.turn_every[1]:
            raise ValueError("turn_every is the shortest time and then the longest")
        return self


class Projectile(Section):
    speed: Annotated[float, Field(ge=1, le=2000, strict=True)]
    range: Annotated[Metres, Field(le=10_000)]
    radius: Radius = 0.0
    damage: Damage = 0
    impact_at_range: bool = False
    """Whether the end of its range counts as an impact, as for a grenade."""


class Attack(Section):
    """One of the players' attacks. `melee` hits only the nearest victim in its cone."""

    shape: Literal["circle", "cone", "melee"] | None = None
    range: Annotated[Metres, Field(le=1000)] | None = None
    angle: Annotated[float, Field(gt=0, le=360, strict=True)] = 90.0
    damage: Damage = 0
    push: Annotated[float, Field(ge=0, le=100, strict=True)] = 0.0
    push_time: Seconds = 0.2
    cooldown: Seconds = 1.0
    hits: Literal["monsters", "foes"] = "monsters"
    shoots: str | None = None
    move: Annotated[float, Field(ge=0, le=100, strict=True)] = 0.0
    move_time: Annotated[Seconds, Field(le=10)] = 0.2

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.shape or self.shoots or self.move):
            raise ValueError("shape is missing: an attack has a shape, or shoots, or has a move")
        if self.shape and self.range is None:
            raise ValueError("range is missing")
        if not self.shape and (self.range or self.damage or self.push):
            raise ValueError("range, damage and push need a shape; a projectile has its own")
        return self


class Group(Section):
    """Some monsters: how many, and the share of them in each area and of each kind."""

    count: Annotated[Count, Field(le=MAX_MONSTERS)]
    areas: dict[str, Share] | None = None
    kinds: dict[str, Share] | None = None


class Monsters(Group):
    deaths_per_second: Share = 0.0
    respawn: bool = True
    spacing: Annotated[float, Field(ge=0, le=16, strict=True)] = 0.7
    """The separation distance between fighting monsters. 0 lets them overlap."""


class Wave(Group):
    """A timed spawn. Its areas and kinds default to those of `[monsters]`."""

    at: Seconds
    every: Annotated[Seconds, Field(gt=0)] | None = None
    """If set, the wave repeats at this interval."""


class Players(Section):
    speed: Speed = 5.0
    health: Health = 300
    radius: Radius = 0.35
    area: str | None = None
    respawn_after: Seconds = 3.0
    linger: Seconds = 0.0
    """How long a player stays in the world after its connection has timed out."""
    hold: bool = False
    """Whether a player that joins waits outside the world, until the game lets it enter."""
    database: str | None = None
    """The SQLite file that `serve` keeps players in, unless it is given another database."""
    message_bytes_per_second: Annotated[Count, Field(ge=1000, le=10_000_000)] = 32_000
    """How fast the server reads one player's messages. A player that sends faster is slowed."""


class Bots(Section):
    count: Count = 200
    turn_every: tuple[Seconds, Seconds] = (2.0, 4.0)
    attack: str | None = None
    attack_every: Annotated[Seconds, Field(gt=0)] = 4.0
    script: str | None = None
    min_view_granted: Share | None = None
    """The verdict's floor for "the view is whole", where the byte budget is meant to cut views."""


class LinkStep(Section):
    """At `at` seconds into the measurement, this share of the bots switch to this impairment."""

    at: Seconds
    netem: Annotated[str, AfterValidator(lambda text: str(Netem.parse(text)))] = ""
    share: Share = 1.0


class Scenario(Section):
    format: Literal[1] = 1
    name: Annotated[str, Field(min_length=1, max_length=200)]
    seed: Annotated[int, Field(ge=0, lt=2**63, strict=True)] = 1
    module: str | None = None
    world: WorldSettings
    map: MapSettings | None = None
    travel: Travel | None = None
    replication: Replication = Replication()
    areas: dict[str, Area] = {}
    kinds: Annotated[dict[str, Kind], Field(min_length=1, max_length=256)]
    teams: Teams = Teams()
    projectiles: Annotated[dict[str, Projectile], Field(max_length=256)] = {}
    behaviours: dict[str, Any] = {}
    attacks: Annotated[dict[str, Attack], Field(max_length=MAX_ATTACKS)] = {}
    monsters: Monsters
    waves: list[Wave] = []
    players: Players = Players()
    bots: Bots = Bots()
    timeline: Annotated[list[LinkStep], Field(max_length=1000)] = []

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.world.tick_rate % self.replication.broadcast_rate:
            raise ValueError("replication.broadcast_rate must divide world.tick_rate")
        if self.replication.tolerance < self.replication.sync_cell / 1024:
            raise ValueError("replication.tolerance must be at least a 1,024th of sync_cell")
        _ = self.sync_grid(), self.player_grant  # each checks its own limits
        groups = {"monsters": self.monsters} | {f"waves[{i}]": w for i, w in enumerate(self.waves)}
        areas = list(self.areas)
        if self.map and self.map.file:  # The others are looked up when the map is read.
            areas += self.map_areas()
        for place, group in groups.items():
            _check_shares(f"{place}.areas", group.areas, areas)
            _check_shares(f"{place}.kinds", group.kinds, list(self.kinds))
        if self.travel:
            _check_shares("travel.to", self.travel.to, areas)
            if not self.map:
                raise ValueError("travel needs a map")
        _check_name("players.area", self.players.area, areas)
        _check_name("bots.attack", self.bots.attack, list(self.attacks))
        for name, kind in self.kinds.items():
            _check_name(f"kinds.{name}.behaviour", kind.behaviour, list(self.behaviours))
        for name, tree in self.behaviours.items():
            Program(list(self.projectiles)).add(tree, f"behaviours.{name}")
        self._check_shots_and_dashes()
        for name, area in self.areas.items():
            x, y = area.centre or (0, 0)
            if not (0 <= x <= self.world.width and 0 <= y <= self.world.height):
                raise ValueError(f"areas.{name}.centre is outside the world")
        return self

    def _check_shots_and_dashes(self) -> None:
        fastest = MAX_SPEED * self.world.tick_rate // UNITS_PER_M
        too_fast = f"is faster than the {fastest:,} m/s that this tick rate allows"
        for name, projectile in self.projectiles.items():
            if name in self.kinds:
                raise ValueError(f"projectiles.{name} has the name of a kind")
            if projectile.speed > fastest:
                raise ValueError(f"projectiles.{name} {too_fast}")
        for name, attack in self.attacks.items():
            _check_name(f"attacks.{name}.shoots", attack.shoots, list(self.projectiles))
            if to_units(attack.move) > MAX_SPEED * max(1, self.ticks(attack.move_time)):
                raise ValueError(f"attacks.{name}.move {too_fast}")

    @property
    def kind_names(self) -> list[str]:
        """By their numbers in the `kind` field."""
        return [*self.kinds, *self.projectiles]

    @property
    def attack_names(self) -> list[str]:
        """By their numbers in a hit. A shot that no attack fired goes by its projectile's name."""
        return [*self.attacks, *self.projectiles]

    @property
    def has_shots(self) -> bool:
        return any(attack.shoots for attack in self.attacks.values())

    @property
    def has_teams(self) -> bool:
        return bool(self.teams.hostile or any(kind.team for kind in self.kinds.values()))

    @property
    def protocol_2_feature(self) -> str | None:
        """Name a setting that a client of protocol 1 could not follow."""
        uses = {
            "replication.min_protocol": self.replication.min_protocol > 1,
            "teams": self.has_teams,
            "projectiles": self.projectiles,
            "a dash": any(attack.move for attack in self.attacks.values()),
            "an attack on foes": any(attack.hits == "foes" for attack in self.attacks.values()),
        }
        return next((feature for feature, is_used in uses.items() if is_used), None)

    def map_areas(self) -> dict[str, str]:
        """Return the areas that are named but not defined, each with a key that names it."""
        named = {
            "monsters.areas": self.monsters.areas,
            **{f"waves[{i}].areas": wave.areas for i, wave in enumerate(self.waves)},
            "travel.to": self.travel.to if self.travel else None,
            "players.area": None if self.players.area is None else {self.players.area: 1.0},
        }
        return {n: key for key, names in named.items() for n in names or {} if n not in self.areas}

    @property
    def period_ticks(self) -> int:
        return self.world.tick_rate // self.replication.broadcast_rate

    def sync_grid(self, fields: tuple[ReplicatedField, ...] = STANDARD_FIELDS) -> Grid:
        """Clients are not even told of the fields that only the server sees."""
        told = tuple(field for field in fields if field.seen_by != "server")
        return Grid(self.world.width, self.world.height, (0, 0), self.replication.sync_cell, told)

    @property
    def player_grant(self) -> Grant:
        return Grant("player", self.replication.view_radius, self.replication.byte_budget)

    def ticks(self, duration_s: float) -> int:
        return round(duration_s * self.world.tick_rate)

    def is_due(self, wave: Wave, ticks: int) -> bool:
        """Return whether a wave spawns when the wave timer reaches this many ticks."""
        since = ticks - max(1, self.ticks(wave.at))
        return since == 0 or bool(
            wave.every and since > 0 and since % max(1, self.ticks(wave.every)) == 0
        )

    def with_monsters(self, count: int) -> "Scenario":
        """Return a copy with another population, resized if `scales_with_monsters` is set."""
        content = self.model_dump()
        content["monsters"]["count"] = count
        is_fixed = self.map and self.map.file
        if self.world.scales_with_monsters and self.monsters.count and not is_fixed:
            ratio = count / self.monsters.count
            least = min(1, _MIN_SCALED_WORLD_M / min(self.world.width, self.world.height))
            scale = max(math.sqrt(ratio), least)
            size = self.world.width * scale, self.world.height * scale
            if self.map and self.map.streets:
                content["map"]["streets"] = [math.ceil(side * scale) for side in self.map.streets]
                size = self.map.size_m(*content["map"]["streets"])
            if self.travel:
                content["travel"]["beyond"] *= min(scale, 1)
            content["world"]["width"], content["world"]["height"] = size
            for area in content["areas"].values():
                area["size"] = area["size"] and area["size"] * scale
                area["centre"] = area["centre"] and [value * scale for value in area["centre"]]
                area["camps"] = area["camps"] and max(1, round(area["camps"] * ratio))
        return Scenario.model_validate(content)


def _check_name(place: str, name: str | None, known: list[str]) -> None:
    if name is not None and name not in known:
        raise ValueError(f"{place} names {name!r}, which is not defined; {suggest(name, known)}")


def _check_shares(place: str, shares: dict[str, float] | None, known: list[str]) -> None:
    for name in shares or {}:
        _check_name(place, name, known)
    if shares is not None and not math.isclose(sum(shares.values()), 1, abs_tol=1e-6):
        raise ValueError(f"{place} adds up to {sum(shares.values()):.1%}, not 100%")
