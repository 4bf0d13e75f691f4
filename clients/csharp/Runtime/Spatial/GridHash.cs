#nullable enable
using System;
using System.Runtime.CompilerServices;

namespace Hordegrid.Spatial
{
    /// <summary>
    /// A two-level spatial hash of points, in metres. A hash table finds each occupied 32 m cell, and a crowded
    /// one is divided into 8 x 8 fine cells. A rebuild is a counting sort, so a row of fine cells is contiguous.
    /// </summary>
    internal sealed class GridHash
    {
        public const int FineShift = 3, FineSide = 1 << FineShift, FineMask = FineSide - 1;

        private const int FineCells = FineSide * FineSide, DivideFrom = FineCells / 2;
        private const int MiddleCell = 1 << 17;
        private const float FineCellM = 4, LimitM = 500_000; // Points beyond the limit share the outermost cells.

        private Bucket[] _table = new Bucket[256]; // open-addressed, and at most a quarter full
        private Block[] _blocks = new Block[64];
        private int[] _cellOf = Array.Empty<int>(); // by row, during a rebuild
        private int[] _starts = new int[1024]; // by cell, its first index into Rows

        public int BlockCount { get; private set; }

        /// <summary>It changes with every rebuild.</summary>
        public int Version { get; private set; }

        /// <summary>The points' rows, sorted by cell.</summary>
        public int[] Rows { get; private set; } = Array.Empty<int>();

        /// <summary>By row. The caller must not change them until the next rebuild.</summary>
        public (float[] X, float[] Y) Points { get; private set; } = (Array.Empty<float>(), Array.Empty<float>());

        /// <summary>
        /// Returns the column or row of the fine cell that holds a coordinate. Rounding moves the edges a little, but
        /// alike for points and queries.
        /// </summary>
        [MethodImpl(MethodImplOptions.AggressiveInlining)]
        public static int FineOf(float metres) =>
            metres * metres < LimitM * LimitM ? (int)(float)(metres * (1 / FineCellM) + MiddleCell) : metres < 0 ? 0 : 2 * MiddleCell - 1;

        public static int KeyOf(int coarseX, int coarseY) => (coarseY << 16) | coarseX;

        public int KeyAt(int block) => _blocks[block].Key;

        /// <summary>Returns a coarse cell's block, or -1 if it is empty.</summary>
        public int Find(int key) => BucketOf(_table, key).BlockPlusOne - 1;

        public bool IsDivided(int block) => _blocks[block].Mask != 0;

        /// <summary>Returns the points of a run of fine cells in one row of a block, or all of an undivided one.</summary>
        public (int Start, int End) Run(int block, int fineY, int firstX, int lastX)
        {
            ref Block found = ref _blocks[block];
            int row = fineY << FineShift;
            return (_starts[found.FirstCell + ((row | firstX) & found.Mask)], _starts[found.FirstCell + ((row | lastX) & found.Mask) + 1]);
        }

        public void Rebuild(float[] xs, float[] ys, int count)
        {
            (Points, Version) = ((xs, ys), Version + 1);
            if (Rows.Length < count)
            {
                (Rows, _cellOf) = (new int[xs.Length], new int[xs.Length]);
            }
            FindBlocks(xs, ys, count);
            CountCells(count, NumberCells());
            Place(count);
        }

        private void Place(int count)
        {
            (int[] rows, int[] starts, int[] cellOf) = (Rows, _starts, _cellOf);
            for (int row = 0; row < count; row++)
            {
                rows[--starts[cellOf[row]]] = row;
            }
        }

        private void FindBlocks(float[] xs, float[] ys, int count)
        {
            Array.Clear(_table, 0, _table.Length);
            BlockCount = 0;
            int[] cellOf = _cellOf;
            for (int row = 0; row < count; row++)
            {
                int x = FineOf(xs[row]), y = FineOf(ys[row]);
                int key = KeyOf(x >> FineShift, y >> FineShift), block = BucketOf(_table, key).BlockPlusOne - 1;
                cellOf[row] = (block >= 0 ? block : AddBlock(key)) * FineCells + ((y & FineMask) << FineShift) + (x & FineMask);
            }
            // In the loop above, each search would wait for the address of the count before it.
            Block[] blocks = _blocks;
            for (int row = 0; row < count; row++)
            {
                blocks[cellOf[row] >> (2 * FineShift)].Count++;
            }
        }

        private int AddBlock(int key)
        {
            if (BlockCount == _blocks.Length)
            {
                Array.Resize(ref _blocks, 2 * BlockCount);
                _table = new Bucket[4 * _blocks.Length];
                for (int block = 0; block < BlockCount; block++)
                {
                    BucketOf(_table, _blocks[block].Key) = new Bucket { Key = _blocks[block].Key, BlockPlusOne = block + 1 };
                }
            }
            BucketOf(_table, key) = new Bucket { Key = key, BlockPlusOne = BlockCount + 1 };
            _blocks[BlockCount] = new Block { Key = key };
            return BlockCount++;
        }

        private int NumberCells()
        {
            int cells = 0;
            for (int index = 0; index < BlockCount; index++)
            {
                ref Block block = ref _blocks[index];
                (block.FirstCell, block.Mask) = (cells, block.Count >= DivideFrom ? FineCells - 1 : 0);
                cells += block.Mask + 1;
            }
            if (_starts.Length <= cells)
            {
                _starts = new int[2 * Rows.Length + 1]; // No block has more than two cells for each point.
            }
            return cells;
        }

        /// <summary>Leaves each cell's end in <see cref="_starts"/>. Placing the points counts it down to the start.</summary>
        private void CountCells(int count, int cells)
        {
            (int[] starts, int[] cellOf, Block[] blocks) = (_starts, _cellOf, _blocks);
            Array.Clear(starts, 0, cells + 1);
            for (int row = 0; row < count; row++)
            {
                ref Block block = ref blocks[cellOf[row] >> (2 * FineShift)];
                starts[cellOf[row] = block.FirstCell + (cellOf[row] & block.Mask)]++;
            }
            for (int cell = 0, end = 0; cell <= cells; cell++)
            {
                starts[cell] = end += starts[cell];
            }
        }

        /// <summary>The top bits of a Fibonacci hash spread neighbouring cells evenly, so a search seldom takes a second step.</summary>
        [MethodImpl(MethodImplOptions.AggressiveInlining)]
        private static ref Bucket BucketOf(Bucket[] table, int key)
        {
            int slot = (int)(((unchecked((ulong)key * 0x9E3779B97F4A7C15) >> 32) * (ulong)table.Length) >> 32);
            while (table[slot].Key != key && table[slot].BlockPlusOne != 0)
            {
                slot = (slot + 1) & (table.Length - 1);
            }
            return ref table[slot];
        }

        private struct Bucket
        {
            public int Key, BlockPlusOne;
        }

        private struct Block
        {
            public int Key, Count, FirstCell;
            public int Mask; // selects the fine cell, and is 0 in an undivided block
        }
    }
}
