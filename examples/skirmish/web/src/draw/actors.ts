// How one entity is drawn.

import type { Role, Team } from "../rules";
import type { KindName } from "../schema";
import { ART, type Art, COLOURS, PIXELS_PER_M } from "./art";
import type { Canvas } from "./canvas";

const FLASH_S = 0.1;
const SWING_S = 0.2;
const WEAPONS: Record<Role, Art> = { knight: ART.sword, rogue: ART.dagger, ranger: ART.bow };

/** An entity that is on screen. Its position is that of the middle of its picture. */
export class Actor {
  x = 0;
  y = 0;
  facing = 0;
  team: Team | undefined;
  kind: KindName | Role = "wolf";
  healthShare = 1;
  isHidden = false;
  isStunned = false;
  isBlocking = false;
  hitAtS = -1;
  struckAtS = -1;
}

export function isRole(kind: KindName | Role): kind is Role {
  return kind === "knight" || kind === "rogue" || kind === "ranger";
}

export function drawActor(canvas: Canvas, actor: Actor, nowS: number): void {
  const { kind, x, y, team } = actor;
  if (kind === "arrow" || kind === "frost") {
    canvas.draw(ART.glow, x, y, { scale: 0.8, tint: team?.colour ?? COLOURS.ice });
    canvas.draw(ART[kind], x, y, { rotation: actor.facing });
  } else if (kind === "coin") {
    canvas.draw(ART.glow, x, y, { scale: 0.7, tint: COLOURS.gold });
    canvas.draw(ART.coin, x, y, { scaleX: 0.3 + 0.7 * Math.abs(Math.sin(nowS * 4 + x)) });
  } else if (kind === "lich") {
    canvas.draw(ART.glow, x, y, { scale: 3, tint: COLOURS.magic, alpha: 0.7 });
    drawBody(canvas, actor, ART.lich, nowS, 2);
  } else if (isRole(kind)) {
    canvas.draw(ART.ring, x, y + 0.85, { scaleX: 0.65, scale: 0.32, tint: team?.colour });
    drawBody(canvas, actor, ART[`${kind}${team?.name ?? "Red"}`], nowS);
    drawWeapon(canvas, actor, WEAPONS[kind], nowS);
  } else {
    drawBody(
      canvas,
      actor,
      kind === "hound" ? ART[`hound${team?.name ?? "Red"}`] : ART[kind],
      nowS,
    );
  }
}

/** It falls from 1 to 0 after a blow. */
function swingOf(actor: Actor, nowS: number): number {
  return Math.max(1 - (nowS - actor.struckAtS) / SWING_S, 0);
}

function drawBody(canvas: Canvas, actor: Actor, art: Art, nowS: number, scale = 1): void {
  const { x, y } = actor;
  const [cos, sin] = [Math.cos(actor.facing), Math.sin(actor.facing)];
  const lunge = 0.4 * swingOf(actor, nowS);
  const stride = Math.sin(x * 4) + Math.sin(y * 4); // It stops when the entity does.
  const feet = y + (art.height * scale) / PIXELS_PER_M / 2 - 0.15;
  const shadow = { scaleX: 0.7 * scale, scale: 0.25 * scale, tint: COLOURS.ink, alpha: 0.4 };
  canvas.draw(ART.disc, x, feet, shadow);
  canvas.draw(art, x + cos * lunge, y + sin * lunge - Math.abs(stride) * 0.06, {
    scale,
    scaleX: cos < 0 ? -scale : scale,
    rotation: stride * 0.05,
    tint: nowS - actor.hitAtS < FLASH_S ? COLOURS.hurt : COLOURS.white,
    alpha: actor.isHidden ? 0.4 : 1,
  });
  if (actor.isStunned) canvas.draw(ART.star, x, y - 1.2, { rotation: nowS * 6, scale: 0.7 });
}

function drawWeapon(canvas: Canvas, actor: Actor, weapon: Art, nowS: number): void {
  const swing = swingOf(actor, nowS);
  const rotation = actor.facing + (weapon === ART.sword && swing ? 1.2 - 2.4 * swing : 0);
  const x = actor.x + Math.cos(rotation) * (1 + swing / 2);
  const y = actor.y + Math.sin(rotation) * (1 + swing / 2) + 0.2;
  if (actor.isBlocking) canvas.draw(ART.shield, x, y);
  else canvas.draw(weapon, x, y, { rotation, alpha: actor.isHidden ? 0.4 : 1 });
}

/** A player always has a bar, in its team's colour. A monster has one once it is hurt. */
export function drawHealth(canvas: Canvas, { kind, x, y, team, healthShare }: Actor): void {
  if (healthShare >= 1 && !isRole(kind)) return;
  const [width, height, above] =
    kind === "lich" ? [5, 0.25, 2.8] : isRole(kind) ? [2, 0.25, 1.5] : [1.25, 0.125, 1.1];
  const [left, top] = [x - width / 2, y - above];
  canvas.fill(left - 0.08, top - 0.08, width + 0.16, height + 0.16, COLOURS.ink, 0.8);
  canvas.fill(left, top, width * healthShare, height, team?.colour ?? COLOURS.gold);
}
