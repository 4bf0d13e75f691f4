import { messageOf } from "./common/errors.js";
import type { Socket } from "./transport/network.js";

/** Beyond this the link has stalled, and packets are dropped instead of queued. */
const MAX_BUFFERED_BYTES = 256 << 10;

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

  close(): void {
    const { socket } = this;
    if (!socket) return;
    this.socket = socket.onopen = socket.onmessage = socket.onerror = socket.onclose = null;
    socket.close();
  }

  private open(listener: SocketListener): WebSocket {
    const socket = new WebSocket(this.url);
    let hasOpened = false;
    const onEnd = (reason: string) => {
      this.closeReason = `the server at ${this.url} ${reason}`;
      this.close();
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
      onEnd(hasOpened ? "was cut off" : `could not be reached: ${causes}`);
    };
    socket.onclose = ({ reason, code }) => {
      onEnd(reason ? `closed the socket: ${reason}` : `closed the socket with code ${code}`);
    };
    return socket;
  }
}
