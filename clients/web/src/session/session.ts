/**
 * The client's core. It does no I/O and reads no clock: its owner passes in packets and the time.
 */

import { asBytes, asInteger, asMap, asText, asTexts, check } from "../common/checks.js";
import { ClientError, messageOf, ProtocolError } from "../common/errors.js";
import { toUnits, type Point } from "../common/numbers.js";
import { Controls } from "../prediction/inputs.js";
import { FEC_PACKET } from "../replication/fec.js";
import { Logs } from "../replication/logs.js";
import { STATE_PACKET } from "../replication/state-packet.js";
import { ACKNOWLEDGEMENT, Channel, FRAGMENT } from "../transport/channel.js";
import type { Dial, Socket } from "../transport/network.js";
import { readToken, readTrimmedToken } from "../transport/token.js";
import { Transport, type TransportListener } from "../transport/transport.js";
import { Inbox, MAX_UNSENT_BYTES, MessageLog } from "./messages.js";
import { pack, unpack } from "./msgpack.js";
import { checkSchema, type Schema } from "./schema.js";
import { checkChecksum, PROTOCOL, readDashes, readWelcome, type Welcome } from "./welcome.js";
import { World } from "./world.js";

const [CONTROL, GAME, TERRAIN] = [0, 1, 2];
const JOIN_TIMEOUT_S = 30;
const LOOK_EVERY_S = 1 / 30;
const FIRST_RTT_S = 0.2;
/**
 * After the page has stalled for a time in this range, its packets are still queued. They get
 * CATCH_UP_S to be read before silence counts for anything.
 */
const [MIN_STALL_S, MAX_STALL_S, CATCH_UP_S] = [0.25, 5, 0.1];

/** Lengths are in metres. */
export interface SessionOptions {
  spectate?: Point | undefined;
  viewRadius?: number | undefined;
  byteBudget?: number | undefined;
  schema?: Schema | undefined;
  terrainPool?: number | undefined;
}

export class Session implements TransportListener {
  /** While "moving", it has connected to another gateway and waits for its welcome there. */
  status: "closed" | "joining" | "joined" | "moving" = "closed";
  closeReason = "";
  /** The cause of the closing will pass, so it may join again. */
  mayReturn = false;
  /** It outlives its connection, so that its entities time out as usual. */
  world: World | null = null;
  readonly logs = new Logs();
  readonly inbox = new Inbox();
  readonly totals = {
    bytesReceived: 0,
    bytesSent: 0,
    recordsApplied: 0,
    checksumsVerified: 0,
    checksumFailures: 0,
    malformedPackets: 0,
    unknownItems: 0,
    resumes: 0,
    failovers: 0,
  };
  private transport: Transport | null = null;
  private channels: Channel[] = [];
  private messageLog = new MessageLog();
  private isRejoin = false;
  private readyByS = Infinity;
  private hasUnsentLook = false;
  private lookAtS = -Infinity;
  private updatedS = -Infinity;
  private caughtUpS = -Infinity;
  private mayCatchUp = false;

  constructor(
    private readonly options: SessionOptions,
    private readonly dial: Dial,
  ) {}

  /** It has joined, and has something to show. */
  get isReady(): boolean {
    return this.status === "moving" || (this.status === "joined" && this.readyByS === Infinity);
  }

  /** Why it is resuming or failing over, or null. */
  get outage(): string | null {
    if (this.status === "moving") return "the client is moving to another gateway";
    return this.transport?.outage ?? null;
  }

  get hasUnsentMessages(): boolean {
    return this.status === "moving" || (this.status === "joined" && !this.channels[GAME].isIdle);
  }

  /** Starts to join, or to join again. It throws a ClientError if the token cannot be read. */
  connect(url: string, token: Uint8Array, nowS: number, isRejoin = false): void {
    this.transport = new Transport(url, readToken(token), this.dial, this, this.totals, nowS);
    this.status = "joining";
    this.isRejoin = isRejoin;
    this.messageLog = new MessageLog();
    this.readyByS = nowS + JOIN_TIMEOUT_S;
  }

  disconnect(reason: string, mayReturn = false): void {
    this.transport?.disconnect();
    this.onClosed(reason, mayReturn);
  }

