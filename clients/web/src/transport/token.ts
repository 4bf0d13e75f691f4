/**
 * The public part of a netcode 1.02 connect token:
 *
 *     version (13) | protocol id (8) | created (8) | expiry (8) | nonce (24) | private part (1024)
 *     | timeout (4) | address count (4) | addresses | the two keys (32 each) | zeros
 */

import { ByteReader, ByteWriter } from "../common/bytes.js";
import { ClientError } from "../common/errors.js";

/** A connect token, as bytes or in base64. */
export type Token = Uint8Array | ArrayBuffer | string;

export interface ConnectToken {
  /** The version and the protocol id, which are authenticated with every packet. */
  readonly header: Uint8Array;
  /** The whole connection request packet. */
  readonly request: Uint8Array<ArrayBuffer>;
  readonly timeoutS: number;
  readonly sendKey: Uint8Array;
  readonly receiveKey: Uint8Array;
}

const TOKEN_BYTES = 2048;
const VERSION = "NETCODE 1.02\0";
const MAX_ADDRESSES = 32;
const ADDRESS_BYTES = new Map([
  [1, 6],
  [2, 18],
]);

function badToken(cause: string): ClientError {
  return new ClientError(`the connect token cannot be used: ${cause}`, { isFinal: true });
}

export function bytesOf(token: unknown): Uint8Array {
  if (token instanceof Uint8Array || token instanceof ArrayBuffer) return new Uint8Array(token);
  if (typeof token !== "string") throw badToken(`it must be bytes or base64, not ${typeof token}`);
  try {
    const text = atob(token.replaceAll("-", "+").replaceAll("_", "/"));
    return Uint8Array.from(text, (character) => character.charCodeAt(0));
  } catch {
    throw badToken("it is text, but not base64");
  }
}

export function readToken(bytes: Uint8Array): ConnectToken {
  if (bytes.length !== TOKEN_BYTES) throw badToken(`it has ${bytes.length} bytes, not 2048`);
  if (String.fromCharCode(...bytes.subarray(0, VERSION.length)) !== VERSION) {
    throw badToken("it is not a token of netcode 1.02");
  }
  const reader = new ByteReader(bytes);
  const header = reader.bytes(VERSION.length + 8);
  reader.bytes(8); // Only the server can judge a token's age, since this clock may be wrong.
  const request = new ByteWriter()
    .u8(0)
    .bytes(header)
    .bytes(reader.bytes(8 + 24 + 1024));
  const timeoutS = reader.fixed(4) | 0;
  skipAddresses(reader);
  return {
    header,
    request: request.finish(),
    timeoutS: timeoutS > 0 ? timeoutS : Infinity,
    sendKey: reader.bytes(32),
    receiveKey: reader.bytes(32),
  };
}

/** Reads a ticket or a fallback token, which comes without its trailing zeros. */
export function readTrimmedToken(bytes: Uint8Array): ConnectToken {
  const whole = new Uint8Array(Math.max(bytes.length, TOKEN_BYTES));
  whole.set(bytes);
  return readToken(whole);
}

/** They are UDP addresses, and this client has a URL instead. */
function skipAddresses(reader: ByteReader): void {
  const count = reader.fixed(4);
  if (count < 1 || count > MAX_ADDRESSES) throw badToken(`it has ${count} addresses`);
  for (let index = 0; index < count; index++) {
    const size = ADDRESS_BYTES.get(reader.u8());
    if (!size) throw badToken("it has an address of an unknown type");
    reader.bytes(size);
  }
}
