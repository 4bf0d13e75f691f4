/** Decodes the entries of one block, which are a stream of bits. Lengths are in units. */

import { BitReader, type ByteReader } from "../common/bytes.js";
import { check } from "../common/checks.js";
import { unzigzag } from "../common/numbers.js";
import { POSITION_BITS, PRIVATE_LAYER, type Geometry, type Square } from "./grid.js";

export interface EntityRecord {
  readonly type: "record";
  readonly id: number;
  readonly version: number;
  readonly x: number;
  readonly y: number;
  readonly vx: number;
  readonly vy: number;
  /** Records share it, so it must not be changed. */
  readonly words: Int32Array;
}

export interface Migration {
  readonly type: "migration";
  readonly id: number;
  readonly destination: number;
}

export interface Removal {
  readonly type: "removal";
  readonly id: number;
  readonly reason: "died" | "despawned" | "left_view";
}

export interface Hit {
  readonly type: "hit";
  readonly id: number;
  readonly attacker: number;
  readonly damage: number;
  readonly attack: number;
}

export interface GameEvent {
  readonly type: "event";
  readonly name: string;
  readonly x: number;
  readonly y: number;
  readonly value: number;
}

export type Entry = EntityRecord | Migration | Removal | Hit | GameEvent | { type: "unknown" };

export const ID_LOW_RANGE = 1 << 24;

const [SHORT_RECORD, MIGRATION, END, FULL_RECORD, HIT, REMOVAL, EVENT] = [0, 1, 2, 3, 4, 5, 6];
const REMOVAL_REASONS = ["died", "despawned", null, "left_view"] as const;
const FIRST_ID_ORDER = 16;
const COARSE_BITS = 2;
const MAX_SPEED = 32_767;
const [DEFAULT_WORDS, NEW_WORDS, FIRST_WORD_SET] = [0, 1, 2];
const MAX_WORD_SETS = 14;
const WORD_WIDTHS = [4, 8, 20, 32];
const utf8 = new TextDecoder();

export class EntryReader {
  private readonly bits: BitReader;
  private readonly gapOrder: number;
  private readonly lowestGeneration: number;
  private readonly wordSets: Int32Array[] = [];
  private idOrder = FIRST_ID_ORDER;
  private idLow = 0;
  private lastHit: Hit | null = null;
  /** The position that was read last. */
  private x = 0;
  private y = 0;

  constructor(
    private readonly bytes: ByteReader,
    private readonly geometry: Geometry,
    private readonly square: Square,
    private readonly version: number,
    private readonly hasAges: boolean,
  ) {
    this.bits = new BitReader(bytes.data, 8 * bytes.at);
    this.gapOrder = this.bits.bits(4);
    this.lowestGeneration = this.bits.golomb(0);
  }

  /** Leaves the byte reader after the entries. */
  readAll(): Entry[] {
    const entries = [];
    for (let type; (type = this.bits.unary()) !== END;) entries.push(this.readEntry(type));
    this.bytes.at = (this.bits.at + 7) >> 3;
    return entries;
  }

  private readEntry(type: number): Entry {
    switch (type) {
      case SHORT_RECORD:
      case FULL_RECORD:
        return this.readRecord(type === SHORT_RECORD);
      case MIGRATION:
        return { type: "migration", id: this.readId(), destination: this.readDestination() };
      case HIT:
        return (this.lastHit = this.readHit());
      case REMOVAL:
        return this.readRemoval();
      case EVENT:
        return this.readEvent();
      default:
        this.bits.skip(this.bits.golomb(5));
        return { type: "unknown" };
    }
  }

  private readId(): number {
    this.idLow += this.bits.golomb(this.idOrder);
    this.idOrder = this.gapOrder;
    const id = this.idLow + (this.lowestGeneration + this.bits.golomb(0)) * ID_LOW_RANGE;
    check(this.idLow < ID_LOW_RANGE && id <= Number.MAX_SAFE_INTEGER, "id");
    return id;
  }

