/**
 * A map's layout, and its chunks as they are sent:
 *
 *     chunk u32 | level u8 | version u32 | CRC-32 u32 | raw deflate of walls, costs and layers
 */

import { ByteQueue, ByteReader, crc32 } from "../common/bytes.js";
import { asInteger, asMap, asTexts, check } from "../common/checks.js";
import { UNITS_PER_M } from "../common/numbers.js";

export const CHUNK_TILES = 32;
export const [FULL, COARSE] = [0, 1];
/** By level, the side of the square of tiles that one value stands for. */
export const SCALES = [1, 4] as const;

const MAX_SIDE_TILES = 8192;
const MAX_LAYERS = 128;
const HEAD_BYTES = 9;

export interface MapLayout {
  /** In tiles. */
  readonly width: number;
  readonly height: number;
  /** In chunks. */
  readonly columns: number;
  readonly rows: number;
  readonly tileUnits: number;
  readonly chunkM: number;
  readonly hasCosts: boolean;
  readonly layers: readonly string[];
}

/** Its values are row by row, 32 or 8 to a side. */
export interface Chunk {
  readonly level: number;
  readonly blocked: Uint8Array;
  readonly costs: Uint8Array;
  readonly layers: readonly Uint32Array[];
}

export function readMapLayout(message: unknown): MapLayout {
  const map = asMap(message, "map");
  const width = asInteger(map.width, "map width", 1, MAX_SIDE_TILES);
  const height = asInteger(map.height, "map height", 1, MAX_SIDE_TILES);
  const tileUnits = asInteger(map.tile, "tile size", 256, 65_536);
  return {
    width,
    height,
    columns: Math.ceil(width / CHUNK_TILES),
    rows: Math.ceil(height / CHUNK_TILES),
    tileUnits,
    chunkM: (tileUnits * CHUNK_TILES) / UNITS_PER_M,
    hasCosts: map.has_costs === true,
    layers: asTexts(map.layers, "list of layers", MAX_LAYERS),
  };
}

/** Rejects if the chunk is damaged. */
export async function decodeChunk(
  layout: MapLayout,
  number: number,
  level: number,
  data: Uint8Array,
): Promise<Chunk> {
  const head = new ByteReader(data);
  check(head.fixed(4) === number && head.u8() === level, "chunk");
  head.at = HEAD_BYTES;
  const [crc, deflated] = [head.fixed(4), head.rest()];
  check(crc === crc32(data.subarray(0, HEAD_BYTES), deflated), "chunk");

  const tiles = (CHUNK_TILES / SCALES[level]) ** 2;
  const size = tiles / 8 + tiles * (Number(layout.hasCosts) + 4 * layout.layers.length);
  const content = await inflate(deflated, size);
  const bits = content.take(tiles / 8);
  return {
    level,
    blocked: new Uint8Array(tiles).map((_, tile) => (bits[tile >> 3] >> (7 - (tile & 7))) & 1),
    costs: layout.hasCosts ? content.take(tiles) : new Uint8Array(tiles).fill(1),
    layers: layout.layers.map(() => new Uint32Array(content.take(4 * tiles).buffer)),
  };
}

/** Stops reading as soon as there are too many bytes. */
async function inflate(deflated: Uint8Array, size: number): Promise<ByteQueue> {
  const source = new ReadableStream<BufferSource>({
    start(controller) {
      controller.enqueue(deflated.slice());
      controller.close();
    },
  });
  const reader = source.pipeThrough(new DecompressionStream("deflate-raw")).getReader();
  const content = new ByteQueue();
  for (let piece; content.size <= size && (piece = (await reader.read()).value);) {
    content.push(piece);
  }
  await reader.cancel();
  check(content.size === size, "chunk");
  return content;
}
