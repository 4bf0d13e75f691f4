#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using Hordegrid.Channels;
using Hordegrid.Replication;
using Hordegrid.Sessions;
using Hordegrid.Streaming;
using Hordegrid.Transport;
using Hordegrid.Wire;

namespace Hordegrid.Tests
{
    /// <summary>
    /// Damages what a real server said in a trace, and has a server with the right keys say it to a whole client.
    /// Nothing may throw, and the replica must stay consistent with itself and with the events.
    /// </summary>
    internal sealed class Fuzzer
    {
        private const int ItemsPerRound = 150, ItemsPerFrame = 5;

        private static readonly long[] Extremes = { 0, 1, -1, 2, 127, 255, 256, 65_535, 1 << 20, 1 << 24, 1 << 30, int.MaxValue,
            int.MinValue, uint.MaxValue, (1L << 53) - 1, (1L << 56) - 1, long.MaxValue };

        private readonly Random _random;
        private readonly Dictionary<string, long> _reached = new Dictionary<string, long>();

        public Fuzzer(int seed) => _random = new Random(seed);

        /// <summary>Returns counts that show what the rounds have reached.</summary>
        public Dictionary<string, long> Run(int rounds, string[] traces)
        {
            List<Item>[] corpora = traces.Select(ReadCorpus).ToArray();
            for (int round = 0; round < rounds; round++)
            {
                PlayRound(corpora[round % corpora.Length]);
                TryToken();
                TryChunks(corpora[round % corpora.Length]);
            }
            _reached["heap_mb"] = GC.GetTotalMemory(forceFullCollection: true) >> 20;
            return _reached;
        }

        /// <summary>Returns the welcome, and then every other message and payload.</summary>
        private static List<Item> ReadCorpus(string trace)
        {
            List<Line> lines = Json.ReadTrace(trace);
            PacketKeys keys = new ConnectToken(lines.First(line => line.Text("op") == "connect").Bytes("token")).Keys;
            var (items, channels) = (new List<Item>(), new ReliableChannels());
            foreach (Line line in lines.Where(line => line.Text("op") == "datagram"))
            {
                var packet = new SealedPacket(line.Bytes("data"));
                var body = new byte[Math.Max(packet.BodyBytes, 0)];
                if (!packet.IsPlausible || packet.Type != PacketType.Payload || !keys.TryOpen(packet, body))
                {
                    continue;
                }
                if (body[0] is Payload.State or Payload.Fec)
                {
                    items.Add(new Item(null, body));
                }
                else if (body[0] == Payload.Fragment)
                {
                    Channel channel = channels.Accept(body, 0);
                    while (channels.Receiver(channel).TryTake(out ReadOnlySpan<byte> message))
                    {
                        items.Add(new Item(channel, message.ToArray()));
                    }
                }
            }
            Item welcome = items.First(item => item.Channel == Channel.Control);
            return items.Where(item => item != welcome).Prepend(welcome).ToList();
        }

        private void PlayRound(List<Item> corpus)
        {
            var server = new FakeServer();
            Client client = server.Client;
            var held = new HashSet<long>();
            client.EntityArrived += arrival => Check.That(held.Add(arrival.Id), "an entity arrives only once");
            client.EntityRemoved += removal => Check.That(held.Remove(removal.Id), "only a held entity is removed");
            client.MessageReceived += message => Count("messages", message.ToValue() == null ? 0 : 1);
            client.Connect(FakeServer.Token());
            server.AwaitHello();
            (double payloadRate, double messageRate) = (_random.NextDouble(), _random.Next(2) * _random.NextDouble() / 2);
            for (int number = 0; number < Math.Min(corpus.Count, ItemsPerRound) && client.State != ClientState.Disconnected; number++)
            {
                Item item = corpus[_random.Next(20) > 0 ? number : _random.Next(corpus.Count)];
                Deliver(server, item, _random.NextDouble() < (item.Channel is null or Channel.Terrain ? payloadRate : messageRate));
                SendNoise(server, mayForgeFragments: messageRate > 0.4);
                if (number % ItemsPerFrame == 0)
                {
                    server.NowS += _random.Next(30) == 0 ? 1 : 0;
                    server.Step();
                    Use(client);
                }
            }
            server.Step();
            CheckReplica(client, held);
            ClientStats stats = client.Stats;
            Count(client.CloseCause.ToString(), 1);
            Count("records", stats.RecordsApplied);
            Count("malformed", stats.MalformedPackets);
            Count("rebuilt", stats.PacketsRebuilt);
            Count("checksum_failures", stats.ChecksumFailures);
            Count("chunks", stats.ChunksLoaded);
            Count("damaged_chunks", stats.ChunksDamaged);
        }

