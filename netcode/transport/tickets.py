"""Resume tickets, as the server keeps them.

A ticket is a connect token that the server mints itself, and gives to a connected client. A
handshake with it opens no connection: it moves that client's own to a new address and new keys.
"""

from hordegrid.netcode.transport.tokens import PrivateConnectToken

TICKET_USER_DATA = b"\xffresume ticket"
TICKET_LIFETIME_S = 2**40
"""A ticket ends with its connection, and not by the clock."""


def is_ticket(token: PrivateConnectToken) -> bool:
    return token.user_data.startswith(TICKET_USER_DATA)


class Tickets:
    """Each is known by its client's key. A slot has its newest, and the one that it last used."""

    def __init__(self) -> None:
        self._slots: dict[bytes, int] = {}
        self._keys: dict[int, list[bytes]] = {}

    def slot_of(self, ticket: PrivateConnectToken) -> int | None:
        return self._slots.get(ticket.client_to_server_key)

    def add(self, slot: int, key: bytes) -> None:
        """The last one stays valid, because the client may lose its link before it has this one."""
        keys = self._keys.setdefault(slot, [])
        if len(keys) == 2:
            del self._slots[keys.pop(0)]
        keys.append(key)
        self._slots[key] = slot

    def is_newest(self, slot: int, ticket: PrivateConnectToken) -> bool:
        return self._keys[slot][-1] == ticket.client_to_server_key

    def revoke(self, slot: int) -> None:
        for key in self._keys.pop(slot, ()):
            del self._slots[key]
