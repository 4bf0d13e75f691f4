import assert from "node:assert/strict";
import { test } from "node:test";
import zlib from "node:zlib";

import { ByteWriter } from "../../../../clients/web/dist/common/bytes.js";
import { decodeChunk, readMapLayout } from "../../../../clients/web/dist/terrain/chunks.js";
import { TerrainStream } from "../../../../clients/web/dist/terrain/stream.js";
import { StreamedTerrain } from "../../../../clients/web/dist/terrain/terrain.js";

const LAYOUT = readMapLayout({
  width: 4000,
  height: 250,
  tile: 2048,
  has_costs: true,
  layers: ["ground"],
});
const isWall = (x, y) => Number((x * 7 + y * 3) % 5 === 0);
const costOf = (x, y) => 1 + ((x + y) % 255);
const tileOf = (x, y) => 2 ** 31 + 4000 * y + x;

function sealed(number, level, content) {
  const head = new ByteWriter().fixed(number, 4).u8(level).fixed(1, 4);
  const deflated = zlib.deflateRawSync(content);
  return head
    .fixed(zlib.crc32(deflated, zlib.crc32(head.finish())), 4)
    .bytes(deflated)
    .finish();
}

function encodeChunk(number, level) {
  const [side, scale] = level ? [8, 4] : [32, 1];
  const [left, top] = [32 * (number % LAYOUT.columns), 32 * Math.floor(number / LAYOUT.columns)];
  const plane = (valueOf) =>
    Array.from({ length: side ** 2 }, (_, at) =>
      valueOf(left + (at % side) * scale, top + Math.floor(at / side) * scale),
    );
  const writer = new ByteWriter();
  for (const bits of plane(isWall).join("").match(/.{8}/g)) writer.u8(parseInt(bits, 2));
  writer.bytes(plane(costOf));
  for (const tile of plane(tileOf)) writer.fixed(tile, 4);
  return sealed(number, level, writer.finish());
}

/** A stream, and a server that answers each request at once. */
class Rig {
  nowS = 0;
  subscribed = new Map();
  encode = encodeChunk;

  constructor(capacity) {
    this.stream = new TerrainStream(LAYOUT, 32, 32, capacity);
    this.terrain = new StreamedTerrain(this.stream);
  }

  async frame(position) {
    const message = this.stream.update(() => position, (this.nowS += 0.1));
    const orders = message?.orders ?? [];
    for (const [number, level] of orders) {
      if (level < 0) this.subscribed.delete(number);
      else this.subscribed.set(number, level);
    }
    const wanted = orders.filter(([, level]) => level >= 0);
    await this.deliver({ chunks: wanted.map((order) => [...order, this.encode(...order)]) });
    return message;
  }

  deliver(message) {
    this.stream.receive({ chunks: [], stale: [], ...message }, 0, this.nowS);
    return this.stream.decoded;
  }
}

test("rectangles hold the map's values, and defaults where nothing is held", async () => {
  const rig = new Rig();
  await rig.frame([10, 10]);
  const { terrain } = rig;
  const expected = (valueOf, absent) =>
    Array.from({ length: 40 * 3 }, (_, at) =>
      at % 40 < 2 ? absent : valueOf((at % 40) - 2, 5 + Math.floor(at / 40)),
    );
  assert.deepEqual([...terrain.blocked(-2, 5, 40, 3)], expected(isWall, 1));
  assert.deepEqual([...terrain.costs(-2, 5, 40, 3)], expected(costOf, 1));
  assert.deepEqual([...terrain.tiles(-2, 5, 40, 3).get("ground")], expected(tileOf, 0));
  assert.deepEqual(
    [terrain.detail(0, 0), terrain.detail(70, 5), terrain.detail(500, 0)],
    [1, 4, null],
  );
  assert.deepEqual([...terrain.costs(70, 5, 1, 1)], [1]);
  assert.deepEqual([...terrain.costs(70, 5, 1, 1, { coarse: true })], [costOf(68, 4)]);
  assert.throws(() => terrain.blocked(0.5, 0, 1, 1), /whole tiles/);
});

test("a runner never lacks its view, and the server knows what its small pool holds", async () => {
  const rig = new Rig(24);
  await rig.frame([100, 200]);
  for (let x = 100; x < 1500; x += 2) {
    assert.ok(rig.stream.holdsView([x, 200]), `at ${x} m`);
    await rig.frame([x, 200]);
    assert.ok(rig.stream.pool.held.size <= 24);
  }
  await rig.frame([1500, 200]);
  await rig.frame([1500, 200]);
  assert.ok(rig.terrain.stats.evictions > 50);
  assert.deepEqual(
    rig.subscribed,
    new Map([...rig.stream.pool.held].map(([number, { level }]) => [number, level])),
  );
  assert.throws(() => new Rig(8), /too small .* needs 9/);
});

test("an expected path is prefetched in full", async () => {
  const rig = new Rig();
  await rig.frame([300, 200]);
  assert.equal(rig.terrain.detail(150, 170), 4);
  rig.terrain.expect([
    [0, 200],
    [300, 200],
    [300, 500],
  ]);
  await rig.frame([300, 200]);
  assert.equal(rig.terrain.detail(150, 170), 1);
});

test("a damaged or stale chunk is requested again, and one not asked for is ignored", async () => {
  const rig = new Rig();
  rig.encode = (number, level) =>
    encodeChunk(number, level).map((byte, at) => byte ^ (!number && at === 20));
  await rig.frame([10, 10]);
  assert.deepEqual([rig.terrain.detail(0, 0), rig.terrain.stats.damaged], [null, 1]);
  rig.encode = encodeChunk;
  assert.deepEqual((await rig.frame([10, 10])).orders, [[0, -1]]);
  for (let frame = 0; frame < 2; frame++) await rig.frame([10, 10]);
  assert.equal(rig.terrain.detail(0, 0), 1);
  const { revision } = rig.terrain;
  await rig.deliver({ chunks: [[50, 0, encodeChunk(50, 0)]], stale: [0] });
  assert.deepEqual([rig.terrain.detail(0, 0), rig.terrain.detail(1600, 0)], [null, null]);
  assert.ok(rig.terrain.revision > revision);
  assert.deepEqual((await rig.frame([10, 10])).orders, [[0, 0]]);
});

test("a chunk that inflates to the wrong size, or not at all, is damaged", async () => {
  for (const size of [0, 5247, 5249, 5e6]) {
    await assert.rejects(
      decodeChunk(LAYOUT, 0, 0, sealed(0, 0, new Uint8Array(size))),
      /bad chunk/,
    );
  }
  const garbage = Uint8Array.of(255, 255, 255);
  const head = new ByteWriter().fixed(0, 9);
  head.fixed(zlib.crc32(garbage, zlib.crc32(head.finish())), 4).bytes(garbage);
  await assert.rejects(decodeChunk(LAYOUT, 0, 0, head.finish()));
});
