"""Gives a replayed world what its recording says came from outside, before a tick."""

import os.path
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from hordegrid.netcode.common.scripts import importing_afresh
from hordegrid.server.api.game import load_game
from hordegrid.server.api.jobs import Outcome
from hordegrid.server.api.operations.reloadable import Version
from hordegrid.server.api.operations.reloader import source_digest
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.replay.writer import kept_module
from hordegrid.server.scenario.model import Scenario
from hordegrid.server.snapshot.archive import ArchiveError
from hordegrid.server.state.players.tables import COMMAND, MAX_SAVED_TICKS


class MissingModuleError(Exception):
    """A version of the game module is not to be found."""


def find_source(recording: Path, module: str, digest: str) -> bytes | None:
    """Return one version of a game module: the file itself, or a copy that a reload kept."""
    for file in (Path(module), kept_module(recording, digest if digest.isalnum() else "")):
        # Path.is_file can raise.
        if os.path.isfile(file) and source_digest(source := file.read_bytes()) == digest:  # noqa: PTH113
            return source
    return None


def apply_inputs(world: HostedWorld, calls: list[list[Any]], commands: bytes, path: Path) -> None:
    roster = world.simulation.roster
    try:
        for call in calls:
            _apply_call(world, call, path)
        roster.used_commands[:] = np.frombuffer(commands, COMMAND)
        steps = roster.used_commands["steps"]
        if not ((steps >= 0) & (steps <= MAX_SAVED_TICKS)).all():
            raise ValueError("players move one step at a time, so the steps must be bounded")
    except (KeyError, IndexError, TypeError, ValueError, OverflowError, RecursionError):
        raise ArchiveError(f"{path} is damaged at tick {world.tick + 1}") from None
    list(roster.take_outgoing())  # There are no clients to send them to.


def _apply_call(world: HostedWorld, call: list[Any], path: Path) -> None:
    sim, roster, outside = world.simulation, world.simulation.roster, world.game_runner.outside

    def is_free(slot: int) -> bool:
        return 0 <= slot < len(roster.table) and slot not in roster.by_slot

    match call:
        case ["join", int(slot), int(client_id), bytes(game_data)] if is_free(slot):
            roster.join(slot, client_id, game_data)
        case ["join", int(slot), int(client_id), bytes(game_data), bytes(data)] if is_free(slot):
            roster.join(slot, client_id, game_data, saved_data=data and _checked(data))
        case ["transfer", slot, int(new), bytes(game_data)] if slot in roster.by_slot and (
            new == slot or is_free(new)
        ):
            roster.transfer(slot, new, game_data)
        case ["move", slot, int(new)] if slot in roster.by_slot and (new == slot or is_free(new)):
            roster.move(slot, new)
        case ["leave", slot]:
            roster.leave(slot)
        case ["deliver", slot, packed]:
            roster.deliver(slot, msgpack.unpackb(_checked(packed), strict_map_key=False))
        case ["controls", bytes(controls)]:
            roster.controls[: roster.slots_used] = np.frombuffer(controls, "<i8")
        case ["jobs", int(submitted), bytes(tags)]:
            outside.restore_first_jobs(submitted, tags)
        case ["result", int(number), bytes(packed), str(error)]:
            outside.queue_result(Outcome(number, packed, error))
        case ["command", str(name), bytes(body)]:
            outside.queue_command(name, body)
        case ["stop"]:
            outside.queue_stop()
        case ["reload", dict(scenario), str() | None as digest]:
            _reload(world, scenario, digest, path)
        case ["spawn", kind, xy]:
            world.spawn(kind, np.frombuffer(xy, "<f8").reshape(-1, 2))
        case ["start_waves"]:
            sim.start_waves()
        case ["set_blocked", int(x), int(y), int(width), bytes(mask)]:
            world.set_blocked(x, y, np.frombuffer(mask, np.uint8).reshape(-1, width) != 0)
        case _:
            raise ValueError(call)


def _reload(world: HostedWorld, content: dict[str, Any], digest: str | None, path: Path) -> None:
    module, game = world.scenario.module, load_game(None)
    if module:
        if (source := find_source(path, module, digest or "")) is None:
            folder = kept_module(path, "").parent
            raise MissingModuleError(
                f"the module that was reloaded at tick {world.tick + 1} is not in {folder}"
            )
        with importing_afresh(Path(module)):
            game = load_game(module, source)
    scenario = Scenario.model_validate(content | {"module": module})
    world.game_runner.reloader.apply(Version(scenario, game))


def _checked(packed: bytes) -> bytes:
    """The limits on clients do not apply: the server that made the recording accepted it."""
    checker = msgpack.Unpacker(max_buffer_size=len(packed) + 1)
    checker.feed(packed)
    try:
        checker.skip()  # Unpacking allocates whatever lengths are claimed.
    except msgpack.OutOfData:
        raise ValueError("the message is cut short") from None
    return packed
