/** The client's end of terrain streaming. Lengths are in metres. */

import { asBytes, asInteger, asList, asMap, asPoint } from "../common/checks.js";
import { ClientError, ProtocolError } from "../common/errors.js";
import { inMetres, type Point } from "../common/numbers.js";
import { COARSE, decodeChunk, FULL, type MapLayout } from "./chunks.js";
import { ChunkPool } from "./pool.js";
import { chunksNear, KEEP_M, MARGIN_M, mostChunksWithin, wantedChunks } from "./priorities.js";

const FRAME_S = 1 / 30;
const PRIORITISE_EVERY_M = MARGIN_M / 4;
const PREFETCH_MARGIN_M = 12;
const MIN_DEFAULT_POOL_CHUNKS = 64;
const MAX_UNDECODED_BYTES = 16 << 20;

interface Delivery {
  readonly chunks: readonly { number: number; level: number; data: Uint8Array }[];
  readonly stale: readonly number[];
  /** Where the view is about to jump to, in units. */
  readonly prefetch: Point | null;
}

export class TerrainStream {
  readonly pool: ChunkPool;
  /** It resolves when all that has arrived is in the pool. The platform inflates asynchronously. */
  decoded = Promise.resolve();
  private radius = 0;
  private path: readonly Point[] | null = null;
  private facing: Point | null = null;
  private destination: { point: Point; chunks: number[]; isConfirmed: boolean } | null = null;
  private prioritised: { position: Point; atS: number } | null = null;
  private needsPrioritising = true;
  private hasRequested = false;
  private isClosed = false;
  private undecodedBytes = 0;
  private frameAtS = -Infinity;

  /** By default the pool has room for the widest view that the token allows, twice over. */
  constructor(
    readonly layout: MapLayout,
    radius: number,
    private readonly maxRadius: number,
    capacity?: number,
  ) {
    const widest = mostChunksWithin(layout, maxRadius + KEEP_M);
    capacity ??= Math.max(2 * widest, MIN_DEFAULT_POOL_CHUNKS);
    this.pool = new ChunkPool(Math.min(capacity, layout.columns * layout.rows));
    this.resize(radius);
  }

  resize(wanted: number): void {
    const radius = Math.min(wanted, this.maxRadius);
    const [has, needs] = [this.pool.capacity, mostChunksWithin(this.layout, radius + MARGIN_M)];
    if (has < needs) {
      throw new ClientError(
        `a terrainPool of ${has} chunks is too small for a view of ${radius} m: it needs ${needs}`,
      );
    }
    this.needsPrioritising ||= radius !== this.radius;
    this.radius = radius;
  }

  expect(path: readonly Point[] | null, facing: Point | null): void {
    [this.path, this.facing, this.needsPrioritising] = [path, facing, true];
  }

  holdsView(position: Point): boolean {
    return this.holdsAll(chunksNear(this.layout, position, this.radius));
  }

  receive(message: unknown, size: number, nowS: number): void {
    const delivery = readDelivery(message, this.layout);
    this.undecodedBytes += size;
    if (this.undecodedBytes > MAX_UNDECODED_BYTES) {
      throw new ProtocolError("the server sent terrain faster than it could be decoded");
    }
    this.decoded = this.decoded.then(async () => {
      await this.deliver(delivery, nowS);
      this.undecodedBytes -= size;
    });
  }

  /** Returns a message for the server, if one is due. */
  update(getPosition: () => Point, nowS: number): object | null {
    if (this.isClosed || nowS < this.frameAtS) return null;
    this.frameAtS = nowS + FRAME_S;
    this.prioritise(getPosition(), nowS);
    const orders = this.pool.takeOrders(nowS);
    const message: { orders: unknown; prefetches?: true; prefetched?: Point } = { orders };
    if (orders.length && !this.hasRequested) message.prefetches = this.hasRequested = true;
    const { destination } = this;
    if (destination && !destination.isConfirmed && this.holdsAll(destination.chunks)) {
      destination.isConfirmed = true;
      message.prefetched = destination.point;
    }
    return orders.length || message.prefetched ? message : null;
  }

  /** Discards the chunks, which the server no longer keeps current. */
  close(): void {
    this.isClosed = true;
    this.pool.clear();
  }

  private holdsAll(chunks: readonly number[]): boolean {
    return chunks.every((chunk) => this.pool.held.get(chunk)?.level === FULL);
  }

  private async deliver({ chunks, stale, prefetch }: Delivery, nowS: number): Promise<void> {
    const { layout, pool } = this;
    if (prefetch) {
      const near = chunksNear(layout, inMetres(prefetch), this.radius + PREFETCH_MARGIN_M);
      this.destination = { point: prefetch, chunks: near, isConfirmed: false };
    }
    for (const { number, level, data } of chunks) {
      pool.stats.bytes += data.length;
      const chunk = await decodeChunk(layout, number, level, data).catch(() => null);
      if (this.isClosed) return;
      if (!prefetch && !pool.expects(number)) continue;
      if (chunk) pool.store(number, chunk);
      else pool.reject(number, nowS);
    }
    for (const number of stale) pool.release(number);
    this.needsPrioritising ||= prefetch !== null;
  }

  private prioritise(position: Point, nowS: number): void {
    const { layout, radius, facing, path } = this;
    const last = this.prioritised ?? { position, atS: nowS };
    const moved = distance(position, last.position);
    if (moved < PRIORITISE_EVERY_M && !this.needsPrioritising) return;
    const isTeleport = moved >= MARGIN_M;
    const perS = isTeleport || nowS <= last.atS ? 0 : 1 / (nowS - last.atS);
    const [[x, y], [lastX, lastY]] = [position, last.position];
    const velocity: Point = [(x - lastX) * perS, (y - lastY) * perS];
    if (this.destination?.isConfirmed) {
      const hasArrived = distance(position, inMetres(this.destination.point)) < MARGIN_M;
      if (hasArrived || isTeleport) this.destination = null;
    }
    const destination = this.destination?.chunks ?? [];
    const levels = wantedChunks(layout, { position, velocity, radius, facing, path, destination });
    this.pool.prioritise(levels, chunksNear(layout, position, radius + KEEP_M));
    this.prioritised = { position, atS: nowS };
    this.needsPrioritising = false;
  }
}

function distance(a: Point, b: Point): number {
  return Math.hypot(a[0] - b[0], a[1] - b[1]);
}

function readDelivery(message: unknown, { columns, rows }: MapLayout): Delivery {
  const { chunks, stale, prefetch } = asMap(message, "terrain message");
  const asChunk = (value: unknown) => asInteger(value, "chunk number", 0, columns * rows - 1);
  return {
    chunks: asList(chunks, "list of chunks").map((item) => {
      const [number, level, data] = asList(item, "chunk");
      return {
        number: asChunk(number),
        level: asInteger(level, "chunk level", FULL, COARSE),
        data: asBytes(data, "chunk"),
      };
    }),
    stale: asList(stale, "list of stale chunks").map(asChunk),
    prefetch: prefetch ? asPoint(prefetch, "prefetch") : null,
  };
}
