/**
 * Client-side prediction. It starts from the last state that the server sent, and replays the
 * inputs that the server had not yet applied. Lengths are in units.
 */

import { clamp, UNITS_PER_M, type Point } from "../common/numbers.js";
import type { Geometry } from "../replication/grid.js";
import { SNAP_DISTANCE } from "../replication/smoothing.js";
import type { Header } from "../replication/state-packet.js";
import { INPUT_HISTORY, type InputHistory } from "./inputs.js";
import { FREE_MOVEMENT, Mover, type Dash, type Movement } from "./movement.js";
import { slide, type Walls } from "./sliding.js";

const CORRECTION_S = 0.1;
const MAX_CORRECTION_PER_S = 12 * UNITS_PER_M;
/** A position that is read less often than this is not being drawn, and needs no smoothing. */
const LONGEST_FRAME_S = 0.2;

interface Baseline {
  readonly header: Header;
  readonly movement: Movement;
}

export class Predictor {
  private baseline: Baseline;
  private shown: { baseline: Baseline; atS: number; correction: Point } | null = null;

  constructor(
    private readonly geometry: Geometry,
    private readonly periodTicks: number,
    private readonly inputs: InputHistory,
    private readonly walls: Walls | null,
    public dashes: readonly Dash[],
    header: Header,
  ) {
    this.baseline = { header, movement: FREE_MOVEMENT };
  }

  /** Once there has been a movement notice, only a packet with one is a place to start from. */
  onPacket(header: Header, movement: Movement | null): void {
    const isNewest = header.tick >= this.baseline.header.tick;
    if (this.hasNotices ? movement && isNewest : movement || isNewest) {
      this.baseline = { header, movement: movement ?? FREE_MOVEMENT };
    }
  }

  /** `nowStep` counts ticks of input since the first, and may be fractional. */
  predict(nowStep: number): Point {
    return this.replay(this.baseline, nowStep);
  }

  /** As `predict`, with corrections blended in. */
  predictSmoothly(nowStep: number, nowS: number): Point {
    const { baseline, shown } = this;
    const [x, y] = this.replay(baseline, nowStep);
    let [dx, dy] = [0, 0];
    if (shown && this.hasNotices && nowS - shown.atS < LONGEST_FRAME_S) {
      const [oldX, oldY] =
        shown.baseline === baseline ? [x, y] : this.replay(shown.baseline, nowStep);
      [dx, dy] = [shown.correction[0] + oldX - x, shown.correction[1] + oldY - y];
      const share = shareLeft(Math.hypot(dx, dy), Math.max(nowS - shown.atS, 0));
      [dx, dy] = [dx * share, dy * share];
    }
    this.shown = { baseline, atS: nowS, correction: [dx, dy] };
    return [x + dx, y + dy];
  }

  private get hasNotices(): boolean {
    return this.baseline.movement !== FREE_MOVEMENT;
  }

  private replay({ header, movement }: Baseline, nowStep: number): Point {
    const { geometry, inputs, periodTicks, walls } = this;
    const mover = new Mover(movement, header.speed, this.dashes);
    let { viewX: x, viewY: y } = header;
    const first = Math.max(header.inputTicks, (inputs.count - INPUT_HISTORY) * periodTicks);
    for (let step = first; step < nowStep; step++) {
      const input = inputs.at(Math.floor(step / periodTicks));
      const wanted = mover.step(step - header.inputTicks, input, step % periodTicks === 0);
      const [dx, dy] = walls ? slide(walls, x, y, wanted) : wanted;
      const share = Math.min(nowStep - step, 1);
      x = clamp(x + dx * share, geometry.left, geometry.left + geometry.width - 1);
      y = clamp(y + dy * share, geometry.top, geometry.top + geometry.height - 1);
    }
    return [x, y];
  }
}

/** Returns how much of a correction is still to be blended in after a frame. */
function shareLeft(length: number, elapsedS: number): number {
  if (length <= 1 || length > SNAP_DISTANCE) return 0;
  const mended = length * -Math.expm1(-elapsedS / CORRECTION_S);
  return 1 - Math.min(mended, MAX_CORRECTION_PER_S * elapsedS) / length;
}
