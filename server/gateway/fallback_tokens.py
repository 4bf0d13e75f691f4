"""Gives each client a token with which it can move to another gateway, if this one fails."""

import math

from hordegrid.netcode.datagrams import Address
from hordegrid.netcode.io.udp import same_family
from hordegrid.netcode.replication.wire.grid import PROTOCOL_ID
from hordegrid.netcode.session.control_messages import FallbackToken
from hordegrid.netcode.session.grants import Fallback
from hordegrid.netcode.transport import mint_token
from hordegrid.netcode.transport.tickets import TICKET_LIFETIME_S
from hordegrid.server.frontend.frontend import Frontend
from hordegrid.server.frontend.interfaces import Session

_OTHERS_PER_TOKEN = 3
_TOKENS_PER_TICK = 8


class FallbackTokens:
    def __init__(self, key: bytes, gateway_id: int, address: Address, frontend: Frontend) -> None:
        self._key, self._id, self._address = key, gateway_id, address
        self._sessions, self._timeouts_s = (
            frontend.sessions,
            frontend.transport.connections["timeout_s"],
        )
        self._up_ids: set[int] = set()
        self._others: list[Address] = []
        self._waiting: dict[int, None] = {}  # slots, the first to be served first
        self._are_due = False

    @property
    def has_others(self) -> bool:
        return bool(self._others)

    def is_premature(self, user_data: bytes) -> bool:
        """A client whose gateway is up must resume there, which loses none of its messages."""
        fallback = Fallback.unpack(user_data)
        return fallback is not None and fallback.gateway_id in {self._id, *self._up_ids}

    def set_peers(self, peers: list[tuple[int, Address]]) -> None:
        """Take the gateways that are up."""
        self._up_ids = {gateway_id for gateway_id, _ in peers}
        reachable = same_family([self._address, *(address for _, address in peers)])
        others = [address for address in reachable if address != self._address]
        if set(others) - set(self._others):
            self._issue_to_all()
        self._others = others

    def issue_to(self, session: Session) -> None:
        self._waiting[session.slot] = None

    def ask_all_to_move(self) -> None:
        self._are_due = True
        self._issue_to_all()

    def send_some(self, unix_s: float) -> None:
        for _ in range(min(len(self._waiting), _TOKENS_PER_TICK)):
            del self._waiting[slot := next(iter(self._waiting))]
            session = self._sessions.by_slot.get(slot)
            if session and session.is_welcomed and slot not in self._sessions.protocol_1_slots:
                token = FallbackToken(token=self._mint(session, unix_s), is_due=self._are_due)
                self._sessions.send_control(slot, token)

    def _issue_to_all(self) -> None:
        self._waiting.update(dict.fromkeys(self._sessions.by_slot))

    def _mint(self, session: Session, unix_s: float) -> bytes:
        """Clients get the others in turn. Its own address comes last, in case it is restarted."""
        first = session.number % max(len(self._others), 1)
        others = (self._others[first:] + self._others[:first])[:_OTHERS_PER_TOKEN]
        timeout_s = self._timeouts_s[session.slot]
        token = mint_token(
            self._key,
            PROTOCOL_ID,
            session.client_id,
            [*others, self._address],
            unix_s=unix_s,
            lifetime_s=TICKET_LIFETIME_S,
            timeout_s=int(timeout_s) if math.isfinite(timeout_s) else 0,
            user_data=Fallback(self._id, session.number).pack(),
        )
        return token.rstrip(b"\0")
