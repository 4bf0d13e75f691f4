from hordegrid.netcode.datagrams import NO_PEER, address_of, append, content_of, contents, new_batch


def batch_of(rows):
    """Return a batch of (content, peer, address) rows."""
    batch = new_batch(len(rows))
    for row in rows:
        append(batch, *row)
    return batch


def rows_of(batch):
    return [
        (content_of(batch, row), peer, address_of(batch, row))
        for row, (peer, _) in enumerate(contents(batch))
    ]


def payloads_of(batch):
    return [(peer, content) for peer, content in contents(batch) if peer != NO_PEER]


def updated(transport, now_s, capacity=256):
    out = new_batch(capacity)
    transport.update(out, now_s)
    return rows_of(out)


def sealed(transport, now_s, payloads):
    batch = batch_of([(content, peer) for peer, content in payloads])
    transport.seal(batch, now_s)
    return rows_of(batch)


def damaged(datagram):
    """Return every truncation of a datagram, a longer one, and a flipped bit in each byte."""
    flipped = [
        datagram[:i] + bytes([datagram[i] ^ 1 << i % 8]) + datagram[i + 1 :]
        for i in range(len(datagram))
    ]
    return [datagram[:size] for size in range(len(datagram))] + flipped + [datagram + b"\0"]
