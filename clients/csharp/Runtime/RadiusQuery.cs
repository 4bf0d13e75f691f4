#nullable enable
using System;
using Hordegrid.Spatial;

namespace Hordegrid
{
    /// <summary>
    /// The rows of a <see cref="Frame"/> that lie in a circle, in no order. Use it in a <c>foreach</c>, which allocates
    /// nothing.
    /// </summary>
    public struct RadiusQuery
    {
        private const double RoundingM = 1e-6;

        private readonly GridHash _grid;
        private readonly double _x, _y, _radiusSquared;
        private readonly int _version, _left, _top, _right, _bottom; // the circle's box, in fine cells
        private readonly int _columns, _candidates;
        private readonly bool _walksBlocks; // The box covers more coarse cells than are occupied.
        private int _candidate, _block, _firstX, _lastX, _fineY, _lastY, _at, _end;

        internal RadiusQuery(GridHash grid, double x, double y, double radius) : this()
        {
            (_grid, _version, _x, _y, _radiusSquared) = (grid, grid.Version, x, y, radius * radius);
            radius += RoundingM;
            (_left, _right) = (GridHash.FineOf((float)(x - radius)), GridHash.FineOf((float)(x + radius)));
            (_top, _bottom) = (GridHash.FineOf((float)(y - radius)), GridHash.FineOf((float)(y + radius)));
            _columns = Coarse(_right) - Coarse(_left) + 1;
            int covered = _columns * (Coarse(_bottom) - Coarse(_top) + 1);
            (_walksBlocks, _candidates) = (covered > grid.BlockCount, Math.Min(covered, grid.BlockCount));
            _lastY = -1;
        }

        /// <summary>The row that <see cref="MoveNext"/> found.</summary>
        public int Current { get; private set; }

        /// <summary>Lets <c>foreach</c> run the query.</summary>
        public readonly RadiusQuery GetEnumerator() => this;

        /// <summary>Finds the next row, or returns false.</summary>
        /// <exception cref="InvalidOperationException">Another frame has been built since the query began.</exception>
        public bool MoveNext()
        {
            if (_version != _grid.Version)
            {
                throw new InvalidOperationException("Another frame has been built since this query began.");
            }
            (int[] rows, (float[] xs, float[] ys)) = (_grid.Rows, _grid.Points);
            do
            {
                while (_at < _end)
                {
                    int row = rows[_at++];
                    double dx = xs[row] - _x, dy = ys[row] - _y;
                    if (dx * dx + dy * dy <= _radiusSquared)
                    {
                        Current = row;
                        return true;
                    }
                }
            }
            while (NextRun());
            return false;
        }

        private static int Coarse(int fine) => fine >> GridHash.FineShift;

        private bool NextRun()
        {
            while (_fineY > _lastY)
            {
                if (_candidate == _candidates)
                {
                    return false;
                }
                EnterBlock(_candidate++);
            }
            (_at, _end) = _grid.Run(_block, _fineY++, _firstX, _lastX);
            return true;
        }

        private void EnterBlock(int candidate)
        {
            _block = _walksBlocks
                ? candidate
                : _grid.Find(GridHash.KeyOf(Coarse(_left) + candidate % _columns, Coarse(_top) + candidate / _columns));
            if (_block < 0)
            {
                return;
            }
            int key = _grid.KeyAt(_block), left = (key & 0xFFFF) << GridHash.FineShift, top = key >> 16 << GridHash.FineShift;
            (_firstX, _lastX) = (Math.Max(_left - left, 0), Math.Min(_right - left, GridHash.FineMask));
            (_fineY, _lastY) = (Math.Max(_top - top, 0), Math.Min(_bottom - top, GridHash.FineMask));
            if (_firstX > _lastX)
            {
                _lastY = -1;
            }
            else if (!_grid.IsDivided(_block))
            {
                _lastY = Math.Min(_lastY, _fineY);
            }
        }
    }
}
