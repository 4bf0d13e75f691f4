/** What has happened in view since the program last asked. Each log has a bound. */

import { UNITS_PER_M } from "../common/numbers.js";
import type { GameEvent, Hit } from "./entries.js";

export type ChangeEvent = "arrived" | "died" | "despawned" | "left_view" | "resync" | "timeout";

export interface Changes {
  id: Float64Array;
  tick: Float64Array;
  event: ChangeEvent[];
}

export interface Hits {
  id: Float64Array;
  tick: Float64Array;
  /** -1 if there is none, or it is hidden. */
  attacker: Float64Array;
  damage: Float64Array;
  /** An index into `Client.attacks`, or -1. */
  attack: Int32Array;
}

export interface GameEvents {
  name: string[];
  tick: Float64Array;
  x: Float64Array;
  y: Float64Array;
  value: Float64Array;
}

interface Change {
  id: number;
  tick: number;
  event: ChangeEvent;
}

export const MAX_UNREAD = 65_536;

export class Logs {
  dropped = 0;
  private changes: Change[] = [];
  private changesLimit = MAX_UNREAD;
  private readonly hits: { hit: Hit; tick: number }[] = [];
  private readonly events: { event: GameEvent; tick: number }[] = [];

  addChange(id: number, tick: number, event: ChangeEvent): void {
    if (this.changes.push({ id, tick, event }) < this.changesLimit) return;
    const net = netChanges(this.changes);
    this.dropped += this.changes.length - net.length;
    this.changes = net;
    this.changesLimit = Math.max(MAX_UNREAD, 2 * net.length);
  }

  addHit(hit: Hit, tick: number): void {
    this.append(this.hits, { hit, tick });
  }

  addEvent(event: GameEvent, tick: number): void {
    this.append(this.events, { event, tick });
  }

  takeChanges(): Changes {
    const rows = this.changes.splice(0);
    this.changesLimit = MAX_UNREAD;
    return {
      id: Float64Array.from(rows, ({ id }) => id),
      tick: Float64Array.from(rows, ({ tick }) => tick),
      event: rows.map(({ event }) => event),
    };
  }

  takeHits(): Hits {
    const rows = this.hits.splice(0);
    return {
      id: Float64Array.from(rows, ({ hit }) => hit.id),
      tick: Float64Array.from(rows, ({ tick }) => tick),
      attacker: Float64Array.from(rows, ({ hit }) => hit.attacker),
      damage: Float64Array.from(rows, ({ hit }) => hit.damage),
      attack: Int32Array.from(rows, ({ hit }) => hit.attack),
    };
  }

  takeEvents(): GameEvents {
    const rows = this.events.splice(0);
    return {
      name: rows.map(({ event }) => event.name),
      tick: Float64Array.from(rows, ({ tick }) => tick),
      x: Float64Array.from(rows, ({ event }) => event.x / UNITS_PER_M),
      y: Float64Array.from(rows, ({ event }) => event.y / UNITS_PER_M),
      value: Float64Array.from(rows, ({ event }) => event.value),
    };
  }

  private append<Row>(rows: Row[], row: Row): void {
    if (rows.length === MAX_UNREAD) this.dropped += rows.splice(0, MAX_UNREAD / 4).length;
    rows.push(row);
  }
}

/**
 * Leaves out each arrival whose removal is there too, and that removal. A program that keeps a
 * sprite for each arrival then still ends up with the right ones, however long its tab was hidden.
 */
function netChanges(changes: Change[]): Change[] {
  const net = new Set(changes);
  const arrivals = new Map<number, Change>();
  for (const change of changes) {
    const arrival = arrivals.get(change.id);
    if (change.event === "arrived") {
      arrivals.set(change.id, change);
    } else if (arrival) {
      net.delete(arrival);
      net.delete(change);
    }
  }
  return [...net];
}
