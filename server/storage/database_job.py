"""Runs a server's batches on a thread, so that a slow or absent database never holds up a tick."""

from functools import partial

from hordegrid.server.snapshot.side_job import SideJob, cause_of
from hordegrid.server.storage.batch import Batch
from hordegrid.server.storage.saved_players import SavedPlayers


class DatabaseJob:
    def __init__(self, url: str) -> None:
        """Open the database, or raise a ValueError or an OSError."""
        # SQLAlchemy takes a tenth of a warm start to import.
        from hordegrid.server.storage.database import Database

        self._database = Database(url)
        self._database.prepare()
        self.job = SideJob(self._database.name, medium="it")
        self._is_running = False

    def poll(self, players: SavedPlayers, now_s: float) -> None:
        """Call this between ticks."""
        if self.job.is_busy:
            players.is_database_away |= self.job.failure is not None  # It may have stalled.
            return
        if self._is_running:
            players.finish_batch()
        batch = players.take_batch(now_s)
        self._is_running = batch is not None
        if batch:
            self.job.submit(partial(self._run, batch))

    def finish(self) -> None:
        self.job.finish(self._database.close)

    def _run(self, batch: Batch) -> None:
        try:
            batch.run(self._database)
        except Exception as error:  # A driver may raise anything, and the thread must go on.
            batch.failure = f"cannot use {self._database.name}: {cause_of(error)}"
        if batch.failure:
            self.job.fail(batch.failure)
        else:
            self.job.recover()
