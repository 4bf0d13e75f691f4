#nullable enable
using System;
using System.Collections.Generic;
using System.IO;
using System.IO.Compression;
using System.Linq;
using Hordegrid.Channels;
using Hordegrid.Wire;

namespace Hordegrid.Tests
{
    /// <summary>Streaming, on a map of 64 x 64 chunks of 64 m, whose tiles can be computed.</summary>
    internal static class TerrainTests
    {
        internal static readonly Line Map = new Line
        {
            ["map"] = new Line
            {
                ["width"] = 2048,
                ["height"] = 2048,
                ["tile"] = 2048,
                ["has_costs"] = true,
                ["layers"] = new[] { "ground", "roof" }
            },
        };

        public static void ASmallPoolCrossesTheMapWithoutABlankFrame()
        {
            var server = new TerrainServer(pool: 30);
            TerrainMap map = server.Map;
            for (double x = 100; x < 2000; x += 3)
            {
                server.Step(x, 100 + x / 2);
                Check.That(map.IsViewLoaded, $"the view is loaded at {x}");
                (int column, int row) = ((int)x / 2 + 9, (int)(100 + x / 2) / 2 - 7);
                Check.Equal(new object[] { IsWall(column, row), Cost(column, row), Id(1, column, row) },
                    new object[] { map.IsBlocked(column, row), map.CostAt(column, row), map.TileAt(1, column, row) });
                Check.That(server.Subscribed.Count <= 30 + 32, "it releases what it evicts");
            }
            Check.That(server.Client.Stats.ChunksLoaded > 150 && map.DetailAt(50, 50) == 0, "the start has been evicted");
        }

        public static void DistantChunksAreCoarse()
        {
            TerrainMap map = new TerrainServer().Map;
            Check.Equal(new object[] { 4, true, 1, Cost(96, 48), Id(0, 96, 48) }, new object[] { map.DetailAt(99, 50),
                map.IsBlocked(99, 50), map.CostAt(99, 50), map.CostAt(99, 50, coarse: true), map.TileAt(0, 99, 50, coarse: true) });
            Check.That(map.IsBlocked(-1, 0) && map.IsBlocked(0, 2048) && map.DetailAt(500, 500) == 0, "what is not held is blocked");
        }

        public static void AnExpectedPathIsPrefetched()
        {
            var server = new TerrainServer();
            Check.Equal(0, server.Map.DetailAt(50, 135));
            server.Map.Expect(new[] { (100.0, 0.0), (100, 150), (100, 900) });
            server.Settle();
            Check.Equal(new[] { 1, 0 }, new[] { server.Map.DetailAt(50, 135), server.Map.DetailAt(135, 50) });
        }

        public static void ADamagedOrStaleChunkIsFetchedAgain()
        {
            var server = new TerrainServer();
            var changes = new List<int>();
            server.Client.TerrainChanged += change => changes.Add(server.Map.DetailAt(change.X, change.Y));
            server.Fake.Send(Channel.Terrain, new Line { ["chunks"] = new[] { new object[] { 65, 0, Chunk(66, 0) } } });
            server.Settle();
            server.Fake.Send(Channel.Terrain, new Line { ["stale"] = new[] { 65 } });
            server.Settle();
            Check.Equal(new[] { 0, 1, 0, 1 }, changes);
            Check.Equal(1, server.Client.Stats.ChunksDamaged);
        }

        public static void AJumpIsConfirmedOnceItsGroundIsHeld()
        {
            var server = new TerrainServer();
            server.Fake.Send(Channel.Terrain, new Line { ["prefetch"] = new[] { 3000 * 1024, 3000 * 1024 } });
            server.Step(100, 100);
            Check.Equal(null, server.Prefetched);
            server.Settle();
            Check.Equal(new[] { 3000 * 1024, 3000 * 1024 }, server.Prefetched);
            Check.Equal(1, server.Map.DetailAt(1520, 1500));
        }

        private static bool IsWall(int x, int y) => (x + 2 * y) % 5 == 0;

        private static int Cost(int x, int y) => 1 + (3 * x + y) % 255;

        private static uint Id(int layer, int x, int y) => (uint)((layer << 30) + (y << 12) + x);

        private static byte[] Chunk(int number, int level)
        {
            int scale = level == 0 ? 1 : 4, side = 32 / scale;
            (int X, int Y)[] tiles = Enumerable.Range(0,
                side * side).Select(at => (number % 64 * 32 + at % side * scale, number / 64 * 32 + at / side * scale)).ToArray();
            var body = new MemoryStream();
            using (var deflater = new DeflateStream(body, CompressionLevel.Fastest))
            {
                deflater.Write(Enumerable.Range(0, tiles.Length / 8).Select(at => (byte)Enumerable.Range(0,
                    8).Sum(bit => IsWall(tiles[8 * at + bit].X, tiles[8 * at + bit].Y) ? 128 >> bit : 0))
                    .Concat(tiles.Select(tile => (byte)Cost(tile.X, tile.Y)))
                    .Concat(new[] { 0, 1 }.SelectMany(layer => tiles.SelectMany(tile => BitConverter.GetBytes(Id(layer, tile.X,
                        tile.Y))))).ToArray());
            }
            byte[] identity = BitConverter.GetBytes(number).Append((byte)level).Concat(new byte[4]).ToArray();
            return identity.Concat(BitConverter.GetBytes(Crc32.Of(body.ToArray(), Crc32.Of(identity)))).Concat(body.ToArray()).ToArray();
        }

        private sealed class TerrainServer
        {
            public readonly FakeServer Fake;
            public readonly HashSet<long> Subscribed = new HashSet<long>();
            public object? Prefetched;

            public TerrainServer(int? pool = null)
            {
                Fake = FakeServer.Joined(TerrainTests.Map, new ConnectOptions { TerrainPool = pool });
                Settle();
            }

            public Client Client => Fake.Client;

            public TerrainMap Map => Client.Terrain!;

            public void Settle() => Enumerable.Range(0, 40).ToList().ForEach(_ => Step(100, 100));

            public void Step(double x, double y)
            {
                Fake.SendState(x, y);
                Fake.Step();
                foreach (Dictionary<object, object?> message in Fake.Received.Where(each => each.Channel == Channel.Terrain).Select(each => (Dictionary<object, object?>)each.Value!))
                {
                    Prefetched = message.GetValueOrDefault("prefetched") ?? Prefetched;
                    ((List<object?>)message["orders"]!).ForEach(order => Serve((long)((List<object?>)order!)[0]!,
                        (long)((List<object?>)order!)[1]!));
                }
                Fake.Received.Clear();
            }

            private void Serve(long chunk, long level)
            {
                Subscribed.Remove(chunk);
                if (level >= 0)
                {
                    Subscribed.Add(chunk);
                    Fake.Send(Channel.Terrain,
                        new Line { ["chunks"] = new[] { new object[] { chunk, level, Chunk((int)chunk, (int)level) } } });
                }
            }
        }
    }
}