        private void Deliver(FakeServer server, Item item, bool isDamaged)
        {
            Count("damaged_items", isDamaged ? 1 : 0);
            if (item.Channel is not Channel channel)
            {
                server.Send(PacketType.Payload, isDamaged ? Damage(item.Bytes) : item.Bytes);
                return;
            }
            server.SendPacked(channel, !isDamaged ? item.Bytes : _random.Next(4) == 0 ? Damage(item.Bytes) : FakeServer.Pack(DamageValue(new GameMessage(item.Bytes).ToValue())));
        }

        private void SendNoise(FakeServer server, bool mayForgeFragments)
        {
            byte[] noise = _random.Bytes(_random.Next(2) == 0 ? _random.Next(3, 40) : _random.Next(3, 1400));
            switch (_random.Next(40))
            {
                case 0:
                    server.Network.Inbox.Enqueue((noise[.._random.Next(noise.Length)], FakeServer.Address));
                    break;
                case 1:
                    server.Send((PacketType)_random.Next(5), noise);
                    break;
                case 2:
                    noise[0] = (byte)new[] { 0, 1, 2, 5, 6 }[_random.Next(5)];
                    server.Send(PacketType.Payload, noise);
                    break;
                case 3 or 4 when mayForgeFragments:
                    byte[] head = { (byte)_random.Next(3, 5), (byte)_random.Next(4), (byte)_random.Next(70), 0, 0, 0 };
                    server.Send(PacketType.Payload, head.Concat(_random.Next(2) == 0 ? noise : new byte[8]).ToArray());
                    break;
            }
        }

        private byte[] Damage(byte[] original)
        {
            var bytes = new List<byte>(original);
            for (int edits = 1 + _random.Next(3); edits > 0 && bytes.Count > 0; edits--)
            {
                int at = _random.Next(_random.Next(4) == 0 ? Math.Min(bytes.Count, 24) : bytes.Count);
                switch (_random.Next(8))
                {
                    case 0:
                        bytes.RemoveRange(at, _random.Next(bytes.Count - at) + 1);
                        break;
                    case 1:
                        bytes.InsertRange(at, Enumerable.Repeat((byte)(255 * _random.Next(2)), _random.Next(1, 9)));
                        break;
                    case 2:
                        bytes[at] = (byte)_random.Next(256);
                        break;
                    default:
                        bytes[at] ^= (byte)(1 << _random.Next(8));
                        break;
                }
            }
            return bytes.ToArray();
        }

        /// <summary>Changes one value deep inside a message, and leaves the msgpack well-formed.</summary>
        private object? DamageValue(object? value)
        {
            switch (value)
            {
                case Dictionary<object, object?> map when map.Count > 0 && _random.Next(12) > 0:
                    object key = map.Keys.ElementAt(_random.Next(map.Count));
                    map[key] = DamageValue(map[key]);
                    return map;
                case List<object?> list when list.Count > 0 && _random.Next(6) > 0:
                    int at = _random.Next(2) == 0 ? list.Count - 1 : _random.Next(list.Count);
                    list[at] = DamageValue(list[at]);
                    return list;
                case byte[] bytes:
                    return bytes.Length < 1000 ? WithRightCrc(Damage(bytes)) : Damage(bytes);
                case long when _random.Next(6) > 0:
                    return Extremes[_random.Next(Extremes.Length)];
                default:
                    return new object?[] { null, true, 1.5, "", new object[0], new Line(), ulong.MaxValue }[_random.Next(7)];
            }
        }

