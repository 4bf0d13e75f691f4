/**
 * A spatial index over points, made to be rebuilt on every frame.
 *
 * Space is cut into square cells, which wrap around a square table of buckets. A counting sort lays
 * the rows out bucket by bucket, so a rebuild allocates nothing once its arrays are large enough.
 */
export class GridHash {
  #x: ArrayLike<number> = [];
  #y: ArrayLike<number> = [];
  #side = 1;
  /** By bucket, where its rows start in `#rows`. One more marks the end. */
  #starts = new Int32Array(2);
  #rows = new Int32Array();
  #buckets = new Int32Array();
  readonly #cellsPerUnit: number;

  /** Queries are quickest when `cellSize` is about their radius. */
  constructor(cellSize = 4) {
    if (!(cellSize > 0 && cellSize < Infinity)) {
      throw new RangeError(`cellSize must be finite and above 0, not ${cellSize}`);
    }
    this.#cellsPerUnit = 1 / cellSize;
  }

  /**
   * Indexes the rows of two columns. It keeps them, so they must not change until the next call.
   */
  rebuild(x: ArrayLike<number>, y: ArrayLike<number>): void {
    const count = x.length;
    if (y.length !== count) throw new RangeError(`x has ${count} rows, but y has ${y.length}`);
    this.#x = x;
    this.#y = y;
    if (count > this.#rows.length) this.#grow(count);
    const starts = this.#starts.fill(0);
    const buckets = this.#buckets;
    for (let row = 0; row < count; row++) {
      buckets[row] = this.#bucketOf(this.#cellOf(x[row]), this.#cellOf(y[row]));
      starts[buckets[row]]++;
    }
    for (let bucket = 1; bucket < starts.length; bucket++) starts[bucket] += starts[bucket - 1];
    for (let row = count - 1; row >= 0; row--) this.#rows[--starts[buckets[row]]] = row;
  }

  /** Yields the rows inside a box or on its edge, each once, in no particular order. */
  *queryBox(left: number, top: number, right: number, bottom: number): IterableIterator<number> {
    const [firstColumn, columns] = this.#span(left, right);
    const [firstLine, lines] = this.#span(top, bottom);
    for (let line = 0; line < lines; line++) {
      for (let column = 0; column < columns; column++) {
        const bucket = this.#bucketOf(firstColumn + column, firstLine + line);
        for (let at = this.#starts[bucket]; at < this.#starts[bucket + 1]; at++) {
          const row = this.#rows[at];
          const x = this.#x[row];
          const y = this.#y[row];
          if (x >= left && x <= right && y >= top && y <= bottom) yield row;
        }
      }
    }
  }

  /** Yields the rows inside a circle or on its edge, each once, in no particular order. */
  *queryRadius(x: number, y: number, radius: number): IterableIterator<number> {
    for (const row of this.queryBox(x - radius, y - radius, x + radius, y + radius)) {
      if (this.#squaredDistance(row, x, y) <= radius * radius) yield row;
    }
  }

  /** Returns the nearest row within `radius` that `accept` allows, or -1. */
  nearest(x: number, y: number, radius: number, accept?: (row: number) => boolean): number {
    let best = -1;
    let least = Infinity;
    for (const row of this.queryRadius(x, y, radius)) {
      const distance = this.#squaredDistance(row, x, y);
      if (distance < least && (accept?.(row) ?? true)) [best, least] = [row, distance];
    }
    return best;
  }

  #grow(count: number): void {
    while (this.#side ** 2 < count) this.#side *= 2;
    this.#starts = new Int32Array(this.#side ** 2 + 1);
    this.#rows = new Int32Array(this.#side ** 2);
    this.#buckets = new Int32Array(this.#side ** 2);
  }

  #cellOf(coordinate: number): number {
    return Math.floor(coordinate * this.#cellsPerUnit);
  }

  #bucketOf(column: number, line: number): number {
    const mask = this.#side - 1;
    return (line & mask) * this.#side + (column & mask);
  }

  /** Returns the first cell and the number of cells. It wraps around the table at most once. */
  #span(low: number, high: number): [number, number] {
    const first = this.#cellOf(low);
    const count = this.#cellOf(high) - first + 1;
    return count < this.#side ? [first, count] : [0, this.#side];
  }

  #squaredDistance(row: number, x: number, y: number): number {
    return (this.#x[row] - x) ** 2 + (this.#y[row] - y) ** 2;
  }
}
