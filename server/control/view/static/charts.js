// What the ticks' poll feeds: the figures in the header, the two charts, and the gateways.

import { request } from "./api.js";
import { showGateways } from "./gateways.js";
import { byId, clamp, count, resetCanvas, show, showLegend } from "./page.js";
import { PhaseKey } from "./phases.js";

const TICKS_SHOWN = 180;
const RATES_SHOWN = 60;
const AXIS_PIXELS = 62;
const MAX_GAP_S = 5;
const WAYS = [
  { name: "sent", total: "bytes_sent", colour: "#5cd6f5" },
  { name: "received", total: "bytes_received", colour: "#f07fb8" },
];

export class Charts {
  #ticks = [];
  #rates = [];
  #last = null;
  #phases = new PhaseKey(() => this.#drawTicks());

  constructor(tickRate) {
    this.periodMs = 1000 / tickRate;
  }

  async update() {
    const news = await request(`v1/ticks?after=${this.#ticks.at(-1)?.tick ?? -1}`);
    if (this.#last && news.time_s - this.#last.time_s > MAX_GAP_S) {
      // After a pause, what came before it would pass for recent.
      [this.#ticks, this.#rates, this.#last] = [[], [], null];
    }
    this.#ticks = [...this.#ticks, ...news.ticks].slice(-TICKS_SHOWN);
    if (this.#last) {
      const rateOf = ({ total }) =>
        (news.totals[total] - this.#last.totals[total]) / (news.time_s - this.#last.time_s);
      this.#rates = [...this.#rates, WAYS.map(rateOf)].slice(-RATES_SHOWN);
    }
    this.#last = news;
    showGateways(news.gateways, this.periodMs);
    if (!this.#ticks.length) return;
    this.#showFigures(news);
    this.#phases.update(this.#ticks);
    this.#drawTicks();
    if (this.#rates.length) this.#drawBandwidth();
  }

  #showFigures(news) {
    const cpu = this.#ticks.map((tick) => tick.cpu_ms).sort((a, b) => a - b);
    const worst = Math.max(...this.#ticks.map((tick) => tick.latency_ms));
    show("monsters", count(news.monsters));
    show("client-count", count(news.clients));
    show("skipped", count(news.skipped));
    show("median", `${cpu[cpu.length >> 1].toFixed(2)} ms`);
    show("mean", `${(cpu.reduce((sum, ms) => sum + ms) / cpu.length).toFixed(2)} ms`);
    show("worst", `${worst.toFixed(1)} ms`);
    byId("worst").className = worst > this.periodMs ? "bad" : "";
  }

  #drawTicks() {
    const { ctx, width, height } = resetCanvas(byId("tick-chart"));
    const alone = this.#phases.isolated;
    const bars = this.#ticks.map((tick) =>
      Object.entries(tick.phases_ms).filter(([phase]) => alone === null || phase === alone),
    );
    const longest = Math.max(...bars.map((bar) => bar.reduce((sum, [, ms]) => sum + ms, 0)));
    const isAgainstPeriod = alone === null;
    const ruleMs = isAgainstPeriod ? this.periodMs : roundUp(Math.max(longest, 0.01));
    const topMs = clamp(longest, 1.12 * ruleMs, 3 * ruleMs);
    const [step, perMs] = [(width - AXIS_PIXELS) / TICKS_SHOWN, height / topMs];
    const ruleAt = (ms, colour) =>
      rule(ctx, width, height - ms * perMs, `${Number(ms.toPrecision(3))} ms`, colour);
    ruleAt(ruleMs / 2);
    bars.forEach((bar, number) => {
      const x = (TICKS_SHOWN - bars.length + number) * step;
      let y = height;
      for (const [phase, ms] of bar) {
        ctx.fillStyle = this.#phases.colourOf(phase);
        ctx.fillRect(x, (y -= ms * perMs), 0.8 * step, ms * perMs);
      }
    });
    ruleAt(ruleMs, isAgainstPeriod ? "#ff5c6c" : null);
  }

  #drawBandwidth() {
    const { ctx, width, height } = resetCanvas(byId("bandwidth-chart"));
    const peak = Math.max(...this.#rates.flat());
    byId("no-traffic").hidden = peak > 0;
    if (!peak) return showLegend("ways", []);
    const top = roundUp(Math.max(peak, 1000));
    const yOf = (rate) => height - 1 - (rate / top) * (height - 14);
    const step = (width - AXIS_PIXELS) / (RATES_SHOWN - 1);
    const firstX = (RATES_SHOWN - this.#rates.length) * step;
    for (const rate of [top, top / 2]) rule(ctx, width, yOf(rate), rateText(rate));
    WAYS.forEach(({ colour }, way) => {
      ctx.beginPath();
      this.#rates.forEach((rates, number) => ctx.lineTo(firstX + number * step, yOf(rates[way])));
      [ctx.strokeStyle, ctx.fillStyle, ctx.lineWidth] = [colour, `${colour}22`, 1.5];
      ctx.stroke();
      ctx.lineTo(width - AXIS_PIXELS, height);
      ctx.lineTo(firstX, height);
      ctx.fill();
    });
    const now = this.#rates.at(-1);
    showLegend("ways", WAYS.map(({ name, colour }, way) => [colour, `${name} ${rateText(now[way])}`]));
  }
}

/** Round up to one significant digit. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return Math.ceil(value / power) * power;
}

function rule(ctx, width, y, label, colour = null) {
  ctx.fillStyle = colour ?? "#262c3f";
  ctx.fillRect(0, Math.round(y), width - AXIS_PIXELS, 1);
  ctx.fillStyle = colour ?? "#8e97b0";
  ctx.fillText(label, width - AXIS_PIXELS + 8, y + 4);
}

function rateText(bytesPerS) {
  const [size, unit] = bytesPerS >= 1e6 ? [1e6, "MB/s"] : [1e3, "KB/s"];
  return `${Number((bytesPerS / size).toPrecision(3))} ${unit}`;
}
