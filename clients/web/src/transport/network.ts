/** All that the core asks of the world outside it. */

/** It carries whole packets. One that cannot be sent now is dropped, as a datagram would be. */
export interface Socket {
  readonly url: string;
  readonly isOpen: boolean;
  /** Why the other end closed it or it failed, or else null. */
  readonly closeReason: string | null;
  send(datagram: Uint8Array<ArrayBuffer>): void;
  close(): void;
  /** Closes it at once, even while it opens. A browser opens only one at a time to each server. */
  abort(): void;
}

/** Starts to open a socket. Its owner passes what arrives on it to `Session.receive`. */
export type Dial = (url: string) => Socket;