  /** Takes a packet. Whatever it holds, this does not throw. */
  receive(socket: Socket, datagram: Uint8Array, nowS: number): void {
    this.mayCatchUp = true;
    try {
      this.transport?.receive(socket, datagram, nowS);
    } catch (error) {
      const hasPlainCause = [ProtocolError, ClientError].some((type) => error instanceof type);
      this.disconnect(hasPlainCause ? messageOf(error) : `the client failed: ${String(error)}`);
    }
  }

  /** Does what is due. Call it often, and after every packet. */
  update(nowS: number): void {
    if (!this.isCatchingUp(nowS)) {
      this.world?.replica.evict(nowS);
      this.transport?.update(nowS, this.activeWorld?.isUnheard ?? false);
      this.checkReadiness(nowS);
    }
    const { transport, activeWorld: world } = this;
    if (!transport) return;
    const ack = world?.takeAck(nowS);
    if (ack) transport.sendPayload(ack, nowS);
    if (world) this.sendRequests(world, nowS);
    for (const channel of this.channels) {
      channel.flush(nowS, world?.header.rttS || FIRST_RTT_S, (payload) => {
        transport.sendPayload(payload, nowS);
      });
    }
  }

  send(message: unknown): void {
    const packed = pack(message);
    const hasRoom =
      this.status === "moving"
        ? this.messageLog.hasRoomFor(packed)
        : this.channels[GAME].unsentBytes + packed.length <= MAX_UNSENT_BYTES;
    if (!hasRoom) throw new RangeError("2 MiB of messages are already waiting to be sent");
    if (this.status !== "moving") this.channels[GAME].send(packed);
    if (this.isConfirming) this.messageLog.keep(packed);
  }

  /** Calls that come close together are merged. A later hello asks for the same view. */
  look(centre: Point | undefined, radius: number | undefined): void {
    if (radius) this.world?.terrain?.stream.resize(radius);
    if (centre) this.options.spectate = [centre[0], centre[1]];
    if (radius) this.options.viewRadius = radius;
    this.hasUnsentLook = true;
  }

  onConnected(nowS: number): void {
    this.channels = [CONTROL, GAME, TERRAIN].map((id) => new Channel(id));
    if (this.status === "joined") {
      this.status = "moving";
      this.readyByS = nowS + JOIN_TIMEOUT_S;
      this.world?.terrain?.stream.close();
    }
    this.sendControl({
      type: "hello",
      protocol: PROTOCOL,
      max_protocol: PROTOCOL,
      ...this.viewInUnits(),
      byte_budget: this.options.byteBudget,
      is_rejoin: this.isRejoin,
      messages_received: this.messageLog.received,
    });
  }

  onPayload(payload: Uint8Array, nowS: number): void {
    const kind = payload[0];
    if (kind === STATE_PACKET || kind === FEC_PACKET) {
      // One that comes before the welcome is not acknowledged, and so is sent again.
      this.activeWorld?.receive(payload, nowS);
    } else if (kind === FRAGMENT || kind === ACKNOWLEDGEMENT) {
      const id = payload[1];
      check(id < this.channels.length, "channel number");
      for (const packed of this.channels[id].receive(payload)) this.onMessage(id, packed, nowS);
    } else {
      this.totals.unknownItems++;
    }
  }

  onClosed(reason: string, mayReturn: boolean): void {
    if (this.status === "closed") return;
    [this.status, this.closeReason, this.mayReturn] = ["closed", reason, mayReturn];
    this.transport = null;
    this.channels = [];
    this.world?.terrain?.stream.close();
  }

  private get activeWorld(): World | null {
    return this.status === "joined" ? this.world : null;
  }

  private get isConfirming(): boolean {
    return this.status !== "joining" && typeof this.world?.welcome.messagesReceived === "number";
  }

  /** Only once after each packet, or a hidden tab's slow timers would never notice a dead link. */
  private isCatchingUp(nowS: number): boolean {
    const stallS = nowS - this.updatedS;
    if (stallS > MIN_STALL_S && stallS < MAX_STALL_S && this.mayCatchUp) {
      [this.caughtUpS, this.mayCatchUp] = [nowS + CATCH_UP_S, false];
    }
    this.updatedS = nowS;
    return nowS < this.caughtUpS && this.status !== "closed";
  }

