"""The framing kernels, against the plain coder in tests/web_players.py."""

import random

import numpy as np
import pytest

from hordegrid.netcode.datagrams import NO_PEER, append, contents, new_batch
from hordegrid.netcode.io.websocket import FIRST_PORT, frames
from tests.web_players import BINARY, CLOSE, CONTINUATION, PING, PONG, TEXT, Frame, take_frames

INBOX_BYTES, OUTBOX_BYTES = 8192, 4096


def open_streams(count=1, is_client=False):
    streams = frames.new_streams(count, INBOX_BYTES, OUTBOX_BYTES, is_client)
    sockets = streams.sockets
    sockets["is_open"], sockets["allowed_frames"] = True, frames.JOINING_FRAMES
    sockets["port"] = FIRST_PORT + np.arange(count)
    streams.state["used"] = count
    return streams


def arrive(streams, data, index=0):
    """Return what did not fit."""
    start = streams.sockets["inbox_bytes"][index]
    fits = data[: INBOX_BYTES - start]
    streams.inboxes[index, start : start + len(fits)] = np.frombuffer(fits, np.uint8)
    streams.sockets["inbox_bytes"][index] += len(fits)
    return data[len(fits) :]


def read(streams, rows=256, now_s=0.0):
    batch = new_batch(rows)
    frames.read_frames(streams, batch, rows, now_s)
    return [content for _, content in contents(batch)]


def take_outbox(streams):
    written = bytearray(streams.outboxes[0, : streams.sockets["outbox_bytes"][0]].tobytes())
    streams.sockets["outbox_bytes"] = 0
    return written


def batch_for_socket_0(*datagrams, peer=0):
    batch = new_batch(len(datagrams))
    for datagram in datagrams:
        append(batch, datagram, peer, ("::", FIRST_PORT))
    return batch


def random_message(rng):
    return rng.randbytes(rng.choice([1, 125, 126, 127, 1200, rng.randint(1, 1200)]))


