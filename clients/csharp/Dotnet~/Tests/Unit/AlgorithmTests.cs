#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using Hordegrid.Channels;
using Hordegrid.Repair;
using Hordegrid.Replication;
using Hordegrid.Spatial;
using Hordegrid.Transport;
using Hordegrid.Wire;

namespace Hordegrid.Tests
{
    /// <summary>Each algorithm against a slow, obvious reference.</summary>
    internal static class AlgorithmTests
    {
        public static void TheGridHashFindsWhatBruteForceFinds()
        {
            var (random, grid, found) = (new Random(1), new GridHash(), 0);
            foreach ((int count, double spread) in new[] { (0, 1), (1, 1), (3000, 40), (3000, 300), (500, 1e5), (300, 4e6), (200, 0), (2000, 60.0) })
            {
                // Whole metres put points on the edges of cells and of circles.
                float Coordinate() => (float)Math.Round((random.NextDouble() - 0.5) * spread, random.Next(2) * 3);
                float[] xs = Enumerable.Range(0, count).Select(_ => Coordinate()).ToArray(), ys = xs.Select(_ => Coordinate()).ToArray();
                grid.Rebuild(xs, ys, count);
                for (int query = 0; query < 150; query++)
                {
                    double x = Coordinate(), y = Coordinate(), radius =
                        new[] { 0, 1, 4, 5, 13, 32, spread * random.NextDouble() / 2, double.PositiveInfinity }[random.Next(8)];
                    var rows = new List<int>();
                    foreach (int row in new RadiusQuery(grid, x, y, radius))
                    {
                        rows.Add(row);
                    }
                    rows.Sort();
                    Check.That(rows.SequenceEqual(Enumerable.Range(0, count).Where(row => (xs[row] - x) * (xs[row] - x) + (ys[row] - y) * (ys[row] - y) <= radius * radius)), $"query {query} of {count} points agrees");
                    found += rows.Count;
                }
            }
            Check.That(found > 100_000, "the queries found points");
        }

        public static void TheEntityIndexForgetsOnlyOldTombstones()
        {
            var (random, index, expected) = (new Random(2), new EntityIndex(), new Dictionary<long, (int Slot, long Seen)>());
            for (int step = 0; step < 90_000; step++)
            {
                long key = EntityIndex.KeyOf(step, random.Next(3));
                index.Reserve(1, live: step / 10, oldestVersion: step - 500);
                ref EntityIndex.Bucket bucket = ref index.FindOrAdd(key);
                (bucket.Slot, bucket.Seen) = expected[key] = (random.Next(10) == 0 ? step : EntityIndex.Gone, step);
            }
            foreach (KeyValuePair<long, (int Slot, long Seen)> each in expected)
            {
                Check.That(index.SlotOf(each.Key) == each.Value.Slot, "a live entity is kept");
                Check.That(each.Value.Seen < 89_500 || index.FindOrAdd(each.Key).Seen == each.Value.Seen, "a recent tombstone is kept");
            }
            Check.Equal(Cell.Never, index.FindOrAdd(expected.First(each => each.Value.Slot == EntityIndex.Gone).Key).Seen);
        }

        public static void TheReplayWindowAcceptsEachRecentSequenceOnce()
        {
            var (random, window) = (new Random(3), new ReplayWindow());
            ulong first = 1UL << 63, newest = first;
            var seen = new HashSet<ulong> { first };
            window.Reset(first);
            for (int step = 0; step < 50_000; step++)
            {
                ulong sequence = newest + (ulong)random.Next(4) - (ulong)new[] { 0, 0, random.Next(20),
                    random.Next(4090, 4100) }[random.Next(4)];
                bool isReplay = sequence < first || sequence + ReplayWindow.Size <= newest || !seen.Add(sequence);
                Check.That(window.IsReplay(sequence) == isReplay, $"step {step} agrees");
                if (!isReplay)
                {
                    window.Mark(sequence);
                    newest = Math.Max(newest, sequence);
                }
            }
        }

        public static void FecRebuildsAsManyPacketsAsItHasEquationsFor()
        {
            var (random, decoder) = (new Random(4), new FecDecoder());
            for (int first = 0; first < 480; first += 12)
            {
                byte[][] packets = Enumerable.Range(0, 12).Select(_ => random.Bytes(random.Next(1, 200))).ToArray();
                int[] lost = Enumerable.Range(0, 12).OrderBy(_ => random.Next()).Take(random.Next(1, 7)).ToArray();
                var rebuilt = new List<string>();
                foreach (int number in Enumerable.Range(0, 12).OrderBy(_ => random.Next()))
                {
                    if (lost.Contains(number))
                    {
                        Check.That(decoder.TryAddFecPacket(FecPacket(row: number, first, packets)), "it is well-formed");
                    }
                    else
                    {
                        decoder.AddStatePacket(first + number, packets[number]);
                    }
                    while (decoder.TryTakeRebuilt(out ReadOnlySpan<byte> packet))
                    {
                        rebuilt.Add(Convert.ToBase64String(packet));
                    }
                }
                Check.Equal(lost.Select(number => Convert.ToBase64String(packets[number])).OrderBy(text => text),
                    rebuilt.OrderBy(text => text));
            }
        }

        public static void ChannelsDeliverInOrderOverALossyLink()
        {
            var random = new Random(5);
            ReliableChannels[] ends = { new ReliableChannels(), new ReliableChannels() };
            var link = new List<(double AtS, int To, byte[] Payload)>();
            byte[][] sent = Enumerable.Range(0,
                300).Select(number => random.Bytes(number % 100 == 0 ? 100_000 : random.Next(900))).ToArray();
            Array.ForEach(sent, message => ends[0].Sender(Channel.Game).Unsent.AppendFramed(message));
            int received = 0;
            for (double nowS = 0; !ends[0].Sender(Channel.Game).IsIdle; nowS += 0.02)
            {
                Check.That(nowS < 120, "the stream does not stall");
                foreach (int end in new[] { 0, 1 })
                {
                    ends[end].Flush((payload,
                        atS) => link.Add((atS + 0.04 + 0.03 * random.NextDouble(), 1 - end, payload.ToArray())), 0.1, nowS);
                }
                link.FindAll(each => each.AtS <= nowS && random.Next(4) > 0).ForEach(each => ends[each.To].Accept(each.Payload, nowS));
                link.RemoveAll(each => each.AtS <= nowS);
                while (ends[1].Receiver(Channel.Game).TryTake(out ReadOnlySpan<byte> message))
                {
                    Check.That(message.SequenceEqual(sent[received++]), $"message {received} is whole");
                }
            }
            Check.Equal(sent.Length, received);
        }

        private static byte[] FecPacket(int row, int first, byte[][] packets)
        {
            var sum = new byte[2 + packets.Max(packet => packet.Length)];
            for (int number = 0; number < packets.Length; number++)
            {
                int factor = Enumerable.Range(1, 255).First(each => Multiply(each, (128 + row) ^ ((first + number) % 128)) == 1), at = 0;
                foreach (byte value in BitConverter.GetBytes((ushort)packets[number].Length).Concat(packets[number]))
                {
                    sum[at++] ^= (byte)Multiply(factor, value);
                }
            }
            var fec = new ByteQueue();
            Array.ForEach(new long[] { Payload.Fec, row, first, (1 << packets.Length) - 1 }, fec.AppendVarint);
            fec.Append(sum);
            return fec.Bytes.ToArray();
        }

        private static int Multiply(int a, int b) => b == 0 ? 0 : (a * (b & 1)) ^ Multiply(a < 128 ? 2 * a : (2 * a) ^ 0x11D, b >> 1);
    }
}
