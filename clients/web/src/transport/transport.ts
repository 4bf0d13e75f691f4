/** The client's end of netcode: joining, keep-alives, resuming and failing over. */

import { Handshake, SEND_INTERVAL_S, type HandshakeSender } from "./handshake.js";
import type { Dial, Socket } from "./network.js";
import {
  DENIED,
  DISCONNECT,
  KEEP_ALIVE,
  openPacket,
  PAYLOAD,
  ReplayWindow,
  RESPONSE,
  sealPacket,
  type Packet,
} from "./packets.js";
import type { ConnectToken } from "./token.js";

/** Five keep-alives. A false alarm is harmless, and a true one ends before the cells time out. */
const RESUME_AFTER_S = 0.5;
/** Unapplied inputs are no cause to resume for so long after the last time. */
const SETTLE_S = 5;
/** A restarted gateway denies the ticket, while the world still has the player. */
const AFTER_DENIAL_S = 3;
/** Numbers start from the clock, so that a token which is used twice never repeats a nonce. */
const SEQUENCES_PER_S = 65_536;

export interface TransportTotals {
  bytesReceived: number;
  bytesSent: number;
  resumes: number;
}

export interface TransportListener {
  /** There is a new connection, with new channels: the first, or one to another gateway. */
  onConnected(nowS: number): void;
  onPayload(payload: Uint8Array, nowS: number): void;
  onClosed(reason: string, mayReturn: boolean): void;
}

interface Connection {
  socket: Socket;
  token: ConnectToken;
  readonly replayWindow: ReplayWindow;
  /** The client index and the number of slots, which every keep-alive repeats. */
  readonly keepAlive: Uint8Array;
  ticket?: ConnectToken;
  fallback?: { token: ConnectToken; urls: readonly string[]; isDue: boolean };
}

export class Transport implements HandshakeSender {
  /** Why the connection is being resumed, or null. */
  outage: string | null = null;
  private connection: Connection | null = null;
  private joining: Handshake | null;
  private resuming: Handshake | null = null;
  private failingOver: Handshake | null = null;
  private nextSequence: bigint;
  private heardS = -Infinity;
  private sentS = -Infinity;
  private movedS = -Infinity;
  private deniedS = Infinity;

  constructor(
    private readonly url: string,
    token: ConnectToken,
    private readonly dial: Dial,
    private readonly listener: TransportListener,
    private readonly totals: TransportTotals,
    nowS: number,
  ) {
    this.nextSequence = BigInt(Math.floor(nowS * SEQUENCES_PER_S));
    this.joining = new Handshake(token, [url], dial, this, nowS);
  }

  setTicket(ticket: ConnectToken): void {
    if (this.connection) this.connection.ticket = ticket;
  }

  /** Without URLs it tries its own again, which may be a load balancer's. */
  setFallback(token: ConnectToken, urls: readonly string[], isDue: boolean): void {
    if (!this.connection) return;
    isDue ||= this.connection.fallback?.isDue ?? false;
    this.connection.fallback = { token, urls: urls.length ? urls : [this.url], isDue };
    this.failingOver = this.abandon(this.failingOver);
  }

  receive(socket: Socket, datagram: Uint8Array, nowS: number): void {
    this.totals.bytesReceived += datagram.length;
    for (const handshake of [this.joining, this.resuming, this.failingOver]) {
      const answer = handshake?.receive(socket, datagram, nowS);
      if (!handshake || !answer) continue;
      if (answer.type === DENIED) this.onDenied(handshake, nowS);
      else this.onAccepted(handshake, answer, nowS);
      return;
    }
    const { connection } = this;
    const packet = connection?.socket === socket ? openPacket(connection.token, datagram) : null;
    if (!packet || packet.type < KEEP_ALIVE || !connection?.replayWindow.accept(packet.sequence)) {
      return;
    }
    this.heardS = nowS;
    if (packet.type === PAYLOAD) this.listener.onPayload(packet.body, nowS);
    if (packet.type === DISCONNECT) this.end(`${this.server} closed the connection`, false);
  }

  /** `isUnheard` says that the server is not applying this client's inputs. */
  update(nowS: number, isUnheard: boolean): void {
    if (this.joining) this.updateJoining(this.joining, nowS);
    else if (this.connection) this.updateConnection(this.connection, nowS, isUnheard);
  }

  sendPayload(payload: Uint8Array, nowS: number): void {
    if (!this.connection) return;
    this.sentS = nowS;
    this.sendPacket(this.connection.socket, this.connection.token, PAYLOAD, payload);
  }

  sendRequest(socket: Socket, token: ConnectToken): void {
    this.send(socket, token.request);
  }

  sendResponse(socket: Socket, token: ConnectToken, challenge: Uint8Array): void {
    this.sendPacket(socket, token, RESPONSE, challenge);
  }

  /** Tells the server, and closes every socket. */
  disconnect(): void {
    for (const each of [this.connection, this.joining, this.resuming, this.failingOver]) {
      if (each) this.sendPacket(each.socket, each.token, DISCONNECT, new Uint8Array());
    }
    this.closeSockets();
  }

