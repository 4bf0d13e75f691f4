// Sparks, numbers and other short-lived pictures. They exist only on this screen.

import { ART, type Art, DIGIT_ART } from "./art";
import type { Canvas, Style } from "./canvas";

const MAX_EFFECTS = 800;

interface Effect extends Style {
  art: Art;
  x: number;
  y: number;
  lifeS: number;
  /** How far it moves in its life, and how much its scale grows. */
  dx?: number;
  dy?: number;
  growth?: number;
}

export class Effects {
  private live: (Effect & { ageS: number })[] = [];

  add(effect: Effect): void {
    if (this.live.length < MAX_EFFECTS) this.live.push({ ...effect, ageS: 0 });
  }

  burst(art: Art, x: number, y: number, count: number, radius: number, style: Style = {}): void {
    if (this.live.length > MAX_EFFECTS / 2) return; // In a crowd, this leaves room for numbers.
    for (let n = 0; n < count; n++) {
      const [angle, distance] = [Math.random() * 2 * Math.PI, radius * (0.4 + Math.random() * 0.6)];
      const [dx, dy] = [Math.cos(angle) * distance, Math.sin(angle) * distance];
      this.add({ art, x, y, dx, dy, lifeS: 0.2 + radius / 5, ...style });
    }
  }

  slash(x: number, y: number, rotation: number, range: number, tint: number): void {
    this.add({ art: ART.slash, x, y, lifeS: 0.25, rotation, scale: range / 4, tint, alpha: 0.8 });
  }

  shockwave(x: number, y: number, radius: number, tint: number): void {
    this.add({ art: ART.ring, x, y, lifeS: 0.5, scale: 0, growth: radius / 2, tint });
  }

  number(value: number, x: number, y: number, tint: number): void {
    const digits = Array.from(String(value));
    const dx = Math.random() - 0.5;
    digits.forEach((digit, place) => {
      const art = DIGIT_ART[Number(digit)];
      const offset = (place - (digits.length - 1) / 2) * 0.5;
      if (art) this.add({ art, x: x + offset, y, dx, dy: -1.5, lifeS: 0.9, tint });
    });
  }

  draw(canvas: Canvas, elapsedS: number): void {
    this.live = this.live.filter((effect) => effect.ageS < effect.lifeS);
    for (const effect of this.live) {
      const {
        art,
        x,
        y,
        dx = 0,
        dy = 0,
        scale = 1,
        growth = 0,
        alpha = 1,
        rotation,
        tint,
      } = effect;
      const age = effect.ageS / effect.lifeS;
      const eased = 1 - (1 - age) ** 3;
      const style = {
        rotation,
        tint,
        scale: scale + growth * eased,
        alpha: alpha * (1 - age ** 3),
      };
      canvas.draw(art, x + dx * eased, y + dy * eased, style);
      effect.ageS += elapsedS;
    }
  }
}
