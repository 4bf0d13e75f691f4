/** The entities in view. State packets arrive in any order, and each entity's newest wins. */

import { ProtocolError } from "../common/errors.js";
import { Cell, VERSION_WINDOW } from "./cell.js";
import type { Clock } from "./clock.js";
import { EntityTable, type Entity } from "./entity-table.js";
import type { EntityRecord, Migration, Removal } from "./entries.js";
import type { Geometry } from "./grid.js";
import { hashRecord } from "./hash.js";
import type { ChangeEvent, Logs } from "./logs.js";
import { setOffset } from "./smoothing.js";
import { DROP, type Block, type Header } from "./state-packet.js";
import { headingOf } from "./traits.js";

export const EVICT_AFTER_S = 1;
/** The destination's checksum can match without an entity that has already moved on again. */
const MIGRATION_WAIT_MS = 800;
const MAX_ENTITIES = 1 << 21;
const MAX_CELLS = 1 << 18;

export interface ReplicaTotals {
  recordsApplied: number;
  checksumsVerified: number;
  checksumFailures: number;
  unknownItems: number;
}

export class Replica {
  readonly entities: EntityTable;
  readonly cells = new Map<number, Cell>();
  private newestVersion = 0;
  private readonly migrationWaitVersions: number;
  /** No cell times out sooner. */
  private evictAtS = -Infinity;

  constructor(
    readonly geometry: Geometry,
    readonly clock: Clock,
    private readonly logs: Logs,
    private readonly totals: ReplicaTotals,
  ) {
    this.entities = new EntityTable(geometry.defaultWords);
    const versions = (MIGRATION_WAIT_MS * clock.tickRate) / (1000 * clock.periodTicks);
    this.migrationWaitVersions = Math.max(1, Math.floor(versions));
  }

  apply(header: Header, blocks: readonly Block[], nowS: number): void {
    this.newestVersion = Math.max(this.newestVersion, header.version);
    if (header.version < this.newestVersion - VERSION_WINDOW) return;
    const keyframed = blocks.filter((block) => this.applyBlock(header, block, nowS));
    // Only now, because a later block of the packet may say where a missing entity has gone.
    for (const { key } of keyframed) this.removeOlder(this.cellAt(key), header.version);
    for (const { key } of blocks) this.verify(this.cellAt(key), nowS);
    this.endStaleMigrations();
    if (this.entities.size > MAX_ENTITIES || this.cells.size > MAX_CELLS) {
      throw new ProtocolError("the server sent more entities or cells than a view can hold");
    }
  }

  /** Evicts the cells that have timed out, and forgets what no late packet can bring back. */
  evict(nowS: number): void {
    if (nowS < this.evictAtS) return;
    const oldest = this.newestVersion - VERSION_WINDOW;
    this.evictAtS = nowS + EVICT_AFTER_S;
    for (const [key, cell] of this.cells) {
      const timeoutS = cell.receivedS + EVICT_AFTER_S;
      if (!cell.isSubscribed) {
        if (cell.dropped < oldest) this.cells.delete(key);
      } else if (nowS >= timeoutS) {
        this.drop(cell, cell.newest, "timeout");
      } else {
        this.evictAtS = Math.min(this.evictAtS, timeoutS);
      }
    }
    this.entities.forgetTombstonesBefore(oldest);
  }

  private cellAt(key: number): Cell {
    let cell = this.cells.get(key);
    if (!cell) this.cells.set(key, (cell = new Cell()));
    return cell;
  }

  /** Says whether the block completes a keyframe. */
  private applyBlock(header: Header, block: Block, nowS: number): boolean {
    const { version } = header;
    const cell = this.cellAt(block.key);
    if (version <= cell.dropped) return false;
    if (block.kind === DROP) {
      if (version > cell.newest) this.drop(cell, version, "left_view");
      return false;
    }
    cell.subscribe(version, nowS);
    const tick = version * this.clock.periodTicks;
    for (const entry of block.entries) {
      if (entry.type === "record") {
        if (version > cell.baseline) this.applyRecord(entry, block.layer, cell, version, nowS);
      } else if (entry.type === "hit") this.logs.addHit(entry, tick);
      else if (entry.type === "event") this.logs.addEvent(entry, tick);
      else if (entry.type === "unknown") this.totals.unknownItems++;
      else this.applyDeparture(entry, block.layer, header, nowS);
    }
    return cell.recordBlock(block, version, nowS);
  }

