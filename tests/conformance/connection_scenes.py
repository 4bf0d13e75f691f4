"""Scenes of a connection: its messages, its clock, and how it moves and ends."""

from hordegrid.netcode.channels.channel import Channel
from hordegrid.server import Game
from tests.conformance.packets import FRAGMENT, STATE
from tests.conformance.recorder import Recorder
from tests.conformance.replica_scenes import REORDERING
from tests.gateway_rig import GatewayRig
from tests.rig import CUT, Rig, scenario_with

_VALUES = [
    {"chat": "héllo, 世界 🎲", "to": None, "urgent": True},
    [0, -1, -33, 200, -200, 70_000, -70_000, 2**31, -(2**31) - 1, 2**53 - 1, 0.1, -2.5],
    {"nested": [[], {}, [{"deep": [False]}]], "list": list(range(20))},
    {f"key {number}": number for number in range(17)},
    "",
]
_CLOCK_TOLERANCE_TICKS = 2


class Chat:
    """A game that notes the messages in both directions."""

    def __init__(self):
        self.game, self.to_client, self.from_client, self.said = Game(), [], [], []
        self.game.on_join(lambda world, player: self.tell(player, "before the welcome"))
        self.game.on_message(lambda world, player, text: self.from_client.append(text))

    def tell(self, player, message):
        assert player.send(message)
        self.to_client.append(message)

    def say(self, trace, text):
        trace.act("send", text=text)
        self.said.append(text)

    def confirm(self, trace):
        assert trace.delivered == self.to_client
        assert self.from_client == self.said


def messages(seed):
    """Messages of every shape cross a bad link, among items of a later release. Then a kick."""
    chat = Chat()
    rig = Rig(scenario_with(8, 64, seed=seed), netem=REORDERING, seed=seed, game=chat.game)
    trace = Recorder("messages", seed, rig)
    _delay_the_welcome(trace)
    trace.join(radius=100)
    trace.down.rewrite = lambda payload: (
        trace.down.reader.with_unknown_items(payload) if payload[0] == STATE else payload
    )
    channels = rig.server.sessions._channels
    channels.send(rig.slot(), Channel.CONTROL, {"type": "weather", "rain": [1, b"\0"]})
    for number, value in enumerate([*_VALUES, "long " * 600]):
        chat.tell(trace.player, value)
        chat.say(trace, f"{number} ü€" * (150 if number == 2 else 1))
        trace.run(0.25)
    trace.run(0.5, "messages")
    trace.settle("after unknown notices and entries")
    _lose_one_packet_to_an_unknown_kind(trace)
    trace.run(1.5)
    trace.settle("after an unknown payload", sent_messages=chat.said)
    chat.confirm(trace)
    server, reason = trace.server, "banned for “cheating”"
    trace.player.kick(reason)
    trace.run(0.3)
    farewell = [["disconnect", 0, server]]
    closed = {"status": "closed", "close_reason": reason, "may_return": False}
    trace.check("after the goodbye", sent_packets=farewell, **closed)
    trace.run(1.2)
    trace.check("the replica has emptied", set(), **closed)
    return trace.finish("state before the welcome", "replayed datagram", "timeout")


def _delay_the_welcome(trace):
    """It also gets a key that no client knows."""
    channels = trace.rig.server.sessions._channels
    send, features = channels.send, trace.down.features
    channels.send = lambda slot, channel, message: send(slot, channel, {"later": [1]} | message)
    trace.down.rewrite = lambda payload: (
        None
        if payload[:2] == bytes([FRAGMENT, 0]) and "state before the welcome" not in features
        else payload
    )


def _lose_one_packet_to_an_unknown_kind(trace):
    def rewrite(payload):
        trace.down.rewrite = lambda payload: payload
        return b"\xc8" + payload

    trace.down.rewrite = rewrite


