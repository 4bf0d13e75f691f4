// What is drawn on the map. The context works in metres; `pixel` is a pixel's length in metres.

import { DIRTY, MONSTERS_TEAM, PLAYER, positionOf } from "./frame.js";

const INDEX_CELL_M = 4;
const HIDDEN_OPACITY = 0.35;
export const PLAYER_COLOUR = "#5fdc9c";

export function circles(ctx, positions, radius) {
  ctx.beginPath();
  for (const [x, y] of positions) {
    ctx.moveTo(x + radius, y);
    ctx.arc(x, y, radius, 0, 2 * Math.PI);
  }
}

export function squares(ctx, cells) {
  ctx.beginPath();
  for (const { x, y, side } of cells) ctx.rect(x, y, side, side);
}

export function fill(ctx, colour) {
  ctx.fillStyle = colour;
  ctx.fill();
}

export function stroke(ctx, colour, width) {
  [ctx.strokeStyle, ctx.lineWidth] = [colour, width];
  ctx.stroke();
}

export const dotRadius = (pixel) => Math.max(0.19, 0.9 * pixel);

export function drawSyncCells(ctx, pixel, cells) {
  squares(ctx, cells.filter((cell) => cell.status === DIRTY));
  fill(ctx, "#8f6bff1c");
  squares(ctx, cells);
  stroke(ctx, "#8794bd55", pixel);
}

/** The fine level of the spatial index, whose cells exist only where something is. */
export function drawIndexCells(ctx, pixel, dots) {
  const cells = new Map();
  for (const dot of dots) {
    const [x, y] = [dot.x, dot.y].map((at) => Math.floor(at / INDEX_CELL_M) * INDEX_CELL_M);
    cells.set(x * 2 ** 20 + y, { x, y, side: INDEX_CELL_M });
  }
  squares(ctx, cells.values());
  stroke(ctx, "#8794bd22", pixel);
}

/** Call `draw(dot, positions)` for each set of dots that look alike, with one of them. */
function drawAlike(ctx, dots, ticks, draw) {
  const sets = new Map();
  for (const dot of dots) {
    const look = (dot.kind * 256 + dot.team) * 2 + dot.isHidden;
    if (!sets.has(look)) sets.set(look, [dot, []]);
    sets.get(look)[1].push(positionOf(dot, ticks));
  }
  const opacity = ctx.globalAlpha;
  for (const [dot, positions] of sets.values()) {
    ctx.globalAlpha = dot.isHidden ? opacity * HIDDEN_OPACITY : opacity;
    draw(dot, positions);
  }
  ctx.globalAlpha = opacity;
}

export function drawMonsters(ctx, pixel, dots, ticks, kinds, teams) {
  const monsters = dots.filter((dot) => dot.kind !== PLAYER);
  drawAlike(ctx, monsters, ticks, ({ kind, team }, positions) => {
    const radius = dotRadius(pixel) * kinds[kind].size;
    ctx.fillStyle = kinds[kind].colour;
    if (radius < 1.5 * pixel) {
      // Squares are far quicker to draw, and at this size look the same.
      for (const [x, y] of positions) ctx.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
    } else {
      circles(ctx, positions, radius);
      if (team !== MONSTERS_TEAM) stroke(ctx, teams.colourOf(team), radius);
      ctx.fill();
    }
  });
}

export function drawPlayers(ctx, pixel, dots, ticks, teams) {
  const players = dots.filter((dot) => dot.kind === PLAYER);
  drawAlike(ctx, players, ticks, ({ team }, positions) => {
    circles(ctx, positions, Math.max(0.5, 2 * pixel));
    stroke(ctx, "#080a11", 2 * pixel);
    fill(ctx, teams.colourOf(team));
  });
}

/** This one works in pixels, from the bottom right corner. */
export function drawScaleBar(ctx, right, bottom, pixelsPerM) {
  const most = 140 / pixelsPerM;
  const power = 10 ** Math.floor(Math.log10(most));
  const metres = [5, 2, 1].find((digit) => digit * power <= most) * power;
  ctx.fillStyle = "#c3cadd";
  ctx.fillRect(right - metres * pixelsPerM, bottom - 2, metres * pixelsPerM, 2);
  ctx.textAlign = "right";
  ctx.fillText(`${metres.toLocaleString("en-US")} m`, right, bottom - 8);
}
