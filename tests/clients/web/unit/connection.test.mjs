// Joining, resuming and rejoining, on a virtual clock.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, ClientError, guestToken } from "../../../../clients/web/dist/index.js";
import { unpack } from "../../../../clients/web/dist/session/msgpack.js";
import { FakeServer } from "./fake-server.mjs";

const url = "ws://127.0.0.1:1/play";

function connect(server, options) {
  return server.settle(Client.connect({ url, token: () => server.mint(), ...options }));
}

async function joined(context, options) {
  const [server, states] = [new FakeServer(context), []];
  const client = await connect(server, { onState: (state) => states.push(state), ...options });
  return { server, client, states };
}

const FAILURES = [
  [{ behaviour: "is down" }, /127.0.0.1:1\/play could not be reached/, false],
  [{ behaviour: "refuses" }, /this origin is not allowed/, false],
  [{ behaviour: "ignores" }, /ignored the token.* expired/, false],
  [{ behaviour: "denies" }, /is full/, true],
  [{ token: "not base64!" }, /not base64/, true],
  [{ token: new Uint8Array(5) }, /has 5 bytes/, true],
  [{ token: new ArrayBuffer(2048) }, /netcode 1.02/, true],
  [{ token: undefined }, /not undefined/, true],
  [
    { token: () => Promise.reject(new Error("no login")) },
    /token function failed: no login/,
    false,
  ],
  [{ token: () => new Promise(() => {}) }, /no answer in 30 s/, false],
  [{ schema: { kinds: ["bear"] } }, /kinds differ.*"wolf".*"bear"/, true],
  [{ schema: { fields: { kind: "float" } } }, /fields differ.*kind: int/, true],
  [{ schema: { events: ["boom"] } }, /events differ.*not declare "boom"/, true],
  [{ schema: { checksum: 5 } }, /grids differ.* 5$/, true],
  [{ signal: AbortSignal.abort("the page left") }, /abandoned: the page left/, true],
];

for (const [{ behaviour = "answers", ...options }, message, isFinal] of FAILURES) {
  test(`a failure to join names its cause: ${message.source}`, async (context) => {
    const server = Object.assign(new FakeServer(context), { behaviour });
    await assert.rejects(connect(server, options), { name: "ClientError", message, isFinal });
    assert.ok(server.isLeftAlone);
  });
}

test("joining can be abandoned at any step", async (context) => {
  const server = Object.assign(new FakeServer(context), { behaviour: "ignores" });
  for (const token of [server.mint(), () => new Promise(() => {})]) {
    const controller = new AbortController();
    const joining = Client.connect({ url, token, signal: controller.signal });
    await server.run(1);
    controller.abort();
    await assert.rejects(joining, /abandoned/);
    assert.ok(server.isLeftAlone);
  }
});

