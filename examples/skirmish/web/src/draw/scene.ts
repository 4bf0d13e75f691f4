// Draws the entities that are on screen, and turns the server's hits, deaths and events into effects.

import type { Changes } from "hordegrid-client";
import type { Player } from "../player";
import { type GameClient, type GameFrame, type Role, ROLES, type Rules, TEAMS } from "../rules";
import { ART, type Art } from "./art";
import type { Canvas } from "./canvas";
import { Effects } from "./effects";
import { drawTown } from "./town";

/** An entity's position is at its feet, and its body is drawn this far above. */
const CHEST_M = 0.6;
const FLASH_S = 0.15;
const SWING_S = 0.2;
const [GOLD, HURT, DARK] = [0xffd44d, 0xff6b5c, 0x14121f];
const WEAPONS: Record<Role, Art> = { knight: ART.sword, rogue: ART.dagger, ranger: ART.bow };

/** What is remembered of an entity on screen. A death arrives when its row has already gone. */
interface Actor {
  row: number;
  x: number;
  y: number;
  hitAtS: number;
  struckAtS: number;
}

export class Scene {
  private actors = new Map<number, Actor>();
  private readonly effects = new Effects();
  private nowS = 0;
  private gold = Infinity;

  constructor(
    private readonly canvas: Canvas,
    private readonly client: GameClient,
    private readonly player: Player,
  ) {}

  draw(frame: GameFrame, changes: Changes, rules: Rules, nowS: number): void {
    const { canvas, client } = this;
    const elapsedS = nowS - this.nowS;
    this.nowS = nowS;
    const [x, y] = client.position;
    canvas.begin([x, y - CHEST_M]);
    this.showHits(frame);
    this.showDeaths(changes);
    this.showEvents(frame);
    this.showOwnDeeds(rules);

    if (client.terrain) drawTown(canvas, client.terrain);
    if (frame.ownRow >= 0) canvas.draw(ART.glow, x, y, { scale: 5, tint: 0xffe2a8, alpha: 0.25 });
    const backToFront = this.findActors(frame).sort((one, other) => one.y - other.y);
    for (const actor of backToFront) this.drawBody(frame, actor);
    for (const actor of backToFront) this.drawHealth(frame, actor, rules);
    this.effects.draw(canvas, elapsedS);
    canvas.end();
  }

  private findActors({ grid, columns }: GameFrame): Actor[] {
    const { left, top, right, bottom } = this.canvas.view;
    const found = new Map<number, Actor>();
    for (const row of grid.queryBox(left - 3, top - 3, right + 3, bottom + 5)) {
      const id = columns.id[row];
      const actor = this.actors.get(id) ?? { row, x: 0, y: 0, hitAtS: -1, struckAtS: -1 };
      actor.row = row;
      actor.x = columns.x[row];
      actor.y = columns.y[row] - CHEST_M;
      found.set(id, actor);
    }
    this.actors = found;
    return [...found.values()];
  }

  private drawBody(frame: GameFrame, actor: Actor): void {
    const { canvas, nowS } = this;
    const { columns } = frame;
    const { row, x, y } = actor;
    const kind =
      columns.kind[row] < 0 ? ROLES[columns.role[row]] : this.client.kinds[columns.kind[row]];
    const team = TEAMS[columns.team[row]];
    const isOwn = row === frame.ownRow;
    const facing = isOwn ? this.player.facing : columns.facing[row];

    if (kind === "arrow" || kind === "frost") {
      canvas.draw(ART.glow, x, y, { scale: 0.8, tint: team?.colour ?? 0xaef2ff });
      canvas.draw(ART[kind], x, y, { rotation: facing });
      return;
    }
    if (kind === "coin") {
      canvas.draw(ART.glow, x, y, { scale: 0.7, tint: GOLD });
      canvas.draw(ART.coin, x, y, { scaleX: 0.3 + 0.7 * Math.abs(Math.sin(nowS * 4 + x)) });
      return;
    }
    const pictures: Partial<Record<string, Art>> = ART;
    const art = pictures[`${kind}${team?.name ?? ""}`] ?? ART.skeleton;
    const scale = kind === "lich" ? 2 : 1;
    const alpha = columns.isHidden[row] ? 0.4 : 1;
    const [cos, sin] = [Math.cos(facing), Math.sin(facing)];
    const feet = y + (art.height * scale) / 16 - 0.15;
    const swing = Math.max(1 - (nowS - actor.struckAtS) / SWING_S, 0);
    const stride = Math.sin(x * 4) + Math.sin(y * 4); // It stops when the entity does.
    const weapon = (WEAPONS as Partial<Record<string, Art>>)[kind ?? ""];

    if (kind === "lich") canvas.draw(ART.glow, x, y, { scale: 3, tint: 0xb266ff, alpha: 0.7 });
    canvas.draw(ART.disc, x, feet, {
      scaleX: 0.7 * scale,
      scale: 0.25 * scale,
      tint: DARK,
      alpha: 0.4,
    });
    if (weapon)
      canvas.draw(ART.ring, x, feet, { scaleX: 0.65, scale: 0.32, tint: team?.colour, alpha });
    canvas.draw(art, x + cos * swing * 0.4, y + sin * swing * 0.4 - Math.abs(stride) * 0.06, {
      scale,
      scaleX: cos < 0 ? -scale : scale,
      rotation: stride * 0.05,
      tint: nowS - actor.hitAtS < FLASH_S ? HURT : 0xffffff,
      alpha,
    });
    if (weapon) {
      const isBlocking = isOwn && this.player.isBlocking;
      const rotation = facing + (weapon === ART.sword && swing ? 1.2 - 2.4 * swing : 0);
      const reach = 1 + swing * 0.5;
      const [handX, handY] = [x + Math.cos(rotation) * reach, y + 0.2 + Math.sin(rotation) * reach];
      canvas.draw(isBlocking ? ART.shield : weapon, handX, handY, {
        rotation: isBlocking ? 0 : rotation,
        alpha,
      });
    }
    if (isOwn) canvas.draw(ART.pointer, x + cos * 3, y + sin * 3, { rotation: facing, alpha: 0.6 });
    if (columns.isStunned[row])
      canvas.draw(ART.star, x, y - 1.2, { rotation: nowS * 6, scale: 0.7 });
  }

