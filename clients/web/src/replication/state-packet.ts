/** Decodes a state packet. All of it is checked before any is applied. */

import { ByteReader } from "../common/bytes.js";
import { check } from "../common/checks.js";
import { readMovementNotice, type Movement } from "../prediction/movement.js";
import { EntryReader, type Entry } from "./entries.js";
import type { Geometry } from "./grid.js";

export const STATE_PACKET = 1;
export const [DELTA, KEYFRAME, CELL_KEEP_ALIVE, DROP] = [0, 1, 2, 3];

const [MORE_PARTS, LAST_PART] = [4, 8];
const MOVEMENT_NOTICE = 0;
const MAX_LENGTH = 1 << 30;
const MAX_PARTS = 1 << 20;

export interface Header {
  readonly number: number;
  /** The server will not retransmit any packet below this. */
  readonly oldestKept: number;
  readonly tick: number;
  readonly version: number;
  readonly rttS: number;
  readonly inputTicks: number;
  readonly speed: number;
  readonly viewX: number;
  readonly viewY: number;
  readonly grantedRadius: number;
}

export interface Block {
  readonly key: number;
  readonly layer: number;
  readonly kind: number;
  readonly gap: number;
  readonly entries: readonly Entry[];
  /** How many parts there are in all, or 0 if more follow. Only the last has a checksum. */
  readonly parts: number;
  readonly checksum: number;
  readonly checksumBits: number;
}

export interface Body {
  readonly blocks: Block[];
  movement: Movement | null;
  unknownNotices: number;
}

export function readHeader(reader: ByteReader, periodTicks: number): Header {
  check(reader.u8() === STATE_PACKET, "state packet");
  const number = reader.varint();
  const oldestKept = number - reader.varint();
  const tick = reader.varint();
  const rttS = reader.varint() / 1000;
  const inputTicks = reader.varint();
  const speed = reader.varint();
  const viewX = reader.signed();
  const viewY = reader.signed();
  const grantedRadius = reader.varint();
  const version = Math.floor(tick / periodTicks) - reader.varint();
  const longest = Math.max(Math.abs(viewX), Math.abs(viewY), grantedRadius, speed);
  check(longest < MAX_LENGTH && oldestKept >= 0 && version >= 0, "state packet");
  return {
    number,
    oldestKept,
    tick,
    version,
    rttS,
    inputTicks,
    speed,
    viewX,
    viewY,
    grantedRadius,
  };
}

export function readBody(reader: ByteReader, geometry: Geometry, version: number): Body {
  const body: Body = { blocks: [], movement: null, unknownNotices: 0 };
  while (!reader.hasOnlyZerosLeft()) {
    const key = reader.varint();
    const notice = geometry.noticeOf(key);
    if (notice === null) {
      body.blocks.push(readBlock(reader, geometry, key, version));
      continue;
    }
    const content = reader.bytes(reader.u8());
    if (notice === MOVEMENT_NOTICE) body.movement = readMovementNotice(new ByteReader(content));
    else body.unknownNotices++;
  }
  return body;
}

function readBlock(reader: ByteReader, geometry: Geometry, key: number, version: number): Block {
  const flags = reader.u8();
  const kind = flags & 3;
  const square = geometry.squareOf(key);
  const entries =
    kind === DELTA || kind === KEYFRAME
      ? new EntryReader(reader, geometry, square, version, kind === KEYFRAME).readAll()
      : [];
  const checksumBits = kind === DELTA ? 16 : 32;
  let parts = 0;
  let checksum = 0;
  if (kind !== DROP && !(flags & MORE_PARTS)) {
    parts = flags & LAST_PART ? reader.varint() : 1;
    check(parts >= 1 && parts <= MAX_PARTS, "number of parts");
    checksum = reader.fixed(checksumBits / 8) | 0;
  }
  return {
    key,
    layer: square.layer,
    kind,
    gap: flags >> 4,
    entries,
    parts,
    checksum,
    checksumBits,
  };
}
