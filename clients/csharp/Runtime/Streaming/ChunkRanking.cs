#nullable enable
using System;

namespace Hordegrid.Streaming
{
    /// <summary>Chunks in order of urgency: by tier, then those that the viewer faces, then the nearest. Lengths are in metres.</summary>
    internal sealed class ChunkRanking
    {
        private const double TierSpan = 1e8, ConeCosine = 0.7071;

        private readonly MapLayout _layout;
        private readonly int[] _chunks, _placeOf;
        private readonly double[] _ranks;

        public ChunkRanking(MapLayout layout)
        {
            _layout = layout;
            (_chunks, _placeOf, _ranks) = (new int[layout.ChunkCount], new int[layout.ChunkCount], new double[layout.ChunkCount]);
        }

        public enum Tier
        {
            View,
            Destination,
            Margin,
            Ahead,
            Far,

            /// <summary>It is not wanted, but a request for it is not cancelled.</summary>
            Kept,
        }

        public int Count { get; private set; }

        public int this[int place] => _chunks[place];

        public Tier TierAt(int place) => (Tier)(int)(_ranks[place] / (2 * TierSpan));

        public void Clear() => Count = 0;

        /// <summary>Adds the chunks that a circle touches. A chunk that is added twice keeps its better rank.</summary>
        public void AddCircle(Tier tier, (double X, double Y) centre, double radius, (double X, double Y) facing = default)
        {
            double size = _layout.ChunkM, cone = ConeCosine * Length(facing.X, facing.Y);
            for (int row = IndexAt(centre.Y - radius, _layout.Rows); row <= IndexAt(centre.Y + radius, _layout.Rows); row++)
            {
                for (int column = IndexAt(centre.X - radius, _layout.Columns); column <= IndexAt(centre.X + radius, _layout.Columns); column++)
                {
                    double dx = (column + 0.5) * size - centre.X, dy = (row + 0.5) * size - centre.Y;
                    double distance = Length(Math.Max(Math.Abs(dx) - size / 2, 0), Math.Max(Math.Abs(dy) - size / 2, 0));
                    bool isAside = distance > 0 && dx * facing.X + dy * facing.Y < cone * Length(dx, dy);
                    if (distance <= radius)
                    {
                        Add(row * _layout.Columns + column, (2 * (int)tier + (isAside ? 1 : 0)) * TierSpan + distance);
                    }
                }
            }
        }

        /// <summary>Nothing may be added after this, until <see cref="Clear"/>.</summary>
        public void Sort() => Array.Sort(_ranks, _chunks, 0, Count);

        public static double Length(double x, double y) => Math.Sqrt(x * x + y * y);

        private int IndexAt(double metres, int count) => (int)Math.Clamp(metres / _layout.ChunkM, 0, count - 1);

        private void Add(int chunk, double rank)
        {
            int place = _placeOf[chunk];
            if (place >= Count || _chunks[place] != chunk)
            {
                _placeOf[chunk] = place = Count++;
                (_chunks[place], _ranks[place]) = (chunk, rank);
            }
            _ranks[place] = Math.Min(_ranks[place], rank);
        }
    }
}
