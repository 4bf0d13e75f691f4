/**
 * Tracks which versions of a cell have arrived, and verifies the cell's checksum.
 *
 * State packets apply in any order. So a checksum can be compared only while no version up to the
 * newest is missing, and nothing newer has changed the cell's content.
 */

import type { Entity } from "./entity-table.js";
import { KEYFRAME, type Block } from "./state-packet.js";

export const NEVER = -1;
/** A packet that is more versions than this behind the newest is ignored. */
export const VERSION_WINDOW = 60;

const FIRST_KEYFRAME_WAIT_S = 0.3;
/** Retransmission fills a gap well within this, unless the server has given the packet up. */
const STALL_WAIT_S = 1;
const REQUEST_AGAIN_S = 0.25;
const PART_SLOTS = 16;
const COVERED_SLOTS = 64;

export class Cell {
  /** Those that it holds, and those that are migrating to it. */
  readonly entities = new Set<Entity>();
  isSubscribed = false;
  receivedS = 0;
  /** The sum of the hashes of the records that it holds. */
  checksum = 0;

  // The rest are versions.
  newest = NEVER;
  /** The content was known to be right here, so older records are ignored. */
  baseline = NEVER;
  /** Blocks up to here belong to an earlier subscription. */
  dropped = NEVER;
  /** Blocks of any cell have changed its content up to here. */
  changed = NEVER;
  /** Nothing is missing up to here. */
  private complete = NEVER;
  private compared = NEVER;
  /** A ring of the versions that arrived ahead of `complete`. */
  private readonly covered: number[] = [];

  private readonly server = { version: NEVER, checksum: 0, checksumBits: 0 };
  private readonly parts = new Map<number, { version: number; missing: number }>();
  private isDamaged = false;
  private requestAtS = 0;

  /** Records that the client was subscribed to the cell at a version. */
  subscribe(version: number, nowS: number): void {
    if (!this.isSubscribed) {
      this.isSubscribed = true;
      this.isDamaged = false;
      this.complete = NEVER;
      this.covered.length = 0;
      this.requestAtS = nowS + FIRST_KEYFRAME_WAIT_S;
    }
    this.receivedS = nowS;
    this.newest = Math.max(this.newest, version);
  }

  /** Accounts for a block whose entries have been applied. Says whether it ends a keyframe. */
  recordBlock(block: Block, version: number, nowS: number): boolean {
    const { server } = this;
    if (block.parts && version > server.version) {
      server.version = version;
      server.checksum = block.checksum;
      server.checksumBits = block.checksumBits;
    }
    if (block.kind !== KEYFRAME) {
      const isWhole = this.countPart(version % PART_SLOTS, block, version);
      if (isWhole) this.cover(version - block.gap, version, nowS);
      return false;
    }
    if (version <= this.baseline) return false;
    this.requestAtS = nowS + STALL_WAIT_S;
    if (!this.countPart(PART_SLOTS, block, version)) return false;
    this.setBaseline(version, nowS);
    return true;
  }

  /** Compares with the server's checksum if that is possible. A mismatch requests a keyframe. */
  verify(nowS: number): "verified" | "failed" | null {
    const { version, checksum, checksumBits } = this.server;
    if (version <= this.compared || version !== this.newest || version < this.changed) return null;
    const isComplete = this.complete >= version;
    const isMatch = (this.checksum ^ checksum) << (32 - checksumBits) === 0;
    // A whole checksum also closes any gap. A short one would match by chance too often.
    if (isMatch && (isComplete || checksumBits === 32)) {
      this.compared = version;
      this.setBaseline(version, nowS);
      return "verified";
    }
    if (!isComplete) return null;
    this.compared = version;
    if (this.isDamaged) return null;
    this.isDamaged = true;
    this.requestAtS = nowS;
    return "failed";
  }

  /** Says whether to request a keyframe now, and if so, schedules the next request. */
  takeRequest(nowS: number): boolean {
    if (!this.isSubscribed || nowS < this.requestAtS) return false;
    this.requestAtS = nowS + REQUEST_AGAIN_S;
    return true;
  }

  /** Says whether all of a block's parts have arrived. No packet is applied twice. */
  private countPart(slot: number, block: Block, version: number): boolean {
    if (block.parts === 1) return true;
    let parts = this.parts.get(slot);
    if (!parts || version > parts.version) this.parts.set(slot, (parts = { version, missing: 0 }));
    if (version < parts.version) return false;
    parts.missing += block.parts - 1;
    return parts.missing === 0;
  }

  private setBaseline(version: number, nowS: number): void {
    this.baseline = Math.max(this.baseline, version);
    this.isDamaged = false;
    this.completeThrough(version, nowS);
  }

  /** Records that nothing is missing after `base` up to `version`. */
  private cover(base: number, version: number, nowS: number): void {
    if (this.complete !== NEVER && base <= this.complete) {
      if (this.complete < version) this.completeThrough(version, nowS);
      return;
    }
    for (let each = Math.max(base, NEVER) + 1; each <= version; each++) {
      if (each >= this.newest - VERSION_WINDOW) this.covered[each % COVERED_SLOTS] = each;
    }
  }

  private completeThrough(version: number, nowS: number): void {
    let next = Math.max(this.complete, version) + 1;
    while (this.covered[next % COVERED_SLOTS] === next) next++;
    this.complete = next - 1;
    if (!this.isDamaged) this.requestAtS = nowS + STALL_WAIT_S;
  }
}
