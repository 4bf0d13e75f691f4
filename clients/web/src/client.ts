import { ClientError } from "./common/errors.js";
import { checkFinite, UNITS_PER_M, type Point } from "./common/numbers.js";
import { Connection, nowS } from "./connection.js";
import { FrameBuilder, type Frame } from "./frame.js";
import { checkView, type ConnectionState, type ConnectOptions } from "./options.js";
import type { Controls } from "./prediction/inputs.js";
import { ColumnBuffers } from "./replication/columns.js";
import type { Grid } from "./replication/grid.js";
import type { Changes, GameEvents, Hits } from "./replication/logs.js";
import type { Entities, NameIn, Schema } from "./session/schema.js";
import type { Session } from "./session/session.js";
import type { World } from "./session/world.js";
import type { Terrain } from "./terrain/terrain.js";

/** All but `rttMs` and `entities` are totals since `connect`. */
export interface ClientStats {
  rttMs: number;
  entities: number;
  bytesReceived: number;
  bytesSent: number;
  recordsApplied: number;
  checksumsVerified: number;
  checksumFailures: number;
  malformedPackets: number;
  /** Changes, hits and events that were discarded because too many were unread. */
  changesDropped: number;
  messagesDropped: number;
  /** Payloads, messages, notices and entries that were skipped, as being of a later release. */
  unknownItems: number;
  resumes: number;
  failovers: number;
  rejoins: number;
}

/** One connection to a server, and a replica that it keeps up to date. Lengths are in metres. */
export class Client<S extends Schema = Schema> {
  readonly #connection: Connection;
  readonly #session: Session;
  #frames: FrameBuilder<S> | null = null;

  private constructor(connection: Connection) {
    this.#connection = connection;
    this.#session = connection.session;
  }

  /**
   * Resolves when the first state, and the terrain in view, have come. Rejects with a ClientError.
   */
  static async connect<const S extends Schema = Schema>(
    options: ConnectOptions<S>,
  ): Promise<Client<S>> {
    const connection = new Connection({ ...options });
    await connection.open();
    return new Client<S>(connection);
  }

  /** Waits up to 2 s for unsent messages to go out, and disconnects. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  get state(): ConnectionState {
    return this.#connection.state;
  }

  /** Why it is resuming, rejoining or closed. */
  get reason(): string | null {
    return this.#connection.reason;
  }

  /** It is also true while resuming, when messages wait and none is lost. */
  get isConnected(): boolean {
    return this.state === "connected" || this.state === "resuming";
  }

