/**
 * The traits word, which is a record's last:
 *
 *     bits 0 to 8    0 for the default team of its kind, or 1 + its team
 *     bits 9 to 17   0 if it faces the way that it last moved, or 1 + its facing
 *     bit 18         it is hidden
 *     bit 19         it is stunned
 */

import { TAU } from "../common/numbers.js";

const FACINGS = 256;
const SLOPES = 128;
const [MONSTERS_TEAM, PLAYERS_TEAM] = [0, 255];
const OCTANT = Uint8Array.from({ length: SLOPES + 1 }, (_, slope) =>
  Math.round((Math.atan(slope / SLOPES) / TAU) * FACINGS),
);

/** Returns a velocity's direction in 256ths of a circle, rounded as the server rounds it. */
export function headingOf(vx: number, vy: number): number {
  const across = Math.abs(vx);
  const down = Math.abs(vy);
  const slope = Math.fround((Math.min(across, down) * SLOPES) / Math.max(across, down, 1));
  let heading = OCTANT[Math.round(slope)];
  if (down > across) heading = FACINGS / 4 - heading;
  if (vx < 0) heading = FACINGS / 2 - heading;
  return (vy < 0 ? -heading : heading) & (FACINGS - 1);
}

export function teamOf(traits: number, kind: number): number {
  if (traits & 511) return (traits & 511) - 1;
  return kind < 0 ? PLAYERS_TEAM : MONSTERS_TEAM;
}

/** In radians. */
export function facingOf(traits: number, heading: number): number {
  const facing = (traits >> 9) & 511;
  return (facing ? facing - 1 : heading) * (TAU / FACINGS);
}

export function hiddenBitOf(traits: number): number {
  return (traits >> 18) & 1;
}

export function stunnedBitOf(traits: number): number {
  return (traits >> 19) & 1;
}
