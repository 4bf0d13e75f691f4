"""Which of a game's changes can be made while it runs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hordegrid.server.api.game import Game
from hordegrid.server.scenario.model import Scenario

_NAMED_TABLES = ("kinds", "attacks", "projectiles")
_WHOLE_SECTIONS = ("behaviours", "teams", "waves", "bots", "timeline")
_LIVE_KEYS = {
    "kinds": "speed health sight give_up reach damage cooldown turn_every radius behaviour lifetime"
    " respawn",
    "attacks": "shape range angle damage push push_time cooldown move move_time",
    "projectiles": "speed range radius damage impact_at_range",
    "players": "speed health radius area respawn_after linger hold",
    "monsters": "deaths_per_second respawn",
    "replication": "view_radius byte_budget",
}


class ReloadError(ValueError):
    """New code or numbers that cannot take the place of the old."""


class Version(NamedTuple):
    scenario: Scenario
    game: Game


def check_change(old: Version, new: Version, needs_protocol_2: bool) -> None:
    """Raise a ReloadError that names the first change which needs a restart."""
    for what in ("fields", "buttons", "axes"):
        if getattr(old.game.declarations, what) != getattr(new.game.declarations, what):
            raise ReloadError(f"the game's {what} have changed, which needs a restart")
    if key := next(_fixed_changes(old.scenario.model_dump(), new.scenario.model_dump()), None):
        raise ReloadError(f"{key} has changed, which needs a restart")
    if not needs_protocol_2 and (feature := new.scenario.protocol_2_feature):
        raise ReloadError(f"the scenario now has {feature}, so protocol 2, which needs a restart")


def _fixed_changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for section, then in old.items():
        now = new[section]
        if section in _NAMED_TABLES:
            if list(then) != list(now):  # Clients know them by their numbers.
                yield f"the list of {section}"
            for name in then:
                yield from _fixed_keys(section, f"{section}.{name}", then[name], now[name])
        elif section in _WHOLE_SECTIONS:
            continue
        elif isinstance(then, dict) and isinstance(now, dict):
            yield from _fixed_keys(section, section, then, now)
        elif then != now:
            yield section


def _fixed_keys(
    section: str, place: str, old: dict[str, Any], new: dict[str, Any]
) -> Iterator[str]:
    live = _LIVE_KEYS.get(section, "").split()
    yield from (f"{place}.{key}" for key in old if old[key] != new[key] and key not in live)
    if (old.get("lifetime") is None) != (new.get("lifetime") is None):
        yield f"whether {place} has a lifetime"
