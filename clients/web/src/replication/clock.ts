/** A larger error is corrected at once. A smaller one is averaged in. */
const STEP_S = 0.25;
const SMOOTHING_SAMPLES = 32;

/** Clock synchronisation: an estimate of the tick that the server is at now. */
export class Clock {
  private offsetTicks: number;
  private samples = 0;

  constructor(
    readonly tickRate: number,
    readonly periodTicks: number,
    tick: number,
    nowS: number,
  ) {
    this.offsetTicks = tick - nowS * tickRate;
  }

  tickAt(nowS: number): number {
    return nowS * this.tickRate + this.offsetTicks;
  }

  /** Moves the estimate towards a new packet's tick plus half a round trip. */
  sync(tick: number, rttS: number, nowS: number): void {
    const error = tick + (rttS / 2) * this.tickRate - this.tickAt(nowS);
    if (Math.abs(error) > STEP_S * this.tickRate) this.samples = 0;
    this.samples = Math.min(this.samples + 1, SMOOTHING_SAMPLES);
    this.offsetTicks += error / this.samples;
  }
}