test("bad arguments are refused by name", async (context) => {
  const { server, client } = await joined(context, { schema: { attacks: ["cast"], axes: [] } });
  const bad = {
    url: "127.0.0.1:80",
    viewRadius: 0,
    byteBudget: "9000",
    rejoinS: -1,
    spectate: [1],
  };
  for (const [name, value] of Object.entries(bad)) {
    await assert.rejects(connect(server, { [name]: value }), / must be /);
  }
  assert.throws(() => client.move(NaN, 0), /direction must be finite/);
  assert.throws(() => client.attack("bow"), /"bow" is not among the game's attacks: \["cast"\]/);
  assert.throws(() => client.setButton("jump", true), /buttons/);
  assert.throws(() => client.look({ centre: [0, 0] }), /follows the player/);
  assert.throws(() => client.entities(NaN), /tick must be finite/);
});

test("closing sends the last messages first, and leaves nothing running", async (context) => {
  const { server, client, states } = await joined(context);
  const { received } = server.connection;
  client.send("farewell");
  await server.settle(client.close());
  await server.run(0.1);
  assert.deepEqual([received[1].map(unpack), server.connection], [["farewell"], null]);
  assert.deepEqual(states, ["connecting", "connected", "closed"]);
  assert.ok(server.isLeftAlone);
  assert.throws(() => client.send(1), ClientError);
});

for (const [fault, withinS] of [
  ["closes", 0.25],
  ["goes silent", 0.8],
]) {
  test(`it resumes when its socket ${fault}, and loses no message`, async (context) => {
    const { server, client, states } = await joined(context);
    const { socket, received } = server.connection;
    if (fault === "closes") server.closeSocket(socket);
    else socket.isStalled = true;
    client.send("up");
    server.tell(1, "down");
    await server.run(withinS);
    assert.deepEqual(states.slice(2), ["resuming", "connected"]);
    await server.run(1);
    assert.deepEqual([received[1].map(unpack), client.messages()], [["up"], ["down"]]);
    assert.deepEqual([client.playerId, client.stats.resumes, socket.readyState], [1, 1, 3]);
  });
}

test("stalls of the page are no outage", async (context) => {
  const { server, states } = await joined(context);
  await server.run(1);
  for (const stallS of [2, 0.6, 0.6, 0.6]) {
    server.freeze(stallS);
    await server.run(0.05);
  }
  assert.deepEqual([states, server.sockets.length], [["connecting", "connected"], 1]);
});

test("it backs off while the server is down, and gives up with both causes", async (context) => {
  const { server, client } = await joined(context, { rejoinS: 20 });
  server.behaviour = "is down";
  server.closeSocket(server.connection.socket);
  await server.run(9);
  assert.deepEqual([client.state, client.isConnected], ["resuming", true]);
  await server.run(3);
  assert.deepEqual([client.state, client.isConnected], ["rejoining", false]);
  await server.run(40);
  assert.match(client.reason, /timed out.*could not rejoin.*could not be reached/);
  assert.ok(server.isLeftAlone && server.sockets.length < 25);
});

test("it rejoins after a shutdown, but not after a kick or a final refusal", async (context) => {
  const server = new FakeServer(context);
  let refusal = null;
  const token = () => (refusal ? Promise.reject(refusal) : server.mint());
  const goodbye = async (mayReturn) => {
    server.tell(0, { type: "goodbye", reason: "bye", may_return: mayReturn });
    await server.run(3);
  };
  let client = await connect(server, { token });
  await goodbye(true);
  assert.deepEqual([client.state, client.playerId, client.stats.rejoins], ["connected", 2, 1]);
  assert.equal(unpack(server.connection.received[0][0]).is_rejoin, true);
  await goodbye(false);
  assert.deepEqual([client.state, client.reason], ["closed", "bye"]);
  client = await connect(server, { token });
  refusal = new ClientError("banned", { isFinal: true });
  await goodbye(true);
  assert.equal(client.reason, "bye, and the client could not rejoin: banned");
});

test("ten minutes with timers at one a minute, and a dropped socket, keep the player", async (context) => {
  const { server, client, states } = await joined(context);
  server.timerGapMs = 60_000;
  await server.run(330);
  server.closeSocket(server.connection.socket);
  await server.run(270);
  assert.deepEqual(states, ["connecting", "connected", "resuming", "connected"]);
  assert.ok(client.playerId === 1 && Math.abs(client.tick - server.nowMs / 50) < 1);
});

test("a token function may name another URL each time", async (context) => {
  const [server, urls] = [
    new FakeServer(context),
    ["ws://127.0.0.1:2/play", "wss://127.0.0.1:3/play"],
  ];
  const token = () => ({ token: server.mint(), url: urls[server.joins].replace("ws", "http") });
  await connect(server, { url: undefined, token });
  server.tell(0, { type: "goodbye", reason: "bye", may_return: true });
  await server.run(3);
  assert.deepEqual(
    server.sockets.map((socket) => socket.url),
    urls,
  );
  await assert.rejects(connect(server, { url: undefined }), /url must be/);
});

test("timers at one a second still notice a silent socket", async (context) => {
  const { server, client } = await joined(context);
  server.timerGapMs = 1000;
  server.connection.socket.isStalled = true;
  await server.run(3);
  assert.deepEqual([client.state, client.stats.resumes], ["connected", 1]);
});

test("a hidden tab does not use up its time to rejoin", async (context) => {
  const { server, client } = await joined(context);
  Object.assign(server, { timerGapMs: 60_000, behaviour: "is down" });
  server.closeSocket(server.connection.socket);
  await server.run(600);
  Object.assign(server, { timerGapMs: 0, behaviour: "answers" });
  await server.run(10);
  assert.deepEqual([client.state, client.playerId], ["connected", 2]);
});

test("after ten minutes frozen, it rejoins within three seconds", async (context) => {
  const { server, client, states } = await joined(context);
  server.freeze(600);
  await server.run(3);
  assert.deepEqual(states.slice(2), ["rejoining", "connected"]);
  assert.ok(client.playerId === 2 && Math.abs(client.tick - server.nowMs / 50) < 1);
});

test("a reader that falls too far behind misses no message unawares", async (context) => {
  const { server, client } = await joined(context);
  client.messages();
  for (let number = 0; number < 70_000; number++) server.tell(1, number);
  await server.run(10);
  assert.deepEqual([client.state, server.joins], ["rejoining", 1]);
  assert.match(client.reason, /left unread/);
  assert.deepEqual(client.messages(), [...Array(65_536).keys()]);
  await server.run(3);
  assert.equal(client.state, "connected");
});

test("a guest keeps its key, and a refusal says why", async (context) => {
  const [stored, bodies] = [new Map(), []];
  const storage = { getItem: (name) => stored.get(name) ?? null, setItem: stored.set.bind(stored) };
  let answer = [{ token: "AQID", key: "secret" }];
  context.mock.method(globalThis, "fetch", async (_, { body }) => {
    bodies.push(body);
    return Response.json(...answer);
  });
  assert.deepEqual(await guestToken("/guest", storage)(), Uint8Array.of(1, 2, 3));
  await guestToken("/guest", storage)();
  assert.deepEqual(bodies, ["{}", '{"key":"secret"}']);
  for (const [status, isFinal] of [
    [404, true],
    [429, false],
    [503, false],
  ]) {
    answer = [{ error: "not now" }, { status }];
    await assert.rejects(guestToken()(), { message: /no guest token: not now/, isFinal });
  }
});