  private applyRecord(
    record: EntityRecord,
    layer: number,
    cell: Cell,
    version: number,
    nowS: number,
  ): void {
    const entity = this.entities.get(record.id, layer);
    if (version < entity.seen) {
      cell.changed = Math.max(cell.changed, entity.seen);
      return;
    }
    uncount(entity, version);
    setOffset(entity, record, this.clock.tickAt(nowS), this.clock);
    if (record.vx || record.vy) entity.heading = headingOf(record.vx, record.vy);
    entity.seen = version;
    entity.record = record;
    entity.hash = hashRecord(record, this.geometry.defaultWords);
    cell.checksum = (cell.checksum + entity.hash) | 0;
    if (this.entities.place(entity, cell, false)) this.log(entity, version, "arrived");
    this.totals.recordsApplied++;
  }

  private applyDeparture(
    entry: Migration | Removal,
    layer: number,
    header: Header,
    nowS: number,
  ): void {
    const { version } = header;
    const entity = this.entities.get(entry.id, layer);
    if (version <= entity.seen) return; // Its record in the destination came first.
    uncount(entity, version);
    entity.seen = version;
    if (!entity.cell) return;
    const isRemoval = entry.type === "removal";
    const destination = isRemoval ? null : this.subscribedCell(entry.destination, header, nowS);
    if (destination) this.entities.place(entity, destination, true);
    else this.remove(entity, version, isRemoval ? entry.reason : "left_view");
  }

  /** Returns a migration's destination, if the entity's record will arrive there. */
  private subscribedCell(key: number, header: Header, nowS: number): Cell | null {
    const known = this.cells.get(key);
    if (known?.isSubscribed) return known;
    // Every cell that the granted view touches is subscribed, so its keyframe is on its way.
    const distance = this.geometry.distanceTo(key, header.viewX, header.viewY);
    if (!header.grantedRadius || distance > header.grantedRadius) return null;
    const cell = this.cellAt(key);
    if (header.version <= cell.dropped) return null;
    cell.subscribe(header.version, nowS);
    return cell;
  }

  /** Removes the entities that a keyframe did not list. */
  private removeOlder(cell: Cell, version: number): void {
    for (const entity of cell.entities) {
      if (entity.isMigrating || entity.seen >= version) continue;
      cell.checksum = (cell.checksum - entity.hash) | 0;
      this.remove(entity, version - 1, "resync");
    }
  }

  private drop(cell: Cell, version: number, reason: ChangeEvent): void {
    for (const entity of cell.entities) this.remove(entity, Math.max(entity.seen, version), reason);
    cell.isSubscribed = false;
    cell.dropped = version;
    cell.checksum = 0;
  }

  private verify(cell: Cell, nowS: number): void {
    const outcome = cell.isSubscribed ? cell.verify(nowS) : null;
    if (outcome === "verified") this.totals.checksumsVerified++;
    if (outcome === "failed") this.totals.checksumFailures++;
  }

  private endStaleMigrations(): void {
    for (const entity of this.entities.migrating) {
      const { seen, cell } = entity;
      const hasWaited = this.newestVersion >= seen + this.migrationWaitVersions;
      if (hasWaited && cell && cell.baseline >= seen) this.remove(entity, seen, "resync");
    }
  }

  private remove(entity: Entity, version: number, reason: ChangeEvent): void {
    if (this.entities.remove(entity)) this.log(entity, version, reason);
  }

  private log(entity: Entity, version: number, event: ChangeEvent): void {
    this.logs.addChange(entity.id, version * this.clock.periodTicks, event);
  }
}

/** Takes an entity's record out of its cell's checksum. */
function uncount({ cell, isMigrating, hash }: Entity, version: number): void {
  if (!cell || isMigrating) return;
  cell.checksum = (cell.checksum - hash) | 0;
  cell.changed = Math.max(cell.changed, version);
}
