"""Who may use the link."""

import contextlib

import pytest
import zmq
from nacl.public import PrivateKey
from zmq.utils.monitor import recv_monitor_message

from hordegrid.server.gateway_link.sockets import GatewaySocket, WorldSocket, _derive
from tests.waiting import wait_until

KEY = bytes(range(32))
HANDSHAKE_ENDS = (
    zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_DISCONNECTED
)


@pytest.fixture
def world():
    with contextlib.closing(WorldSocket(("127.0.0.1", 0), KEY)) as socket:
        yield socket


def echo(world):
    messages = list(world.receive())
    for route, message in messages:
        world.send(route, message)
    return messages


def test_a_gateway_with_the_key_is_heard_and_answered(world):
    with contextlib.closing(GatewaySocket(("127.0.0.1", world.port), KEY)) as gateway:
        wait_until(lambda: gateway.send(b"hello") or echo(world))
        assert gateway.receive(30_000) == b"hello"


@pytest.mark.parametrize("uses_curve", [True, False])
def test_a_peer_without_the_gateways_key_gets_nothing(world, uses_curve):
    with zmq.Context() as context, context.socket(zmq.DEALER) as peer:
        peer.linger = 0
        if uses_curve:  # It knows the world's public key, which alone would satisfy CURVE.
            peer.curve_publickey, peer.curve_secretkey = zmq.curve_keypair()
            peer.curve_serverkey = bytes(PrivateKey(_derive(KEY, b"world")).public_key)
        with peer.get_monitor_socket(HANDSHAKE_ENDS) as monitor:
            peer.connect(f"tcp://127.0.0.1:{world.port}")
            peer.send(b"hello")
            heard = []
            wait_until(lambda: heard.extend(echo(world)) or monitor.poll(0))
            assert recv_monitor_message(monitor)["event"] != zmq.EVENT_HANDSHAKE_SUCCEEDED
        assert (heard + echo(world), peer.poll(0)) == ([], 0)
