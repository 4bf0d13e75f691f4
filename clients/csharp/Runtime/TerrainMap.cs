#nullable enable
using System;
using System.Collections.Generic;
using Hordegrid.Streaming;
using Hordegrid.Wire;

namespace Hordegrid
{
    /// <summary>
    /// The part of the map that a client holds. Coordinates are in tiles, and may be off the map. With <c>coarse</c>,
    /// a call also reads distant chunks, which have one value for each 4 x 4 tiles.
    /// </summary>
    public sealed class TerrainMap
    {
        internal TerrainMap(TerrainStream stream) => Stream = stream;

        /// <summary>The whole map's columns of tiles.</summary>
        public int Width => Layout.Width;

        /// <summary>The whole map's rows of tiles.</summary>
        public int Height => Layout.Height;

        /// <summary>The side of a tile, in metres.</summary>
        public double TileSize => Layout.TileUnits * Units.Metres;

        /// <summary>The names of the tile layers.</summary>
        public IReadOnlyList<string> Layers => Layout.Layers;

        /// <summary>Whether every tile in view is held in full detail. A loading screen can wait for this.</summary>
        public bool IsViewLoaded => Stream.IsViewLoaded;

        internal TerrainStream Stream { get; private set; }

        internal MapLayout Layout => Stream.Layout;

        /// <summary>Returns whether a tile is a wall. One that has not arrived counts as one.</summary>
        public bool IsBlocked(int x, int y, bool coarse = false) =>
            Find(x, y, coarse, out _, out int index) is not byte[] tiles || (tiles[index >> 3] & (0x80 >> (index & 7))) != 0;

        /// <summary>Returns a tile's movement cost, from 1 to 255. It is 1 if the tile has not arrived, or the map has no costs.</summary>
        public int CostAt(int x, int y, bool coarse = false) =>
            Layout.HasCosts && Find(x, y, coarse, out int level, out int index) is byte[] tiles
                ? tiles[MapLayout.CostsAt(level) + index]
                : 1;

        /// <summary>Returns a tile's id in one of the <see cref="Layers"/>, or 0 if it has not arrived.</summary>
        public uint TileAt(int layer, int x, int y, bool coarse = false)
        {
            _ = (uint)layer < Layout.Layers.Length
                ? layer
                : throw new ArgumentOutOfRangeException(nameof(layer), layer, "The map has no such layer.");
            return Find(x, y, coarse, out int level, out int index) is byte[] tiles
                ? BitConverter.ToUInt32(tiles, Layout.LayerAt(level, layer) + sizeof(uint) * index)
                : 0;
        }

        /// <summary>Returns 1 if a tile is held in full detail, 4 if only coarsely, and 0 if not at all.</summary>
        public int DetailAt(int x, int y) =>
            Find(x, y, coarse: true, out int level, out _) == null ? 0 : 1 << (MapLayout.CoarseShift * level);

        /// <summary>
        /// Until the next call, prefetches along a path in metres, and loads one direction first. Both default to the
        /// client's own velocity.
        /// </summary>
        public void Expect(ReadOnlySpan<(double X, double Y)> path = default, (double X, double Y)? facing = null)
        {
            foreach ((double X, double Y) point in path)
            {
                ConnectOptions.CheckView(point, null);
            }
            ConnectOptions.CheckView(facing, null);
            Stream.Expect(path, facing);
        }

        /// <summary>After a failover, the user's reference goes on working.</summary>
        internal TerrainMap ContinueWith(TerrainStream stream)
        {
            Stream = stream;
            return this;
        }

        private byte[]? Find(int x, int y, bool coarse, out int level, out int index)
        {
            const int Inside = MapLayout.ChunkTiles - 1;
            int chunk = (y >> MapLayout.ChunkShift) * Layout.Columns + (x >> MapLayout.ChunkShift);
            level = (uint)x < Width && (uint)y < Height ? Stream.Pool.LevelOf(chunk) : ChunkPool.None;
            int shift = MapLayout.CoarseShift * level;
            index = ((y & Inside) >> shift) * MapLayout.SideAt(level) + ((x & Inside) >> shift);
            return level <= (coarse ? MapLayout.Coarse : MapLayout.Full) ? Stream.Pool.TilesOf(chunk) : null;
        }
    }
}
