import { checkFinite, UNITS_PER_M, type Point } from "../common/numbers.js";
import type { Walls } from "../prediction/sliding.js";
import { CHUNK_TILES, FULL, SCALES, type Chunk } from "./chunks.js";
import type { ChunkStats } from "./pool.js";
import type { TerrainStream } from "./stream.js";

type Rectangle = [
  x: number,
  y: number,
  width: number,
  height: number,
  options?: { coarse?: boolean },
];

/**
 * The part of the map that the client holds.
 *
 * Rectangles are in tiles, may run off the map, and come back as copies, row by row. With `coarse`,
 * distant chunks are read too, at one value for each 4 x 4 tiles.
 */
export interface Terrain {
  /** The whole map's width and height, in tiles. */
  readonly size: Point;
  /** The side of a tile, in metres. */
  readonly tileSize: number;
  readonly layers: readonly string[];
  /** It rises whenever a chunk arrives, changes or goes. */
  readonly revision: number;
  readonly stats: ChunkStats & { poolUse: number };
  /** 1 for a wall, and for a tile that has not arrived. */
  blocked(...rectangle: Rectangle): Uint8Array;
  /** From 1 to 255. They are 1 on a map without costs, and where nothing has arrived. */
  costs(...rectangle: Rectangle): Uint8Array;
  /** Tile ids, by layer. They are 0 where nothing has arrived. */
  tiles(...rectangle: Rectangle): Map<string, Uint32Array>;
  /** 1 if a tile is held in full, 4 if only coarsely, and null if it is absent. */
  detail(x: number, y: number): 1 | 4 | null;
  /** Prefetches along `path`, in metres, and loads towards `facing` first, until the next call. */
  expect(path?: readonly Point[] | null, facing?: Point | null): void;
}

export class StreamedTerrain implements Terrain, Walls {
  readonly size: Point;
  readonly tileUnits: number;
  readonly tileSize: number;
  readonly layers: readonly string[];

  constructor(readonly stream: TerrainStream) {
    const { width, height, tileUnits, layers } = stream.layout;
    this.size = [width, height];
    this.tileUnits = tileUnits;
    this.tileSize = tileUnits / UNITS_PER_M;
    this.layers = layers;
  }

  get revision(): number {
    return this.stream.pool.revision;
  }

  get stats(): Terrain["stats"] {
    const { stats, held, capacity } = this.stream.pool;
    return { ...stats, poolUse: held.size / capacity };
  }

  blocked(...rectangle: Rectangle): Uint8Array {
    return this.read(
      new Uint8Array(areaOf(rectangle)).fill(1),
      (chunk) => chunk.blocked,
      rectangle,
    );
  }

  costs(...rectangle: Rectangle): Uint8Array {
    return this.read(new Uint8Array(areaOf(rectangle)).fill(1), (chunk) => chunk.costs, rectangle);
  }

  tiles(...rectangle: Rectangle): Map<string, Uint32Array> {
    const readLayer = (layer: number) => {
      return this.read(
        new Uint32Array(areaOf(rectangle)),
        (chunk) => chunk.layers[layer],
        rectangle,
      );
    };
    return new Map(this.layers.map((name, layer) => [name, readLayer(layer)]));
  }

  detail(x: number, y: number): 1 | 4 | null {
    const chunk = this.chunkAt(x, y);
    return chunk ? SCALES[chunk.level] : null;
  }

  expect(path: readonly Point[] | null = null, facing: Point | null = null): void {
    for (const [x, y] of path ?? []) checkFinite("a path's point", x, y);
    if (facing) checkFinite("facing", facing[0], facing[1]);
    this.stream.expect(path?.length ? path.map(([x, y]) => [x, y]) : null, facing);
  }

  isBlocked(x: number, y: number): boolean {
    const chunk = this.chunkAt(x, y);
    return chunk?.level !== FULL || chunk.blocked[indexIn(chunk, x, y)] === 1;
  }

  private chunkAt(x: number, y: number): Chunk | undefined {
    const { layout, pool } = this.stream;
    if (!(x >= 0 && y >= 0 && x < layout.width && y < layout.height)) return undefined;
    return pool.held.get(
      Math.floor(y / CHUNK_TILES) * layout.columns + Math.floor(x / CHUNK_TILES),
    );
  }

  private read<Out extends Uint8Array | Uint32Array>(
    out: Out,
    valuesOf: (chunk: Chunk) => ArrayLike<number>,
    [left, top, width, height, options]: Rectangle,
  ): Out {
    for (let y = top, at = 0; y < top + height; y++) {
      for (let x = left; x < left + width; x++, at++) {
        const chunk = this.chunkAt(x, y);
        if (chunk && (options?.coarse || chunk.level === FULL)) {
          out[at] = valuesOf(chunk)[indexIn(chunk, x, y)];
        }
      }
    }
    return out;
  }
}

function indexIn({ level }: Chunk, x: number, y: number): number {
  const scale = SCALES[level];
  const row = Math.floor((y % CHUNK_TILES) / scale);
  return row * (CHUNK_TILES / scale) + Math.floor((x % CHUNK_TILES) / scale);
}

function areaOf([x, y, width, height]: Rectangle): number {
  const numbers = [x, y, width, height];
  if (!numbers.every(Number.isSafeInteger) || width < 0 || height < 0) {
    throw new RangeError(
      `a rectangle is x, y, width and height in whole tiles: ${numbers.join(", ")}`,
    );
  }
  return width * height;
}
