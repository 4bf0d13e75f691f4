/** The hash of a record, whose 64-bit state is kept in two halves because BigInt is slow. */

import type { EntityRecord } from "./entries.js";

const MULTIPLIER_HIGH = 0x9e3779b9;
const MULTIPLIER_LOW = 0x7f4a7c15;
const TWO_TO_32 = 0x1_0000_0000;
const [LOW, HIGH] = [0, 1];

const state = new Uint32Array(2);

/** h = (h ^ word) * multiplier mod 2^64, and then h ^= h >> 32. */
function fold(wordHigh: number, wordLow: number): void {
  const low = (state[LOW] ^ wordLow) >>> 0;
  const productLow = Math.imul(low, MULTIPLIER_LOW) >>> 0;
  // A double has the product to within 2^11, so with its exact low half it gives the exact carry.
  const carry = Math.round((low * MULTIPLIER_LOW - productLow) / TWO_TO_32);
  const crossed =
    Math.imul(state[HIGH] ^ wordHigh, MULTIPLIER_LOW) + Math.imul(low, MULTIPLIER_HIGH);
  state[HIGH] = carry + crossed;
  state[LOW] = productLow ^ state[HIGH];
}

/** Returns the low 32 bits, as a signed integer. */
export function hashRecord(record: EntityRecord, defaultWords: Int32Array): number {
  const { id, version, words } = record;
  state[LOW] = state[HIGH] = 0;
  fold((id / TWO_TO_32) | 0, id | 0);
  fold((version / TWO_TO_32) | 0, version | 0);
  fold(record.x, record.y);
  fold(record.vx, record.vy);
  for (let index = 0; index < words.length; index++) {
    if (words[index] !== defaultWords[index]) fold(index, words[index]);
  }
  return state[LOW] | 0;
}
