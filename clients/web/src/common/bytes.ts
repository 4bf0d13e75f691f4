/** Reading and writing little-endian numbers, in bytes and in bits. */

import { ProtocolError } from "./errors.js";
import { unzigzag } from "./numbers.js";

const MAX_VARINT_BYTES = 8;
const MAX_GOLOMB_WIDTH = 55;
const MAX_SMALL_BITS = 24;

/** Every read past the end throws a ProtocolError. Numbers are exact up to 2^53. */
export class ByteReader {
  constructor(
    readonly data: Uint8Array,
    public at = 0,
  ) {}

  u8(): number {
    if (this.at >= this.data.length) throw new ProtocolError("it ends too soon");
    return this.data[this.at++];
  }

  fixed(size: number): number {
    let value = 0;
    for (let index = 0, scale = 1; index < size; index++, scale *= 256) value += this.u8() * scale;
    return value;
  }

  varint(): number {
    let value = 0;
    for (let index = 0, scale = 1; index < MAX_VARINT_BYTES; index++, scale *= 128) {
      const byte = this.u8();
      value += (byte & 127) * scale;
      if (byte < 128 && Number.isSafeInteger(value)) return value;
    }
    throw new ProtocolError("a varint is too large");
  }

  signed(): number {
    return unzigzag(this.varint());
  }

  bytes(size: number): Uint8Array {
    if (this.at + size > this.data.length) throw new ProtocolError("it ends too soon");
    return this.data.subarray(this.at, (this.at += size));
  }

  rest(): Uint8Array {
    return this.bytes(this.data.length - this.at);
  }

  hasOnlyZerosLeft(): boolean {
    let at = this.at;
    while (at < this.data.length && !this.data[at]) at++;
    return at === this.data.length;
  }
}

/** Reads from the lowest bit of each byte. `at` counts bits. */
export class BitReader {
  constructor(
    private readonly data: Uint8Array,
    public at = 0,
  ) {}

  bits(count: number): number {
    if (count > MAX_SMALL_BITS) {
      return this.bits(MAX_SMALL_BITS) + this.bits(count - MAX_SMALL_BITS) * 2 ** MAX_SMALL_BITS;
    }
    const { data, at } = this;
    this.skip(count);
    let word = 0;
    for (let byte = ((at + count + 7) >> 3) - 1; byte >= at >> 3; byte--) {
      word = (word << 8) | data[byte];
    }
    return (word >> (at & 7)) & ((1 << count) - 1);
  }

  skip(count: number): void {
    this.at += count;
    if (this.at > 8 * this.data.length) throw new ProtocolError("it ends too soon");
  }

  unary(): number {
    let zeros = 0;
    while (!this.bits(1)) zeros++;
    return zeros;
  }

  /** An exponential-Golomb code. */
  golomb(order: number): number {
    const width = this.unary() + order;
    if (width > MAX_GOLOMB_WIDTH) throw new ProtocolError("a Golomb code is too long");
    const base = width <= MAX_SMALL_BITS ? 1 << width : 2 ** width;
    return base - (1 << order) + this.bits(width);
  }

  signedGolomb(order: number): number {
    return unzigzag(this.golomb(order));
  }
}

export class ByteWriter {
  private readonly data: number[] = [];

  get size(): number {
    return this.data.length;
  }

  u8(value: number): this {
    this.data.push(value);
    return this;
  }

  /** Keeps the low bytes, so a negative number is written in two's complement. */
  fixed(value: number, size: number): this {
    for (let index = 0; index < size; index++, value = Math.floor(value / 256))
      this.u8(value & 255);
    return this;
  }

  varint(value: number): this {
    for (; value >= 128; value = Math.floor(value / 128)) this.u8((value & 127) | 128);
    return this.u8(value);
  }

  bytes(values: Iterable<number>): this {
    for (const value of values) this.u8(value);
    return this;
  }

  finish(): Uint8Array<ArrayBuffer> {
    return Uint8Array.from(this.data);
  }
}

/** A stream of bytes, first in and first out, that copies each byte only once. */
export class ByteQueue {
  size = 0;
  private readonly pieces: Uint8Array[] = [];

  push(piece: Uint8Array): void {
    this.pieces.push(piece);
    this.size += piece.length;
  }

  /** Removes up to `limit` bytes. */
  take(limit: number): Uint8Array {
    const taken = new Uint8Array(Math.min(limit, this.size));
    let used = 0;
    for (let at = 0; at < taken.length;) {
      const piece = this.pieces[used];
      const size = Math.min(piece.length, taken.length - at);
      taken.set(piece.subarray(0, size), at);
      at += size;
      if (size < piece.length) this.pieces[used] = piece.subarray(size);
      else used++;
    }
    this.pieces.splice(0, used);
    this.size -= taken.length;
    return taken;
  }
}

/** The CRC-32 of zlib, over the pieces in order. */
export function crc32(...pieces: Uint8Array[]): number {
  let crc = -1;
  for (const piece of pieces) {
    for (const byte of piece) {
      crc ^= byte;
      for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (0xedb88320 & -(crc & 1));
    }
  }
  return ~crc >>> 0;
}
