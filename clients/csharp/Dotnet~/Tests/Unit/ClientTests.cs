#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using Hordegrid.Channels;
using Hordegrid.Wire;

namespace Hordegrid.Tests
{
    /// <summary>What the public API promises beyond the protocol.</summary>
    internal static class ClientTests
    {
        public static void ConnectedIsRaisedBeforeAnyEntityOrMessage()
        {
            var (server, log) = (new FakeServer(), new List<string>());
            server.Client.StateChanged += state => log.Add(state.ToString());
            server.Client.EntityArrived += arrival => log.Add($"{arrival.Id} is held: {server.Client.TryGetEntity(arrival.Id, out _)}");
            server.Client.MessageReceived += message => log.Add((string)message.ToValue()!);
            server.Client.Connect(FakeServer.Token());
            server.AwaitHello();
            server.Send(Channel.Game, "early");
            server.Send(Channel.Control, FakeServer.Welcome());
            server.Step();
            server.SendState(9, 9, Keyframe((1, 4)));
            server.Step();
            Check.Equal(new[] { "Connecting", "Connected", "1 is held: True", "early" }, log);
        }

        public static void ALastMessageIsNotHeldBackByRejoining()
        {
            var (server, log) = (new FakeServer(), new List<string>());
            server.Client.Connect(_ => System.Threading.Tasks.Task.FromResult(FakeServer.Token()));
            server.Admit();
            server.Client.StateChanged += state => log.Add(state.ToString());
            server.Client.MessageReceived += message => log.Add((string)message.ToValue()!);
            server.Send(Channel.Game, "farewell");
            server.Send(Channel.Control, new Line { ["type"] = "goodbye", ["reason"] = "", ["may_return"] = true });
            server.Step();
            Check.Equal(new[] { "farewell", "Rejoining" }, log);
        }

        public static void AHandlerThatConnectsAfterEachFailureCannotHangAnUpdate()
        {
            (Client client, int attempts) = (new FakeServer().Client, 0);
            client.StateChanged += state =>
            {
                if (state == ClientState.Disconnected && ++attempts < 100)
                {
                    client.Connect(new byte[1]);
                }
            };
            client.Connect(new byte[1]);
            client.Update();
            Check.Equal(1, attempts);
        }

        public static void AHandlerThatThrowsCostsNoOtherEvent()
        {
            (FakeServer server, int handled) = (FakeServer.Joined(), 0);
            server.Client.EntityArrived += _ => throw new NotSupportedException($"failure {++handled}");
            server.Client.MessageReceived += _ => server.Client.Update();
            server.SendState(9, 9, Keyframe((1, 4), (2, 8), (3, 12)));
            Check.Throws<NotSupportedException>(server.Step, "failure 1");
            Check.Equal(3, handled);
            server.Send(Channel.Game, 1);
            Check.Throws<InvalidOperationException>(server.Step, "cannot call Update");
            server.Step();
            Check.That(server.Client.IsConnected, "the client goes on");
        }

        public static void AFrameBlendsCorrectionsAndPredictsThePlayer()
        {
            FakeServer server = FakeServer.Joined();
            Client client = server.Client;
            server.SendState(9, 9, Keyframe((1, 4), (2, 4), (5, 20)));
            server.Step();
            double tick = client.Tick + 60 * FakeServer.FrameS;
            server.SendState(9, 9, Keyframe((1, 6), (2, 30), (5, 20)));
            server.Step();
            double DrawnX(long id, double at) => Math.Round(client.Frame(at)[client.Frame(at).RowOf(id)].X, 1);
            Check.Equal(new[] { 4, 5, 6, 30, 9 },
                new[] { DrawnX(1, tick), DrawnX(1, tick + 4.5), DrawnX(1, tick + 9), DrawnX(2, tick), DrawnX(5, tick) });
            Check.Equal(new[] { 6, 20, 30 }, client.Entities(tick).Select(entity => Math.Round(entity.X, 1)).OrderBy(x => x));
            Check.Equal(-1, client.Frame().RowOf(3));
        }

        public static void AMispredictionIsBlendedInAndATeleportIsNot()
        {
            FakeServer server = FakeServer.Joined();
            var notice = new ByteQueue();
            notice.AppendVarint(server.Client.World.Geometry.FirstNoticeKey);
            notice.Append(new byte[] { 1, 0 });
            double ShownAfter(int frames, double x)
            {
                server.SendState(x, 100, notice.Bytes.ToArray());
                Enumerable.Range(0, frames).ToList().ForEach(_ => server.Step());
                return Math.Round(server.Client.Position.X, 2);
            }
            // The first frame of 1/30 s is held to 12 m/s.
            Check.Equal(new[] { 100, 100.4, 104, 120 },
                new[] { ShownAfter(2, 100), ShownAfter(1, 104), ShownAfter(30, 104), ShownAfter(1, 120) });
        }

        public static void AnEntityFromBeforeAnUpdateCannotBeMisread()
        {
            FakeServer server = FakeServer.Joined();
            server.SendState(9, 9, Keyframe((1, 4), (2, 8)));
            server.Step();
            Entity entity = server.Client.Entities().First();
            Check.Equal(100, entity.GetInt("health"));
            Check.Throws<ArgumentException>(() => entity.GetFloat("health"), "Int, not Float");
            RadiusQuery query = server.Client.Frame().QueryRadius(0, 0, 50);
            server.SendState(9, 9, Keyframe((2, 8)));
            server.Step();
            Check.Throws<InvalidOperationException>(() => entity.GetInt("health"), "before the last Update");
            server.Client.Frame();
            Check.Throws<InvalidOperationException>(() => query.MoveNext(), "Another frame");
        }

