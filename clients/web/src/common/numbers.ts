export type Point = readonly [x: number, y: number];

/** Lengths on the wire are in units of 1/1024 m. */
export const UNITS_PER_M = 1024;
export const TAU = 2 * Math.PI;

export function clamp(value: number, lowest: number, highest: number): number {
  return Math.min(Math.max(value, lowest), highest);
}

/** Rounds halves to even, as the server does. `Math.round` rounds them up. */
export function roundToEven(value: number): number {
  const rounded = Math.round(value);
  return rounded - value === 0.5 && rounded % 2 ? rounded - 1 : rounded;
}

export function toUnits(metres: number): number {
  return roundToEven(metres * UNITS_PER_M);
}

export function inMetres([x, y]: Point): Point {
  return [x / UNITS_PER_M, y / UNITS_PER_M];
}

export function unzigzag(value: number): number {
  return value % 2 ? -(value + 1) / 2 : value / 2;
}

export function checkFinite(name: string, ...values: readonly number[]): void {
  if (!values.every(Number.isFinite)) {
    throw new RangeError(`${name} must be finite, not ${values.map(String).join(", ")}`);
  }
}
