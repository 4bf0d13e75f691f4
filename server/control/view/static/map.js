// The map: it fetches frames a few times a second, and extrapolates their dots in between.

import { request } from "./api.js";
import * as replicas from "./replica.js";
import { Camera } from "./camera.js";
import { Density, RAMP } from "./density.js";
import { positionOf, readFrame } from "./frame.js";
import * as layers from "./layers.js";
import { byId, clamp, resetCanvas, show, showLegend } from "./page.js";
import { Palette } from "./palette.js";
import { Teams } from "./teams.js";
import { Terrain } from "./terrain.js";

const FRAMES_KEPT = 6;
const MAX_EXTRAPOLATION_S = 0.4;
const REPLICA_LAG_S = 0.15;
const REDRAW_DOTS_MS = 30;
const DOTS_FROM_SCALE = 1.6;
const PROJECTILE_SIZE = 0.7;
const KIND_COLOURS = ["#e9a8cf", "#ff9357", "#fff2b8", "#b79bff", "#a5e07c", "#6fa8ff"];

/** From 0 at one scale to 1 at another. */
const fade = (scale, from, to) => clamp((scale - from) / (to - from), 0, 1);

export class WorldMap {
  terrain = new Terrain();
  #frames = [];
  #density = new Density();
  #teams = new Teams();
  #clientId = null;
  #isFollowing = false;
  #comparison = null;
  #shownFrame = null;
  #arrivedMs = 0;
  #drawnMs = 0;
  #dotsOpacity = 0;