def clock(seed):
    """The client's clock drifts and jumps, and the link's delay changes. Then a shutdown."""
    world, rate = {"width": 64, "height": 64, "tick_rate": 30}, {"broadcast_rate": 15}
    scenario = scenario_with(world=world, replication=rate)
    rig = Rig(scenario, netem="delay 120ms 10ms loss 5%", seed=seed, tick=10**9)
    rig.clock_lead_s, rig.clock_drift = 86_400.0, 0.005
    trace = Recorder("clock", seed, rig)
    trace.join((32, 32))

    def check_after(duration_s, note):
        trace.run(duration_s)
        now = trace.world.tick + 0.5  # The client's frames fall between the server's ticks.
        trace.check(note, tick=[now - _CLOCK_TOLERANCE_TICKS, now + _CLOCK_TOLERANCE_TICKS])

    check_after(4, "after joining")
    rig.clock_lead_s += 0.4
    check_after(1, "after the client's clock has jumped")
    rig.clock_drift = -0.01
    rig.set_link("delay 30ms 10ms")
    check_after(8, "after drift, and with less delay")
    rig.server.kick_all("the server is shutting down", rig.now_s)
    trace.run(0.5)
    trace.check("a shutdown", status="closed", close_reason="is shutting down", may_return=True)
    return trace.finish()


def resume(seed):
    """The client's address changes twice. Then the server restarts, and denies its ticket."""
    chat, scenario = Chat(), scenario_with(12, 64, seed=seed)
    rig = Rig(scenario, netem="delay 30ms", seed=seed, game=chat.game)
    trace = Recorder("resume", seed, rig)
    trace.join(radius=100)
    for ticket in 1, 2:
        trace.act("move", x=1, y=ticket - 2)
        trace.settle("before the address changes")
        rig.change_port()
        chat.tell(trace.player, f"during outage {ticket}")
        chat.say(trace, f"during outage {ticket}")
        _cut_link(trace)
        trace.run(1.5)
        packets = [[kind, ticket, trace.server] for kind in ("request", "response", "payload")]
        trace.settle("it has resumed", sent_packets=packets, sent_messages=chat.said[:])
    assert rig.client().resumes == 2
    chat.confirm(trace)
    rig.start_server(scenario, 1)
    trace.world = rig.world
    _cut_link(trace)
    trace.run(0.6)
    trace.check("the ticket was denied", set(), status="closed", close_reason="", may_return=True)
    return trace.finish()


def _cut_link(trace):
    """By its end every client has begun to resume, and has evicted every cell."""
    trace.rig.set_link(CUT)
    trace.run(1.2)
    trace.rig.set_link("delay 30ms")


def failover(seed):
    """The client's gateway is killed, and the next is drained. No message is lost or repeated."""
    chat, link = Chat(), "delay 100ms"
    scenario = scenario_with(12, 64, seed=seed)
    rig = GatewayRig(scenario, 2, link, seed, gateways=3, game=chat.game).wait_for_gateways()
    trace = Recorder("failover", seed, rig, needs=["failover"])
    trace.join(radius=100)
    player_id = trace.player.id
    for number in range(20):
        chat.tell(trace.player, number)
    trace.act("move", x=0.5, y=-0.5)
    chat.say(trace, "before")
    trace.run(0.5)
    trace.settle("at first", sent_control=[{"type": "confirm", "count": 16}])
    for number, end_gateway in enumerate(("kill", "drain"), 1):
        rig.set_link(link)
        getattr(rig.gateway_of(rig.session()), end_gateway)()
        if end_gateway == "kill":
            chat.tell(trace.player, "lost with the gateway")
            chat.say(trace, "lost with the gateway")
        received = len(chat.to_client) - (end_gateway == "kill")
        trace.run_until(lambda number=number: rig.peers.peers[0].failovers == number, 15)
        trace.run(0.5)
        hello = {"type": "hello", "messages_received": received}
        again = chat.said[1:] if end_gateway == "kill" else []
        expect = {"sent_control": [hello], "sent_messages": again, "player_id": player_id}
        trace.settle(f"after the gateway's {end_gateway}", **expect)
        chat.confirm(trace)
    return trace.finish("timeout")


SCENES = messages, clock, resume, failover
