// Draws a frame of the world, and turns the server's hits, deaths and events into effects.

import type { Changes } from "hordegrid-client";
import type { Player } from "../player";
import { ROLES, type Rules, TEAMS } from "../rules";
import { type GameClient, type GameFrame, isEventName, schema } from "../schema";
import { Actor, drawActor, drawHealth, isRole } from "./actors";
import { ART, COLOURS } from "./art";
import type { Canvas } from "./canvas";
import { Effects } from "./effects";
import { drawTown } from "./town";

/** An entity's position is at its feet, and its picture is drawn this far above. */
const CHEST_M = 0.6;
const MARGIN_M = 4;

export class Scene {
  /** By id. They are the last frame's, because a death arrives when its row has already gone. */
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
    this.updateActors(frame, rules);

    if (client.terrain) drawTown(canvas, client.terrain);
    const own = this.actors.get(client.playerId ?? -1);
    if (own) this.showOwnPlayer(own, rules);
    // Players and the lich go on top, so that no crowd can bury them.
    const depth = ({ kind, y }: Actor) => y + (isRole(kind) || kind === "lich" ? 1000 : 0);
    const backToFront = [...this.actors.values()].sort((one, other) => depth(one) - depth(other));
    for (const actor of backToFront) {
      drawActor(canvas, actor, nowS);
      drawHealth(canvas, actor);
    }
    this.effects.draw(canvas, elapsedS);
    canvas.end();
  }

  private updateActors({ grid, columns }: GameFrame, rules: Rules): void {
    const { left, top, right, bottom } = this.canvas.view.clone().pad(MARGIN_M);
    const onScreen = new Map<number, Actor>();
    for (const row of grid.queryBox(left, top, right, bottom)) {
      const actor = this.actors.get(columns.id[row]) ?? new Actor();
      actor.kind = ROLES[columns.role[row]] ?? schema.kinds[columns.kind[row]];
      actor.team = TEAMS[columns.team[row]];
      actor.x = columns.x[row];
      actor.y = columns.y[row] - CHEST_M;
      actor.facing = columns.facing[row];
      actor.isHidden = columns.isHidden[row] === 1;
      actor.isStunned = columns.isStunned[row] === 1;
      const full = isRole(actor.kind) ? rules.classes[actor.kind].health : rules.health[actor.kind];
      actor.healthShare = full ? Math.min(columns.health[row] / full, 1) : 1;
      onScreen.set(columns.id[row], actor);
    }
    this.actors = onScreen;
  }

  /** What the player does is shown at once, without waiting for the server. */
  private showOwnPlayer(own: Actor, rules: Rules): void {
    const { canvas, effects } = this;
    const { justUsed, facing, gold, isBlocking } = this.player;
    const { x, y } = Object.assign(own, { facing, isBlocking });
    canvas.draw(ART.glow, x, y, { scale: 5, tint: COLOURS.spark, alpha: 0.25 });
    canvas.draw(ART.pointer, x + 3 * Math.cos(facing), y + 3 * Math.sin(facing), {
      rotation: facing,
    });
    if (gold > this.gold) effects.number(gold - this.gold, x, y - 2, COLOURS.gold);
    this.gold = gold;
    if (!justUsed) return;
    own.struckAtS = this.nowS;
    const { range } = rules.attacks[justUsed];
    if (range)
      effects.slash(x, y, facing, range, justUsed === "bash" ? COLOURS.gold : COLOURS.white);
    if (justUsed === "dash") effects.burst(ART.cloud, x, y + CHEST_M, 5, 1, { scale: 0.6 });
  }

  private showHits(frame: GameFrame): void {
    const { id, attacker, damage, tick } = this.client.hits();
    const { playerId } = this.client;
    id.forEach((victimId, n) => {
      const [victim, striker] = [this.actors.get(victimId), this.actors.get(attacker[n])];
      if (!victim || this.isStale(frame, tick[n])) return;
      const { x, y } = victim;
      victim.hitAtS = this.nowS;
      this.effects.burst(ART.pixel, x, y, 3, 1, { scale: 1.5, tint: COLOURS.spark });
      if (victimId === playerId) this.effects.number(damage[n], x, y - 1.5, COLOURS.hurt);
      if (attacker[n] === playerId) this.effects.number(damage[n], x, y - 1.5, COLOURS.white);
      else if (striker) striker.struckAtS = this.nowS;
    });
  }

  private showDeaths({ id, event }: Changes): void {
    id.forEach((goneId, n) => {
      const actor = this.actors.get(goneId);
      if (!actor || event[n] !== "died") return;
      const { x, y } = actor;
      this.effects.add({ art: ART.bones, x, y: y + CHEST_M, lifeS: 1.5, alpha: 0.7 });
      this.effects.burst(ART.pixel, x, y, 8, 1.6, { scale: 2 });
    });
  }

  private showEvents(frame: GameFrame): void {
    const { name, x, y, value, tick } = this.client.events();
    name.forEach((event, n) => {
      if (!isEventName(event) || this.isStale(frame, tick[n])) return;
      if (event === "smoke") this.effects.burst(ART.cloud, x[n], y[n] - CHEST_M, 12, 2.2);
      if (event === "slam") this.effects.shockwave(x[n], y[n], value[n], COLOURS.magic);
      if (event === "phase") this.effects.shockwave(x[n], y[n], 16, COLOURS.ice);
    });
  }

  /** A tab that comes back from the background has a backlog, which is not worth showing. */
  private isStale(frame: GameFrame, tick: number): boolean {
    return frame.tick - tick > this.client.tickRate;
  }
}
