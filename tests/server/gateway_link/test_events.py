from random import Random

import pytest

from hordegrid.server.gateway_link.events import EventStream


@pytest.mark.parametrize("loss", [0, 0.3, 0.8])
def test_events_arrive_once_and_in_order_whatever_messages_are_lost(loss):
    random, ends = Random(loss), (EventStream(), EventStream())
    in_flight, arrived = ([], []), ([], [])
    for step in range(600):
        for way, end in enumerate(ends):
            if step < 300:
                end.add("count", step)
            part = end.write()
            if random.random() >= loss:
                in_flight[way].append(part)
            while len(in_flight[1 - way]) > random.randrange(5):
                arrived[way].extend(end.read(in_flight[1 - way].pop(0)))
    assert arrived[0] == arrived[1] == [["count", step] for step in range(300)]
    assert [end.unacked_bytes for end in ends] == [0, 0]
