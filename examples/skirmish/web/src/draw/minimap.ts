// The minimap: the terrain that the client holds, the entities in view, and the player's party.

import { type Rules, TEAMS } from "../rules";
import type { GameClient, GameFrame } from "../schema";
import { ART } from "./art";

const TILES = 96; // across
const SCALE = 3; // pixels for each tile
const SIZE = TILES * SCALE;
const [WALL, STREET] = [
  [104, 92, 118, 255],
  [34, 36, 52, 255],
];
const PERIOD_S = 0.1;

export class Minimap {
  private readonly ground = new ImageData(TILES, TILES);
  private drawnAtS = 0;
  private readonly context: CanvasRenderingContext2D;

  constructor(canvas: HTMLCanvasElement) {
    canvas.width = canvas.height = SIZE;
    const context = canvas.getContext("2d");
    if (!context) throw new Error("This browser cannot draw on a canvas.");
    context.imageSmoothingEnabled = false;
    this.context = context;
  }

  draw(
    { terrain, position }: GameClient,
    { columns, length, ownRow }: GameFrame,
    rules: Rules,
    nowS: number,
  ): void {
    if (!terrain || nowS - this.drawnAtS < PERIOD_S) return;
    this.drawnAtS = nowS;
    const { context } = this;
    const [left, top] = position.map((metres) => Math.floor(metres / terrain.tileSize) - TILES / 2);
    terrain.blocked(left, top, TILES, TILES, { coarse: true }).forEach((isBlocked, n) => {
      this.ground.data.set(isBlocked ? WALL : STREET, 4 * n);
    });
    context.putImageData(this.ground, 0, 0);
    context.drawImage(context.canvas, 0, 0, TILES, TILES, 0, 0, SIZE, SIZE);

    /** What is off the map is put on its edge, in the right direction. */
    const locate = (x: number, y: number, inset = 16) => {
      const east = (x / terrain.tileSize - left) * SCALE - SIZE / 2;
      const south = (y / terrain.tileSize - top) * SCALE - SIZE / 2;
      const excess = Math.max(Math.abs(east), Math.abs(south)) / (SIZE / 2 - inset);
      return [east, south].map((offset) => SIZE / 2 + offset / Math.max(excess, 1));
    };
    const dot = (row: number, size: number, colour: string) => {
      const [x, y] = locate(columns.x[row], columns.y[row]);
      context.fillStyle = colour;
      context.fillRect(x - size / 2, y - size / 2, size, size);
    };

    for (let row = 0; row < length; row++) if (columns.kind[row] >= 0) dot(row, 2, "#c9b98a");
    const landmarks = [
      [ART.flagRed, rules.places.red_base],
      [ART.flagBlue, rules.places.blue_base],
      [ART.lich, rules.places.crypt],
    ] as const;
    for (const [art, place] of landmarks) {
      const [x, y] = locate(...place, art === ART.lich ? 46 : 16); // It lies between the bases.
      context.drawImage(art, x - art.width, y - art.height, art.width * 2, art.height * 2);
    }
    for (let row = 0; row < length; row++) {
      const team = columns.kind[row] < 0 && TEAMS[columns.team[row]];
      if (!team) continue;
      dot(row, row === ownRow ? 16 : 12, row === ownRow ? "#fff" : "#14121f");
      dot(row, 8, `#${team.colour.toString(16)}`);
    }
  }
}
