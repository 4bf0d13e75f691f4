"""Guests: players without an account, whose client ids follow from keys that their pages keep."""

import base64
import hmac
import secrets
from collections import OrderedDict
from typing import NamedTuple

from hordegrid.server.host.web_settings import GUEST_IDS

TOKENS_PER_S, BURST_TOKENS = 1.0, 30
"""For one address."""
ALL_TOKENS_PER_S, ALL_BURST_TOKENS = 100.0, 1000
_MAX_ADDRESSES = 65_536
_SEED_BYTES = _TAG_BYTES = 15


class Guest(NamedTuple):
    client_id: int
    key: str


def identify(server_key: bytes, guest_key: str | None) -> Guest:
    """Return the guest whose key this is, or a new one. Nobody can choose an id or forge a key."""
    try:
        seed = base64.urlsafe_b64decode(guest_key or "")[:_SEED_BYTES]
    except ValueError:
        seed = b""
    known = _guest_of(server_key, seed)
    if hmac.compare_digest(known.key.encode(), (guest_key or "").encode(errors="replace")):
        return known
    return _guest_of(server_key, secrets.token_bytes(_SEED_BYTES))


def _guest_of(server_key: bytes, seed: bytes) -> Guest:
    digest = hmac.digest(server_key, b"hordegrid guest" + seed, "sha256")
    client_id = GUEST_IDS[int.from_bytes(digest[_TAG_BYTES:]) % len(GUEST_IDS)]
    return Guest(client_id, base64.urlsafe_b64encode(seed + digest[:_TAG_BYTES]).decode())


class GuestRates:
    """A token bucket for each address and one for all, each kept as the time when it is full."""

    def __init__(self) -> None:
        self._full_at_s: OrderedDict[str, float] = OrderedDict()
        self._all_full_at_s = 0.0

    def take(self, caller: str, now_s: float) -> float:
        """Return 0 if the caller may have a token, or else how long it must wait."""
        own_s = max(self._full_at_s.get(caller, 0.0), now_s) + 1 / TOKENS_PER_S
        all_s = max(self._all_full_at_s, now_s) + 1 / ALL_TOKENS_PER_S
        ready_s = max(
            own_s - BURST_TOKENS / TOKENS_PER_S, all_s - ALL_BURST_TOKENS / ALL_TOKENS_PER_S
        )
        if ready_s > now_s:
            return ready_s - now_s
        self._full_at_s[caller], self._all_full_at_s = own_s, all_s
        self._full_at_s.move_to_end(caller)
        if len(self._full_at_s) > _MAX_ADDRESSES:
            self._full_at_s.popitem(last=False)
        return 0.0
