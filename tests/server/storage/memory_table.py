"""The slow, obvious reference for a database of players, which tests can also switch off."""

import msgpack

from hordegrid.server.storage.batch import DatabaseError, Login


class MemoryTable:
    def __init__(self):
        self.rows, self.is_away = {}, False

    def data_of(self, client_id):
        return msgpack.unpackb(self.rows[client_id].data or b"\x80", strict_map_key=False)

    def write(self, writes):
        self._connect()
        for client_id, login in writes.items():
            if client_id in self.rows and self.rows[client_id].number == login.number:
                self.rows[client_id] = login

    def login_numbers(self, client_ids):
        self._connect()
        return {each: self.rows[each].number for each in client_ids if each in self.rows}

    def log_in(self, client_id):
        self._connect()
        last = self.rows.get(client_id, Login(0, b""))
        self.rows[client_id] = Login(last.number + 1, last.data)
        return self.rows[client_id]

    def _connect(self):
        if self.is_away:
            raise DatabaseError("the database is away")
