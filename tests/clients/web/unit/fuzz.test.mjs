// A server that has the keys sends damaged packets and messages. Nothing may throw.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";

import { ProtocolError } from "../../../../clients/web/dist/common/errors.js";
import { FrameBuilder } from "../../../../clients/web/dist/frame.js";
import { pack, unpack } from "../../../../clients/web/dist/session/msgpack.js";
import { readWelcome } from "../../../../clients/web/dist/session/welcome.js";
import { readTrace, TracePlayer } from "../trace-player.mjs";
import { WELCOME } from "./fake-server.mjs";
import { Random } from "./random.mjs";

const TRACES = new URL("../../../conformance/traces/", import.meta.url);
const SEEDS = Number(process.env.FUZZ_SEEDS ?? 4);
const ODD_VALUES = [null, true, -1, 0, 0.5, 2 ** 31, 2 ** 53 - 1, 2n ** 63n, "", "x", [], [[]], {}];

function damagedBytes(bytes, random) {
  const copy = [...bytes];
  const at = random.between(1, copy.length);
  random.pick([
    () => (copy[at] ^= 1 << random.below(8)),
    () => copy.fill(random.pick([0, 255]), at, at + random.between(1, 8)),
    () => copy.splice(at, random.below(3), ...random.bytes(random.below(9))),
    () => copy.splice(at),
  ])();
  return Uint8Array.from(copy);
}

function damagedValue(value, random) {
  const isContainer = value && typeof value === "object" && !ArrayBuffer.isView(value);
  const key = isContainer && random.share() < 0.9 ? random.pick(Object.keys(value)) : undefined;
  if (key !== undefined) return Object.assign(value, { [key]: damagedValue(value[key], random) });
  return value instanceof Uint8Array ? damagedBytes(value, random) : random.pick(ODD_VALUES);
}

/** It damages state and FEC packets, channel packets, or whole messages. */
class Fuzzer extends TracePlayer {
  constructor(random, target) {
    super();
    Object.assign(this, { random, target });
  }

  connect(line) {
    super.connect(line);
    const { random, session, target } = this;
    const [onPayload, onMessage] = [
      session.onPayload.bind(session),
      session.onMessage.bind(session),
    ];
    session.onPayload = (payload, nowS) => {
      const isChannel = payload[0] === 3 || payload[0] === 4;
      const isDamaged = target === (isChannel ? "channel" : "state") && random.share() < 0.2;
      onPayload(isDamaged ? damagedBytes(payload, random) : payload, nowS);
    };
    session.onMessage = (channel, packed, nowS) => {
      const isDamaged = target === "message" && random.share() < 0.4;
      onMessage(channel, isDamaged ? pack(damagedValue(unpack(packed), random)) : packed, nowS);
    };
  }

  datagram(line) {
    super.datagram(line);
    if (this.random.share() < 0.05) this.queued.push(damagedBytes(this.queued.at(-1), this.random));
    if (this.random.share() < 0.01) this.queued.push(this.random.bytes(this.random.below(3)));
  }

  check() {
    const { world, nowS, session } = this;
    session.inbox.take();
    if (!world) return;
    const own = { id: world.welcome.playerId, position: world.position(nowS) };
    const { columns, length } = new FrameBuilder(world.replica).build(
      world.clock.tickAt(nowS),
      own,
    );
    assert.equal(new Set(columns.id).size, length);
    assert.ok([...own.position, ...columns.x, ...columns.y].every(Number.isFinite));
  }

  async play(lines) {
    for (const line of lines) {
      const needsWorld = !["trace", "connect", "datagram", "update", "check"].includes(line.op);
      if (!needsWorld || this.session.status === "joined") await this[line.op](line);
      if (this.session?.status === "closed") break;
    }
    this.check();
  }
}

test("damaged traces end in a plain reason or in none", async () => {
  const [reasons, totals] = [new Set(), { malformedPackets: 0, checksumFailures: 0 }];
  for (const name of readdirSync(TRACES)) {
    const lines = readTrace(new URL(name, TRACES));
    for (let seed = 0; seed < SEEDS; seed++) {
      const target = ["state", "message", "channel", "message"][seed % 4];
      const fuzzer = new Fuzzer(new Random(`${name} ${seed}`), target);
      await fuzzer.play(lines);
      assert.doesNotMatch(fuzzer.session.closeReason, /the client failed/, `${name}, seed ${seed}`);
      reasons.add(fuzzer.session.closeReason);
      for (const key in totals) totals[key] += fuzzer.session.totals[key];
    }
  }
  assert.ok(reasons.size > 5 && totals.malformedPackets > 100 && totals.checksumFailures > 10);
});

/** Yields copies of a message, in each of which one value is replaced. */
function* variantsOf(value) {
  yield* ODD_VALUES;
  if (!value || typeof value !== "object") return;
  for (const [key, item] of Object.entries(value)) {
    for (const variant of variantsOf(item))
      yield Object.assign(structuredClone(value), { [key]: variant });
  }
}

test("a welcome with any one odd value is used, or refused by name", () => {
  const welcome = {
    ...WELCOME,
    dashes: [[4096, 6, 60]],
    map: { width: 32, height: 32, tile: 2048, layers: ["ground"] },
  };
  assert.equal(readWelcome(welcome).dashes[0].steps, 6);
  for (const variant of [...variantsOf(welcome)].slice(ODD_VALUES.length)) {
    try {
      readWelcome(variant);
    } catch (error) {
      assert.ok(error instanceof ProtocolError, error);
    }
  }
});