  constructor(scenario, stopped) {
    this.stopped = stopped;
    this.world = scenario.world;
    this.monsterKinds = Object.keys(scenario.kinds);
    const weakest = Math.min(...Object.values(scenario.kinds).map((kind) => kind.health));
    const palette = new Palette(KIND_COLOURS, [layers.PLAYER_COLOUR]);
    this.kinds = Object.entries(scenario.kinds).map(([name, kind]) => ({
      name,
      colour: palette.next(),
      size: Math.min((kind.health / weakest) ** 0.28, 3),
    }));
    for (const name of Object.keys(scenario.projectiles)) {
      this.kinds.push({ name, colour: palette.next(), size: PROJECTILE_SIZE });
    }
    this.camera = new Camera(byId("map"), this.world);
    this.camera.onPan = () => (this.#isFollowing = false);
    byId("zoom-in").onclick = () => this.camera.zoom(2);
    byId("zoom-out").onclick = () => this.camera.zoom(0.5);
    byId("zoom-all").onclick = () => {
      this.#isFollowing = false;
      this.camera.showAll();
    };
    byId("ramp").style.background = RAMP;
    const key = this.kinds.map(({ name, colour }) => [colour, name]);
    showLegend("kinds", [[layers.PLAYER_COLOUR, "player"], ...key], "dot");
    requestAnimationFrame((nowMs) => this.#animate(nowMs));
  }

  /** Move the camera to a client and follow it. With null, stop following. */
  follow(client) {
    this.#clientId = client?.id ?? null;
    this.#isFollowing = Boolean(client);
    this.#frames.forEach((frame) => (frame.client = null));
    this.#comparison = null;
    replicas.showCounts(null);
    if (client?.view) {
      const { x, y, granted } = client.view;
      const across = Math.max(2.7 * granted, 24);
      this.camera.goal = { x, y, scale: this.camera.scaleFor(across, across) };
    }
  }

  /** Density alone changes slowly. */
  get updateEveryMs() {
    return this.camera.isMoving || this.camera.closestScale > DOTS_FROM_SCALE ? 80 : 200;
  }

  async update() {
    const client = this.#clientId;
    const monsters = Boolean(client) || this.camera.closestScale > DOTS_FROM_SCALE;
    const query = new URLSearchParams({ ...this.camera.bounds(), monsters });
    if (client) query.set("client", client);
    const frame = readFrame(await request(`v1/view/frame?${query}`, { read: "arrayBuffer" }));
    if (client !== this.#clientId) return;
    this.#frames = [frame, ...this.#frames].slice(0, FRAMES_KEPT);
    this.#arrivedMs = performance.now();
    this.#density.paint(frame.density);
    this.#teams.note(frame.dots);
    show("densest", `${this.#density.densest.toPrecision(2)} per m²`);

    // A replica snapshot takes longer to arrive, so it is compared with an older frame.
    const { replica } = frame;
    const apart = (each) => Math.abs(each.tick - (replica ?? frame).tick);
    const nearer = (best, each) => (apart(each) < apart(best) ? each : best);
    this.#shownFrame = this.#frames.reduce(nearer);
    this.#comparison = replica && replicas.compare(replica, this.#shownFrame);
    replicas.showCounts(this.#comparison);
  }

  #animate(nowMs) {
    if (this.stopped.aborted) return;
    requestAnimationFrame((laterMs) => this.#animate(laterMs));
    const elapsedMs = nowMs - this.#drawnMs;
    if (!this.#shownFrame || !this.#isWorthDrawing(elapsedMs)) return;
    this.#drawnMs = nowMs;
    const aheadS = Math.min((nowMs - this.#arrivedMs) / 1000, MAX_EXTRAPOLATION_S);
    const lagS = this.#comparison ? REPLICA_LAG_S : 0;
    const tick = this.#frames[0].tick + (aheadS - lagS) * this.world.tick_rate;
    const centre = this.#viewCentre(tick);
    if (centre && this.#isFollowing) [this.camera.goal.x, this.camera.goal.y] = centre;
    this.camera.glide(Math.min(elapsedMs, 2 * REDRAW_DOTS_MS));
    const wanted = this.#shownFrame.hasMonsters ? fade(this.camera.scale, DOTS_FROM_SCALE, 3.5) : 0;
    this.#dotsOpacity += (wanted - this.#dotsOpacity) * Math.min(elapsedMs / 120, 1);
    this.#draw(tick, centre);
  }

  // The browser often shares its machine with the server, so it skips needless redraws.
  #isWorthDrawing(elapsedMs) {
    if (this.camera.isMoving && !this.#isFollowing) return true;
    if (this.#dotsOpacity > 0.02 || this.camera.isMoving) return elapsedMs > REDRAW_DOTS_MS;
    return this.#arrivedMs > this.#drawnMs;
  }

  /** The centre of the followed client's view. */
  #viewCentre(tick) {
    const { client, dots, tick: frameTick } = this.#shownFrame;
    if (!client?.view) return null;
    const player = dots.find((dot) => dot.id === client.player_id);
    return player ? positionOf(player, tick - frameTick) : [client.view.x, client.view.y];
  }

  #draw(tick, centre) {
    const { ctx, width, height } = resetCanvas(byId("map"));
    const { x, y, scale } = this.camera;
    const [frame, comparison, pixel] = [this.#shownFrame, this.#comparison, 1 / scale];
    ctx.save();
    ctx.translate(width / 2 - x * scale, height / 2 - y * scale);
    ctx.scale(scale, scale);
    this.#drawTerrain(ctx, pixel);
    this.#density.draw(ctx, 1 - 0.85 * this.#dotsOpacity);
    this.#drawCells(ctx, pixel);
    if (comparison) replicas.drawReplicaCells(ctx, pixel, comparison.replica);
    if (this.#dotsOpacity > 0.02) {
      ctx.globalAlpha = this.#dotsOpacity;
      layers.drawMonsters(ctx, pixel, frame.dots, tick - frame.tick, this.kinds, this.#teams);
      if (comparison) replicas.drawReplica(ctx, pixel, comparison, tick, frame.tick);
      ctx.globalAlpha = 1;
    }
    layers.drawPlayers(ctx, pixel, frame.dots, tick - frame.tick, this.#teams);
    if (centre) replicas.drawView(ctx, pixel, centre, frame.client.view.granted);
    ctx.restore();
    layers.drawScaleBar(ctx, width - 16, height - 16, scale);
    byId("kinds").hidden = this.#dotsOpacity < 0.5;
    byId("density-key").hidden = this.#dotsOpacity >= 0.5;
  }

  #drawTerrain(ctx, pixel) {
    ctx.beginPath();
    ctx.rect(0, 0, this.world.width, this.world.height);
    layers.fill(ctx, "#0d101b");
    layers.stroke(ctx, "#39415c", pixel);
    this.terrain.draw(ctx, pixel);
  }

  #drawCells(ctx, pixel) {
    const { cells, dots, hasMonsters } = this.#shownFrame;
    const opacity = byId("show-cells").checked ? fade(this.camera.scale, 0.8, 2.5) : 0;
    byId("cells-key").hidden = !(opacity && cells.length);
    if (!opacity) return;
    ctx.globalAlpha = opacity;
    layers.drawSyncCells(ctx, pixel, cells);
    ctx.globalAlpha = fade(this.camera.scale, 4, 8);
    if (ctx.globalAlpha && hasMonsters) layers.drawIndexCells(ctx, pixel, dots);
    ctx.globalAlpha = 1;
  }
}
