import type { Dial, Socket } from "./network.js";
import { CHALLENGE, DENIED, KEEP_ALIVE, openPacket, type Packet } from "./packets.js";
import type { ConnectToken } from "./token.js";

export const SEND_INTERVAL_S = 0.1;
/** A request has a kilobyte, so requests are frequent only at first. */
const EAGER_S = 4;
const SLOW_INTERVAL_S = 0.5;
const CHALLENGE_LIFETIME_S = 1;
/** How long a socket gets to open, and then to bring an answer. Both grow, to suit a slow link. */
const [OPEN_WAIT_S, ANSWER_WAIT_S, MAX_WAIT_S] = [2, 1, 5];
const MAX_REDIAL_DELAY_S = 1;

export interface HandshakeSender {
  sendRequest(socket: Socket, token: ConnectToken): void;
  sendResponse(socket: Socket, token: ConnectToken, challenge: Uint8Array): void;
}

/** One token's handshake, on a socket of its own. To the server, a new socket is a new address. */
export class Handshake {
  socket: Socket;
  hasBeenChallenged = false;
  private challenge: Uint8Array | null = null;
  private challengedS = -Infinity;
  private sentS = -Infinity;
  private dials = 1;
  private dialledS: number;
  private progressedS: number;
  private wasOpen = false;

  constructor(
    readonly token: ConnectToken,
    private readonly urls: readonly string[],
    private readonly dial: Dial,
    private readonly sender: HandshakeSender,
    readonly startedS: number,
  ) {
    this.socket = dial(urls[0]);
    this.dialledS = this.progressedS = startedS;
  }

  /** The server may have accepted the response already, so the handshake must not be abandoned. */
  isAnswering(nowS: number): boolean {
    return nowS - this.challengedS < CHALLENGE_LIFETIME_S;
  }

  /** Answers a challenge. Returns a keep-alive or a denial, which ends the handshake. */
  receive(socket: Socket, datagram: Uint8Array, nowS: number): Packet | null {
    const packet = socket === this.socket ? openPacket(this.token, datagram) : null;
    if (packet?.type === CHALLENGE && !this.isAnswering(nowS)) {
      this.challenge = packet.body;
      this.hasBeenChallenged = true;
      this.challengedS = this.progressedS = nowS;
      this.send(nowS);
    }
    return packet?.type === KEEP_ALIVE || packet?.type === DENIED ? packet : null;
  }

  update(nowS: number): void {
    if (!this.socket.isOpen) return;
    if (!this.wasOpen) [this.wasOpen, this.progressedS] = [true, nowS];
    const isEager = this.isAnswering(nowS) || nowS - this.startedS < EAGER_S;
    if (nowS - this.sentS >= (isEager ? SEND_INTERVAL_S : SLOW_INTERVAL_S)) this.send(nowS);
  }

  /** Replaces a socket that has closed or gets no answer with one to the next URL. */
  redialIfStuck(nowS: number): void {
    const round = Math.max(Math.floor(this.dials / this.urls.length), 1);
    const patienceS = Math.min(round * (this.wasOpen ? ANSWER_WAIT_S : OPEN_WAIT_S), MAX_WAIT_S);
    const isStuck =
      this.socket.closeReason === null
        ? nowS - this.progressedS >= patienceS
        : nowS - this.dialledS >= Math.min(SEND_INTERVAL_S * 2 ** round, MAX_REDIAL_DELAY_S);
    if (!isStuck) return;
    this.socket.abort();
    this.socket = this.dial(this.urls[this.dials++ % this.urls.length]);
    this.dialledS = this.progressedS = nowS;
    this.challengedS = this.sentS = -Infinity;
    this.wasOpen = false;
  }

  private send(nowS: number): void {
    this.sentS = nowS;
    if (this.challenge && this.isAnswering(nowS)) {
      this.sender.sendResponse(this.socket, this.token, this.challenge);
    } else {
      this.sender.sendRequest(this.socket, this.token);
    }
  }
}
