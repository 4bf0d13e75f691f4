import { ByteWriter } from "../common/bytes.js";
import type { Cell } from "./cell.js";
import type { Header } from "./state-packet.js";

const ACK_PACKET = 2;
const WINDOW_PACKETS = 4096;
/** With the longest keys and inputs, these leave room in 512 bytes for a mask of 400 packets. */
const MAX_KEYFRAME_REQUESTS = 32;

/** Which state packets have arrived. All below the floor have, or the server has given them up. */
export class ReceivedPackets {
  private readonly ring = new Float64Array(WINDOW_PACKETS).fill(-1);
  private floor = 0;
  private end = 0;
  private newestS = 0;

  get isEmpty(): boolean {
    return this.end === 0;
  }

  has(number: number): boolean {
    return number < this.floor || this.ring[number % WINDOW_PACKETS] === number;
  }

  add({ number, oldestKept }: Header, nowS: number): void {
    if (number >= this.end) [this.end, this.newestS] = [number + 1, nowS];
    this.ring[number % WINDOW_PACKETS] = number;
    this.floor = Math.max(this.floor, oldestKept, this.end - WINDOW_PACKETS);
    while (this.floor < this.end && this.has(this.floor)) this.floor++;
  }

  /** Starts an ack packet, up to its inputs. It reports no loss, so the server sends no FEC. */
  startAck(cells: ReadonlyMap<number, Cell>, nowS: number): ByteWriter {
    const span = this.end - this.floor;
    const mask = new Uint8Array(Math.ceil(span / 8));
    for (let bit = 0; bit < span; bit++) {
      if (this.has(this.floor + bit)) mask[bit >> 3] |= 1 << (bit & 7);
    }
    const delayMs = this.isEmpty ? 0 : Math.max(Math.floor((nowS - this.newestS) * 1000), 0);
    const requests = [];
    for (const [key, cell] of cells) {
      if (requests.length < MAX_KEYFRAME_REQUESTS && cell.takeRequest(nowS)) requests.push(key);
    }
    const writer = new ByteWriter().u8(ACK_PACKET).varint(this.floor).varint(span).bytes(mask);
    writer.varint(delayMs).u8(requests.length);
    for (const key of requests) writer.varint(key);
    return writer;
  }
}
