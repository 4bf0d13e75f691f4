// Draws the map. The server sends only which tiles are blocked, and their neighbours give the look.

import type { Terrain } from "hordegrid-client";
import { ART, COLOURS, noise } from "./art";
import type { Canvas } from "./canvas";

const MARGIN = 2; // tiles beyond the screen, whose neighbours and overhangs matter
const SHADOW = COLOURS.ink;

export function drawTown(canvas: Canvas, terrain: Terrain): void {
  const { view } = canvas;
  const size = terrain.tileSize;
  const [left, top] = [Math.floor(view.x / size) - MARGIN, Math.floor(view.y / size) - MARGIN];
  const width = Math.ceil(view.width / size) + 2 * MARGIN + 1;
  const height = Math.ceil(view.height / size) + 2 * MARGIN + 1;
  const tiles = terrain.blocked(left, top, width, height, { coarse: true });

  const isBlocked = (x: number, y: number) => tiles[(y - top) * width + x - left] === 1;
  const isByWall = (x: number, y: number) =>
    isBlocked(x - 1, y) || isBlocked(x + 1, y) || isBlocked(x, y - 1) || isBlocked(x, y + 1);
  const eachTile = (visit: (x: number, y: number, east: number, south: number) => void) => {
    for (let y = top + 1; y < top + height - 1; y++) {
      for (let x = left + 1; x < left + width - 1; x++)
        visit(x, y, (x + 0.5) * size, (y + 0.5) * size);
    }
  };

  eachTile((x, y, east, south) => {
    if (isBlocked(x, y) && isByWall(x, y)) return;
    canvas.draw(noise(x, y) < 0.5 ? ART.cobbles : ART.wornCobbles, east, south);
  });
  eachTile((x, y, east, south) => {
    const lushness =
      Math.sin(x / 3.1 + 2 * Math.sin(y / 5.3)) + Math.sin(y / 3.7 + Math.sin(x / 4.3));
    if (isByWall(x, y) || (lushness < 0.4 && !isBlocked(x, y))) return;
    canvas.draw(noise(y, x) < 0.5 ? ART.grass : ART.longGrass, east, south);
    if (noise(x, y) < 0.06) canvas.draw(ART.flowers, east, south);
  });
  eachTile((x, y, east, south) => {
    if (!isBlocked(x, y)) return;
    if (!isByWall(x, y)) {
      canvas.draw(ART.disc, east + 0.3, south + 0.5, { scale: 1.3, tint: SHADOW, alpha: 0.35 });
      canvas.draw(ART.tree, east, south);
      return;
    }
    const [west, north] = [x * size, y * size];
    if (!isBlocked(x + 1, y)) canvas.fill(west + size, north, 0.625, size, SHADOW, 0.35);
    if (isBlocked(x, y + 1)) {
      canvas.draw(ART.roof, east, south, { tint: roofColour(x / terrain.size[0]) });
      if (!isBlocked(x, y - 1)) canvas.fill(west, north, size, 0.375, COLOURS.white, 0.2);
      else if (noise(x, y) < 0.05) canvas.draw(ART.chimney, east, south);
    } else {
      const roll = noise(x, y);
      canvas.draw(roll < 0.45 ? ART.window : roll < 0.6 ? ART.door : ART.wall, east, south);
      canvas.fill(west, north + size, size, 0.5, SHADOW, 0.35);
    }
    if (!isBlocked(x, y - 1)) canvas.fill(west, north, size, 0.125, SHADOW);
    if (!isBlocked(x - 1, y)) canvas.fill(west, north, 0.125, size, SHADOW);
    if (!isBlocked(x + 1, y)) canvas.fill(west + size - 0.125, north, 0.125, size, SHADOW);
  });
}

/** Roofs turn from red in the west to blue in the east, which tells a player whose side this is. */
function roofColour(shareEast: number): number {
  const blend = Math.min(Math.max((shareEast - 0.4) * 5, 0), 1);
  const mix = (red: number, blue: number) => Math.round(red + (blue - red) * blend);
  return (mix(0xb0, 0x55) << 16) | (mix(0x5c, 0x78) << 8) | mix(0x4e, 0xb0);
}
