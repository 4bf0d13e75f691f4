// Channels, msgpack, and the bounds on what waits to be read.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Logs, MAX_UNREAD } from "../../../../clients/web/dist/replication/logs.js";
import { Inbox, MessageLog } from "../../../../clients/web/dist/session/messages.js";
import { pack, unpack } from "../../../../clients/web/dist/session/msgpack.js";
import { Channel } from "../../../../clients/web/dist/transport/channel.js";
import { Random } from "./random.mjs";

test("a channel delivers once and in order, over loss, copies and reordering", () => {
  const random = new Random(1);
  const [sender, receiver] = [new Channel(1), new Channel(1)];
  const sent = [0, 1, 1165, 1166, 150_000, 7, 0].map((size) => random.bytes(size));
  const [received, link] = [[], []];
  sent.forEach((message) => sender.send(message));
  for (let nowS = 0; !sender.isIdle; nowS += 0.05) {
    assert.ok(nowS < 120, "it has stalled");
    for (const [from, to] of [
      [sender, receiver],
      [receiver, sender],
    ]) {
      from.flush(nowS, 0.1, (payload) => {
        assert.ok(payload.length <= 1175);
        for (let copies = random.below(3); copies; copies--) link.push([to, payload]);
      });
    }
    const arriving = random.shuffled(link.splice(0));
    link.push(...arriving.splice(0, arriving.length >> 1));
    for (const [to, payload] of arriving) received.push(...to.receive(payload));
  }
  assert.deepEqual([received, receiver.outOfOrder.size], [sent, 0]);
});

test("a burst of fragments does not get an acknowledgement each", () => {
  const [channel, sent] = [new Channel(1), []];
  for (let number = 0; number < 30; number++) {
    channel.receive(Uint8Array.of(3, 1, number, 0, 0, 0, 0));
    channel.flush(number / 10_000, 0.1, (payload) => sent.push(payload[2]));
  }
  channel.flush(0.01, 0.1, (payload) => sent.push(payload[2]));
  assert.deepEqual(sent, [1, 30]);
});

test("a channel refuses a fragment beyond its window, and a message over 1 MiB", () => {
  assert.throws(() => new Channel(0).receive(Uint8Array.of(3, 0, 64, 0, 0, 0, 1)), /fragment/);
  assert.throws(
    () => new Channel(0).receive(Uint8Array.of(3, 0, 0, 0, 0, 0, 1, 0, 16, 0)),
    /length/,
  );
});

test("integers stay integers, as numbers up to 2^53 and BigInts beyond", () => {
  const message = { ids: [2 ** 40, -(2 ** 40), 2 ** 53 - 1, 2n ** 64n - 1n], half: 0.5, no: null };
  assert.deepEqual(unpack(pack(message)), message);
  assert.equal(pack(2 ** 40)[0], 0xcf);
  assert.equal(unpack(pack("a\ud800")), "a\ufffd");
});

test("a message for which the server would kick the client is refused first", () => {
  const nested = (depth) => (depth ? [nested(depth - 1)] : 0);
  const loop = {};
  loop.self = loop;
  for (const message of [nested(64), Array(15_999).fill(0), new Uint8Array(2 ** 20 - 5)])
    pack(message);
  assert.throws(() => pack(nested(65)), /nested/);
  assert.throws(() => pack(loop), /nested/);
  assert.throws(() => pack(Array(16_000).fill(0)), /16000 values/);
  assert.throws(() => pack(new Uint8Array(2 ** 20)), /1 MiB/);
  assert.throws(() => pack(2n ** 64n), /64 bits/);
  for (const value of [new Map(), new Date(0), () => 0])
    assert.throws(() => pack([value]), TypeError);
});

test("a message that no object can hold is skipped, and the next is read", () => {
  const inbox = new Inbox();
  inbox.add(pack(JSON.parse('{"__proto__": {"isAdmin": true}}')));
  inbox.add(Uint8Array.of(0x81, 0xc4, 1, 65, 1));
  inbox.add(Uint8Array.of(0x81, 7, 8));
  assert.deepEqual([inbox.take(), inbox.dropped], [[{ 7: 8 }], 2]);
});

test("messages that nobody reads are bounded in number and in bytes", () => {
  for (const [packed, count, most] of [
    [pack(1), 100_000, 65_536],
    [pack(new Uint8Array(1e6)), 100, 34],
  ]) {
    const inbox = new Inbox();
    for (let number = 0; number < count; number++) inbox.add(packed);
    inbox.add(pack("newest"));
    assert.equal(inbox.isOverdue, false);
    const kept = inbox.take();
    assert.ok(kept.length <= most + 1);
    assert.deepEqual([kept.length + inbox.dropped, kept.at(-1)], [count + 1, "newest"]);
  }
});

test("the message log knows when a failover would lose a message", () => {
  const log = new MessageLog();
  for (let number = 0; number < 5; number++) log.keep(new Uint8Array(600_000).fill(number));
  assert.equal(log.resumeFrom(1), false);
  assert.equal(log.resumeFrom(3), true);
  assert.deepEqual(
    log.kept.map(([number]) => number),
    [3, 4],
  );
  assert.equal(log.resumeFrom(6), false);
});

test("changes that go unread are bounded, and still lead to the right entities", () => {
  const random = new Random(2);
  const [logs, held, followed] = [new Logs(), new Set(), new Set()];
  for (const count of [500, 3 * MAX_UNREAD]) {
    for (let tick = 0; tick < count; tick++) {
      const id = random.below(2000);
      logs.addChange(id, tick, held.delete(id) ? "died" : held.add(id) && "arrived");
    }
    const changes = logs.takeChanges();
    assert.ok(changes.id.length <= MAX_UNREAD);
    assert.equal(changes.id.length + logs.dropped, count);
    for (const [row, id] of changes.id.entries()) {
      assert.equal(followed.delete(id), changes.event[row] === "died");
      if (changes.event[row] === "arrived") followed.add(id);
    }
    assert.deepEqual([...followed].sort(), [...held].sort());
  }
});

test("hits that go unread lose the oldest", () => {
  const logs = new Logs();
  for (let tick = 0; tick < 100_000; tick++) logs.addHit({ id: 1 }, tick);
  const { tick } = logs.takeHits();
  assert.ok(tick.length <= MAX_UNREAD);
  assert.deepEqual([tick[0], tick.at(-1)], [logs.dropped, 99_999]);
});
