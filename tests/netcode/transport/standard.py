"""A slow, obvious reader and writer of netcode 1.02. It shares no code with the transport."""

import ipaddress
import os
from dataclasses import dataclass, field
from typing import NamedTuple

from nacl import bindings

VERSION = b"NETCODE 1.02\0"
REQUEST, DENIED, CHALLENGE, RESPONSE, KEEP_ALIVE, PAYLOAD, DISCONNECT = range(7)

KEY = bytes(range(32))
PROTOCOL_ID = 0x8122334455667788
SERVER = ("127.0.0.1", 40000)
UNIX_S = 1_800_000_000


def number(value, size):
    return value.to_bytes(size, "little", signed=value < 0)


class Packet(NamedTuple):
    kind: int
    sequence: int
    body: bytes


def write_packet(kind, sequence, body, key, width=None, protocol_id=PROTOCOL_ID):
    digits = number(sequence, 8).rstrip(b"\0") or b"\0"
    if width is not None:
        digits = digits.ljust(width, b"\0")[:width]
    prefix = bytes([len(digits) * 16 + kind])
    associated, nonce = VERSION + number(protocol_id, 8) + prefix, bytes(4) + number(sequence, 8)
    sealed = bindings.crypto_aead_chacha20poly1305_ietf_encrypt(body, associated, nonce, key)
    return prefix + digits + sealed


def read_packet(datagram, key, protocol_id=PROTOCOL_ID):
    width, kind = divmod(datagram[0], 16)
    assert width == 1 or datagram[width] != 0, "high zero bytes are left out"
    sequence = int.from_bytes(datagram[1 : 1 + width], "little")
    associated = VERSION + number(protocol_id, 8) + datagram[:1]
    nonce, sealed = bytes(4) + number(sequence, 8), datagram[1 + width :]
    body = bindings.crypto_aead_chacha20poly1305_ietf_decrypt(sealed, associated, nonce, key)
    return Packet(kind, sequence, body)


def write_address(host, port):
    address = ipaddress.ip_address(host)
    if address.version == 4:
        return b"\1" + bytes(int(part) for part in host.split(".")) + number(port, 2)
    groups = [number(int(group, 16), 2) for group in address.exploded.split(":")]
    return b"\2" + b"".join(groups) + number(port, 2)


@dataclass
class Token:
    client_id: int = 1
    addresses: tuple = (SERVER,)
    timeout_s: int = 5
    user_data: bytes = b""
    created: int = UNIX_S
    expires: int = UNIX_S + 30
    key: bytes = KEY
    protocol_id: int = PROTOCOL_ID
    version: bytes = VERSION
    raw_addresses: bytes | None = None
    nonce: bytes = field(default_factory=lambda: os.urandom(24))
    up_key: bytes = field(default_factory=lambda: os.urandom(32))
    down_key: bytes = field(default_factory=lambda: os.urandom(32))

    def session(self):
        listed = [write_address(*address) for address in self.addresses]
        addresses = self.raw_addresses or number(len(listed), 4) + b"".join(listed)
        return number(self.timeout_s, 4) + addresses + self.up_key + self.down_key

    def associated(self):
        return self.version + number(self.protocol_id, 8) + number(self.expires, 8)

    def private(self):
        plain = (number(self.client_id, 8) + self.session() + self.user_data).ljust(1008, b"\0")
        encrypt = bindings.crypto_aead_xchacha20poly1305_ietf_encrypt
        return encrypt(plain, self.associated(), self.nonce, self.key)

    def request(self):
        return b"\0" + self.associated() + self.nonce + self.private()

    def __bytes__(self):
        head = self.version + number(self.protocol_id, 8)
        head += number(self.created, 8) + number(self.expires, 8)
        return (head + self.nonce + self.private() + self.session()).ljust(2048, b"\0")

    def up(self, kind, sequence, body=b"", width=None):
        return write_packet(kind, sequence, body, self.up_key, width, self.protocol_id)

    def down(self, kind, sequence, body=b""):
        return write_packet(kind, sequence, body, self.down_key, protocol_id=self.protocol_id)
