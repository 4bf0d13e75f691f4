"""Addresses, origins, guests' keys and their rates, without a server."""

import pytest

from hordegrid.server.host.web_settings import GUEST_IDS, parse_network, parse_origin
from hordegrid.server.web import guests
from hordegrid.server.web.callers import caller_of, is_origin_allowed

PROXIES = [parse_network("10.0.0.0/8")]
KEY = bytes(32)


@pytest.mark.parametrize(
    ("peer", "forwarded_for", "caller"),
    [
        ("192.0.2.1", ["198.51.100.7"], "192.0.2.1"),
        ("10.0.0.1", [], "10.0.0.1"),
        ("10.0.0.1", ["198.51.100.7, 192.0.2.1"], "192.0.2.1"),
        ("::ffff:10.0.0.1", ["198.51.100.7", "192.0.2.1:4711, 10.0.0.2"], "192.0.2.1"),
        ("10.0.0.1", ["192.0.2.1, unknown"], "10.0.0.1"),
        ("10.0.0.1", ["[2001:db8::7]:4711"], "2001:db8::/64"),
        ("2001:db8::1:2:3:4", [], "2001:db8::/64"),
    ],
)
def test_only_a_listed_proxy_says_who_is_calling(peer, forwarded_for, caller):
    assert caller_of(peer, forwarded_for, PROXIES) == caller


@pytest.mark.parametrize(
    ("origin", "host", "is_allowed"),
    [
        (None, "game.test", True),
        ("https://game.test", "game.test", True),
        ("https://game.test", "GAME.test:443", True),
        ("http://[::1]:81", "[::1]:81", True),
        ("https://listed.test", "game.test", True),
        ("https://other-gateway.test:444", "game.test", True),
        ("http://localhost:9001", "localhost:9002", True),
        ("http://localhost:9003", "localhost:9002", False),
        ("http://listed.test", "game.test", False),
        ("https://game.test:444", "game.test", False),
        ("https://game.test.other.test", "game.test", False),
        ("null", "game.test", False),
        ("", "", False),
        ("https://[", "game.test", False),
        ("https://game.test", "game.test:port", False),
    ],
)
def test_origins(origin, host, is_allowed):
    listed = [parse_origin("https://Listed.test:443/")]
    gateways = ["wss://other-gateway.test:444/play", "ws://127.0.0.1:9001/play"]
    assert is_origin_allowed(origin, host, listed, gateways) == is_allowed
    assert is_origin_allowed(origin, host, ["*"], [])


@pytest.mark.parametrize("text", ["example.com", "https://a.test/game", "https://*.a.test", ""])
def test_what_is_no_origin_is_refused(text):
    with pytest.raises(ValueError, match="not an origin"):
        parse_origin(text)


def test_a_guests_key_gives_its_id_only_as_it_was_issued():
    guest = guests.identify(KEY, None)
    assert guest.client_id in GUEST_IDS
    assert guests.identify(KEY, guest.key) == guest
    changed = guest.key[:-1] + ("A" if guest.key[-1] != "A" else "B")
    others = [
        guests.identify(KEY, key) for key in (changed, changed, guest.key[:20], "", "é\ud800")
    ]
    others.append(guests.identify(bytes(31) + b"\1", guest.key))
    assert len({guest.client_id, *(each.client_id for each in others)}) == 7
    assert changed not in [each.key for each in others]


def test_guests_are_limited_by_address_and_in_all():
    rates = guests.GuestRates()
    waits_s = [rates.take("one", 100.0) for _ in range(guests.BURST_TOKENS + 5)]
    assert waits_s == [0] * guests.BURST_TOKENS + [1] * 5
    assert [rates.take("one", 101.0), rates.take("one", 101.0)] == [0, 1]
    granted = sum(not rates.take(str(caller), 200.0) for caller in range(2000))
    assert granted == pytest.approx(guests.ALL_BURST_TOKENS, abs=1)
