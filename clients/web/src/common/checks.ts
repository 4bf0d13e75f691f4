/**
 * Checks of the values in the server's messages. Each throws a ProtocolError that names the key.
 */

import { ProtocolError } from "./errors.js";

export function check(isValid: boolean, name: string): asserts isValid {
  if (!isValid) throw new ProtocolError(`the server sent a bad ${name}`);
}

export function asMap(value: unknown, name: string): Record<string, unknown> {
  check(typeof value === "object" && value !== null && !Array.isArray(value), name);
  return value as Record<string, unknown>;
}

export function asList(value: unknown, name: string, maxLength = Infinity): unknown[] {
  check(Array.isArray(value) && value.length <= maxLength, name);
  return value;
}

export function asInteger(
  value: unknown,
  name: string,
  lowest = 0,
  highest = Number.MAX_SAFE_INTEGER,
): number {
  check(typeof value === "number" && Number.isInteger(value), name);
  check(lowest <= value && value <= highest, name);
  return value;
}

export function asInt32(value: unknown, name: string): number {
  return asInteger(value, name, -(2 ** 31), 2 ** 31 - 1);
}

export function asPoint(value: unknown, name: string): [number, number] {
  const [x, y] = asList(value, name, 2);
  return [asInt32(x, name), asInt32(y, name)];
}

export function asText(value: unknown, name: string): string {
  check(typeof value === "string", name);
  return value;
}

export function asTexts(value: unknown, name: string, maxLength = Infinity): string[] {
  return asList(value ?? [], name, maxLength).map((item) => asText(item, name));
}

export function asBytes(value: unknown, name: string): Uint8Array {
  check(value instanceof Uint8Array, name);
  return value;
}
