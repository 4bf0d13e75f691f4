/**
 * netcode's encrypted packets:
 *
 *     sequence bytes << 4 | type | sequence (1 to 8) | encrypted body | tag (16)
 */

import { chacha20poly1305 } from "@noble/ciphers/chacha.js";

import { ByteWriter } from "../common/bytes.js";
import type { ConnectToken } from "./token.js";

export const DENIED = 1;
export const CHALLENGE = 2;
export const RESPONSE = 3;
export const KEEP_ALIVE = 4;
export const PAYLOAD = 5;
export const DISCONNECT = 6;

const TAG_BYTES = 16;
const CHALLENGE_BYTES = 308;
const KEEP_ALIVE_BYTES = 8;
const MAX_PAYLOAD_BYTES = 1200;
const REPLAY_WINDOW_PACKETS = 4096n;

export interface Packet {
  readonly type: number;
  readonly sequence: bigint;
  readonly body: Uint8Array;
}

/** `head` is the prefix byte and the sequence number. */
function cipherFor(token: ConnectToken, key: Uint8Array, head: Uint8Array) {
  const nonce = new Uint8Array(12);
  nonce.set(head.subarray(1), 4);
  const associated = new Uint8Array(token.header.length + 1);
  associated.set(token.header);
  associated[token.header.length] = head[0];
  return chacha20poly1305(key, nonce, associated);
}

export function sealPacket(token: ConnectToken, packet: Packet): Uint8Array<ArrayBuffer> {
  const number = [Number(packet.sequence & 255n)];
  for (let rest = packet.sequence >> 8n; rest; rest >>= 8n) number.push(Number(rest & 255n));
  const writer = new ByteWriter().u8((number.length << 4) | packet.type).bytes(number);
  const sealed = cipherFor(token, token.sendKey, writer.finish()).encrypt(packet.body);
  return writer.bytes(sealed).finish();
}

/** Returns null unless the server sealed the datagram with this token's key. */
export function openPacket(token: ConnectToken, datagram: Uint8Array): Packet | null {
  const type = datagram[0] & 15;
  const width = datagram[0] >> 4;
  if (width < 1 || width > 8 || !hasValidSize(type, datagram.length - 1 - width - TAG_BYTES)) {
    return null;
  }
  const cipher = cipherFor(token, token.receiveKey, datagram.subarray(0, 1 + width));
  try {
    const body = cipher.decrypt(datagram.subarray(1 + width));
    const number = datagram.subarray(1, 1 + width);
    const sequence = number.reduceRight((high, byte) => (high << 8n) | BigInt(byte), 0n);
    return { type, sequence, body };
  } catch {
    return null;
  }
}

function hasValidSize(type: number, bodyBytes: number): boolean {
  if (type === PAYLOAD) return bodyBytes >= 1 && bodyBytes <= MAX_PAYLOAD_BYTES;
  if (type === KEEP_ALIVE) return bodyBytes === KEEP_ALIVE_BYTES;
  if (type === CHALLENGE) return bodyBytes === CHALLENGE_BYTES;
  return (type === DENIED || type === DISCONNECT) && bodyBytes === 0;
}

export class ReplayWindow {
  private readonly received = new BigUint64Array(Number(REPLAY_WINDOW_PACKETS));

  /** Anything below `floor` was sent before this connection began, or is too old to judge. */
  constructor(private floor: bigint) {}

  /** Says whether an authentic packet is new, and remembers it. */
  accept(sequence: bigint): boolean {
    const slot = Number(sequence % REPLAY_WINDOW_PACKETS);
    if (sequence < this.floor || this.received[slot] === sequence) return false;
    this.received[slot] = sequence;
    const oldest = sequence - REPLAY_WINDOW_PACKETS + 1n;
    if (oldest > this.floor) this.floor = oldest;
    return true;
  }
}
