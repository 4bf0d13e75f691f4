// What the tests do inside the page. The bundle is copied beside it as client.js.
/* global window, requestAnimationFrame */

import { Client, guestToken } from "./client.js";

/** All the time that the client has spent in its timer and its sockets' handlers. */
let busyMs = 0;

function timed(work) {
  return (...args) => {
    const startedMs = performance.now();
    work(...args);
    busyMs += performance.now() - startedMs;
  };
}

const { setInterval, WebSocket } = window;

window.setInterval = (run, everyMs) => {
  const runTimed = timed(run);
  let ranMs = 0;
  return setInterval(() => {
    if (performance.now() - ranMs < window.timerGapMs) return;
    ranMs = performance.now();
    runTimed();
  }, everyMs);
};

window.WebSocket = class extends WebSocket {
  set onmessage(handler) {
    super.onmessage = handler && timed(handler);
  }
};

Object.assign(window, {
  Client,
  guestToken,
  /** How often timers may run. Chromium allows a hidden tab one a minute. */
  timerGapMs: 0,
  client: null,
  /** `[state, reason, milliseconds]` for each change. */
  states: [],
  /** The entities that a program would have by following `changes`. */
  followed: new Set(),

  /** Each of `tokens` is used once. */
  async join({ tokens, ...options }) {
    const onState = (state, reason) => window.states.push([state, reason, performance.now()]);
    const token = () => tokens.shift();
    window.client = await Client.connect({ url: "/play", token, onState, ...options });
  },

  sample() {
    const { client } = window;
    const { tick } = client;
    const changes = client.changes();
    const { id, x, y } = client.entities(tick);
    for (const [row, each] of changes.id.entries()) {
      window.followed[changes.event[row] === "arrived" ? "add" : "delete"](each);
    }
    return JSON.stringify({
      status: client.isConnected ? "connected" : "closed",
      close_reason: client.reason,
      checksum_failures: client.stats.checksumFailures,
      tick,
      id: [...id],
      x: [...x],
      y: [...y],
      followed: [...window.followed],
    });
  },

  /** Plays as a game would. Returns, for each frame, the client's work since the last, and its rows. */
  async timeFrames(durationS) {
    const { client } = window;
    const frames = [];
    let length = 0;
    const playFrame = timed(() => {
      const frame = client.frame();
      const angle = frame.tick / 100;
      client.move(Math.cos(angle), Math.sin(angle));
      if ([...frame.grid.queryRadius(...client.position, 8)].length > 1) client.attack("cast");
      for (const read of ["changes", "hits", "events", "messages"]) client[read]();
      ({ length } = frame);
    });
    busyMs = 0;
    for (
      const endMs = performance.now() + 1000 * durationS;
      performance.now() < endMs;
      busyMs = 0
    ) {
      await new Promise(requestAnimationFrame);
      playFrame();
      frames.push([busyMs, length]);
    }
    return frames;
  },
});
