// A server with an empty world, behind a fake WebSocket, on a virtual clock.

import { setImmediate } from "node:timers/promises";

import { ByteWriter } from "../../../../clients/web/dist/common/bytes.js";
import { Geometry } from "../../../../clients/web/dist/replication/grid.js";
import { pack } from "../../../../clients/web/dist/session/msgpack.js";
import { Channel } from "../../../../clients/web/dist/transport/channel.js";
import * as packets from "../../../../clients/web/dist/transport/packets.js";
import { readToken } from "../../../../clients/web/dist/transport/token.js";

const STEP_MS = 50;
const GRID = { origin: [0, 0], size: [65_536, 65_536], sync_cell: 32_768, fields: [["kind", 0]] };
export const WELCOME = {
  type: "welcome",
  protocol: 2,
  grid: GRID,
  checksum: new Geometry(GRID).grid.checksum,
  tick: 0,
  tick_rate: 20,
  period_ticks: 1,
  client_id: 7,
  radius: 32_768,
  kinds: ["wolf"],
  attacks: ["cast"],
};

export class FakeServer {
  nowMs = 0;
  /** How often the page's timers may run. */
  timerGapMs = 0;
  /** "answers", "ignores", "denies", "refuses" or "is down". */
  behaviour = "answers";
  sockets = [];
  /** The one connection that it has. */
  connection = null;
  joins = 0;
  #tokens = [];
  #timers = new Set();
  #sequence = 1n;

  /** Replaces the globals until the test ends. */
  constructor({ mock }) {
    mock.method(performance, "now", () => this.nowMs);
    mock.method(globalThis, "setInterval", (run) => {
      const timer = { run, ranMs: this.nowMs };
      return this.#timers.add(timer) && timer;
    });
    mock.method(globalThis, "clearInterval", (timer) => this.#timers.delete(timer));
    const server = this;
    globalThis.WebSocket = class {
      CONNECTING = 0;
      OPEN = 1;
      readyState = 0;
      bufferedAmount = 0;
      outgoing = [];
      constructor(url) {
        this.url = url;
        server.sockets.push(this);
      }
      send(datagram) {
        this.outgoing.push(datagram);
      }
      close() {
        this.readyState = 3;
      }
    };
  }

  get isLeftAlone() {
    return !this.#timers.size && this.sockets.every(({ readyState }) => readyState === 3);
  }

  mint(ticketFor = null) {
    const number = this.#tokens.length + 1;
    const writer = new ByteWriter().bytes(Buffer.from("NETCODE 1.02\0")).fixed(0, 24);
    writer.bytes(Array(1048).fill(number)).fixed(10, 4).fixed(1, 4).u8(1).fixed(0, 6);
    const bytes = writer
      .bytes(Array(64).fill(number))
      .fixed(0, 2048 - writer.size)
      .finish();
    this.#tokens.push({ ...readToken(bytes), ticketFor });
    return bytes;
  }

  tell(channel, message) {
    this.connection.channels[channel].send(pack(message));
  }

  /** The page is frozen: nothing of it runs. */
  freeze(seconds) {
    this.nowMs += 1000 * seconds;
  }

  async run(seconds, isDone = () => false) {
    for (const endMs = this.nowMs + 1000 * seconds; this.nowMs < endMs && !isDone();) {
      this.nowMs += STEP_MS;
      for (const timer of this.#timers) {
        if (this.nowMs - timer.ranMs < this.timerGapMs) continue;
        timer.ranMs = this.nowMs;
        timer.run();
      }
      if (this.nowMs - this.connection?.heardMs > 10_000) this.connection = null;
      for (const socket of this.sockets) this.#serve(socket);
      if (this.connection) this.#broadcast(this.connection);
      await setImmediate();
    }
  }

  /** Runs until a promise has settled, and returns it. */
  async settle(promise) {
    let hasSettled = false;
    void Promise.allSettled([promise]).then(() => (hasSettled = true));
    await this.run(60, () => hasSettled);
    return hasSettled ? promise : Promise.reject(new Error("it has hung"));
  }

  closeSocket(socket, reason = "") {
    socket.readyState = 3;
    socket.onclose?.({ code: 1008, reason });
  }

  #serve(socket) {
    if (socket.readyState === 0) {
      if (this.behaviour === "is down") return socket.onerror();
      socket.readyState = 1;
      socket.onopen();
      if (this.behaviour === "refuses") this.closeSocket(socket, "this origin is not allowed");
    }
    for (const datagram of socket.outgoing.splice(0)) {
      if (this.behaviour !== "ignores" && !socket.isStalled) this.#receive(socket, datagram);
    }
  }

  #receive(socket, datagram) {
    const { connection } = this;
    if (datagram[0] === 0) {
      const token = (socket.token = this.#tokens[datagram.at(-1) - 1]);
      const isDenied =
        this.behaviour === "denies" || (token.ticketFor ?? connection) !== connection;
      if (isDenied) this.#send(socket, packets.DENIED, new Uint8Array());
      else this.#send(socket, packets.CHALLENGE, new Uint8Array(308));
    } else if ((datagram[0] & 15) === packets.RESPONSE) {
      this.#accept(socket);
    } else if (socket === connection?.socket) {
      connection.heardMs = this.nowMs;
      const { type, body } = packets.openPacket(socket.token, datagram);
      if (type === packets.DISCONNECT) this.connection = null;
      if (type === packets.PAYLOAD && body[0] !== 2) {
        connection.received[body[1]].push(...connection.channels[body[1]].receive(body));
      }
    }
  }

  #accept(socket) {
    if (socket === this.connection?.socket) return;
    if (!socket.token.ticketFor) {
      const channels = [0, 1].map((id) => new Channel(id));
      this.connection = { channels, received: [[], []], packets: 0, startedMs: this.nowMs };
      this.tell(0, { ...WELCOME, player_id: ++this.joins });
    }
    Object.assign(this.connection, { socket, heardMs: this.nowMs });
    this.tell(0, { type: "ticket", token: this.mint(this.connection) });
    this.#send(socket, packets.KEEP_ALIVE, new Uint8Array(8));
  }

  #broadcast(connection) {
    const send = (payload) => this.#send(connection.socket, packets.PAYLOAD, payload);
    for (const channel of connection.channels) channel.flush(this.nowMs / 1000, 0.1, send);
    const [tick, inputTicks] = [
      this.nowMs / STEP_MS,
      (this.nowMs - connection.startedMs) / STEP_MS,
    ];
    const header = new ByteWriter().u8(1).varint(connection.packets++).u8(0).varint(tick).u8(0);
    send(header.varint(inputTicks).fixed(0, 5).finish());
  }

  #send(socket, type, body) {
    if (socket.readyState !== 1 || socket.isStalled) return;
    const { buffer } = packets.sealPacket(socket.token, { type, sequence: this.#sequence++, body });
    socket.onmessage?.({ data: buffer });
  }
}
