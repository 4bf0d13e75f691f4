import type { Point } from "./common/numbers.js";
import { GridHash } from "./grid-hash.js";
import { ColumnBuffers } from "./replication/columns.js";
import type { Replica } from "./replication/replica.js";
import type { Entities, Schema } from "./session/schema.js";

/** The entities as they should be drawn. Its arrays are reused by the next frame. */
export interface Frame<S extends Schema = Schema> {
  readonly tick: number;
  readonly length: number;
  readonly columns: Entities<S>;
  /** The row of the client's own player, or -1. */
  readonly ownRow: number;
  /** Its queries give rows of the columns. */
  readonly grid: GridHash;
  /**
   * Returns an entity's row, or -1. Call it before the next `await`, while the replica is as it
   * was.
   */
  rowOf(id: number): number;
}

export class FrameBuilder<S extends Schema> {
  private buffers: ColumnBuffers;
  private readonly grid = new GridHash();

  constructor(readonly replica: Replica) {
    this.buffers = new ColumnBuffers(replica, 0);
  }

  /** `own` is the client's player, at its predicted position. */
  build(tick: number, own: { id: number; position: Point } | null): Frame<S> {
    const { shown } = this.replica.entities;
    if (shown.size > this.buffers.capacity) {
      this.buffers = new ColumnBuffers(this.replica, 2 * shown.size);
    }
    const columns = this.buffers.fill(tick, true).columns();
    const { id: ids, x, y } = columns;
    const rowOf = (id: number) => {
      const row = shown.get(id)?.row ?? -1;
      return ids[row] === id ? row : -1;
    };
    const ownRow = own ? rowOf(own.id) : -1;
    if (own && ownRow >= 0) [x[ownRow], y[ownRow]] = own.position;
    this.grid.rebuild(x, y);
    const { grid } = this;
    return { tick, length: ids.length, columns: columns as Entities<S>, ownRow, grid, rowOf };
  }
}
