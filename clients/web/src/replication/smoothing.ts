/** Error smoothing: a correction to an entity's trajectory is blended in, so that nothing jumps. */

import { clamp, UNITS_PER_M } from "../common/numbers.js";
import type { Clock } from "./clock.js";
import type { Entity } from "./entity-table.js";
import type { EntityRecord } from "./entries.js";

const SMOOTHING_S = 0.15;
/** A longer correction is a teleport, and is shown at once. */
export const SNAP_DISTANCE = 8 * UNITS_PER_M;

/** Returns how much of an entity's offset is left at a tick. */
export function offsetShare(entity: Entity, tick: number, clock: Clock): number {
  return clamp(1 - (tick - entity.offsetTick) / (SMOOTHING_S * clock.tickRate), 0, 1);
}

/** Before a new record replaces the old, stores how far from it the entity is being drawn. */
export function setOffset(entity: Entity, next: EntityRecord, tick: number, clock: Clock): void {
  const old = entity.record;
  const share = offsetShare(entity, tick, clock);
  const oldAge = tick - old.version * clock.periodTicks;
  const nextAge = tick - next.version * clock.periodTicks;
  const dx = old.x + old.vx * oldAge + entity.offsetX * share - (next.x + next.vx * nextAge);
  const dy = old.y + old.vy * oldAge + entity.offsetY * share - (next.y + next.vy * nextAge);
  const isSmoothed = entity.cell !== null && dx * dx + dy * dy <= SNAP_DISTANCE * SNAP_DISTANCE;
  entity.offsetX = isSmoothed ? dx : 0;
  entity.offsetY = isSmoothed ? dy : 0;
  entity.offsetTick = tick;
}
