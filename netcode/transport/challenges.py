"""Challenge tokens, which prove that a client receives at the address it sends from.

body    sequence (8) | encrypted: client id (8), user data (256), zeros (20) | tag (16)
"""

import math
import secrets
import struct
from typing import NamedTuple

from nacl.bindings import (
    crypto_aead_chacha20poly1305_ietf_decrypt,
    crypto_aead_chacha20poly1305_ietf_encrypt,
)
from nacl.exceptions import CryptoError

from hordegrid.netcode.transport.packets import (
    CHALLENGE,
    CHALLENGE_BYTES,
    DENIED,
    KEEP_ALIVE,
    KEY_BYTES,
    nonce_of,
    open_packet,
    protocol_header,
)
from hordegrid.netcode.transport.tokens import ConnectToken

_PLAIN = struct.Struct("<Q256s20x")


class ChallengeToken(NamedTuple):
    sequence: int
    client_id: int
    user_data: bytes


class ChallengeIssuer:
    """Encrypts challenge tokens, and decrypts those that come back in response packets."""

    def __init__(self) -> None:
        self._key = secrets.token_bytes(KEY_BYTES)
        self.next_sequence = 0

    def issue(self, client_id: int, user_data: bytes) -> bytes:
        sequence = self.next_sequence
        self.next_sequence += 1
        plain = _PLAIN.pack(client_id, user_data)
        nonce = nonce_of(sequence)
        sealed = crypto_aead_chacha20poly1305_ietf_encrypt(plain, None, nonce, self._key)
        return sequence.to_bytes(8, "little") + sealed

    def read(self, body: bytes) -> ChallengeToken | None:
        """Return a response's challenge token, or None if this server did not issue it."""
        sequence = int.from_bytes(body[:8], "little")
        nonce = nonce_of(sequence)
        try:
            plain = crypto_aead_chacha20poly1305_ietf_decrypt(body[8:], None, nonce, self._key)
        except CryptoError:
            return None
        return ChallengeToken(sequence, *_PLAIN.unpack(plain))


class HeldChallenge(NamedTuple):
    """One that a connected client has been sent, when it resumes or fails over."""

    body: bytes = b""
    received_s: float = -math.inf

    def is_fresh(self, now_s: float) -> bool:
        """The client answers it for a second."""
        return now_s - self.received_s < 1.0


def read_answer(datagram: bytes, token: ConnectToken) -> tuple[int | None, bytes]:
    """Return the type and body of a server's answer to this token. Any other has no type."""
    if not datagram or (kind := datagram[0] & 15) not in (CHALLENGE, DENIED, KEEP_ALIVE):
        return None, b""
    body = open_packet(datagram, protocol_header(token.protocol_id), token.server_to_client_key)
    if body is None or (kind == CHALLENGE and len(body) != CHALLENGE_BYTES):
        return None, b""
    return kind, body
