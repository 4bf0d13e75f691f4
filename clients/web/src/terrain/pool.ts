import type { Chunk } from "./chunks.js";

export interface ChunkStats {
  loads: number;
  bytes: number;
  evictions: number;
  cancelled: number;
  damaged: number;
}

/** The level of an order that cancels a request, and says that the chunk is not held. */
const RELEASE = -1;
const MAX_OPEN_REQUESTS = 32;
const MAX_ORDERS_PER_MESSAGE = 64;
const RETRY_AFTER_S = 0.25;

/** A bounded pool of chunks. It issues requests, and evicts the least recently used. */
export class ChunkPool {
  /** The least recently used comes first. */
  readonly held = new Map<number, Chunk>();
  readonly stats: ChunkStats = { loads: 0, bytes: 0, evictions: 0, cancelled: 0, damaged: 0 };
  /** It rises with every change to `held`. */
  revision = 0;
  // These three give levels, by chunk.
  private wanted = new Map<number, number>();
  private readonly requested = new Map<number, number>();
  private readonly orders = new Map<number, number>();
  private readonly retryAtS = new Map<number, number>();

  constructor(readonly capacity: number) {}

  /** Chooses the chunks to hold, and cancels the requests for any that are not even `kept`. */
  prioritise(levels: Map<number, number>, kept: readonly number[]): void {
    this.wanted = new Map([...levels].slice(0, this.capacity));
    const inRange = new Set([...kept, ...this.wanted.keys()]);
    for (const number of inRange) {
      const chunk = this.held.get(number);
      if (chunk && this.held.delete(number)) this.held.set(number, chunk);
    }
    for (const number of this.requested.keys()) {
      // A refinement is left to finish, because releasing it would release the coarse copy too.
      if (inRange.has(number) || this.held.has(number)) continue;
      this.stats.cancelled++;
      this.release(number);
    }
  }

  /** Returns `[chunk, level]` for each request and release that is due. */
  takeOrders(nowS: number): [number, number][] {
    for (const [number, atS] of this.retryAtS) if (atS <= nowS) this.retryAtS.delete(number);
    for (const [number, level] of this.wanted) {
      if (this.requested.size >= MAX_OPEN_REQUESTS) break;
      const held = this.held.get(number)?.level ?? Infinity;
      const best = Math.min(held, this.requested.get(number) ?? Infinity);
      if (best <= level || this.retryAtS.has(number)) continue;
      this.requested.set(number, level);
      this.orders.set(number, level);
    }
    const orders = [...this.orders].slice(0, MAX_ORDERS_PER_MESSAGE);
    for (const [number] of orders) this.orders.delete(number);
    return orders;
  }

  /** A chunk that has been released is to be ignored, unless the server pushes it. */
  expects(number: number): boolean {
    return this.requested.has(number) || this.held.has(number);
  }

  store(number: number, chunk: Chunk): void {
    this.stats.loads++;
    this.revision++;
    if (chunk.level <= (this.requested.get(number) ?? RELEASE)) this.requested.delete(number);
    this.held.delete(number);
    this.held.set(number, chunk);
    if (this.held.size <= this.capacity) return;
    const victim = [...this.held.keys()].find((each) => !this.wanted.has(each)) ?? number;
    if (victim !== number) this.stats.evictions++;
    this.release(victim);
  }

  /** Forgets a damaged chunk, and requests it again after a pause. */
  reject(number: number, nowS: number): void {
    this.stats.damaged++;
    this.release(number);
    this.retryAtS.set(number, nowS + RETRY_AFTER_S);
  }

  /** Forgets a chunk and any request for it. It is requested again if it is wanted. */
  release(number: number): void {
    if (this.held.delete(number)) this.revision++;
    this.requested.delete(number);
    this.orders.set(number, RELEASE);
  }

  clear(): void {
    this.held.clear();
    this.revision++;
  }
}