@pytest.mark.parametrize("is_client", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_messages_arrive_whole_however_they_are_cut(seed, is_client):
    rng, streams = random.Random(seed), open_streams(is_client=is_client)
    messages, pings, stream = [random_message(rng) for _ in range(40)], [], b""
    for message in messages:
        cuts = [0, *sorted(rng.choices(range(len(message) + 1), k=rng.randint(0, 2))), len(message)]
        for part in range(len(cuts) - 1):
            content, is_final = message[cuts[part] : cuts[part + 1]], part == len(cuts) - 2
            sent = [Frame(CONTINUATION if part else BINARY, content, is_final)]
            if rng.random() < 0.2:
                pings.append(rng.randbytes(rng.choice([0, 125])))
                sent += [Frame(PING, pings[-1]), Frame(PONG, b"unasked")]
            stream += b"".join(each.pack(b"" if is_client else rng.randbytes(4)) for each in sent)
    received = []
    while stream or streams.sockets["inbox_bytes"][0]:
        size = rng.choice([1, 3, 100, 5000])
        stream = arrive(streams, stream[:size]) + stream[size:]
        received += read(streams, rows=rng.randint(1, 4))
        assert streams.sockets["fault"][0] == frames.NO_FAULT
    assert received == messages
    assert take_frames(take_outbox(streams)) == [Frame(PONG, each) for each in pings]


@pytest.mark.parametrize("is_client", [False, True])
def test_each_datagram_is_written_as_one_frame(is_client):
    rng, streams = random.Random(1), open_streams(is_client=is_client)
    for _ in range(50):
        batch = batch_for_socket_0(*(datagrams := [random_message(rng) for _ in range(3)]))
        assert frames.write_frames(streams, batch, 0, 0.0) == 3
        written = take_outbox(streams)
        assert written[1] >> 7 == is_client
        assert take_frames(written) == [Frame(BINARY, each) for each in datagrams]
        assert not written
        assert not batch.envelopes["size"].any()


@pytest.mark.parametrize(
    ("stream", "fault"),
    [
        (Frame(BINARY, b"x").pack(mask=b""), frames.MALFORMED),
        (Frame(0x40 | BINARY, b"compressed").pack(), frames.MALFORMED),
        (Frame(3, b"x").pack(), frames.MALFORMED),
        (Frame(11, b"x").pack(), frames.MALFORMED),
        (Frame(CONTINUATION, b"x").pack(), frames.MALFORMED),
        (Frame(BINARY, b"x", False).pack() * 2, frames.MALFORMED),
        (Frame(PING, b"x", False).pack(), frames.MALFORMED),
        (Frame(PING, bytes(126)).pack(), frames.MALFORMED),
        (Frame(TEXT, b"x").pack(), frames.NOT_BINARY),
        (Frame(BINARY, bytes(1201)).pack()[:4], frames.TOO_LARGE),
        (Frame(BINARY, bytes(1 << 16)).pack()[:2], frames.TOO_LARGE),
        (
            Frame(BINARY, bytes(1200), False).pack() + Frame(CONTINUATION, b"x").pack(),
            frames.TOO_LARGE,
        ),
        (Frame(CLOSE, b"").pack() + Frame(BINARY, b"late").pack(), frames.PEER_LEFT),
    ],
    ids=lambda value: value[:3].hex() if isinstance(value, bytes) else None,
)
def test_a_bad_frame_ends_the_reading(stream, fault):
    streams = open_streams()
    arrive(streams, Frame(BINARY, b"good").pack() + stream)
    assert read(streams) == [b"good"]
    assert (streams.sockets["fault"][0], streams.state["faults"][0]) == (fault, 1)


def test_noise_never_touches_another_socket():
    rng = random.Random(2)
    for _ in range(500):
        streams = open_streams(2)
        heads = (
            bytes([rng.choice([0, 2, 128, 130, 137]), rng.randint(128, 254), 4]) for _ in "abc"
        )
        arrive(streams, b"".join(head + rng.randbytes(rng.randint(0, 1300)) for head in heads))
        assert all(len(each) <= 1200 for each in read(streams))
        assert not any(part[1].any() for part in streams[1:4])


def test_sockets_take_turns_when_the_batch_is_short():
    streams = open_streams(3)
    for index in range(3):
        arrive(streams, Frame(BINARY, bytes([index])).pack() * 200, index)
    assert len(read(streams)) == 3 * frames.MAX_FRAMES_PER_READ
    assert {read(streams, rows=5)[0] for _ in range(3)} == {b"\0", b"\1", b"\2"}


@pytest.mark.parametrize(
    ("has_joined", "per_s", "fault"),
    [(True, 1900, frames.NO_FAULT), (True, 3000, frames.TOO_FAST), (False, 200, frames.TOO_FAST)],
)
def test_the_rate_of_frames_is_limited(has_joined, per_s, fault):
    streams = open_streams()
    streams.sockets["has_joined"] = has_joined
    for step in range(1000):
        arrive(streams, Frame(PONG, b"").pack() * (per_s // 100))
        read(streams, now_s=step / 100)
    assert streams.sockets["fault"][0] == fault


def test_a_full_outbox_asks_for_a_flush_and_a_blocked_one_drops():
    streams, batch = open_streams(), batch_for_socket_0(*[bytes(1200)] * 5)
    assert frames.write_frames(streams, batch, 0, 0.0) == 3
    streams.sockets["is_blocked"] = True
    assert frames.write_frames(streams, batch, 3, 0.0) == 5
    assert streams.state["dropped"][0] == 2
    frames.write_frames(streams, batch_for_socket_0(b"fits"), 0, frames.MAX_BLOCKED_S / 2)
    frames.write_frames(streams, batch_for_socket_0(b"stale"), 0, frames.MAX_BLOCKED_S * 2)
    assert [each.content for each in take_frames(take_outbox(streams))][3:] == [b"fits"]


def test_only_its_own_datagrams_reach_a_socket():
    streams, batch = open_streams(), new_batch(2)
    append(batch, b"for UDP", 0, ("::", FIRST_PORT - 1))
    append(batch, b"for the socket that had its place before", 0, ("::1", FIRST_PORT))
    frames.write_frames(streams, batch, 0, 0.0)
    assert not take_outbox(streams)
    assert [content for _, content in contents(batch)] == [b"for UDP", b""]


def test_a_challenge_does_not_count_as_joining():
    streams = open_streams()
    frames.write_frames(streams, batch_for_socket_0(b"challenge", peer=NO_PEER), 0, 5.0)
    assert streams.sockets[["has_joined", "served_s"]][0].item() == (False, 0)
    frames.write_frames(streams, batch_for_socket_0(b"keep-alive"), 0, 6.0)
    assert streams.sockets[["has_joined", "served_s"]][0].item() == (True, 6)
