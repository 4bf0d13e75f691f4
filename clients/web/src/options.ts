import { ClientError } from "./common/errors.js";
import type { Point } from "./common/numbers.js";
import type { Schema } from "./session/schema.js";
import type { SessionOptions } from "./session/session.js";
import type { Token } from "./transport/token.js";

/** A token, with the URL of the server or gateway that it is for. */
export interface TokenAndUrl {
  token: Token;
  url: string;
}

/** With a function, which must give a fresh token each time, the client can rejoin. */
export type TokenSource = Token | (() => Token | TokenAndUrl | Promise<Token | TokenAndUrl>);

/** While "resuming" it is still the same player. While "rejoining" it tries fresh tokens. */
export type ConnectionState = "connecting" | "connected" | "resuming" | "rejoining" | "closed";

/** Lengths are in metres. The server grants as much as the token allows. */
export interface ConnectOptions<S extends Schema = Schema> {
  /**
   * Such as `wss://example.com/play`. In a page it may be relative. A token function may give it.
   */
  url?: string;
  token: TokenSource;
  /** Watch this place instead of playing. */
  spectate?: Point;
  viewRadius?: number;
  /** In bytes a second. */
  byteBudget?: number;
  schema?: S;
  /** How many chunks of the map to hold. */
  terrainPool?: number;
  /** How long to keep trying to rejoin. The default is 120, and 0 turns rejoining off. */
  rejoinS?: number;
  /** Abandons the joining. It has no effect once the client has joined. */
  signal?: AbortSignal;
  /** Called at every change of state, with the cause of an outage or of the closing. */
  onState?: (state: ConnectionState, reason: string | null) => void;
}

const MAX_COORDINATE_M = 250_000;
const MAX_VIEW_RADIUS_M = 100_000;
const [MIN_BYTES_PER_S, MAX_BYTES_PER_S] = [4000, 10_000_000];

export function checkedOptions(options: ConnectOptions): SessionOptions {
  const { spectate, viewRadius, byteBudget, schema, terrainPool, rejoinS } = options;
  if (options.url !== undefined || typeof options.token !== "function") socketUrl(options.url);
  checkView(spectate, viewRadius);
  checkRange("byteBudget", byteBudget, MIN_BYTES_PER_S);
  checkRange("terrainPool", terrainPool, 0);
  checkRange("rejoinS", rejoinS, 0);
  if (!("WebSocket" in globalThis)) {
    const cause = "there is no global WebSocket: Node.js 20 needs --experimental-websocket";
    throw new ClientError(cause, { isFinal: true });
  }
  return {
    spectate,
    viewRadius,
    byteBudget: byteBudget && Math.floor(Math.min(byteBudget, MAX_BYTES_PER_S)),
    schema,
    terrainPool: terrainPool && Math.floor(terrainPool),
  };
}

export function checkView(centre: Point | undefined, radius: number | undefined): void {
  for (const axis of centre ? [0, 1] : []) {
    checkRange("a view's centre", centre?.[axis] ?? NaN, -MAX_COORDINATE_M, MAX_COORDINATE_M);
  }
  checkRange("a view's radius", radius, 1, MAX_VIEW_RADIUS_M);
}

function checkRange(name: string, value: number | undefined, least: number, most = Infinity): void {
  if (value === undefined || (typeof value === "number" && value >= least && value <= most)) return;
  const range = most === Infinity ? `at least ${least}` : `from ${least} to ${most}`;
  throw new RangeError(`${name} must be a number ${range}, not ${value}`);
}

export function socketUrl(given: string | undefined): string {
  const page = "location" in globalThis ? location.href : undefined;
  const url = given && URL.canParse(given, page) ? new URL(given, page).href : "";
  if (/^(ws|http)s?:/.test(url)) return url.replace(/^http/, "ws");
  throw new TypeError(`url must be like ws://127.0.0.1:8081/play, not ${JSON.stringify(given)}`);
}
