/** Dead reckoning: extrapolates a replica's entities to a tick, into typed arrays. */

import { UNITS_PER_M } from "../common/numbers.js";
import { ID_LOW_RANGE } from "./entries.js";
import type { Field } from "./grid.js";
import type { Replica } from "./replica.js";
import { offsetShare } from "./smoothing.js";
import { facingOf, hiddenBitOf, stunnedBitOf, teamOf } from "./traits.js";

export type Column = Int32Array | Float32Array | Float64Array | Uint8Array;

/** The columns that every game has. Lengths are in metres. */
export interface Traits {
  id: Float64Array;
  x: Float64Array;
  y: Float64Array;
  /** In radians, from +x towards +y. */
  facing: Float32Array;
  team: Uint8Array;
  isHidden: Uint8Array;
  isStunned: Uint8Array;
}

/** Room for the columns of so many entities. Each `fill` overwrites the last. */
export class ColumnBuffers {
  readonly traits: Traits;
  /** [word, row] */
  private readonly words: Int32Array;
  private readonly idFields: Float64Array[];
  private readonly fields: readonly Field[];
  private length = 0;

  constructor(
    private readonly replica: Replica,
    readonly capacity: number,
  ) {
    this.traits = {
      id: new Float64Array(capacity),
      x: new Float64Array(capacity),
      y: new Float64Array(capacity),
      facing: new Float32Array(capacity),
      team: new Uint8Array(capacity),
      isHidden: new Uint8Array(capacity),
      isStunned: new Uint8Array(capacity),
    };
    this.fields = replica.geometry.grid.fields;
    this.words = new Int32Array(capacity * replica.geometry.defaultWords.length);
    this.idFields = this.fields
      .filter(({ type }) => type === "id")
      .map(() => new Float64Array(capacity));
  }

  /** With `isFrame`, it blends corrections in, and notes each entity's row. */
  fill(tick: number, isFrame: boolean): this {
    const { clock, entities, geometry } = this.replica;
    const { id, x, y, facing, team, isHidden, isStunned } = this.traits;
    const { words, capacity } = this;
    const traitsAt = geometry.defaultWords.length - 1;
    let row = 0;
    for (const entity of entities.shown.values()) {
      const { record } = entity;
      const age = tick - record.version * clock.periodTicks;
      const share = isFrame ? offsetShare(entity, tick, clock) : 0;
      id[row] = entity.id;
      x[row] = (record.x + record.vx * age + entity.offsetX * share) / UNITS_PER_M;
      y[row] = (record.y + record.vy * age + entity.offsetY * share) / UNITS_PER_M;
      const own = record.words;
      for (let word = 0; word < traitsAt; word++) words[word * capacity + row] = own[word];
      const traits = own[traitsAt];
      facing[row] = facingOf(traits, entity.heading);
      team[row] = teamOf(traits, own[0]);
      isHidden[row] = hiddenBitOf(traits);
      isStunned[row] = stunnedBitOf(traits);
      if (isFrame) entity.row = row;
      row++;
    }
    this.length = row;
    return this;
  }

  /** Returns views of the filled rows, by name. A field hides a trait of the same name. */
  columns(): Record<string, Column> {
    const traits = Object.entries<Column>({ ...this.traits });
    const named = traits.map(([name, column]) => [name, column.subarray(0, this.length)] as const);
    let idFields = 0;
    for (const [index, { name, type }] of this.fields.entries()) {
      const words = this.wordColumn(index);
      let column: Column = words;
      if (type === "float") column = new Float32Array(words.buffer, words.byteOffset, this.length);
      if (type === "id") column = this.joinIds(words, idFields++);
      named.push([name, column]);
    }
    return Object.fromEntries(named);
  }

  private wordColumn(word: number): Int32Array {
    return this.words.subarray(word * this.capacity, word * this.capacity + this.length);
  }

  private joinIds(low: Int32Array, idField: number): Float64Array {
    const high = this.wordColumn(this.fields.length + idField);
    const ids = this.idFields[idField].subarray(0, this.length);
    for (let row = 0; row < ids.length; row++) ids[row] = low[row] + high[row] * ID_LOW_RANGE;
    return ids;
  }
}
