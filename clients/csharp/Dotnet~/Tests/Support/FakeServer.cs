#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Net;
using System.Text;
using Hordegrid.Channels;
using Hordegrid.Transport;
using Hordegrid.Wire;

namespace Hordegrid.Tests
{
    /// <summary>A client, and a server on a virtual clock that does the handshake and then says whatever a test tells it to.</summary>
    internal sealed class FakeServer
    {
        public const double FrameS = 1.0 / 30;

        public static readonly IPEndPoint Address = new IPEndPoint(IPAddress.Loopback, 40_000);

        private static readonly byte[] Protocol = Encoding.ASCII.GetBytes("NETCODE 1.02\0horde\0\0\0");
        private static readonly byte[] UpKey = new Random(1).Bytes(32), DownKey = new Random(2).Bytes(32);

        public readonly QueueNetwork Network = new QueueNetwork();
        public readonly List<(Channel Channel, object? Value)> Received = new List<(Channel, object?)>();
        public readonly Client Client;

        /// <summary>The packets that it answers. It also sends a keep-alive in answer to each payload.</summary>
        public PacketType[] Answers = { PacketType.Request, PacketType.Response, PacketType.Payload };
        public double NowS = 100;

        private readonly PacketKeys _keys = new PacketKeys(Protocol, DownKey, UpKey);
        private ReliableChannels _channels = new ReliableChannels();
        private ulong _sequence;
        private long _statePackets;

        public FakeServer()
        {
            Client = new Client(Network, () => NowS);
            Network.Sent += OnDatagram;
        }

        public static byte[] Token(int lifetimeS = 30, params int[] deadPortsFirst)
        {
            var token = new ByteQueue();
            token.Append(Protocol);
            token.AppendFixed(1000, 8);
            token.AppendFixed(1000 + lifetimeS, 8);
            token.Append(new byte[24 + 1024]);
            token.AppendFixed(10, 4);
            token.AppendFixed(deadPortsFirst.Length + 1, 4);
            foreach (int port in deadPortsFirst.Append(Address.Port))
            {
                token.Append(new byte[] { 1, 127, 0, 0, 1 });
                token.AppendFixed(port, 2);
            }
            token.Append(UpKey);
            token.Append(DownKey);
            token.Append(new byte[ConnectToken.Bytes - token.Count]);
            return token.Bytes.ToArray();
        }

        public static byte[] Pack(object? value) => new MsgPackWriter().Object(value, int.MaxValue).Bytes.ToArray();

        /// <summary>The welcome to a world of 4,096 m, with any keys replaced.</summary>
        public static Line Welcome(Line? changes = null)
        {
            Line welcome = Json.Parse(@"{""type"": ""welcome"", ""kinds"": [""minion""], ""attacks"": [""cast""]}");
            object[] fields = { new object[] { "kind", 0 }, new object[] { "health", 100 } };
            welcome["grid"] = new Line
            {
                ["origin"] = new[] { 0, 0 },
                ["size"] = new[] { 1 << 22, 1 << 22 },
                ["sync_cell"] = 1 << 15,
                ["fields"] = fields
            };
            (welcome["protocol"], welcome["tick"], welcome["tick_rate"], welcome["period_ticks"]) = (2, 0, 60, 3);
            (welcome["client_id"], welcome["player_id"], welcome["radius"]) = (7, 5, 32 * Units.PerMetre);
            welcome["checksum"] = new WorldInfo(new MsgPackValue(Pack(welcome))).GridChecksum;
            foreach (KeyValuePair<string, object?> change in changes ?? new Line())
            {
                welcome[change.Key] = change.Value;
            }
            return welcome;
        }

        public static FakeServer Joined(Line? welcomeChanges = null, ConnectOptions? options = null)
        {
            var server = new FakeServer();
            server.Client.Connect(Token(), options);
            server.Admit(welcomeChanges);
            return server;
        }

        public void AwaitHello()
        {
            Received.Clear();
            RunUntil(() => Received.Count > 0, 60);
        }

        /// <summary>Answers the next hello with a welcome and a state packet.</summary>
        public void Admit(Line? welcomeChanges = null)
        {
            AwaitHello();
            Send(Channel.Control, Welcome(welcomeChanges));
            SendState(100, 100);
            Step();
        }

        public void Step()
        {
            NowS += FrameS;
            Client.Update();
            _channels.Flush((payload, _) => Send(PacketType.Payload, payload), 0.1, NowS);
        }

        /// <summary>Returns how long it took.</summary>
        public double RunUntil(Func<bool> isDone, double withinS)
        {
            double startS = NowS;
            while (!isDone())
            {
                Check.That(NowS < startS + withinS, $"it happened within {withinS} s; the client is {Client.State}: {Client.CloseReason}");
                Step();
            }
            return NowS - startS;
        }

        public void Send(Channel channel, object? message) => SendPacked(channel, Pack(message));

        public void SendPacked(Channel channel, byte[] packed)
        {
            _channels.Sender(channel).Unsent.AppendFramed(packed);
            _channels.Flush((payload, _) => Send(PacketType.Payload, payload), 0.1, NowS);
        }

        /// <summary>Sends a state packet whose view is at a place in metres.</summary>
        public void SendState(double x, double y, byte[]? blocks = null)
        {
            var packet = new ByteQueue();
            foreach (long number in new[] { Payload.State, _statePackets++, 0, 3 * _statePackets, 50, 1L << 40, 0, 2 * Units.From(x), 2 * Units.From(y), 32 * Units.PerMetre, 0 })
            {
                packet.AppendVarint(number);
            }
            packet.Append(blocks);
            Send(PacketType.Payload, packet.Bytes);
        }

        public void Send(PacketType type, ReadOnlySpan<byte> body)
        {
            var datagram = new byte[body.Length + 32];
            Network.Inbox.Enqueue((datagram[.._keys.Seal(type, _sequence++, body, datagram)], Address));
        }

        private void OnDatagram(byte[] datagram, IPEndPoint to)
        {
            var packet = new SealedPacket(datagram);
            if (!to.Equals(Address) || !Answers.Contains(packet.Type))
            {
                return;
            }
            if (packet.Type == PacketType.Request)
            {
                (_channels, _statePackets) = (new ReliableChannels(), 0);
                Send(PacketType.Challenge, new byte[SealedPacket.ChallengeBytes]);
                return;
            }
            var body = new byte[packet.BodyBytes];
            Check.That(_keys.TryOpen(packet, body), "the client's packet is authentic");
            Send(PacketType.KeepAlive, new byte[SealedPacket.KeepAliveBytes]);
            if (packet.Type == PacketType.Payload && body[0] is Payload.Fragment or Payload.FragmentAck)
            {
                OnChannelPayload(body);
            }
        }

        private void OnChannelPayload(byte[] payload)
        {
            Channel channel;
            try
            {
                channel = _channels.Accept(payload, NowS);
            }
            catch (ProtocolException) when (payload[0] == Payload.FragmentAck)
            {
                return; // It acknowledges a fragment that a test forged.
            }
            while (_channels.Receiver(channel).TryTake(out ReadOnlySpan<byte> message))
            {
                MsgPackLimits.CheckSent(message);
                Received.Add((channel, new GameMessage(message).ToValue()));
            }
        }
    }
}
