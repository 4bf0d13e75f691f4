import { messageOf } from "./common/errors.js";
import type { Socket } from "./transport/network.js";

/** Beyond this the link has stalled, and packets are dropped instead of queued. */
const MAX_BUFFERED_BYTES = 256 << 10;
const OPENING_WAIT_MS = 2000;

/** `datagram` is null when the socket has opened or closed. */
export type SocketListener = (socket: Socket, datagram: Uint8Array | null) => void;

/** Carries one packet in each binary message of a WebSocket. */
export class PacketSocket implements Socket {
  closeReason: string | null = null;
  private socket: WebSocket | null = null;

  constructor(
    readonly url: string,
    listener: SocketListener,
  ) {
    try {
      this.socket = this.open(listener);
    } catch (error) {
      this.closeReason = `a WebSocket to ${url} cannot be opened: ${messageOf(error)}`;
    }
  }

  get isOpen(): boolean {
    return this.socket !== null && this.socket.readyState === this.socket.OPEN;
  }

  send(datagram: Uint8Array<ArrayBuffer>): void {
    if (this.socket && this.socket.bufferedAmount < MAX_BUFFERED_BYTES) this.socket.send(datagram);
  }

  /** It lets a socket finish opening first, since a browser would log a failure otherwise. */
  close(): void {
    const socket = this.detach();
    if (!socket) return;
    const close = () => {
      clearTimeout(timer);
      socket.onopen = socket.onerror = null;
      socket.close();
    };
    const timer = setTimeout(close, OPENING_WAIT_MS);
    if (socket.readyState === socket.CONNECTING) socket.onopen = socket.onerror = close;
    else close();
  }

  abort(): void {
    this.detach()?.close();
  }

  private detach(): WebSocket | null {
    const { socket } = this;
    if (socket) socket.onopen = socket.onmessage = socket.onerror = socket.onclose = null;
    this.socket = null;
    return socket;
  }

  private open(listener: SocketListener): WebSocket {
    const socket = new WebSocket(this.url);
    const server = `the server at ${this.url}`;
    let hasOpened = false;
    const onEnd = (reason: string) => {
      this.closeReason = reason;
      this.abort();
      listener(this, null);
    };
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      hasOpened = true;
      listener(this, null);
    };
    socket.onmessage = ({ data }) => {
      if (data instanceof ArrayBuffer) listener(this, new Uint8Array(data));
    };
    // A browser does not say why, so that a page cannot probe the network that it is on.
    socket.onerror = () => {
      const causes = "it may be down, the URL may be wrong, or its certificate may not be trusted";
      if (hasOpened) onEnd(`the connection to ${server} broke`);
      else onEnd(`${server} could not be reached: ${causes}`);
    };
    socket.onclose = ({ reason }) => {
      onEnd(
        reason ? `${server} closed the socket: ${reason}` : `the connection to ${server} broke`,
      );
    };
    return socket;
  }
}