  get stats(): ClientStats {
    const { totals, logs, inbox } = this.#session;
    return {
      rttMs: Math.round(this.#world.header.rttS * 1000),
      entities: this.#world.replica.entities.shown.size,
      ...totals,
      changesDropped: logs.dropped,
      messagesDropped: inbox.dropped,
      rejoins: this.#connection.rejoins,
    };
  }

  /** The tick that the server is at now, by the client's estimate. */
  get tick(): number {
    return this.#world.clock.tickAt(nowS());
  }

  get tickRate(): number {
    return this.#world.welcome.tickRate;
  }

  /** The radius that is kept up to date. It shrinks when the byte budget is too small. */
  get grantedRadius(): number {
    return this.#world.header.grantedRadius / UNITS_PER_M;
  }

  /** The names of monsters and projectiles, by their `kind` field. Players have -1. */
  get kinds(): readonly string[] {
    return this.#world.welcome.kinds;
  }

  /** The names of the attacks and then the projectiles, by a hit's `attack`. */
  get attacks(): readonly string[] {
    return [...this.#world.welcome.attacks, ...this.#world.welcome.projectiles];
  }

  get grid(): Grid {
    return this.#world.welcome.geometry.grid;
  }

  /** Null in a world without a map. It is another object after a failover or a rejoin. */
  get terrain(): Terrain | null {
    return this.#world.terrain;
  }

  /** The player's own entity, which it keeps through death. Null for a spectator. */
  get playerId(): number | null {
    return this.#world.welcome.playerId;
  }

  get clientId(): bigint {
    return this.#world.welcome.clientId;
  }

  /** The player's position, predicted from its inputs, or the centre of a spectator's view. */
  get position(): Point {
    return this.#world.position(this.#connection.poll());
  }

  /** Returns a copy of the replica at a tick, which may be fractional and is by default now. */
  entities(tick: number = this.tick): Entities<S> {
    checkFinite("a tick", tick);
    this.#connection.poll();
    const { replica } = this.#world;
    const buffers = new ColumnBuffers(replica, replica.entities.shown.size);
    return buffers.fill(tick, false).columns() as Entities<S>;
  }

  /** Returns the entities for drawing: smoothed, indexed, and with the player where predicted. */
  frame(tick: number = this.tick): Frame<S> {
    checkFinite("a tick", tick);
    const { position, playerId: id } = this;
    const { replica } = this.#world;
    if (this.#frames?.replica !== replica) this.#frames = new FrameBuilder(replica);
    return this.#frames.build(tick, id === null ? null : { id, position });
  }

  /** Returns the arrivals and removals since the last call, in order. */
  changes(): Changes {
    this.#connection.poll();
    return this.#session.logs.takeChanges();
  }

  /** Returns the hits in view since the last call. */
  hits(): Hits {
    return this.#session.logs.takeHits();
  }

  /** Returns the events that the game has emitted in view since the last call. */
  events(): GameEvents {
    return this.#session.logs.takeEvents();
  }

  /** Returns what the game module has sent since the last call. */
  messages(): unknown[] {
    return this.#session.inbox.take();
  }

  /** Steers the player until the next call. A direction of length 1 or more is full speed. */
  move(x: number, y: number): void {
    this.#controls.move(x, y);
  }

  /** Uses one of the scenario's attacks. `tick` is the one on screen, by default now. */
  attack(name: NameIn<S, "attacks">, aim: Point = [1, 0], tick: number = this.tick): void {
    this.#controls.attack(this.#indexIn("attacks", name), aim, tick);
  }

  /** Holds or releases one of the game's buttons. However short a press is, it is sent. */
  setButton(name: NameIn<S, "buttons">, isDown: boolean): void {
    this.#controls.setButton(this.#indexIn("buttons", name), isDown);
  }

  /** Sets one of the game's axes, from -1 to 1, until the next call. */
  setAxis(name: NameIn<S, "axes">, value: number): void {
    this.#controls.setAxis(this.#indexIn("axes", name), value);
  }

  /** Sends the game module a message. It arrives once, and in order. */
  send(message: unknown): void {
    this.#checkPlaying();
    this.#checkConnected();
    this.#session.send(message);
  }

  /** Moves a spectator's view, or resizes any client's. It may be called on every frame. */
  look({ centre, radius }: { centre?: Point; radius?: number }): void {
    checkView(centre, radius);
    if (centre && this.playerId !== null) throw new TypeError("a player's view follows the player");
    this.#checkConnected();
    this.#session.look(centre, radius);
  }

  get #world(): World {
    return this.#session.world as World; // `connect` has waited for one.
  }

  get #controls(): Controls {
    this.#checkPlaying();
    return this.#world.controls;
  }

  #indexIn(list: "attacks" | "buttons" | "axes", name: string): number {
    const names = this.#world.welcome[list];
    if (names.includes(name)) return names.indexOf(name);
    throw new RangeError(`"${name}" is not among the game's ${list}: ${JSON.stringify(names)}`);
  }

  #checkPlaying(): void {
    if (this.playerId === null) throw new TypeError("a spectator has no player");
  }

  #checkConnected(): void {
    if (!this.isConnected)
      throw new ClientError(`the client is ${this.state}: ${this.reason ?? ""}`);
  }
}
