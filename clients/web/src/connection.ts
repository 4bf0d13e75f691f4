/** Runs a session on real sockets and timers, and rejoins when it is lost. */

import { ClientError, messageOf } from "./common/errors.js";
import { checkedOptions, socketUrl, type ConnectionState, type ConnectOptions } from "./options.js";
import { EVICT_AFTER_S } from "./replication/replica.js";
import { Session } from "./session/session.js";
import { bytesOf } from "./transport/token.js";
import { PacketSocket } from "./web-socket.js";

const POLL_MS = 10;
const TOKEN_TIMEOUT_S = 30;
const FLUSH_TIMEOUT_S = 2;
const DEFAULT_REJOIN_S = 120;
/** The old entities time out meanwhile, and the server sees that the old connection is dead. */
const REJOIN_WAIT_S = EVICT_AFTER_S + 0.25;
const [FIRST_BACKOFF_S, MAX_BACKOFF_S] = [0.5, 8];
const CLOSED_BY_CLIENT = "the client closed the connection";

/** It starts from the Unix time, from which the transport numbers its packets. */
export function nowS(): number {
  return (performance.timeOrigin + performance.now()) / 1000;
}

function hasToken(given: unknown): given is { token: unknown; url?: string } {
  return typeof given === "object" && given !== null && "token" in given;
}

export class Connection {
  readonly session: Session;
  state: ConnectionState = "connecting";
  reason: string | null = null;
  rejoins = 0;
  /** It stands still while the page is frozen or its timers are throttled. */
  private awakeS = 0;
  private readonly timer: ReturnType<typeof setInterval>;
  private readonly waiters = new Set<() => void>();

  constructor(private readonly options: ConnectOptions) {
    // A hidden tab's timers may run once a minute, so every event of a socket polls as well.
    this.session = new Session(checkedOptions(options), (url) => {
      return new PacketSocket(url, (socket, datagram) => {
        if (datagram) this.session.receive(socket, datagram, nowS());
        this.poll();
      });
    });
    let tickedS = nowS();
    this.timer = setInterval(() => {
      this.awakeS += Math.min(nowS() - tickedS, 1);
      tickedS = nowS();
      this.poll();
    }, POLL_MS);
  }

  /** Joins for the first time, or rejects with a ClientError. */
  async open(): Promise<void> {
    const { signal } = this.options;
    const abort = () => {
      this.end(`the joining was abandoned: ${messageOf(signal?.reason)}`);
    };
    this.notify();
    signal?.addEventListener("abort", abort);
    try {
      if (signal?.aborted) abort();
      await this.join();
      this.setState("connected", null);
    } catch (error) {
      this.end(messageOf(error));
      throw error;
    } finally {
      signal?.removeEventListener("abort", abort);
    }
  }

  async close(): Promise<void> {
    const deadlineS = nowS() + FLUSH_TIMEOUT_S;
    // With nothing to wait for it disconnects at once, which a page that is unloading needs.
    if (this.session.hasUnsentMessages) {
      await this.until(() => !this.session.hasUnsentMessages || nowS() >= deadlineS);
    }
    this.end(CLOSED_BY_CLIENT);
  }

  /** Brings the session up to the present, and returns that. */
  poll(): number {
    const { session } = this;
    const atS = nowS();
    session.update(atS);
    if (this.state === "connected" || this.state === "resuming") {
      if (session.status === "closed") this.onLost();
      else this.setState(session.outage === null ? "connected" : "resuming", session.outage);
    }
    for (const waiter of this.waiters) waiter();
    return atS;
  }

  private get isClosed(): boolean {
    return this.state === "closed";
  }

  /** Resolves when the condition holds, or the connection has closed for good. */
  private until(condition: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      const waiter = () => {
        if (!this.isClosed && !condition()) return;
        this.waiters.delete(waiter);
        resolve();
      };
      this.waiters.add(waiter);
      waiter();
    });
  }

  private async join(): Promise<void> {
    const { session } = this;
    this.checkOpen();
    const given = await this.getToken();
    this.checkOpen();
    const { token, url = this.options.url } = hasToken(given) ? given : { token: given };
    session.connect(socketUrl(url), bytesOf(token), nowS(), this.state === "rejoining");
    await this.until(() => session.isReady || session.status === "closed");
    if (!session.isReady)
      throw new ClientError(session.closeReason, { isFinal: !session.mayReturn });
  }

  private checkOpen(): void {
    if (this.isClosed) throw new ClientError(this.reason ?? CLOSED_BY_CLIENT, { isFinal: true });
  }

  private async getToken(): Promise<unknown> {
    const { token } = this.options;
    if (typeof token !== "function") return token;
    let deadlineS = this.awakeS + TOKEN_TIMEOUT_S;
    const timeout = this.until(() => this.awakeS >= deadlineS).then(() => {
      if (!this.isClosed) throw new Error(`it gave no answer in ${TOKEN_TIMEOUT_S} s`);
    });
    try {
      return await Promise.race([timeout, (async () => token())()]);
    } catch (cause) {
      if (cause instanceof ClientError) throw cause;
      throw new ClientError(`the token function failed: ${messageOf(cause)}`, { cause });
    } finally {
      deadlineS = 0;
    }
  }

  private onLost(): void {
    const { token, rejoinS = DEFAULT_REJOIN_S } = this.options;
    const { closeReason, mayReturn } = this.session;
    if (mayReturn && rejoinS && typeof token === "function") void this.rejoin(closeReason, rejoinS);
    else this.end(closeReason);
  }

  private async rejoin(reason: string, rejoinS: number): Promise<void> {
    this.setState("rejoining", reason);
    await this.until(() => !this.session.inbox.isOverdue);
    const deadlineS = this.awakeS + rejoinS;
    for (let backoffS = FIRST_BACKOFF_S; this.state === "rejoining"; backoffS *= 2) {
      // The jitter keeps a server's players from all returning at once.
      const waitS = REJOIN_WAIT_S + Math.min(backoffS, MAX_BACKOFF_S) * (1 - Math.random() / 2);
      const startS = nowS() + waitS;
      await this.until(() => nowS() >= startS);
      try {
        await this.join();
        this.rejoins++;
        this.setState("connected", null);
        return;
      } catch (error) {
        if ((error instanceof ClientError && error.isFinal) || this.awakeS >= deadlineS) {
          this.end(`${reason}, and the client could not rejoin: ${messageOf(error)}`);
        }
      }
    }
  }

  /** The entities still time out afterwards, because each reading of the replica polls. */
  private end(reason: string): void {
    if (this.isClosed) return;
    this.session.disconnect(reason);
    clearInterval(this.timer);
    this.setState("closed", reason);
    for (const waiter of this.waiters) waiter();
  }

  private setState(state: ConnectionState, reason: string | null): void {
    if (this.isClosed || (state === this.state && reason === this.reason)) return;
    [this.state, this.reason] = [state, reason];
    this.notify();
  }

  /** From a task of its own, so that a listener may throw, or call the client. */
  private notify(): void {
    const { state, reason } = this;
    queueMicrotask(() => this.options.onState?.(state, reason));
  }
}
