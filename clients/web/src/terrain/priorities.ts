/** Which chunks to load, at what level of detail, and in what order. Lengths are in metres. */

import { clamp, type Point } from "../common/numbers.js";
import { COARSE, FULL, type MapLayout } from "./chunks.js";

/** Chunks are loaded in full so far beyond the view, and kept so far beyond the coarse ones. */
export const MARGIN_M = 24;
const COARSE_M = 64;
export const KEEP_M = MARGIN_M + COARSE_M + MARGIN_M;
const AHEAD_S = 3;
const MAX_STEPS_AHEAD = 32;
const CONE_COSINE = Math.SQRT1_2;

export interface Viewpoint {
  readonly position: Point;
  readonly velocity: Point;
  readonly radius: number;
  readonly facing: Point | null;
  readonly path: readonly Point[] | null;
  /** The chunks that the view is about to jump among. */
  readonly destination: readonly number[];
}

/** Returns how many chunks the square around a circle can touch. */
export function mostChunksWithin(layout: MapLayout, radius: number): number {
  const across = Math.floor((2 * radius) / layout.chunkM) + 2;
  return Math.min(across, layout.columns) * Math.min(across, layout.rows);
}

/**
 * Returns the chunks that a circle touches: those within 45° of `facing` first, then by distance.
 */
export function chunksNear(
  { columns, rows, chunkM }: MapLayout,
  [x, y]: Point,
  radius: number,
  [facingX, facingY]: Point = [0, 0],
): number[] {
  const first = (at: number) => Math.max(Math.floor((at - radius) / chunkM), 0);
  const gap = (at: number, index: number) => at - clamp(at, index * chunkM, (index + 1) * chunkM);
  const cone = CONE_COSINE * Math.hypot(facingX, facingY);
  const found = [];
  for (let row = first(y); row < rows && row * chunkM <= y + radius; row++) {
    for (let column = first(x); column < columns && column * chunkM <= x + radius; column++) {
      const distance = Math.hypot(gap(x, column), gap(y, row));
      const [dx, dy] = [(column + 0.5) * chunkM - x, (row + 0.5) * chunkM - y];
      const isAside = distance > 0 && dx * facingX + dy * facingY < cone * Math.hypot(dx, dy);
      const rank = isAside ? radius + distance : distance;
      if (distance <= radius) found.push({ chunk: row * columns + column, rank });
    }
  }
  return found.sort((a, b) => a.rank - b.rank).map(({ chunk }) => chunk);
}

/** Returns the level to load each chunk at, the most urgent first. */
export function wantedChunks(layout: MapLayout, viewpoint: Viewpoint): Map<number, number> {
  const { position, radius } = viewpoint;
  const around = (reach: number) => {
    return chunksNear(layout, position, reach, viewpoint.facing ?? viewpoint.velocity);
  };
  const ahead = pointsAhead(layout, viewpoint).flatMap((point) => {
    return chunksNear(layout, point, radius + MARGIN_M);
  });
  const inFull = [around(radius), viewpoint.destination, around(radius + MARGIN_M), ahead].flat();
  const levels = new Map(inFull.map((chunk) => [chunk, FULL]));
  for (const chunk of around(radius + MARGIN_M + COARSE_M)) {
    if (!levels.has(chunk)) levels.set(chunk, COARSE);
  }
  return levels;
}

function pointsAhead(layout: MapLayout, { position, velocity, radius, path }: Viewpoint): Point[] {
  const [[x, y], [vx, vy]] = [position, velocity];
  const length = Math.max(Math.hypot(vx, vy) * AHEAD_S, path ? radius + KEEP_M : 0);
  const spacing = Math.max(layout.chunkM, radius + MARGIN_M) / 2;
  const steps = Math.min(Math.ceil(length / spacing), MAX_STEPS_AHEAD);
  const route = path ?? [position, [x + vx * AHEAD_S, y + vy * AHEAD_S]];
  const start = progressAlong(route, position);
  return Array.from({ length: steps }, (_, step) => {
    return pointAlong(route, start + (length * (step + 1)) / steps);
  });
}

function* segmentsOf(path: readonly Point[]) {
  for (let index = 1, start = 0; index < path.length; index++) {
    const [x, y] = path[index - 1];
    const [dx, dy] = [path[index][0] - x, path[index][1] - y];
    const length = Math.hypot(dx, dy);
    if (length) yield { x, y, unitX: dx / length, unitY: dy / length, start, length };
    start += length;
  }
}

/** Returns how far along a path its nearest point to a position lies. */
function progressAlong(path: readonly Point[], [atX, atY]: Point): number {
  let [progress, nearest] = [0, Infinity];
  for (const { x, y, unitX, unitY, start, length } of segmentsOf(path)) {
    const along = clamp((atX - x) * unitX + (atY - y) * unitY, 0, length);
    const distance = Math.hypot(x + unitX * along - atX, y + unitY * along - atY);
    if (distance < nearest) [progress, nearest] = [start + along, distance];
  }
  return progress;
}

function pointAlong(path: readonly Point[], progress: number): Point {
  for (const { x, y, unitX, unitY, start, length } of segmentsOf(path)) {
    const along = progress - start;
    if (along <= length) return [x + unitX * along, y + unitY * along];
  }
  return path[path.length - 1];
}