  private checkReadiness(nowS: number): void {
    if (this.readyByS === Infinity || this.status === "closed") return;
    if (this.activeWorld?.isReady(nowS)) this.readyByS = Infinity;
    if (nowS < this.readyByS) return;
    this.disconnect(`the server sent no world in ${JOIN_TIMEOUT_S} s`, true);
  }

  /** Each waits for the last to have left, so that neither channel's queue can grow. */
  private sendRequests(world: World, nowS: number): void {
    if (this.hasUnsentLook && nowS >= this.lookAtS && !this.channels[CONTROL].unsentBytes) {
      [this.hasUnsentLook, this.lookAtS] = [false, nowS + LOOK_EVERY_S];
      this.sendControl({ type: "look", ...this.viewInUnits() });
    }
    const orders = this.channels[TERRAIN].unsentBytes ? null : world.takeTerrainMessage(nowS);
    if (orders) this.channels[TERRAIN].send(pack(orders));
  }

  private viewInUnits(): object {
    const { spectate, viewRadius } = this.options;
    return { centre: spectate?.map(toUnits), radius: viewRadius && toUnits(viewRadius) };
  }

  private sendControl(message: object): void {
    check(this.channels[CONTROL].unsentBytes < MAX_UNSENT_BYTES, "acknowledgement");
    this.channels[CONTROL].send(pack(message));
  }

  private onMessage(channel: number, packed: Uint8Array, nowS: number): void {
    if (this.status === "closed") return;
    if (channel === CONTROL) this.onControl(asMap(unpack(packed), "control message"), nowS);
    else if (channel === GAME) this.onGameMessage(packed);
    else this.activeWorld?.terrain?.stream.receive(unpack(packed), packed.length, nowS);
  }

  private onGameMessage(packed: Uint8Array): void {
    this.inbox.add(packed);
    if (this.messageLog.noteReceived() && this.isConfirming) {
      this.sendControl({ type: "confirm", count: this.messageLog.received });
    }
    if (this.inbox.isOverdue)
      this.disconnect("too many of the game's messages were left unread", true);
  }

  private onControl(message: Record<string, unknown>, nowS: number): void {
    const world = this.activeWorld;
    const token = () => readTrimmedToken(asBytes(message.token, "token"));
    switch (asText(message.type, "control message")) {
      case "welcome":
        if (!world) this.onWelcome(readWelcome(message), nowS);
        break;
      case "ticket":
        this.transport?.setTicket(token());
        break;
      case "fallback":
        this.transport?.setFallback(token(), asTexts(message.urls, "URL"), message.is_due === true);
        break;
      case "confirm":
        this.messageLog.confirm(asInteger(message.count, "confirm"));
        break;
      case "retune":
        if (world) world.predictor.dashes = readDashes(message.dashes);
        break;
      case "heartbeat":
        if (world) checkChecksum(message.checksum, world.welcome.geometry.grid.checksum);
        break;
      case "goodbye":
        this.disconnect(asText(message.reason, "goodbye"), message.may_return === true);
        break;
      default:
        this.totals.unknownItems++;
    }
  }

  private onWelcome(welcome: Welcome, nowS: number): void {
    const { logs, totals, options, world: previous } = this;
    checkSchema(options.schema ?? {}, welcome);
    const isMoving = this.status === "moving";
    if (isMoving && !this.messageLog.resumeFrom(welcome.messagesReceived ?? 0)) {
      this.disconnect("messages were lost with a gateway", true);
      return;
    }
    const controls = isMoving && previous ? previous.controls : new Controls();
    const { terrainPool } = options;
    this.world = new World(welcome, { logs, totals, controls, terrainPool, previous }, nowS);
    previous?.replica.evict(Infinity);
    this.status = "joined";
    if (isMoving) {
      for (const packed of this.messageLog.kept) this.channels[GAME].send(packed);
      this.readyByS = Infinity;
      totals.failovers++;
    }
    this.sendControl({ type: "heartbeat", checksum: welcome.geometry.grid.checksum });
  }
}
