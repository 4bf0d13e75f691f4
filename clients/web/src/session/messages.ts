/** The game's messages, on their way in and out. */

import { unpack } from "./msgpack.js";

export const MAX_UNSENT_BYTES = 2 << 20;

const MAX_UNREAD_MESSAGES = 65_536;
const MAX_UNREAD_BYTES = 32 << 20;
const CONFIRM_EVERY = 16;
const OVERHEAD_BYTES = 64;

/** Messages that the program has not read. They stay packed until it does. */
export class Inbox {
  dropped = 0;
  private readonly unread: Uint8Array[] = [];
  private unreadBytes = 0;
  private isRead = false;

  /** The program reads messages but has left too many, and it must not miss one unawares. */
  get isOverdue(): boolean {
    return this.isRead && this.isFull;
  }

  add(packed: Uint8Array): void {
    // Other players' chat must not disconnect a program that has no use for it.
    while (!this.isRead && this.isFull) {
      for (const oldest of this.unread.splice(0, Math.ceil(this.unread.length / 16))) {
        this.unreadBytes -= oldest.length;
        this.dropped++;
      }
    }
    this.unread.push(packed);
    this.unreadBytes += packed.length;
  }

  take(): unknown[] {
    this.isRead = true;
    this.unreadBytes = 0;
    return this.unread.splice(0).flatMap((packed) => {
      try {
        return [unpack(packed)];
      } catch {
        // No object can hold it. Another player may have written it, so it ends nothing.
        this.dropped++;
        return [];
      }
    });
  }

  private get isFull(): boolean {
    return this.unread.length >= MAX_UNREAD_MESSAGES || this.unreadBytes >= MAX_UNREAD_BYTES;
  }
}

/**
 * Lets messages outlive a gateway, which acknowledges them before the world has them. Each end
 * keeps what it has sent until the other confirms it, and sends the rest again after a failover.
 */
export class MessageLog {
  received = 0;
  readonly kept: Uint8Array[] = [];
  keptBytes = 0;
  private firstKept = 0;

  /** Says whether it is time to tell the world the count. */
  noteReceived(): boolean {
    return ++this.received % CONFIRM_EVERY === 0;
  }

  hasRoomFor(packed: Uint8Array): boolean {
    return this.keptBytes + packed.length + OVERHEAD_BYTES <= MAX_UNSENT_BYTES;
  }

  /** When it is full the oldest is forgotten, since that has most likely arrived. */
  keep(packed: Uint8Array): void {
    while (!this.hasRoomFor(packed)) this.confirm(this.firstKept + 1);
    this.kept.push(packed);
    this.keptBytes += packed.length + OVERHEAD_BYTES;
  }

  confirm(count: number): void {
    for (const packed of this.kept.splice(0, count - this.firstKept)) {
      this.keptBytes -= packed.length + OVERHEAD_BYTES;
      this.firstKept++;
    }
  }

  /** Keeps just what follows the world's count. Returns false if some of that is lost. */
  resumeFrom(count: number): boolean {
    this.confirm(count);
    return this.firstKept === count;
  }
}
