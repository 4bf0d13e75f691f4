/** All that starts afresh with a welcome: the replica, the inputs, prediction and terrain. */

import { ByteReader } from "../common/bytes.js";
import { ProtocolError } from "../common/errors.js";
import { clamp, inMetres, type Point } from "../common/numbers.js";
import { InputHistory, type Controls } from "../prediction/inputs.js";
import { Predictor } from "../prediction/predictor.js";
import { ReceivedPackets } from "../replication/acks.js";
import { Clock } from "../replication/clock.js";
import { FEC_PACKET, FecDecoder } from "../replication/fec.js";
import type { Logs } from "../replication/logs.js";
import { Replica, type ReplicaTotals } from "../replication/replica.js";
import { readBody, readHeader, type Header } from "../replication/state-packet.js";
import { TerrainStream } from "../terrain/stream.js";
import { StreamedTerrain } from "../terrain/terrain.js";
import type { Welcome } from "./welcome.js";

/** A late frame makes up for so many missed inputs, but a long freeze makes up for no more. */
const MAX_LATE_PERIODS = 4;
const UNHEARD_AFTER_S = 1;
const FIRST_TERRAIN_WAIT_S = 5;

export interface WorldTotals extends ReplicaTotals {
  malformedPackets: number;
}

interface WorldParts {
  readonly logs: Logs;
  readonly totals: WorldTotals;
  readonly controls: Controls;
  readonly terrainPool: number | undefined;
  /** The world that it replaces, whose view it keeps until its first state packet. */
  readonly previous: World | null;
}

export class World {
  readonly clock: Clock;
  readonly replica: Replica;
  readonly predictor: Predictor;
  readonly terrain: StreamedTerrain | null;
  readonly controls: Controls;
  /** The newest. */
  header: Header;
  private readonly totals: WorldTotals;
  private readonly inputs: InputHistory;
  private readonly received = new ReceivedPackets();
  private readonly fec = new FecDecoder();
  private ackAtS: number;

  constructor(
    readonly welcome: Welcome,
    { logs, totals, controls, terrainPool, previous }: WorldParts,
    private readonly startedS: number,
  ) {
    const { geometry, map, periodTicks, dashes } = welcome;
    const stream = map && new TerrainStream(map, welcome.radius, welcome.maxRadius, terrainPool);
    this.terrain = stream && new StreamedTerrain(stream);
    this.clock = new Clock(welcome.tickRate, periodTicks, welcome.tick, startedS);
    this.replica = new Replica(geometry, this.clock, logs, totals);
    this.inputs = new InputHistory(welcome.inputBytes);
    this.header = headerBeforeFirst(previous?.header);
    const { inputs, terrain, header } = this;
    this.predictor = new Predictor(geometry, periodTicks, inputs, terrain, dashes, header);
    this.controls = controls;
    this.totals = totals;
    this.ackAtS = startedS;
  }

  /** With so much input unapplied, a player takes it that its packets are not arriving. */
  get isUnheard(): boolean {
    const { periodTicks, tickRate } = this.clock;
    return this.inputs.count * periodTicks - this.header.inputTicks > UNHEARD_AFTER_S * tickRate;
  }

  /** A state packet has set the clock, and the terrain in view has come or been waited for. */
  isReady(nowS: number): boolean {
    if (this.received.isEmpty) return false;
    if (!this.terrain || nowS - this.startedS >= FIRST_TERRAIN_WAIT_S) return true;
    return this.terrain.stream.holdsView(this.exactPosition(nowS));
  }

  /** The player's predicted position or a spectator's centre, in metres, as it should be drawn. */
  position(nowS: number): Point {
    return inMetres(this.predictor.predictSmoothly(this.stepAt(nowS), nowS));
  }

  /** Takes a state packet or an FEC packet. A malformed one is counted, and changes nothing. */
  receive(payload: Uint8Array, nowS: number): void {
    const rebuilt =
      payload[0] === FEC_PACKET
        ? this.unlessMalformed(() => this.fec.addFecPacket(payload))
        : this.applyStatePacket(payload, nowS);
    for (const packet of rebuilt ?? []) this.applyStatePacket(packet, nowS);
  }

  /** Makes the inputs that are due, and returns an ack packet once every broadcast period. */
  takeAck(nowS: number): Uint8Array | null {
    if (nowS < this.ackAtS) return null;
    const { periodTicks, tickRate } = this.clock;
    const periodS = periodTicks / tickRate;
    this.ackAtS = Math.max(this.ackAtS, nowS - MAX_LATE_PERIODS * periodS);
    for (; this.ackAtS <= nowS; this.ackAtS += periodS) {
      if (this.welcome.playerId !== null) this.inputs.add(this.controls.takeInput());
    }
    const writer = this.received.startAck(this.replica.cells, nowS);
    this.inputs.writeUnapplied(writer, Math.floor(this.header.inputTicks / periodTicks));
    return writer.finish();
  }

  takeTerrainMessage(nowS: number): object | null {
    if (!this.terrain || this.received.isEmpty) return null;
    return this.terrain.stream.update(() => this.exactPosition(nowS), nowS);
  }

  /** As `position`, with no smoothing. */
  exactPosition(nowS: number): Point {
    return inMetres(this.predictor.predict(this.stepAt(nowS)));
  }

  /** The newest input lasts for the period after it was made. */
  private stepAt(nowS: number): number {
    const { periodTicks, tickRate } = this.clock;
    return this.inputs.count * periodTicks - clamp((this.ackAtS - nowS) * tickRate, 0, periodTicks);
  }

  /** Returns any other packets that it lets the FEC decoder rebuild. */
  private applyStatePacket(payload: Uint8Array, nowS: number): Uint8Array[] {
    const reader = new ByteReader(payload);
    const header = this.unlessMalformed(() => readHeader(reader, this.clock.periodTicks));
    if (!header || this.received.has(header.number)) return [];
    const body = this.unlessMalformed(() =>
      readBody(reader, this.welcome.geometry, header.version),
    );
    if (!body) return [];
    this.received.add(header, nowS);
    if (header.tick > this.header.tick) this.clock.sync(header.tick, header.rttS, nowS);
    if (header.tick >= this.header.tick) this.header = header;
    this.totals.unknownItems += body.unknownNotices;
    this.predictor.onPacket(header, body.movement);
    this.replica.apply(header, body.blocks, nowS);
    return this.fec.addStatePacket(header.number, payload);
  }

  private unlessMalformed<Result>(read: () => Result): Result | null {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof ProtocolError)) throw error;
      this.totals.malformedPackets++;
      return null;
    }
  }
}

function headerBeforeFirst(previous: Header | undefined): Header {
  const { viewX = 0, viewY = 0, rttS = 0 } = previous ?? {};
  const numbers = { number: 0, oldestKept: 0, tick: -1, version: 0, inputTicks: 0 };
  return { ...numbers, rttS, speed: 0, viewX, viewY, grantedRadius: 0 };
}
