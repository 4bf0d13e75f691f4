/**
 * A reliable, ordered stream of messages, each a `u32` length and its bytes.
 *
 *     fragment          3 | channel u8 | number u32 | 1 to 1,169 bytes of the stream
 *     acknowledgement   4 | channel u8 | first missing number u32 | bits u64
 *
 * A WebSocket loses nothing, but one may be replaced, and the server drops what it cannot queue.
 */

import { ByteQueue, ByteReader, ByteWriter } from "../common/bytes.js";
import { check } from "../common/checks.js";

export const FRAGMENT = 3;
export const ACKNOWLEDGEMENT = 4;
export const MAX_MESSAGE_BYTES = 1 << 20;

const LENGTH_BYTES = 4;
const WINDOW_FRAGMENTS = 64;
/** TCP finds the path's MTU, so a fragment may be as large as the protocol allows. */
const FRAGMENT_BYTES = 1169;
const RESEND_AFTER_RTTS = 1.25;
/** Longer than a UDP client's, because a late fragment is far likelier than a lost one. */
const RESEND_MARGIN_S = 0.2;
/** While nothing is acknowledged, only the oldest fragments are sent again. */
const MAX_RESENDS_AT_ONCE = 8;
/** Fragments arrive one by one, and an answer to each could pass the web port's rate limit. */
const ACKNOWLEDGE_EVERY_S = 0.005;

/** Returns the number nearest to `near` that has these low 32 bits. */
function unwrap(low: number, near: number): number {
  return near + ((low - near) | 0);
}

export class Channel {
  private readonly unsent = new ByteQueue();
  private readonly inFlight = new Map<number, { payload: Uint8Array; sentS: number }>();
  private nextNumber = 0;

  private readonly unread = new ByteQueue();
  private readonly outOfOrder = new Map<number, Uint8Array>();
  private firstMissing = 0;
  private nextLength: number | null = null;
  private owesAcknowledgement = false;
  private acknowledgeAtS = -Infinity;

  constructor(private readonly id: number) {}

  get unsentBytes(): number {
    return this.unsent.size;
  }

  get isIdle(): boolean {
    return !this.unsent.size && !this.inFlight.size;
  }

  send(message: Uint8Array): void {
    this.unsent.push(new ByteWriter().fixed(message.length, LENGTH_BYTES).finish());
    this.unsent.push(message);
  }

  /** Takes a fragment or an acknowledgement, and returns the messages that are now complete. */
  receive(payload: Uint8Array): Uint8Array[] {
    const reader = new ByteReader(payload, 2);
    check(payload.length > 6, "channel packet");
    if (payload[0] === FRAGMENT) this.onFragment(reader.fixed(4), reader.rest());
    else this.onAcknowledgement(reader.fixed(4), reader.rest());
    return this.takeMessages();
  }

  flush(nowS: number, rttS: number, send: (payload: Uint8Array) => void): void {
    if (this.owesAcknowledgement && nowS >= this.acknowledgeAtS) {
      this.acknowledgeAtS = nowS + ACKNOWLEDGE_EVERY_S;
      send(this.acknowledge());
    }
    if (this.isIdle) return;
    const oldest = [...this.inFlight].slice(0, MAX_RESENDS_AT_ONCE);
    for (const [, fragment] of oldest) {
      if (nowS - fragment.sentS < RESEND_AFTER_RTTS * rttS + RESEND_MARGIN_S) continue;
      fragment.sentS = nowS;
      send(fragment.payload);
    }
    const windowEnd = (oldest.length ? oldest[0][0] : this.nextNumber) + WINDOW_FRAGMENTS;
    while (this.unsent.size && this.nextNumber < windowEnd) {
      const head = new ByteWriter().u8(FRAGMENT).u8(this.id).fixed(this.nextNumber, 4);
      const payload = head.bytes(this.unsent.take(FRAGMENT_BYTES)).finish();
      this.inFlight.set(this.nextNumber++, { payload, sentS: nowS });
      send(payload);
    }
  }

  private onFragment(low: number, content: Uint8Array): void {
    const number = unwrap(low, this.firstMissing);
    check(number < this.firstMissing + WINDOW_FRAGMENTS, "fragment number");
    this.owesAcknowledgement = true;
    if (number >= this.firstMissing) this.outOfOrder.set(number, content);
    for (let next; (next = this.outOfOrder.get(this.firstMissing)); this.firstMissing++) {
      this.outOfOrder.delete(this.firstMissing);
      this.unread.push(next);
    }
  }

  private onAcknowledgement(low: number, bits: Uint8Array): void {
    const firstMissing = unwrap(low, this.nextNumber);
    check(bits.length === WINDOW_FRAGMENTS / 8, "acknowledgement");
    for (const number of this.inFlight.keys()) {
      const bit = number - firstMissing;
      if (bit < 0 || (bits[bit >> 3] >> (bit & 7)) & 1) this.inFlight.delete(number);
    }
  }

  private acknowledge(): Uint8Array {
    this.owesAcknowledgement = false;
    const bits = new Uint8Array(WINDOW_FRAGMENTS / 8);
    for (const number of this.outOfOrder.keys()) {
      const bit = number - this.firstMissing;
      bits[bit >> 3] |= 1 << (bit & 7);
    }
    const head = new ByteWriter().u8(ACKNOWLEDGEMENT).u8(this.id).fixed(this.firstMissing, 4);
    return head.bytes(bits).finish();
  }

  private takeMessages(): Uint8Array[] {
    const messages = [];
    while (this.unread.size >= (this.nextLength ?? LENGTH_BYTES)) {
      if (this.nextLength === null) {
        this.nextLength = new ByteReader(this.unread.take(LENGTH_BYTES)).fixed(LENGTH_BYTES);
        check(this.nextLength <= MAX_MESSAGE_BYTES, "message length");
      } else {
        messages.push(this.unread.take(this.nextLength));
        this.nextLength = null;
      }
    }
    return messages;
  }
}
