"""A running server's reloads. The files are read on another thread, and the swap is in a gap."""

import asyncio
import contextlib
from collections.abc import Callable
from pathlib import Path

from hordegrid.netcode.common.scripts import imported_neighbours, importing_afresh
from hordegrid.server.api.game import load_game
from hordegrid.server.api.operations.reloadable import ReloadError, Version
from hordegrid.server.api.world import HostedWorld
from hordegrid.server.clock import TickClock
from hordegrid.server.host.threads import in_thread
from hordegrid.server.logs import log_error, log_notice
from hordegrid.server.replay.writer import RecordingWriter
from hordegrid.server.scenario.loader import ScenarioSource

WATCH_EVERY_S = 0.25
LOAD_TIMEOUT_S = 60.0


class Reloads:
    def __init__(
        self,
        world: HostedWorld,
        source: ScenarioSource | None,
        recording: RecordingWriter | None,
        clock: Callable[[], TickClock],
    ) -> None:
        """Without a `source`, only the game module is loaded again."""
        self._world, self._source, self._recording, self._clock = world, source, recording, clock
        self._reloader = world.game_runner.reloader
        self._one_at_a_time = asyncio.Lock()
        self._files = self._list_files()
        self._first_stamps = self._read_stamps()

    async def reload(self) -> int:
        """Return the first tick of the new version, or raise a ReloadError that says why not."""
        async with self._one_at_a_time:
            try:
                await self._swap()
            except Exception as error:
                cause = str(error) or f"loading took over {LOAD_TIMEOUT_S:g} s"
                self._reloader.outcomes["refused"] += 1
                log_error("reload_refused", f"not reloaded: {cause}", cause=cause)
                raise ReloadError(cause) from None
            tick = self._world.tick + 1
            log_notice("reloaded", f"reloaded at tick {tick:,}", tick=tick)
            self._files = await in_thread(self._list_files)
            while self._world.tick < tick:
                await self._clock().next_tick()
            if failure := self._reloader.failure:
                raise ReloadError(f"the reload was undone: {failure}")
            return tick

    async def watch_files(self) -> None:
        """Reload when the files have changed, and then held still: an editor saves in steps."""
        loaded = last = self._first_stamps
        while True:
            await asyncio.sleep(WATCH_EVERY_S)
            stamps = await in_thread(self._read_stamps)
            if stamps == last != loaded:
                with contextlib.suppress(ReloadError):
                    await self.reload()
                # A file that the new code is the first to import has not changed.
                loaded = await in_thread(self._read_stamps) | stamps
                loaded = {file: loaded[file] for file in self._files if file in loaded}
            last = stamps

    async def _swap(self) -> None:
        module, old = self._world.scenario.module, self._world.game_runner.game
        with importing_afresh(Path(module)) if module else contextlib.nullcontext():
            version = await asyncio.wait_for(in_thread(self._load), LOAD_TIMEOUT_S)
            await self._clock().wait_for_idle("reloads", whole_gap=True)
            self._reloader.apply(version)
        if module and self._recording:
            self._recording.keep_module(old.source)
            self._recording.keep_module(version.game.source)

    def _load(self) -> Version:
        scenario = self._source.load() if self._source else self._world.scenario
        return Version(scenario, load_game(self._world.scenario.module))

    def _list_files(self) -> list[Path]:
        files = [self._source.file] if self._source and self._source.file else []
        if module := self._world.scenario.module:
            files += [Path(module), *imported_neighbours(Path(module)).values()]
        return files

    def _read_stamps(self) -> dict[Path, tuple[int, int]]:
        stamps = {}
        for file in self._files:
            with contextlib.suppress(OSError):
                status = file.stat()
                stamps[file] = status.st_mtime_ns, status.st_size
        return stamps
