"""The packet formats of the netcode standard. Numbers are little-endian.

request   0 | version (13) | protocol id (8) | expiry (8) | nonce (24) | private token (1024)
others    sequence bytes << 4 | type | sequence (1 to 8) | encrypted body | tag (16)

denied, disconnect     no body
challenge, response    challenge sequence (8) | challenge token (300)
keep-alive             client index (4) | max clients (4)
payload                1 to 1,200 bytes
"""

from nacl.bindings import (
    crypto_aead_chacha20poly1305_ietf_decrypt,
    crypto_aead_chacha20poly1305_ietf_encrypt,
)
from nacl.exceptions import CryptoError

VERSION_INFO = b"NETCODE 1.02\0"

REQUEST, DENIED, CHALLENGE, RESPONSE, KEEP_ALIVE, PAYLOAD, DISCONNECT = range(7)

KEY_BYTES = 32
TAG_BYTES = 16
NONCE_BYTES = 12
MAX_HEADER_BYTES = 9
ASSOCIATED_DATA_BYTES = 22
"""Version info, protocol id and prefix byte: they are authenticated with every body."""

CHALLENGE_BYTES = 308
KEEP_ALIVE_BYTES = 8
MAX_BODY_BYTES = 1200

REQUEST_EXPIRY_AT = 22
REQUEST_NONCE_AT = 30
REQUEST_TOKEN_AT = 54
REQUEST_BYTES = 1078


def protocol_header(protocol_id: int) -> bytes:
    if not 0 <= protocol_id < 1 << 64:
        raise ValueError(f"a protocol id is an unsigned 64-bit number, not {protocol_id}")
    return VERSION_INFO + protocol_id.to_bytes(8, "little")


def nonce_of(sequence: int) -> bytes:
    return bytes(4) + sequence.to_bytes(8, "little")


def seal_packet(kind: int, sequence: int, body: bytes, header: bytes, key: bytes) -> bytes:
    """Return a finished datagram. `header` is the `protocol_header`."""
    width = max(1, (sequence.bit_length() + 7) // 8)
    prefix = bytes([width << 4 | kind])
    nonce = nonce_of(sequence)
    sealed = crypto_aead_chacha20poly1305_ietf_encrypt(body, header + prefix, nonce, key)
    return prefix + sequence.to_bytes(width, "little") + sealed


def open_packet(datagram: bytes, header: bytes, key: bytes) -> bytes | None:
    """Return a datagram's body, or None if it was not sealed with this key."""
    width = datagram[0] >> 4
    if not (1 <= width <= 8 and len(datagram) >= 1 + width + TAG_BYTES):
        return None
    nonce = nonce_of(int.from_bytes(datagram[1 : 1 + width], "little"))
    try:
        return crypto_aead_chacha20poly1305_ietf_decrypt(
            datagram[1 + width :], header + datagram[:1], nonce, key
        )
    except CryptoError:
        return None
