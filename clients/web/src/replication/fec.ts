/**
 * Rebuilds lost state packets from FEC packets, which are Cauchy Reed-Solomon sums in GF(256).
 *
 * Each FEC packet is a linear equation in the state packets that it covers. The equations are kept
 * in reduced form, each under an unknown that no other has, so one with a single unknown is solved.
 */

import { ByteReader } from "../common/bytes.js";
import { check } from "../common/checks.js";

export const FEC_PACKET = 5;

const WINDOW_PACKETS = 64;
const MAX_SPAN = 24;
const SIZE_BYTES = 2;
const MAX_PACKET_BYTES = 1159;

const POWERS = new Uint8Array(510);
const LOGARITHMS = new Uint8Array(256);
for (let exponent = 0, value = 1; exponent < 255; exponent++) {
  POWERS[exponent] = POWERS[exponent + 255] = value;
  LOGARITHMS[value] = exponent;
  value = (value << 1) ^ (value & 128 ? 0x11d : 0);
}

function multiply(a: number, b: number): number {
  return a && b ? POWERS[LOGARITHMS[a] + LOGARITHMS[b]] : 0;
}

function inverse(value: number): number {
  return POWERS[255 - LOGARITHMS[value]];
}

class Equation {
  /** By packet number. None is zero. */
  readonly factors = new Map<number, number>();
  /** The sum of the terms. A packet's term is its size as a `u16`, its bytes and then zeros. */
  readonly sum = new Uint8Array(SIZE_BYTES + MAX_PACKET_BYTES);

  static ofPacket(number: number, packet: Uint8Array): Equation {
    const equation = new Equation();
    equation.factors.set(number, 1);
    equation.sum.set([packet.length & 255, packet.length >> 8]);
    equation.sum.set(packet, SIZE_BYTES);
    return equation;
  }

  addMultiple(other: Equation, scale: number): this {
    if (!scale) return this;
    for (const [number, factor] of other.factors) {
      const total = (this.factors.get(number) ?? 0) ^ multiply(factor, scale);
      if (total) this.factors.set(number, total);
      else this.factors.delete(number);
    }
    for (let at = 0; at < this.sum.length; at++) this.sum[at] ^= multiply(other.sum[at], scale);
    return this;
  }

  /** Removes an unknown, given an equation in which its factor is 1. */
  eliminate(number: number, other: Equation): void {
    this.addMultiple(other, this.factors.get(number) ?? 0);
  }
}

/** Each method returns the state packets that it could rebuild. */
export class FecDecoder {
  private readonly known = new Map<number, Uint8Array>();
  /** Each is under its oldest unknown, so it leaves the window when that does. */
  private readonly unsolved = new Map<number, Equation>();
  private end = 0;

  addStatePacket(number: number, packet: Uint8Array): Uint8Array[] {
    if (packet.length > MAX_PACKET_BYTES || !this.advance(number, number + 1)) return [];
    const isUnknown = [...this.unsolved.values()].some(({ factors }) => factors.has(number));
    const rebuilt = isUnknown ? this.solve(Equation.ofPacket(number, packet), number) : [];
    this.known.set(number, packet);
    return rebuilt;
  }

  addFecPacket(payload: Uint8Array): Uint8Array[] {
    const reader = new ByteReader(payload, 1);
    const [row, first, mask, sum] = [reader.u8(), reader.varint(), reader.varint(), reader.rest()];
    const equation = new Equation();
    check(mask > 0 && mask < 1 << MAX_SPAN, "FEC mask");
    check(sum.length > SIZE_BYTES && sum.length <= equation.sum.length, "FEC packet");
    if (!this.advance(first, first + 32 - Math.clz32(mask))) return [];
    equation.sum.set(sum);
    for (let bit = 0; bit < MAX_SPAN; bit++) {
      const number = first + bit;
      if ((mask >> bit) & 1) equation.factors.set(number, inverse((128 | row) ^ (number % 128)));
    }
    for (const number of [...equation.factors.keys()]) {
      const packet = this.known.get(number);
      if (packet) equation.eliminate(number, Equation.ofPacket(number, packet));
    }
    return this.solve(equation, null);
  }

  /** Moves the window to include these packets, and says whether all of them are in it. */
  private advance(first: number, end: number): boolean {
    for (let step = 0; step < Math.min(end - this.end, WINDOW_PACKETS); step++) {
      this.known.delete(this.end - WINDOW_PACKETS + step);
      this.unsolved.delete(this.end - WINDOW_PACKETS + step);
    }
    this.end = Math.max(this.end, end);
    return first >= this.end - WINDOW_PACKETS;
  }

  /** One step of Gauss-Jordan elimination. The packet numbered `arrived` needs no rebuilding. */
  private solve(incoming: Equation, arrived: number | null): Uint8Array[] {
    for (const [number, equation] of this.unsolved) incoming.eliminate(number, equation);
    const pivot = Math.min(...incoming.factors.keys());
    const factor = incoming.factors.get(pivot);
    if (!factor) return [];
    const normalised = new Equation().addMultiple(incoming, inverse(factor));
    for (const equation of this.unsolved.values()) equation.eliminate(pivot, normalised);
    this.unsolved.set(pivot, normalised);
    const rebuilt = [];
    for (const [number, { factors, sum }] of this.unsolved) {
      if (factors.size > 1) continue;
      const packet = sum.subarray(SIZE_BYTES, SIZE_BYTES + sum[0] + 256 * sum[1]);
      this.unsolved.delete(number);
      this.known.set(number, packet);
      if (number !== arrived) rebuilt.push(packet);
    }
    return rebuilt;
  }
}
