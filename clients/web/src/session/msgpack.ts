/** Messages as msgpack. Integers are numbers up to 2^53, and BigInts beyond that. */

import { decode, encode } from "@msgpack/msgpack";

import { messageOf, ProtocolError } from "../common/errors.js";
import { MAX_MESSAGE_BYTES } from "../transport/channel.js";

const MAX_VALUES = 16_000;
const MAX_DEPTH = 64;

/** Throws if the server would refuse the message, since it would kick the client for sending it. */
export function pack(message: unknown): Uint8Array {
  const packed = encode(checked(message, 0, { values: 0 }), { useBigInt64: true });
  if (packed.length > MAX_MESSAGE_BYTES) {
    throw new RangeError(`a message of ${packed.length} bytes is over the limit of 1 MiB`);
  }
  return packed.slice(); // The encoder's buffer is far larger than most messages.
}

export function unpack(packed: Uint8Array): unknown {
  try {
    return withNumbers(decode(packed, { useBigInt64: true, mapKeyConverter: keyOf }));
  } catch (error) {
    throw new ProtocolError(`the server sent a message that cannot be read: ${messageOf(error)}`);
  }
}

function keyOf(key: unknown): string {
  if (typeof key === "string" || typeof key === "number" || typeof key === "bigint") {
    return String(key);
  }
  throw new TypeError("a map's key is neither text nor a number");
}

function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** The decoder gives a BigInt for every integer of eight bytes, such as a late entity's id. */
function withNumbers(value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (Array.isArray(value)) return value.map(withNumbers);
  if (isPlainObject(value)) for (const key in value) value[key] = withNumbers(value[key]);
  return value;
}

function checked(value: unknown, depth: number, count: { values: number }): unknown {
  if (++count.values > MAX_VALUES) {
    throw new RangeError(`a message has over ${MAX_VALUES} values; send bulk as bytes`);
  }
  if (!Array.isArray(value) && !isPlainObject(value)) return checkedScalar(value);
  if (depth === MAX_DEPTH) throw new RangeError(`a message is nested over ${MAX_DEPTH} deep`);
  const inner = (item: unknown) => checked(item, depth + 1, count);
  if (Array.isArray(value)) return Array.from(value, inner);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [inner(key), inner(item)]));
}

function checkedScalar(value: unknown): unknown {
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "number") {
    // The encoder would send a float for an integer that needs eight bytes.
    return Number.isSafeInteger(value) && value !== (value | 0) ? BigInt(value) : value;
  }
  if (typeof value === "bigint") {
    if (value >= -(2n ** 63n) && value < 2n ** 64n) return value;
    throw new RangeError("a message has an integer of over 64 bits");
  }
  if (value instanceof ArrayBuffer) return new Uint8Array(value);
  const isNil = value === null || value === undefined;
  if (isNil || typeof value === "boolean" || ArrayBuffer.isView(value)) return value;
  throw new TypeError(`a message cannot hold ${Object.prototype.toString.call(value)}`);
}
