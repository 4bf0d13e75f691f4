// Each tricky algorithm, against a slow and obvious one.

import assert from "node:assert/strict";
import { test } from "node:test";
import zlib from "node:zlib";

import {
  BitReader,
  ByteReader,
  ByteWriter,
  crc32,
} from "../../../../clients/web/dist/common/bytes.js";
import { roundToEven } from "../../../../clients/web/dist/common/numbers.js";
import { GridHash } from "../../../../clients/web/dist/index.js";
import { slide } from "../../../../clients/web/dist/prediction/sliding.js";
import { FecDecoder } from "../../../../clients/web/dist/replication/fec.js";
import { Geometry } from "../../../../clients/web/dist/replication/grid.js";
import { hashRecord } from "../../../../clients/web/dist/replication/hash.js";
import { headingOf } from "../../../../clients/web/dist/replication/traits.js";
import { ReplayWindow } from "../../../../clients/web/dist/transport/packets.js";
import { Random } from "./random.mjs";

const ascending = (numbers) => [...numbers].sort((a, b) => a - b);

test("a record's hash is that of 64-bit arithmetic", () => {
  const random = new Random(1);
  const int32 = () => random.pick([0, -1, 2 ** 31 - 1, -(2 ** 31), random.below(2 ** 32) | 0]);
  const large = () =>
    random.pick([0, 2 ** 53 - 1, random.below(2 ** 21) * 2 ** 32 + (int32() >>> 0)]);
  const pair = (a, b) => BigInt.asUintN(64, BigInt(a) << 32n) | BigInt.asUintN(32, BigInt(b));
  for (let round = 0; round < 3000; round++) {
    const [words, defaults] = [0, 1].map(() => Int32Array.from({ length: 5 }, int32));
    const [id, version, x, y, vx, vy] = [large(), large(), int32(), int32(), int32(), int32()];
    const changed = [...words].flatMap((word, at) => (word === defaults[at] ? [] : pair(at, word)));
    let hash = 0n;
    for (const word of [BigInt(id), BigInt(version), pair(x, y), pair(vx, vy), ...changed]) {
      hash = BigInt.asUintN(64, (hash ^ word) * 0x9e3779b97f4a7c15n);
      hash ^= hash >> 32n;
    }
    const record = { id, version, x, y, vx, vy, words };
    assert.equal(hashRecord(record, defaults), Number(BigInt.asIntN(32, hash)));
  }
});

test("bits are read as from one long number, and never past the end", () => {
  const random = new Random(2);
  for (let round = 0; round < 200; round++) {
    const data = random.bytes(40);
    const reader = new BitReader(data);
    let rest = data.reduceRight((high, byte) => (high << 8n) | BigInt(byte), 0n);
    for (let count; reader.at + (count = random.below(54)) <= 320; rest >>= BigInt(count)) {
      assert.equal(reader.bits(count), Number(BigInt.asUintN(count, rest)));
    }
    assert.throws(() => reader.bits(321 - reader.at), /ends too soon/);
  }
});

test("varints are exact up to 2^53, and refused beyond", () => {
  for (let bits = 0; bits <= 53; bits++) {
    const data = new ByteWriter().varint(2 ** bits - 1).finish();
    assert.equal(data.length, Math.max(Math.ceil(bits / 7), 1));
    assert.equal(new ByteReader(data).varint(), 2 ** bits - 1);
  }
  const tooLarge = new ByteReader(new ByteWriter().varint(2 ** 53).finish());
  assert.throws(() => tooLarge.varint(), /too large/);
});

test("the CRC is zlib's, and halves round to even", () => {
  const data = new Random(3).bytes(500);
  assert.equal(crc32(data.subarray(0, 9), data.subarray(9)), zlib.crc32(data));
  const rounded = [0.5, 1.5, 2.5, -1.5, -2.5, 2.51, -2.51].map(roundToEven);
  assert.deepEqual(rounded, [0, 2, 2, -2, -2, 3, -3]);
});

test("a heading is within a step of the arctangent", () => {
  const random = new Random(4);
  for (let round = 0; round < 2000; round++) {
    const [vx, vy] = [random.between(-300, 300), random.between(-300, 300)];
    const error = (headingOf(vx, vy) - (Math.atan2(vy, vx) * 128) / Math.PI + 384) % 256;
    assert.ok(Math.abs(error - 128) < 1, `${vx}, ${vy}`);
  }
});

test("every cell's key gives its square back, in the largest world too", () => {
  const random = new Random(5);
  const size = [1024 * 8192, 1024 * 8192];
  const geometry = new Geometry({ origin: [-4096, 0], size, sync_cell: 8192, fields: [] });
  for (let round = 0; round < 2000; round++) {
    const [audience, level] = [random.below(257), random.below(5)];
    const [column, row] = [random.below(1024 << level), random.below(1024 << level)];
    const square = geometry.squareOf(geometry.keyOf(audience, level, column, row));
    assert.deepEqual(square, { audience, layer: Math.min(audience, 1), level, column, row });
  }
});

