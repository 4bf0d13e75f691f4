/** The entities that a replica holds, in layers, and the tombstones of those that have gone. */

import { NEVER, type Cell } from "./cell.js";
import type { EntityRecord } from "./entries.js";
import { PRIVATE_LAYER, PUBLIC_LAYER, TEAM_LAYER } from "./grid.js";

/** An entity within one layer. Without a cell it is a tombstone, which stops late packets. */
export class Entity {
  /** The newest version that mentioned it. Anything older is ignored. */
  seen = NEVER;
  cell: Cell | null = null;
  /** It has left one subscribed cell, and its record in `cell` is on the way. */
  isMigrating = false;
  hash = 0;
  /** The direction of its last velocity other than zero, in 256ths of a circle. */
  heading = 0;
  /** For error smoothing: how far from its record it was drawn, at the tick when that arrived. */
  offsetX = 0;
  offsetY = 0;
  offsetTick = 0;
  /** Its row in the newest frame. */
  row = -1;

  constructor(
    readonly id: number,
    readonly layer: number,
    public record: EntityRecord,
  ) {}
}

export class EntityTable {
  /** By id, the record of the last layer that has one. */
  readonly shown = new Map<number, Entity>();
  readonly migrating = new Set<Entity>();
  private readonly layers = [PUBLIC_LAYER, TEAM_LAYER, PRIVATE_LAYER].map(
    () => new Map<number, Entity>(),
  );
  private readonly tombstones = new Set<Entity>();
  private readonly noRecord: EntityRecord;

  constructor(words: Int32Array) {
    this.noRecord = { type: "record", id: 0, version: 0, x: 0, y: 0, vx: 0, vy: 0, words };
  }

  get size(): number {
    return this.layers.reduce((sum, layer) => sum + layer.size, 0);
  }

  /** An unknown entity is added as a tombstone. */
  get(id: number, layer: number): Entity {
    let entity = this.layers[layer].get(id);
    if (!entity) {
      this.layers[layer].set(id, (entity = new Entity(id, layer, this.noRecord)));
      this.tombstones.add(entity);
    }
    return entity;
  }

  /** Puts an entity in a cell. Says whether it has arrived, which is that no layer had it. */
  place(entity: Entity, cell: Cell, isMigrating: boolean): boolean {
    const previous = entity.cell;
    if (previous !== cell) {
      previous?.entities.delete(entity);
      cell.entities.add(entity);
      entity.cell = cell;
    }
    this.setMigrating(entity, isMigrating);
    if (previous) return false;
    this.tombstones.delete(entity);
    const shown = this.shown.get(entity.id);
    if (!shown || shown.layer < entity.layer) this.shown.set(entity.id, entity);
    return !shown;
  }

  /** Makes an entity a tombstone. Says whether it has gone, which is that no layer has it now. */
  remove(entity: Entity): boolean {
    if (!entity.cell) return false;
    entity.cell.entities.delete(entity);
    entity.cell = null;
    this.setMigrating(entity, false);
    this.tombstones.add(entity);
    const other = this.layers.map((layer) => layer.get(entity.id)).findLast((each) => each?.cell);
    if (other) this.shown.set(entity.id, other);
    else this.shown.delete(entity.id);
    return !other;
  }

  forgetTombstonesBefore(version: number): void {
    for (const entity of this.tombstones) {
      if (entity.seen >= version) continue;
      this.tombstones.delete(entity);
      this.layers[entity.layer].delete(entity.id);
    }
  }

  private setMigrating(entity: Entity, isMigrating: boolean): void {
    if (entity.isMigrating === isMigrating) return;
    entity.isMigrating = isMigrating;
    if (isMigrating) this.migrating.add(entity);
    else this.migrating.delete(entity);
  }
}
