#nullable enable
using System;
using System.IO;
using System.IO.Compression;
using Hordegrid.Wire;

namespace Hordegrid.Streaming
{
    /// <summary>
    /// The map as the welcome describes it, and the format of its chunks.
    /// <code>
    /// chunk   number u32 | level u8 | version u32 | CRC-32 u32 | raw deflate of the tiles
    /// tiles   a bit each, set if it is blocked | a cost u8 each, if the map has costs | an id u32 each, for each layer
    /// </code>
    /// </summary>
    internal sealed class MapLayout
    {
        public const int ChunkShift = 5, ChunkTiles = 1 << ChunkShift;
        public const int Full = 0, Coarse = 1, CoarseShift = 2;

        private const int MaxSideTiles = 8192, MaxLayers = 128, IdentityBytes = 9, HeadBytes = IdentityBytes + 4;

        public MapLayout(MsgPackValue map)
        {
            (Width, Height) = (map["width"].AsInt(1, MaxSideTiles), map["height"].AsInt(1, MaxSideTiles));
            (TileUnits, HasCosts, Layers) = (map["tile"].AsInt(256, 65_536), map["has_costs"].IsTrue, map["layers"].AsStrings(MaxLayers));
            (Columns, Rows) = (((Width - 1) >> ChunkShift) + 1, ((Height - 1) >> ChunkShift) + 1);
        }

        public int Width { get; }

        public int Height { get; }

        public int TileUnits { get; }

        public bool HasCosts { get; }

        public string[] Layers { get; }

        public int Columns { get; }

        public int Rows { get; }

        public int ChunkCount => Columns * Rows;

        public double ChunkM => TileUnits * ChunkTiles * Units.Metres;

        public static int SideAt(int level) => ChunkTiles >> (CoarseShift * level);

        public static int CostsAt(int level) => SideAt(level) * SideAt(level) / 8;

        /// <summary>Returns where a layer's ids start in a chunk's tiles. One past the last layer gives their size.</summary>
        public int LayerAt(int level, int layer) =>
            CostsAt(level) + SideAt(level) * SideAt(level) * ((HasCosts ? 1 : 0) + sizeof(uint) * layer);

        /// <summary>Returns how many chunks the square around such a circle can touch.</summary>
        public int ChunksWithin(double radiusM)
        {
            int across = (int)(2 * radiusM / ChunkM) + 2;
            return Math.Min(across, Columns) * Math.Min(across, Rows);
        }

        /// <summary>Returns false if the data is damaged, or is another chunk.</summary>
        public bool TryDecode(int chunk, int level, byte[] data, byte[] tiles)
        {
            var head = new ByteReader(data);
            bool isSame = head.Fixed(4) == chunk && head.Byte() == level;
            head.Position = IdentityBytes;
            if (!isSame || data.Length <= HeadBytes || head.Fixed(4) != Crc32.Of(head.Rest, Crc32.Of(data.AsSpan(0, IdentityBytes))))
            {
                return false;
            }
            try
            {
                using var inflater = new DeflateStream(new MemoryStream(data, HeadBytes, data.Length - HeadBytes),
                    CompressionMode.Decompress);
                int size = LayerAt(level, Layers.Length), filled = 0;
                for (int read = 1; read > 0 && filled < size; filled += read)
                {
                    read = inflater.Read(tiles, filled, size - filled);
                }
                return filled == size && inflater.ReadByte() < 0;
            }
            catch (Exception error) when (error is InvalidDataException or IOException)
            {
                return false;
            }
        }
    }
}
