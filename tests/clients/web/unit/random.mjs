import { createHash } from "node:crypto";

/** Seeded random numbers, from a chain of hashes. */
export class Random {
  #words = [];

  constructor(seed) {
    this.state = Buffer.from(String(seed));
  }

  /** From 0 to 1. */
  share() {
    if (!this.#words.length) {
      this.state = createHash("sha512").update(this.state).digest();
      this.#words = Array.from({ length: 16 }, (_, at) => this.state.readUInt32LE(4 * at));
    }
    return this.#words.pop() / 2 ** 32;
  }

  below(limit) {
    return Math.floor(this.share() * limit);
  }

  between(lowest, highest) {
    return lowest + this.below(highest - lowest + 1);
  }

  pick(items) {
    return items[this.below(items.length)];
  }

  bytes(size) {
    return Uint8Array.from({ length: size }, () => this.below(256));
  }

  shuffled(items) {
    const keyed = items.map((item) => [this.share(), item]);
    return keyed.sort(([a], [b]) => a - b).map(([, item]) => item);
  }
}
