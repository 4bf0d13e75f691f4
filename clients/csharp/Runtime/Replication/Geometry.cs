#nullable enable
using System;

namespace Hordegrid.Replication
{
    /// <summary>A cell's lowest corner, and the shift that gives its width, in units.</summary>
    internal readonly struct Square
    {
        public readonly long Left, Top;
        public readonly int Shift;

        public Square(long left, long top, int shift) => (Left, Top, Shift) = (left, top, shift);

        /// <summary>Returns the distance from a point to the nearest unit of the square, rounded down.</summary>
        public long DistanceTo(long x, long y)
        {
            long last = (1L << Shift) - 1;
            double dx = Math.Max(Math.Max(Left - x, x - Left - last), 0), dy = Math.Max(Math.Max(Top - y, y - Top - last), 0);
            return (long)Math.Sqrt(dx * dx + dy * dy);
        }
    }

    /// <summary>
    /// The sync cells and their keys. Root cells are numbered row by row, the quarters of cell k are at
    /// <c>roots + 4k</c>, and each audience has a range of such keys to itself.
    /// </summary>
    internal sealed class Geometry
    {
        public const int MaxLevel = 4, PositionBits = 11, Layers = 3;

        private const int CellsPerRoot = 341, PrivateAudience = 257, NoticeKeys = 16, PrivateCells = 1 << 16;
        private const int PrivateShift = 30; // A private cell is wider than any world.

        private readonly long _roots, _keysPerAudience;

        public Geometry(int originX, int originY, int width, int height, int rootShift)
        {
            (OriginX, OriginY, Width, Height, RootShift) = (originX, originY, width, height, rootShift);
            (Columns, Rows) = (((width - 1) >> rootShift) + 1, ((height - 1) >> rootShift) + 1);
            _roots = (long)Columns * Rows;
            _keysPerAudience = _roots * CellsPerRoot;
        }

        public int OriginX { get; }

        public int OriginY { get; }

        public int Width { get; }

        public int Height { get; }

        public int RootShift { get; }

        public int Columns { get; }

        public int Rows { get; }

        public long FirstNoticeKey => PrivateAudience * _keysPerAudience;

        public long FirstPrivateKey => FirstNoticeKey + NoticeKeys;

        public long EndKey => FirstPrivateKey + PrivateCells;

        /// <summary>Returns 0 for a public cell, 1 for a team's and 2 for a private one.</summary>
        public int LayerOf(long key) => key < _keysPerAudience ? 0 : key < FirstNoticeKey ? 1 : 2;

        public Square SquareOf(long key)
        {
            if (key >= FirstNoticeKey)
            {
                return new Square(OriginX, OriginY, PrivateShift);
            }
            long column = 0, row = 0;
            int level = 0;
            for (key %= _keysPerAudience; key >= _roots; key = (key - _roots) >> 2, level++)
            {
                column |= ((key - _roots) & 1) << level;
                row |= (((key - _roots) >> 1) & 1) << level;
            }
            column |= (key % Columns) << level;
            row |= (key / Columns) << level;
            int shift = RootShift - level;
            return new Square(OriginX + (column << shift), OriginY + (row << shift), shift);
        }

        /// <summary>Returns the key of a migration's destination, or -1 if there is no such cell.</summary>
        public long Destination(long key, in Square from, long levelsDown, long columns, long rows)
        {
            long wantedLevel = RootShift - from.Shift + levelsDown;
            if (from.Shift > RootShift || wantedLevel is < 0 or > MaxLevel)
            {
                return -1;
            }
            int level = (int)wantedLevel, shift = RootShift - level;
            long column = ((from.Left - OriginX) >> shift) + columns, row = ((from.Top - OriginY) >> shift) + rows;
            if (column < 0 || row < 0 || column >> level >= Columns || row >> level >= Rows)
            {
                return -1;
            }
            long destination = (row >> level) * Columns + (column >> level);
            for (int below = level - 1; below >= 0; below--)
            {
                destination = _roots + 4 * destination + ((column >> below) & 1) + 2 * ((row >> below) & 1);
            }
            return key - key % _keysPerAudience + destination;
        }
    }
}
