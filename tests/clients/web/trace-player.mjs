// Plays conformance traces into the client's core: node trace-player.mjs TRACE TRANSCRIPT ...

import { readFileSync, writeFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";

import { ColumnBuffers } from "../../../clients/web/dist/replication/columns.js";
import { Session } from "../../../clients/web/dist/session/session.js";

const STATUSES = { joining: "connecting", joined: "connected", moving: "connected" };

export function readTrace(path) {
  return gunzipSync(readFileSync(path)).toString().trim().split("\n").map(JSON.parse);
}

function rowsOf(...columns) {
  return Array.from(columns[0], (_, row) => columns.map((column) => column[row]));
}

export class TracePlayer {
  transcript = [];
  queued = [];
  nowS = 0;
  // A trace does not say which socket a datagram came on, so this one stands for them all.
  socket = {
    url: "ws://trace/play",
    isOpen: true,
    closeReason: null,
    close() {},
    abort() {},
    send: (datagram) => {
      this.transcript.push({
        op: "sent",
        to: null,
        data: Buffer.from(datagram).toString("base64"),
      });
    },
  };

  async play(lines) {
    for (const line of lines) await this[line.op](line);
    return this.transcript;
  }

  get world() {
    return this.session.world;
  }

  trace({ format }) {
    if (format !== 1) throw new Error(`the trace has format ${format}`);
  }

  connect({ t, token, spectate, view_radius: radius }) {
    const view = { spectate: spectate ?? undefined, viewRadius: radius ?? undefined };
    this.session = new Session(view, () => this.socket);
    this.session.connect(this.socket.url, Buffer.from(token, "base64"), (this.nowS = t));
  }

  datagram({ data }) {
    this.queued.push(new Uint8Array(Buffer.from(data, "base64")));
  }

  async update({ t }) {
    this.nowS = t;
    for (const datagram of this.queued.splice(0)) this.session.receive(this.socket, datagram, t);
    await this.world?.terrain?.stream.decoded;
    this.session.update(t);
  }

  move({ x, y }) {
    this.world.controls.move(x, y);
  }

  attack({ name, x, y, tick }) {
    this.world.controls.attack(this.world.welcome.attacks.indexOf(name), [x, y], tick);
  }

  button({ name, is_down: isDown }) {
    this.world.controls.setButton(this.world.welcome.buttons.indexOf(name), isDown);
  }

  axis({ name, value }) {
    this.world.controls.setAxis(this.world.welcome.axes.indexOf(name), value);
  }

  send({ text }) {
    this.session.send(text);
  }

  look({ centre, radius }) {
    this.session.look(centre ?? undefined, radius ?? undefined);
  }

  check({ tick, tiles }) {
    const { session, world, nowS } = this;
    const { logs } = session;
    const [changes, hits, events] = [logs.takeChanges(), logs.takeHits(), logs.takeEvents()];
    this.transcript.push({
      op: "state",
      status: STATUSES[session.status] ?? session.status,
      close_reason: session.closeReason || null,
      may_return: session.mayReturn,
      player_id: world?.welcome.playerId ?? null,
      tick: world?.clock.tickAt(nowS) ?? null,
      position: world?.exactPosition(nowS) ?? null,
      entities: world ? this.entitiesAt(tick) : [],
      changes: rowsOf(changes.id, changes.event),
      hits: rowsOf(hits.id, hits.tick, hits.attacker, hits.damage, hits.attack),
      events: rowsOf(events.name, events.tick, events.x, events.y, events.value),
      messages: session.inbox.take(),
      checksum_failures: session.totals.checksumFailures,
      blocked: tiles && world?.terrain?.blocked(...tiles).join(""),
    });
  }

  entitiesAt(tick) {
    const { replica } = this.world;
    const buffers = new ColumnBuffers(replica, replica.entities.shown.size).fill(tick, false);
    const [columns, { id, x, y, team, facing, isHidden, isStunned }] = [
      buffers.columns(),
      buffers.traits,
    ];
    const fields = rowsOf(...replica.geometry.grid.fields.map(({ name }) => columns[name]));
    const flags = [isHidden, isStunned].map((column) => Array.from(column, Boolean));
    return rowsOf(id, x, y, team, facing, ...flags, fields);
  }
}

if (process.argv[1] === import.meta.filename) {
  for (let at = 2; at < process.argv.length; at += 2) {
    const transcript = await new TracePlayer().play(readTrace(process.argv[at]));
    writeFileSync(process.argv[at + 1], transcript.map((line) => JSON.stringify(line)).join("\n"));
  }
}
