/**
 * A player's inputs, each of which lasts one broadcast period:
 *
 *     move i8 x 2 | attack u8 | aim u8 | seen tick u16 | fine aim i8 | buttons u16 | axes i8 x 6
 */

import type { ByteWriter } from "../common/bytes.js";
import { checkFinite, clamp, roundToEven, TAU, type Point } from "../common/numbers.js";

export const FULL_STICK = 127;
export const AIMS = 256;
export const INPUT_HISTORY = 64;
export const [MIN_INPUT_BYTES, MAX_INPUT_BYTES] = [6, 15];
export const [MOVE_X, MOVE_Y, ATTACK, AIM, SEEN_TICK, FINE_AIM, BUTTONS, AXES] = [
  0, 1, 2, 3, 4, 6, 7, 9,
];

const MAX_INPUTS_PER_ACK = 16;

/** What the player is doing, from which each input is made. */
export class Controls {
  private readonly next = new Int8Array(MAX_INPUT_BYTES);
  private heldButtons = 0;
  /** Since the last input, so that a short press is not lost. */
  private pressedButtons = 0;

  move(x: number, y: number): void {
    checkFinite("a direction", x, y);
    const scale = FULL_STICK / Math.max(1, Math.hypot(x, y));
    this.next.set([roundToEven(x * scale), roundToEven(y * scale)], MOVE_X);
  }

  attack(index: number, [x, y]: Point, seenTick: number): void {
    checkFinite("an aim and its tick", x, y, seenTick);
    const steps = (Math.atan2(y, x) / TAU) * AIMS;
    const [aim, tick] = [roundToEven(steps), roundToEven(seenTick)];
    const fineAim = Math.min(roundToEven((steps - aim) * 256), 127);
    this.next.set([index + 1, aim, tick, tick >> 8, fineAim], ATTACK);
  }

  setButton(index: number, isDown: boolean): void {
    const held = isDown ? this.heldButtons | (1 << index) : this.heldButtons & ~(1 << index);
    this.pressedButtons |= held & ~this.heldButtons;
    this.heldButtons = held;
  }

  setAxis(index: number, value: number): void {
    if (!(Math.abs(value) <= 1)) throw new RangeError(`an axis goes from -1 to 1, not ${value}`);
    this.next[AXES + index] = roundToEven(value * FULL_STICK);
  }

  takeInput(): Int8Array {
    const buttons = this.heldButtons | this.pressedButtons;
    const input = this.next.slice();
    input.set([buttons, buttons >> 8], BUTTONS);
    this.pressedButtons = 0;
    this.next.fill(0, ATTACK, BUTTONS); // An attack happens once.
    return input;
  }
}

/** The latest inputs, numbered from 0. */
export class InputHistory {
  count = 0;
  private readonly ring: Int8Array[] = [];

  constructor(private readonly inputBytes: number) {}

  add(input: Int8Array): void {
    this.ring[this.count++ % INPUT_HISTORY] = input;
  }

  at(number: number): Int8Array {
    return this.ring[number % INPUT_HISTORY];
  }

  /** Ends an ack packet with the inputs that the server has not applied. */
  writeUnapplied(writer: ByteWriter, applied: number): void {
    const count = clamp(this.count - applied, 0, MAX_INPUTS_PER_ACK);
    writer.u8(count).varint(this.count - count);
    for (let number = this.count - count; number < this.count; number++) {
      writer.bytes(this.at(number).subarray(0, this.inputBytes));
    }
  }
}
