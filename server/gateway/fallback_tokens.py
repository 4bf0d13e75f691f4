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
        self._sessions, self._transport = frontend.sessions, frontend.transport
        self._web_urls: dict[Address, str] = {}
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

    def set_web_urls(self, urls: dict[Address, str]) -> None:
        if urls.items() - self._web_urls.items():
            self._issue_to_all()
        self._web_urls = urls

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
                self._sessions.send_control(slot, self._mint(session, unix_s))

    def _issue_to_all(self) -> None:
        self._waiting.update(dict.fromkeys(self._sessions.by_slot))

    def _mint(self, session: Session, unix_s: float) -> FallbackToken:
        """Clients get the others in turn. Its own address comes last, in case it is restarted."""
        is_web = self._transport.is_on_websocket(session.slot) and self._address in self._web_urls
        others = [each for each in self._others if each in self._web_urls or not is_web]
        first = session.number % max(len(others), 1)
        addresses = [*(others[first:] + others[:first])[:_OTHERS_PER_TOKEN], self._address]
        timeout_s = self._transport.connections["timeout_s"][session.slot]
        token = mint_token(
            self._key,
            PROTOCOL_ID,
            session.client_id,
            addresses,
            unix_s=unix_s,
            lifetime_s=TICKET_LIFETIME_S,
            timeout_s=int(timeout_s) if math.isfinite(timeout_s) else 0,
            user_data=Fallback(self._id, session.number).pack(),
        )
        urls = [self._web_urls[each] for each in addresses] if is_web else None
        return FallbackToken(token=token.rstrip(b"\0"), is_due=self._are_due, urls=urls)
