// Decodes a view frame (server/telemetry/view_frames.py) and the replica snapshot in it
// (netcode/session/audit_format.py). Lengths come out in metres.

const UNITS_PER_M = 1024;
const DOT_BYTES = 24;
const CELL_BYTES = 16;

export const PLAYER = -1;
export const [MONSTERS_TEAM, PLAYERS_TEAM] = [0, 255];
export const DIRTY = 1;
export const [STALE, EVICTED] = [1, 2];

export function readFrame(buffer) {
  const data = new DataView(buffer);
  let at = 4 + data.getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(buffer.slice(4, at)));
  const { left, top, columns, rows, shift } = header.window;
  const density = {
    left: left / UNITS_PER_M,
    top: top / UNITS_PER_M,
    bin: 2 ** shift / UNITS_PER_M,
    columns,
    rows,
    counts: new Uint16Array(buffer, at, columns * rows),
  };
  at += density.counts.byteLength;
  const dots = readDots(data, at, header.dots);
  at += dots.length * DOT_BYTES;
  const cells = readCells(data, at, header.cells);
  at += cells.length * CELL_BYTES;
  const replica = header.belief_bytes ? readReplica(data, at) : null;
  const { tick, client, has_monsters: hasMonsters } = header;
  return { tick, client, hasMonsters, density, dots, cells, replica };
}

/** Extrapolate a dot by so many ticks. */
export const positionOf = (dot, ticks) => [dot.x + dot.vx * ticks, dot.y + dot.vy * ticks];

function readReplica(data, at) {
  const dots = readDots(data, at + 24, data.getUint32(at + 16, true));
  return {
    tick: data.getFloat64(at, true),
    evictions: data.getFloat64(at + 8, true),
    dots,
    cells: readCells(data, at + 24 + dots.length * DOT_BYTES, data.getUint32(at + 20, true)),
  };
}

function readDots(data, start, length) {
  return Array.from({ length }, (_, number) => {
    const at = start + number * DOT_BYTES;
    return {
      id: data.getFloat64(at, true),
      x: data.getInt32(at + 8, true) / UNITS_PER_M,
      y: data.getInt32(at + 12, true) / UNITS_PER_M,
      vx: data.getInt16(at + 16, true) / UNITS_PER_M,
      vy: data.getInt16(at + 18, true) / UNITS_PER_M,
      kind: data.getInt16(at + 20, true),
      team: data.getUint8(at + 22),
      isHidden: Boolean(data.getUint8(at + 23)),
    };
  });
}

function readCells(data, start, length) {
  return Array.from({ length }, (_, number) => {
    const [x, y, shift, status] = [0, 4, 8, 12].map((offset) =>
      data.getInt32(start + number * CELL_BYTES + offset, true),
    );
    return { x: x / UNITS_PER_M, y: y / UNITS_PER_M, side: 2 ** shift / UNITS_PER_M, status };
  });
}
