/** The world's extent, its fields and the keys of its cells. */

import { ByteWriter, crc32 } from "../common/bytes.js";
import { asInt32, asList, asMap, asPoint, asText, check } from "../common/checks.js";
import { UNITS_PER_M, type Point } from "../common/numbers.js";

export type FieldType = "int" | "float" | "id";

export interface Field {
  readonly name: string;
  readonly type: FieldType;
  readonly default: number;
}

/** The size of the world in metres, and the fields that its entities have. */
export interface Grid {
  readonly origin: Point;
  readonly width: number;
  readonly height: number;
  readonly syncCell: number;
  readonly fields: readonly Field[];
  readonly checksum: number;
}

/** An entity may have a record in each layer. The last that has one is shown. */
export const [PUBLIC_LAYER, TEAM_LAYER, PRIVATE_LAYER] = [0, 1, 2];
export const MAX_LEVEL = 4;
export const POSITION_BITS = 11;

const CELLS_PER_ROOT = 341;
const PRIVATE_AUDIENCE = 257;
const NOTICE_KEYS = 16;
const PRIVATE_CELLS = 65_536;
const MAX_ROOT_CELLS = 1 << 20;
const MAX_COORDINATE = 250_000 * UNITS_PER_M;
const MAX_FIELDS = 32;
const SYNC_CELLS = [8, 16, 32, 64, 128].map((metres) => metres * UNITS_PER_M);

/** Where a cell lies, among the cells of its level. A private cell covers the whole world. */
export interface Square {
  readonly audience: number;
  readonly layer: number;
  readonly level: number;
  readonly column: number;
  readonly row: number;
}

/** A grid as the wire has it, with lengths in units. */
export class Geometry {
  readonly grid: Grid;
  readonly left: number;
  readonly top: number;
  readonly width: number;
  readonly height: number;
  readonly cellSize: number;
  readonly columns: number;
  readonly rows: number;
  /** One word for each field, a second for each id field, and the traits word. */
  readonly defaultWords: Int32Array;
  private readonly roots: number;
  private readonly keysPerAudience: number;

  /** Takes the welcome's `grid`. */
  constructor(message: unknown) {
    const { origin, size, sync_cell: cellSize, fields: listed } = asMap(message, "grid");
    [this.left, this.top] = asPoint(origin, "grid origin");
    [this.width, this.height] = asPoint(size, "grid size");
    this.cellSize = asInt32(cellSize, "sync cell");
    check(SYNC_CELLS.includes(this.cellSize), "sync cell");
    this.columns = Math.ceil(this.width / this.cellSize);
    this.rows = Math.ceil(this.height / this.cellSize);
    this.roots = this.columns * this.rows;
    this.keysPerAudience = this.roots * CELLS_PER_ROOT;
    const edges = [this.left, this.top, this.left + this.width, this.top + this.height];
    check(Math.max(...edges.map(Math.abs)) <= MAX_COORDINATE + 1, "grid size");
    check(this.width > 0 && this.height > 0 && this.roots <= MAX_ROOT_CELLS, "grid size");

    const fields = asList(listed, "list of fields", MAX_FIELDS).map(readField);
    const secondWords = fields.filter(({ type }) => type === "id").map(() => 0);
    this.defaultWords = Int32Array.of(...fields.map(({ word }) => word), ...secondWords, 0);
    const floats = new Float32Array(this.defaultWords.buffer);
    this.grid = {
      origin: [this.left / UNITS_PER_M, this.top / UNITS_PER_M],
      width: this.width / UNITS_PER_M,
      height: this.height / UNITS_PER_M,
      syncCell: this.cellSize / UNITS_PER_M,
      fields: fields.map(({ name, type, word }, index) => {
        return { name, type, default: type === "float" ? floats[index] : word };
      }),
      checksum: this.checksumWith(fields),
    };
  }

  /** Returns the number of the notice that has this key, or null for a cell's key. */
  noticeOf(key: number): number | null {
    const number = key - PRIVATE_AUDIENCE * this.keysPerAudience;
    check(number < NOTICE_KEYS + PRIVATE_CELLS, "cell key");
    return number >= 0 && number < NOTICE_KEYS ? number : null;
  }

  squareOf(key: number): Square {
    const audience = Math.floor(key / this.keysPerAudience);
    if (audience >= PRIVATE_AUDIENCE) {
      return { audience: PRIVATE_AUDIENCE, layer: PRIVATE_LAYER, level: 0, column: 0, row: 0 };
    }
    let [rest, level, column, row] = [key % this.keysPerAudience, 0, 0, 0];
    for (; rest >= this.roots; rest = (rest - this.roots) >> 2, level++) {
      const quarter = (rest - this.roots) & 3;
      column |= (quarter & 1) << level;
      row |= (quarter >> 1) << level;
    }
    column |= (rest % this.columns) << level;
    row |= Math.floor(rest / this.columns) << level;
    return { audience, layer: audience ? TEAM_LAYER : PUBLIC_LAYER, level, column, row };
  }

  keyOf(audience: number, level: number, column: number, row: number): number {
    check(level >= 0 && level <= MAX_LEVEL && column >= 0 && row >= 0, "cell");
    check(column < this.columns << level && row < this.rows << level, "cell");
    let key = (row >> level) * this.columns + (column >> level);
    for (let below = level - 1; below >= 0; below--) {
      key = this.roots + 4 * key + ((column >> below) & 1) + 2 * ((row >> below) & 1);
    }
    return audience * this.keysPerAudience + key;
  }

  /** Returns the distance from a point to the nearest point of a cell, rounded down. */
  distanceTo(key: number, x: number, y: number): number {
    const { level, column, row } = this.squareOf(key);
    const size = this.cellSize >> level;
    const gap = (at: number, start: number) => Math.max(start - at, at - start - size + 1, 0);
    const [dx, dy] = [gap(x, this.left + column * size), gap(y, this.top + row * size)];
    return Math.floor(Math.sqrt(dx * dx + dy * dy));
  }

  private checksumWith(fields: ReturnType<typeof readField>[]): number {
    const [writer, utf8] = [new ByteWriter(), new TextEncoder()];
    const { left, top, width, height, cellSize } = this;
    for (const value of [1, UNITS_PER_M, left, top, width, height, cellSize])
      writer.fixed(value, 4);
    for (const { name, type, word } of fields) {
      writer.bytes(utf8.encode(name)).u8(0).fixed(word, 4);
      if (type !== "int") writer.bytes(utf8.encode(type));
    }
    return crc32(writer.finish());
  }
}

function readField(message: unknown): { name: string; type: FieldType; word: number } {
  const [name, word, type = "int"] = asList(message, "field");
  check(type === "int" || type === "float" || type === "id", "field type");
  return { name: asText(name, "field name"), type, word: asInt32(word, "field default") };
}