  /** Players always have a bar, in their team's colour. A monster has one once it is hurt. */
  private drawHealth({ columns }: GameFrame, { row, x, y }: Actor, rules: Rules): void {
    const role = ROLES[columns.role[row]];
    const kind = this.client.kinds[columns.kind[row]];
    const full = role ? rules.classes[role].health : rules.health[kind];
    if (!full || (!role && columns.health[row] >= full)) return;
    const [width, above] = kind === "lich" ? [5, 2.8] : role ? [2, 1.5] : [1.25, 1.1];
    const [left, height] = [x - width / 2, width > 1.5 ? 0.25 : 0.125];
    const colour = TEAMS[columns.team[row]]?.colour ?? 0xe0b04a;
    this.canvas.fill(left - 0.08, y - above - 0.08, width + 0.16, height + 0.16, DARK, 0.8);
    this.canvas.fill(
      left,
      y - above,
      width * Math.min(columns.health[row] / full, 1),
      height,
      colour,
    );
  }

  private showHits(frame: GameFrame): void {
    const { id, attacker, damage, tick } = this.client.hits();
    const { playerId } = this.client;
    id.forEach((victimId, n) => {
      const victim = this.actors.get(victimId);
      if (!victim || this.isStale(frame, tick[n])) return;
      victim.hitAtS = this.nowS;
      this.effects.burst(ART.pixel, victim.x, victim.y, 3, 1, { scale: 1.5, tint: 0xffe9b0 });
      if (victimId === playerId || attacker[n] === playerId) {
        this.effects.number(
          damage[n],
          victim.x,
          victim.y - 1.5,
          victimId === playerId ? HURT : 0xffffff,
        );
      }
      const striker = this.actors.get(attacker[n]);
      if (striker && attacker[n] !== playerId) striker.struckAtS = this.nowS;
    });
  }

  private showDeaths({ id, event }: Changes): void {
    id.forEach((goneId, n) => {
      const actor = event[n] === "died" && this.actors.get(goneId);
      if (!actor) return;
      this.effects.add({
        art: ART.bones,
        x: actor.x,
        y: actor.y + CHEST_M,
        lifeS: 1.5,
        alpha: 0.7,
      });
      this.effects.burst(ART.pixel, actor.x, actor.y, 8, 1.6, { scale: 2, tint: 0xf1e9d2 });
    });
  }

  private showEvents(frame: GameFrame): void {
    const { name, x, y, value, tick } = this.client.events();
    name.forEach((event, n) => {
      if (this.isStale(frame, tick[n])) return;
      if (event === "smoke")
        this.effects.burst(ART.cloud, x[n], y[n] - CHEST_M, 12, 2.2, { alpha: 0.8 });
      if (event === "slam") this.effects.shockwave(x[n], y[n], value[n], 0xb266ff);
      if (event === "phase") this.effects.shockwave(x[n], y[n], 16, 0x6cc058);
    });
  }

  /** The player's own attacks are shown at once, without waiting for the server. */
  private showOwnDeeds(rules: Rules): void {
    const { justUsed, facing, gold } = this.player;
    const own = this.actors.get(this.client.playerId ?? -1);
    if (!own) return;
    const { x, y } = own;
    if (gold > this.gold) this.effects.number(gold - this.gold, x, y - 2, GOLD);
    this.gold = gold;
    if (!justUsed) return;
    own.struckAtS = this.nowS;
    const scale = (rules.attacks[justUsed].range ?? 0) / 4;
    const tint = justUsed === "bash" ? GOLD : 0xffffff;
    this.effects.add({
      art: ART.slash,
      x,
      y,
      lifeS: 0.25,
      rotation: facing,
      scale,
      tint,
      alpha: 0.8,
    });
    if (justUsed === "dash") this.effects.burst(ART.cloud, x, y + CHEST_M, 5, 1, { scale: 0.6 });
  }

  /** A tab that comes back from the background has a backlog, which is not worth showing. */
  private isStale(frame: GameFrame, tick: number): boolean {
    return frame.tick - tick > this.client.tickRate;
  }
}