test("the grid hash finds what a scan finds", () => {
  const random = new Random(6);
  const grid = new GridHash(3);
  for (const count of [0, 1, 700, 30, 3000]) {
    const spread = random.pick([20, 3000]);
    const [xs, ys] = [0, 1].map(() =>
      Float64Array.from({ length: count }, () => random.between(-spread, spread) / 2),
    );
    const rows = [...xs.keys()];
    grid.rebuild(xs, ys);
    for (let round = 0; round < 60; round++) {
      const [x, y] = [random.between(-20, 20), random.between(-20, 20)];
      const radius = random.pick([0, 2.5, 5, 90, 1e12, Infinity]);
      const squared = (row) => (xs[row] - x) ** 2 + (ys[row] - y) ** 2;
      const near = rows.filter((row) => squared(row) <= radius ** 2);
      assert.deepEqual(ascending(grid.queryRadius(x, y, radius)), near);
      const boxed = rows.filter((row) => xs[row] >= x && xs[row] <= x + radius && ys[row] <= y);
      assert.deepEqual(ascending(grid.queryBox(x, -Infinity, x + radius, y)), boxed);
      const nearest = grid.nearest(x, y, radius, (row) => row % 2 === 1);
      const least = Math.min(...near.filter((row) => row % 2).map(squared));
      assert.equal(nearest < 0 ? Infinity : squared(nearest), least);
    }
    assert.deepEqual([...grid.queryRadius(NaN, 0, 5), ...grid.queryRadius(0, 0, -1)], []);
  }
});

test("a move slides along walls as fine sampling says", () => {
  const random = new Random(7);
  const outcomes = new Set();
  for (let round = 0; round < 1500; round++) {
    const blocked = random.bytes(49).map((byte, tile) => tile !== 24 && byte < 60);
    const walls = { tileUnits: 8, isBlocked: (column, row) => Boolean(blocked[7 * row + column]) };
    const [x, y, dx, dy] = [25, 25, -20, -20].map((low) => random.between(low, low < 0 ? 20 : 31));
    // A line that meets a corner, or ends on an edge, has rules that sampling cannot see.
    const edges = [8, 16, 24, 32, 40, 48];
    const meetsCorner = edges.some((a) => edges.some((b) => (a - x) * dy === (b - y) * dx));
    if (meetsCorner || (x + dx) % 8 === 0 || (y + dy) % 8 === 0) continue;
    const isOpen = (across, down) => {
      const shares = Array.from({ length: 1001 }, (_, step) => step / 1000);
      return !shares.some((share) =>
        walls.isBlocked((x + across * share) >> 3, (y + down * share) >> 3),
      );
    };
    const moves = [
      [dx, 0],
      [0, dy],
      [0, 0],
    ].sort((a, b) => Math.hypot(...b) - Math.hypot(...a));
    const expected = [[dx, dy], ...moves].find((move) => isOpen(...move));
    assert.deepEqual(slide(walls, x, y, [dx, dy]), expected);
    outcomes.add(expected.map(Boolean).join());
  }
  assert.equal(outcomes.size, 4);
});

test("a move through a corner needs both tiles beside it open", () => {
  for (const wall of ["1,0", "0,1"]) {
    const walls = { tileUnits: 8, isBlocked: (...tile) => tile.join() === wall };
    assert.deepEqual(slide(walls, 4, 4, [8, 8]), wall === "1,0" ? [0, 8] : [8, 0]);
  }
});

test("the replay window takes each recent number once, up to 2^64", () => {
  const random = new Random(8);
  const first = 2n ** 64n - 30_000n;
  const [window, seen] = [new ReplayWindow(first), new Set()];
  for (let round = 0, newest = -1; round < 6000; round++) {
    const number = 4 * round - random.pick([0, random.below(9), random.below(5000)]);
    const isNew = number >= 0 && number > newest - 4096 && !seen.has(number);
    assert.equal(window.accept(first + BigInt(number)), isNew);
    if (isNew) newest = Math.max(newest, number);
    seen.add(number);
  }
});

function multiply(a, b) {
  let product = 0;
  for (; b; b >>= 1, a = (a << 1) ^ (a & 128 ? 0x11d : 0)) if (b & 1) product ^= a;
  return product;
}

function fecPacket(row, first, packets) {
  const sum = new Uint8Array(2 + Math.max(...packets.map(({ length }) => length)));
  for (const [bit, packet] of packets.entries()) {
    const divisor = (128 + (row % 128)) ^ ((first + bit) % 128);
    const factor = [...Array(256).keys()].find((each) => multiply(each, divisor) === 1);
    const term = [packet.length & 255, packet.length >> 8, ...packet];
    for (const [at, byte] of term.entries()) sum[at] ^= multiply(factor, byte);
  }
  const head = new ByteWriter()
    .u8(5)
    .u8(row)
    .varint(first)
    .varint(2 ** packets.length - 1);
  return head.bytes(sum).finish();
}

test("any n packets of a group of n and its FEC packets give the rest, in any order", () => {
  const random = new Random(9);
  const decoder = new FecDecoder();
  for (let first = 2 ** 40, round = 0; round < 40; round++) {
    const packets = Array.from({ length: random.between(1, 24) }, () =>
      random.bytes(random.between(1, 300)),
    );
    const held = new Set();
    const hold = (list) => list.forEach((packet) => held.add(packet.join()));
    const arrivals = [
      ...packets.map((packet, at) => () => [packet, ...decoder.addStatePacket(first + at, packet)]),
      ...[0, 1, 2, 3, 200].map((row) => () => decoder.addFecPacket(fecPacket(row, first, packets))),
    ];
    for (const arrive of random.shuffled(arrivals).slice(0, packets.length)) hold(arrive());
    assert.deepEqual(held, new Set(packets.map((packet) => packet.join())));
    first += packets.length;
  }
});
