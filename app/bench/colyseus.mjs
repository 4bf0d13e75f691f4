// One end of a Colyseus room's state, for colyseus.py: node colyseus.mjs FOLDER END SIDE [DEAD_BAND]
//
// It answers each message on standard input with one on standard output. A message is its length
// in four bytes, then its bytes. A table is float64 rows of id, x, y, kind and health.
//
//   encode   a table of the world's rows  ->  µs tracking and µs encoding as float64, then a patch
//   decode   a patch                      ->  a table of all that the client now holds

import { readSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";

const COLUMNS = 5;
const NO_ENTITY = -1;
const [folder, end, side, deadBand] = process.argv.slice(2);
const require = createRequire(resolve(folder, "package.json"));
const { Decoder, Encoder, schema, t } = require("@colyseus/schema");

// Each field has the smallest type that holds it.
const coordinate = () => t.quantized({ min: 0, max: Number(side), bits: 16 });
const Monster = schema(
  { x: coordinate(), y: coordinate(), kind: t.uint8(), health: t.uint16() },
  "Monster",
);
const State = schema({ monsters: t.map(Monster) }, "State");

function cpuMicroseconds() {
  const { user, system } = process.cpuUsage();
  return user + system;
}

function newEncodingEnd(deadBand) {
  const state = new State();
  const monsters = []; // by row, so that no look-up is counted
  let encoder, written;

  function track(table) {
    for (let row = 0, at = 0; at < table.length; row++, at += COLUMNS) {
      const id = table[at], x = table[at + 1], y = table[at + 2], health = table[at + 4];
      if (id !== written[at]) {
        if (written[at] !== NO_ENTITY) state.monsters.delete(String(written[at]));
        if (id !== NO_ENTITY) {
          monsters[row] = new Monster({ x, y, kind: table[at + 3], health });
          state.monsters.set(String(id), monsters[row]);
        }
        written.set(table.subarray(at, at + COLUMNS), at);
      } else if (id !== NO_ENTITY) {
        const dx = x - written[at + 1], dy = y - written[at + 2];
        if (dx * dx + dy * dy > deadBand * deadBand) {
          monsters[row].x = written[at + 1] = x;
          monsters[row].y = written[at + 2] = y;
        }
        if (health !== written[at + 4]) monsters[row].health = written[at + 4] = health;
      }
    }
  }

  return (message) => {
    const table = new Float64Array(message.buffer, 0, message.length / 8);
    if (!encoder) {
      Encoder.BUFFER_SIZE = message.length * 2; // so that it never has to grow
      encoder = new Encoder(state);
    }
    if (written?.length !== table.length) {
      const longer = new Float64Array(table.length).fill(NO_ENTITY);
      longer.set(written ?? []);
      written = longer;
    }
    const started = cpuMicroseconds();
    track(table);
    const tracked = cpuMicroseconds();
    const patch = encoder.encode();
    encoder.discardChanges();
    return [Float64Array.of(tracked - started, cpuMicroseconds() - tracked), patch];
  };
}

function newDecodingEnd() {
  const decoder = new Decoder(new State());
  return (patch) => {
    decoder.decode(patch);
    const table = new Float64Array(decoder.state.monsters.size * COLUMNS);
    let at = 0;
    decoder.state.monsters.forEach(({ x, y, kind, health }, id) => {
      table.set([Number(id), x, y, kind, health], at);
      at += COLUMNS;
    });
    return [table];
  };
}

let inbox = new Uint8Array(0); // reused, so that reading leaves no garbage to collect

function read(size) {
  if (inbox.length < size) inbox = new Uint8Array(size);
  for (let at = 0; at < size; ) {
    const count = readSync(0, inbox, at, size - at);
    if (count === 0) process.exit(0);
    at += count;
  }
  return inbox.subarray(0, size);
}

function write(parts) {
  const size = Uint32Array.of(parts.reduce((sum, part) => sum + part.byteLength, 0));
  for (const part of [size, ...parts]) {
    for (let at = 0; at < part.byteLength; ) at += writeSync(1, part, at, part.byteLength - at);
  }
}

const answer = end === "encode" ? newEncodingEnd(Number(deadBand)) : newDecodingEnd();
for (;;) {
  const [size] = new Uint32Array(read(4).buffer, 0, 1);
  write(answer(read(size)));
}
