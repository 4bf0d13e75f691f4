/** How a move meets a wall. Lengths are in units. */

import type { Point } from "../common/numbers.js";

export interface Walls {
  readonly tileUnits: number;
  isBlocked(column: number, row: number): boolean;
}

/** Returns the whole move if it is open, or else its longer open part along an axis, or none. */
export function slide(walls: Walls, x: number, y: number, [dx, dy]: Point): Point {
  if (isOpen(walls, x, y, dx, dy)) return [dx, dy];
  const across = isOpen(walls, x, y, dx, 0) ? dx : 0;
  const down = isOpen(walls, x, y, 0, dy) ? dy : 0;
  return Math.abs(across) >= Math.abs(down) ? [across, 0] : [0, down];
}

/** Walks every tile that the line enters. Through a corner, it needs both tiles beside it open. */
function isOpen(walls: Walls, x: number, y: number, dx: number, dy: number): boolean {
  const size = walls.tileUnits;
  let [column, row] = [Math.floor(x / size), Math.floor(y / size)];
  const [lastColumn, lastRow] = [Math.floor((x + dx) / size), Math.floor((y + dy) / size)];
  const toColumn = dx > 0 ? (column + 1) * size - x : x - column * size;
  const toRow = dy > 0 ? (row + 1) * size - y : y - row * size;
  // Below zero, the line meets the next column before the next row.
  let error = toColumn * Math.abs(dy) - toRow * Math.abs(dx);
  while (column !== lastColumn || row !== lastRow) {
    const hasColumnsLeft = column !== lastColumn;
    if (row === lastRow || (hasColumnsLeft && error < 0)) {
      column += Math.sign(dx);
      error += size * Math.abs(dy);
    } else {
      if (!error && hasColumnsLeft && walls.isBlocked(column + Math.sign(dx), row)) return false;
      row += Math.sign(dy);
      error -= size * Math.abs(dx);
    }
    if (walls.isBlocked(column, row)) return false;
  }
  return true;
}