  private get server(): string {
    return `the server at ${this.connection?.socket.url ?? this.url}`;
  }

  private updateJoining(joining: Handshake, nowS: number): void {
    const { socket, token } = joining;
    joining.update(nowS);
    if (socket.closeReason !== null) {
      this.end(socket.closeReason, true);
    } else if (nowS - joining.startedS >= token.timeoutS) {
      let cause = "did not accept a WebSocket";
      if (socket.isOpen)
        cause = "ignored the token, which may be expired, used or another server's,";
      if (joining.hasBeenChallenged) cause = "did not finish the handshake";
      this.end(`${this.server} ${cause} within ${token.timeoutS} s`, true);
    }
  }

  private updateConnection(connection: Connection, nowS: number, isUnheard: boolean): void {
    const { socket, token, ticket } = connection;
    const { timeoutS } = ticket ?? token;
    if (nowS - this.heardS >= timeoutS) {
      this.end(`the connection timed out: ${this.server} was silent for ${timeoutS} s`, true);
    } else if (socket.closeReason !== null && !ticket) {
      this.end(socket.closeReason, true);
    } else if (nowS - this.deniedS >= AFTER_DENIAL_S) {
      this.endAsForgotten();
    } else {
      this.outage = ticket ? this.findOutage(socket, nowS, isUnheard) : null;
      this.updateHandshakes(connection, nowS);
      if (nowS - this.sentS < SEND_INTERVAL_S) return;
      this.sentS = nowS;
      this.sendPacket(socket, token, KEEP_ALIVE, connection.keepAlive);
    }
  }

  private findOutage(socket: Socket, nowS: number, isUnheard: boolean): string | null {
    if (socket.closeReason !== null) return socket.closeReason;
    if (nowS - this.heardS >= RESUME_AFTER_S) return `${this.server} has gone silent`;
    if (isUnheard && nowS - this.movedS >= SETTLE_S) return `${this.server} gets no inputs`;
    return this.resuming?.isAnswering(nowS) ? this.outage : null;
  }

  private updateHandshakes({ socket, ticket, fallback }: Connection, nowS: number): void {
    if (ticket && this.outage !== null) {
      this.resuming ??= new Handshake(ticket, [socket.url], this.dial, this, nowS);
    } else if (this.resuming) {
      this.resuming = this.abandon(this.resuming);
      this.deniedS = Infinity;
      this.totals.resumes++;
    }
    if (fallback && (this.outage !== null || fallback.isDue)) {
      this.failingOver ??= new Handshake(fallback.token, fallback.urls, this.dial, this, nowS);
    } else if (!this.failingOver?.isAnswering(nowS)) {
      this.failingOver = this.abandon(this.failingOver);
    }
    for (const handshake of [this.resuming, this.failingOver]) {
      handshake?.update(nowS);
      handshake?.redialIfStuck(nowS);
    }
  }

  private onAccepted(handshake: Handshake, keepAlive: Packet, nowS: number): void {
    const { socket, token } = handshake;
    const resumed = handshake === this.resuming ? this.connection : null;
    if (resumed && !resumed.replayWindow.accept(keepAlive.sequence)) return;
    this.closeSockets(socket);
    this.heardS = this.movedS = nowS;
    this.sentS = -Infinity;
    if (resumed) {
      this.connection = { ...resumed, socket, token };
      this.totals.resumes++;
    } else {
      const replayWindow = new ReplayWindow(keepAlive.sequence + 1n);
      this.connection = { socket, token, replayWindow, keepAlive: keepAlive.body };
      this.listener.onConnected(nowS);
    }
  }

  private onDenied(handshake: Handshake, nowS: number): void {
    if (handshake === this.joining) this.end(`${this.server} is full`, false);
    else if (!this.failingOver) this.endAsForgotten();
    else if (handshake === this.resuming) this.deniedS = Math.min(this.deniedS, nowS);
  }

  private endAsForgotten(): void {
    this.end(`${this.server} no longer has this connection`, true);
  }

  private end(reason: string, mayReturn: boolean): void {
    this.closeSockets();
    this.listener.onClosed(reason, mayReturn);
  }

  private abandon(handshake: Handshake | null): null {
    handshake?.socket.close();
    return null;
  }

  private closeSockets(kept?: Socket): void {
    for (const each of [this.connection, this.joining, this.resuming, this.failingOver]) {
      if (each && each.socket !== kept) each.socket.close();
    }
    this.connection = this.joining = this.resuming = this.failingOver = this.outage = null;
    this.deniedS = Infinity;
  }

  private sendPacket(socket: Socket, token: ConnectToken, type: number, body: Uint8Array): void {
    this.send(socket, sealPacket(token, { type, sequence: this.nextSequence++, body }));
  }

  private send(socket: Socket, datagram: Uint8Array<ArrayBuffer>): void {
    if (!socket.isOpen) return;
    this.totals.bytesSent += datagram.length;
    socket.send(datagram);
  }
}
