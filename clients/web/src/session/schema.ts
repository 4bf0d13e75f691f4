/** What a program assumes of a game. `hordegrid codegen typescript` writes one. */

import { ProtocolError } from "../common/errors.js";
import type { Column, Traits } from "../replication/columns.js";
import type { FieldType } from "../replication/grid.js";
import { checkChecksum, type Welcome } from "./welcome.js";

/** Each key that is given must match the server's, or the client refuses to join. */
export interface Schema {
  /** The monsters, and then the projectiles. */
  readonly kinds?: readonly string[];
  readonly attacks?: readonly string[];
  readonly projectiles?: readonly string[];
  readonly buttons?: readonly string[];
  readonly axes?: readonly string[];
  /** Events travel by name, so the server may declare more, and in any order. */
  readonly events?: readonly string[];
  /** Every field, `kind` included, in any order. */
  readonly fields?: Readonly<Record<string, FieldType>>;
  /** The grid checksum, which also covers the world's size and the fields' defaults. */
  readonly checksum?: number;
}

interface ColumnTypes {
  int: Int32Array;
  float: Float32Array;
  id: Float64Array;
}

/** Parallel columns: the traits, and each field under its own name. */
export type Entities<S extends Schema = Schema> = S extends {
  fields: infer Fields extends Readonly<Record<string, FieldType>>;
}
  ? Omit<Traits, keyof Fields> & { -readonly [Name in keyof Fields]: ColumnTypes[Fields[Name]] }
  : Traits & { [field: string]: Column | undefined };

/** One of a schema's names, or any string if it does not list them. */
export type NameIn<S extends Schema, List extends keyof Schema> =
  S extends Record<List, readonly (infer Name extends string)[]> ? Name : string;

const LISTS = ["kinds", "attacks", "projectiles", "buttons", "axes"] as const;

export function checkSchema(schema: Schema, welcome: Welcome): void {
  const { fields, checksum } = welcome.geometry.grid;
  for (const list of LISTS) compare(list, schema[list], welcome[list]);
  compare(
    "fields",
    schema.fields && Object.entries(schema.fields).map(describeField).sort(),
    fields.map(({ name, type }) => describeField([name, type])).sort(),
  );
  const missing = schema.events?.find((name) => !welcome.events.includes(name));
  if (missing !== undefined) {
    throw new ProtocolError(
      `the game's events differ: the server does not declare ${JSON.stringify(missing)}`,
    );
  }
  if (schema.checksum !== undefined) checkChecksum(checksum, schema.checksum);
}

function describeField([name, type]: [string, FieldType]): string {
  return `${name}: ${type}`;
}

function compare(what: string, own: readonly string[] | undefined, servers: string[]): void {
  const [expected, actual] = [JSON.stringify(own), JSON.stringify(servers)];
  if (own && expected !== actual) {
    throw new ProtocolError(
      `the game's ${what} differ: the server has ${actual} and this client's schema has ${expected}`,
    );
  }
}
