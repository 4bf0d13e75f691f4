/** How inputs, dashes and status effects move a player. It must match the server to the unit. */

import type { ByteReader } from "../common/bytes.js";
import { roundToEven, TAU, type Point } from "../common/numbers.js";
import { AIM, AIMS, ATTACK, FULL_STICK, MOVE_X, MOVE_Y } from "./inputs.js";

export const MAX_ATTACKS = 8;

const FULL_SPEED = 1024;
const SPEED_STEPS = 16;
const SPEED_EFFECTS = 4;
const AIM_LENGTH = 16_384;

/** An attack that is no dash has 0 steps. */
export interface Dash {
  readonly distance: number;
  readonly steps: number;
  readonly cooldownSteps: number;
}

/** A movement notice. Ticks and steps count from the header's, and an effect includes its last. */
export interface Movement {
  readonly barredAttacks: number;
  readonly stunnedUntil: number;
  readonly knockback: { readonly until: number; readonly velocity: Point };
  readonly dash: { readonly steps: number; readonly velocity: Point };
  readonly speedEffects: readonly { readonly until: number; readonly factor: number }[];
  /** By attack, the step at which a dash's cooldown ends. */
  readonly readySteps: readonly number[];
}

export const FREE_MOVEMENT: Movement = {
  barredAttacks: 0,
  stunnedUntil: 0,
  knockback: { until: 0, velocity: [0, 0] },
  dash: { steps: 0, velocity: [0, 0] },
  speedEffects: [],
  readySteps: [],
};

export function readMovementNotice(reader: ByteReader): Movement {
  const mask = reader.varint();
  const part = (bit: number) => ((mask >> bit) & 1 ? reader.varint() : 0);
  const velocity = (bit: number): Point => {
    return (mask >> bit) & 1 ? [reader.signed(), reader.signed()] : [0, 0];
  };
  return {
    barredAttacks: part(0),
    stunnedUntil: part(1),
    knockback: { until: part(2), velocity: velocity(2) },
    dash: { steps: part(3), velocity: velocity(3) },
    speedEffects: Array.from({ length: SPEED_EFFECTS }, (_, effect) => {
      return { until: part(4 + effect), factor: part(4 + effect) };
    }),
    readySteps: Array.from({ length: MAX_ATTACKS }, (_, attack) => part(8 + attack)),
  };
}

/** Replays ticks of input from a notice. Step `s` happens at tick `s + 1`. */
export class Mover {
  private dashSteps: number;
  private dashVelocity: Point;
  private readonly readySteps: number[];

  constructor(
    private readonly notice: Movement,
    private readonly speed: number,
    private readonly dashes: readonly Dash[],
  ) {
    this.dashSteps = notice.dash.steps;
    this.dashVelocity = notice.dash.velocity;
    this.readySteps = [...notice.readySteps];
  }

  /** Returns the step's move, before walls. */
  step(step: number, input: Int8Array, isFirstOfInput: boolean): Point {
    const { knockback, stunnedUntil } = this.notice;
    const tick = step + 1;
    if (tick <= knockback.until || tick <= stunnedUntil) {
      this.dashSteps = 0;
      return tick <= knockback.until ? knockback.velocity : [0, 0];
    }
    if (isFirstOfInput) this.startDash(step, input);
    if (!this.dashSteps) return this.walk(input, tick);
    this.dashSteps--;
    return this.dashVelocity;
  }

  private startDash(step: number, input: Int8Array): void {
    const attack = input[ATTACK] - 1;
    const dash = attack < 0 ? undefined : this.dashes.at(attack);
    const isBarred = (this.notice.barredAttacks >> attack) & 1;
    if (!dash?.steps || isBarred || step < (this.readySteps.at(attack) ?? 0)) return;
    const along = (share: number) => {
      const aim = Math.round(share * AIM_LENGTH) / AIM_LENGTH;
      return roundToEven((aim * dash.distance) / dash.steps);
    };
    const angle = (input[AIM] * TAU) / AIMS;
    this.dashVelocity = [along(Math.cos(angle)), along(Math.sin(angle))];
    this.dashSteps = dash.steps;
    this.readySteps[attack] = step + dash.cooldownSteps;
  }

  /** The strongest slow and the strongest haste both apply. */
  private walk(input: Int8Array, tick: number): Point {
    let [lowest, highest] = [FULL_SPEED, FULL_SPEED];
    for (const { until, factor } of this.notice.speedEffects) {
      if (tick <= until) [lowest, highest] = [Math.min(lowest, factor), Math.max(highest, factor)];
    }
    const factor = Math.floor((lowest * highest) / FULL_SPEED);
    const speed = Math.floor((this.speed * factor) / FULL_SPEED);
    const [x, y] = [input[MOVE_X], input[MOVE_Y]];
    const scale = speed / (SPEED_STEPS * Math.max(FULL_STICK, Math.sqrt(x * x + y * y)));
    return [roundToEven(x * scale), roundToEven(y * scale)];
  }
}