        /// <summary>A damaged chunk then reaches the inflater.</summary>
        private static byte[] WithRightCrc(byte[] chunk)
        {
            if (chunk.Length > 13)
            {
                BitConverter.GetBytes(Crc32.Of(chunk.AsSpan(13), Crc32.Of(chunk.AsSpan(0, 9)))).CopyTo(chunk, 9);
            }
            return chunk;
        }

        /// <summary>A trace has few chunks, so these go straight to the decoder.</summary>
        private void TryChunks(List<Item> corpus)
        {
            if (new Welcome(new MsgPackValue(corpus[0].Bytes)).Map is not MapLayout map)
            {
                return;
            }
            var tiles = new byte[map.LayerAt(MapLayout.Full, map.Layers.Length)];
            foreach (Item item in corpus.Where(item => item.Channel == Channel.Terrain))
            {
                foreach (MsgPackValue chunk in new MsgPackValue(item.Bytes)["chunks"])
                {
                    Count("damaged_chunks", map.TryDecode(chunk[0].AsInt(), chunk[1].AsInt(),
                        WithRightCrc(Damage(chunk[2].AsBytes().ToArray())), tiles) ? 0 : 1);
                }
            }
        }

        private void TryToken()
        {
            byte[] token = FakeServer.Token(30, 1, 2);
            token[_random.Next(2) == 0 ? _random.Next(40) : _random.Next(1085, 1120)] = (byte)_random.Next(256);
            using var client = new Client(new QueueNetwork(), () => 1);
            client.Connect(token);
            client.Update();
            Count(nameof(CloseCause.InvalidToken), client.CloseCause == CloseCause.InvalidToken ? 1 : 0);
        }

        private void Use(Client client)
        {
            if (client.IsConnected && client.PlayerId != null)
            {
                client.Move(_random.NextDouble() - 0.5, _random.NextDouble() - 0.5);
                client.Session!.Controls.Attack(_random.Next(10), 1, _random.Next(-2, 3), client.Tick);
            }
            (double x, double y) = client.Position;
            Frame frame = client.Frame();
            foreach (int row in frame.QueryRadius(x, y, 10))
            {
                Driver.RowOf(frame[row], client.World);
            }
            if (client.Terrain is TerrainMap map)
            {
                (int column, int row) = ((int)(x / map.TileSize) + _random.Next(-80, 80), (int)(y / map.TileSize) + _random.Next(-80, 80));
                _ = (map.IsBlocked(column, row, coarse: true), map.CostAt(column, row, coarse: true), map.IsViewLoaded);
            }
        }

        private static void CheckReplica(Client client, HashSet<long> held)
        {
            Check.Equal(held.OrderBy(id => id), client.Entities().Select(entity => entity.Id).OrderBy(id => id));
            if (client.Session!.State?.Replica is Replica replica)
            {
                var sums = new uint[replica.Cells.End];
                foreach (Record record in replica.Entities.Records.Take(replica.Entities.Count))
                {
                    Check.That(replica.Cells.Cells[record.Cell].IsHeld, "every entity is in a cell that is held");
                    sums[record.Cell] += record.IsMigrating ? 0 : record.Hash;
                }
                Check.Equal(sums, replica.Cells.Cells.Take(sums.Length).Select(cell => cell.Checksum));
            }
        }

        private void Count(string name, long amount) => _reached[name] = _reached.GetValueOrDefault(name) + amount;

        /// <summary>A message, or without a channel, a payload.</summary>
        private sealed class Item
        {
            public readonly Channel? Channel;
            public readonly byte[] Bytes;

            public Item(Channel? channel, byte[] bytes) => (Channel, Bytes) = (channel, bytes);
        }
    }
}