  private readPosition(droppedBits: number): void {
    const { bits, geometry, square } = this;
    let { column, row } = square;
    if (square.layer === PRIVATE_LAYER) {
      column = bits.golomb(6);
      row = bits.golomb(6);
      check(column < geometry.columns && row < geometry.rows, "position");
    }
    const size = geometry.cellSize >> square.level;
    const step = geometry.cellSize >> POSITION_BITS;
    const width = POSITION_BITS - square.level - droppedBits;
    const middle = ((1 << droppedBits) >> 1) * step + (step >> 1);
    this.x = geometry.left + column * size + (bits.bits(width) << droppedBits) * step + middle;
    this.y = geometry.top + row * size + (bits.bits(width) << droppedBits) * step + middle;
  }

  private readRecord(isShort: boolean): EntityRecord {
    const { bits } = this;
    const id = this.readId();
    this.readPosition(isShort ? COARSE_BITS : 0);
    let vx = 0;
    let vy = 0;
    if (isShort || bits.bits(1)) {
      vx = unzigzag(isShort ? bits.bits(7) : bits.golomb(7));
      vy = unzigzag(isShort ? bits.bits(7) : bits.golomb(7));
    }
    const version = this.version - (this.hasAges ? bits.golomb(3) : 0);
    check(version >= 0 && Math.max(Math.abs(vx), Math.abs(vy)) <= MAX_SPEED, "record");
    const words = this.readWords();
    // `| 0` keeps them small integers to the engine, which would otherwise box each as a double.
    return {
      type: "record",
      id,
      version,
      x: this.x | 0,
      y: this.y | 0,
      vx: vx | 0,
      vy: vy | 0,
      words,
    };
  }

  private readWords(): Int32Array {
    const { bits, wordSets } = this;
    const choice = bits.bits(32 - Math.clz32(wordSets.length + 1));
    if (choice === DEFAULT_WORDS) return this.geometry.defaultWords;
    if (choice !== NEW_WORDS) {
      check(choice - FIRST_WORD_SET < wordSets.length, "word set");
      return wordSets[choice - FIRST_WORD_SET];
    }
    const words = this.geometry.defaultWords.slice();
    const mask = new BitReader(this.bytes.data, bits.at);
    bits.skip(words.length);
    for (let index = 0; index < words.length; index++) {
      if (mask.bits(1)) words[index] += unzigzag(bits.bits(WORD_WIDTHS[bits.bits(2)]));
    }
    if (wordSets.length < MAX_WORD_SETS) wordSets.push(words);
    return words;
  }

  private readDestination(): number {
    const { bits, square } = this;
    check(square.layer !== PRIVATE_LAYER, "migration");
    const levels = bits.signedGolomb(0);
    const column = Math.floor(square.column * 2 ** levels) + bits.signedGolomb(0);
    const row = Math.floor(square.row * 2 ** levels) + bits.signedGolomb(0);
    return this.geometry.keyOf(square.audience, square.level + levels, column, row);
  }

  private readHit(): Hit {
    const { bits, lastHit } = this;
    const id = this.readId();
    if (bits.bits(1)) {
      check(lastHit !== null, "hit");
      return { ...lastHit, id };
    }
    const attacker = bits.golomb(FIRST_ID_ORDER) - 1 + bits.golomb(0) * ID_LOW_RANGE;
    return { type: "hit", id, attacker, damage: bits.golomb(5), attack: bits.golomb(0) - 1 };
  }

  private readRemoval(): Removal {
    const id = this.readId();
    const reason = REMOVAL_REASONS[this.bits.bits(2)];
    check(reason !== null, "removal");
    return { type: "removal", id, reason };
  }

  private readEvent(): GameEvent {
    const { bits } = this;
    this.readPosition(0);
    const value = bits.signedGolomb(0);
    const name = utf8.decode(new Uint8Array(bits.bits(5) + 1).map(() => bits.bits(8)));
    return { type: "event", name, x: this.x, y: this.y, value };
  }
}
