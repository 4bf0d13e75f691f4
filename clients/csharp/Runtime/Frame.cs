#nullable enable
using System;
using Hordegrid.Replication;
using Hordegrid.Spatial;
using Hordegrid.Wire;

namespace Hordegrid
{
    /// <summary>The entities as they should be drawn, as parallel columns with a spatial index. Rows have no lasting order.</summary>
    public sealed class Frame
    {
        private readonly GridHash _grid = new GridHash();
        private long[] _ids = Array.Empty<long>();
        private float[] _x = Array.Empty<float>(), _y = Array.Empty<float>();
        private int[] _slots = Array.Empty<int>();
        private EntityStore? _store;
        private int _storeVersion;

        internal Frame()
        {
        }

        /// <summary>The tick that it shows. Pass it to <see cref="Client.Attack"/>.</summary>
        public double Tick { get; private set; }

        /// <summary>The number of rows.</summary>
        public int Count { get; private set; }

        /// <summary>Each row's id.</summary>
        public ReadOnlySpan<long> Ids => _ids.AsSpan(0, Count);

        /// <summary>Each row's x, in metres.</summary>
        public ReadOnlySpan<float> X => _x.AsSpan(0, Count);

        /// <summary>Each row's y, in metres.</summary>
        public ReadOnlySpan<float> Y => _y.AsSpan(0, Count);

        /// <summary>A row's entity, with its fields, at the position that is drawn.</summary>
        public Entity this[int row] =>
            (uint)row < Count
                ? new Entity(_store!, _slots[row], _storeVersion, _ids[row], _x[row], _y[row])
                : throw new ArgumentOutOfRangeException(nameof(row));

        /// <summary>Returns the row of an id, or -1.</summary>
        /// <exception cref="InvalidOperationException">The client has been updated since this frame was built.</exception>
        public int RowOf(long id)
        {
            if (_store != null && _store.Version != _storeVersion)
            {
                throw new InvalidOperationException("This frame is from before the last Update.");
            }
            return Math.Max(Array.BinarySearch(_slots, 0, Count, _store?.ShownSlotOf(id) ?? EntityIndex.Gone), -1);
        }

        /// <summary>Lists the rows within a distance of a point. One on the boundary is inside.</summary>
        public RadiusQuery QueryRadius(double x, double y, double radius) =>
            double.IsFinite(x) && double.IsFinite(y) && radius >= 0
                ? new RadiusQuery(_grid, x, y, radius)
                : throw new ArgumentException($"A query needs a finite centre and a radius of 0 or more, not ({x}, {y}) and {radius}.");

        internal void Build(EntityStore? store, double tick, long? playerId, (double X, double Y) playerPosition)
        {
            (_store, _storeVersion, Tick) = (store, store?.Version ?? 0, tick);
            Count = store == null ? 0 : Extrapolate(store, tick);
            if (playerId != null && RowOf(playerId.Value) is >= 0 and int row)
            {
                (_x[row], _y[row]) = ((float)playerPosition.X, (float)playerPosition.Y);
            }
            _grid.Rebuild(_x, _y, Count);
        }

        private int Extrapolate(EntityStore store, double tick)
        {
            Record[] records = store.Records;
            if (_ids.Length < records.Length)
            {
                (_ids, _x, _y, _slots) =
                    (new long[records.Length], new float[records.Length], new float[records.Length], new int[records.Length]);
            }
            (long[] ids, float[] xs, float[] ys, int[] slots) = (_ids, _x, _y, _slots);
            int row = 0;
            for (int slot = 0, count = store.Count; slot < count; slot++)
            {
                ref Record record = ref records[slot];
                if (!record.IsShadowed)
                {
                    store.SmoothedPositionAt(record, tick, out double x, out double y);
                    ids[row] = record.Id;
                    slots[row] = slot;
                    xs[row] = (float)(x * Units.Metres);
                    ys[row++] = (float)(y * Units.Metres);
                }
            }
            return row;
        }
    }
}