        public static void AMessageThatTheServerWouldRefuseIsNotSent()
        {
            FakeServer server = FakeServer.Joined();
            Client client = server.Client;
            var cycle = new List<object>();
            cycle.Add(cycle);
            Check.Throws<ArgumentException>(() => client.Send(cycle), "nested over 64");
            Check.Throws<ArgumentException>(() => client.Send(Enumerable.Range(0, int.MaxValue)), "over 16000 values");
            Check.Throws<ArgumentException>(() => client.Send(new byte[1 << 20]), "over 1048576 bytes");
            Check.Throws<ArgumentException>(() => client.Send(new Dictionary<double, int> { [0.5] = 1 }), "keys must be");
            Check.Throws<ArgumentException>(() => client.Send(DateTime.MinValue), "DateTime");
            Check.Throws<ArgumentException>(() => client.SendPacked(Check.Hex("a1ff")), "UTF-8");
            Check.Throws<ArgumentException>(() => client.SendPacked(Check.Hex("9201")), "cut short");
            Check.Throws<ArgumentException>(() => client.SendPacked(Check.Hex("0101")), "follow its end");
            client.Send(new byte[1_000_000]);
            client.Send(new byte[1_000_000]);
            Check.Throws<InvalidOperationException>(() => client.Send(new byte[1_000_000]), "Too many messages");
            server.RunUntil(() => !client.HasUnsentMessages, 60);
            Check.Equal(2, server.Received.Count(message => message.Channel == Channel.Game));
            client.Disconnect();
            Check.Throws<InvalidOperationException>(() => client.Send(1), "not connected");
        }

        public static void BadArgumentsAreNamed()
        {
            Client client = FakeServer.Joined().Client;
            Check.Throws<ArgumentException>(() => client.Attack("kiss"), "[cast]");
            Check.Throws<ArgumentException>(() => client.SetButton("jump", true), "no button 'jump'");
            Check.Throws<ArgumentException>(() => client.SetAxis("lean", double.NaN), "-1 to 1");
            Check.Throws<ArgumentException>(() => client.Move(double.NaN, 0), "finite");
            Check.Throws<ArgumentException>(() => client.Entities(double.NaN), "finite");
            Check.Throws<ArgumentException>(() => client.Frame().QueryRadius(0, 0, -1), "radius");
            Check.Throws<ArgumentException>(() => client.Look(radius: double.NaN), "radius");
            Check.Throws<InvalidOperationException>(() => client.Look((1, 1)), "follows the player");
            Check.Throws<InvalidOperationException>(() => client.Connect(FakeServer.Token()), "Disconnect it first");
            Check.Throws<InvalidOperationException>(() => FakeServer.Joined(new Line { ["player_id"] = null }).Client.Move(1, 0),
                "spectator");
            Check.Throws<ArgumentException>(() => new Client().Connect(FakeServer.Token(), new ConnectOptions { ByteBudget = 1 }),
                "ByteBudget");
            client.Dispose();
            Check.Throws<ObjectDisposedException>(client.Update, "Client");
        }

        public static void AFloodCannotHoldAnUpdate()
        {
            FakeServer server = FakeServer.Joined();
            Enumerable.Repeat((new byte[30], FakeServer.Address), 10_000).ToList().ForEach(server.Network.Inbox.Enqueue);
            server.Step();
            Check.That(server.Network.Inbox.Count > 5000 && server.Client.IsConnected, "most of it waits for later updates");
        }

        public static void EndlessCellsCloseTheConnection()
        {
            FakeServer server = FakeServer.Joined();
            for (long key = 0; key < 300_000;)
            {
                var blocks = new ByteQueue();
                while (blocks.Count < 1100)
                {
                    blocks.AppendVarint(key++);
                    blocks.AppendFixed(2, 5); // a cell keep-alive, and its checksum
                }
                server.SendState(9, 9, blocks.Bytes.ToArray());
            }
            server.RunUntil(() => !server.Client.IsConnected, 1);
            Check.Contains(server.Client.CloseReason, "too many cells");
        }

        /// <summary>A keyframe of the first cell, whose entities stand still at y = 0. Its checksum is not theirs.</summary>
        private static byte[] Keyframe(params (int Id, int X)[] entities)
        {
            var bits = new List<int>();
            void Bits(long value, int width) => bits.AddRange(Enumerable.Range(0, width).Select(bit => (int)(value >> bit) & 1));
            void Golomb(long value, int order) => Bits(1 | (value << 1), 1 + order);
            Bits(0x0100, 16); // the key and the flags
            Bits(4, 4);
            Golomb(0, 0);
            for (int number = 0; number < entities.Length; number++)
            {
                Bits(8, 4); // a full record
                Golomb(entities[number].Id - (number == 0 ? 0 : entities[number - 1].Id), number == 0 ? 16 : 4);
                Golomb(0, 0);
                Bits(64 * entities[number].X, 11 + 11 + 1);
                Golomb(0, 3);
                Bits(0, 1);
            }
            Bits(4, 3); // the end
            Bits(0, (-bits.Count & 7) + 32);
            return Enumerable.Range(0,
                bits.Count / 8).Select(at => (byte)Enumerable.Range(0, 8).Sum(bit => bits[8 * at + bit] << bit)).ToArray();
        }
    }
}
