#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;
using Hordegrid.Channels;
using Hordegrid.Transport;

namespace Hordegrid.Tests
{
    /// <summary>The failures that need a virtual clock, or a server that misbehaves.</summary>
    internal static class JoiningTests
    {
        public static void BytesThatAreNoTokenAreNamed()
        {
            foreach ((byte[] token, string part) in new[] { (new byte[5], "5 bytes"), (new byte[2048], "NETCODE 1.02"), (FakeServer.Token(-1), "expires before") })
            {
                var server = new FakeServer();
                server.Client.Connect(token);
                ExpectEnd(server, CloseCause.InvalidToken, part);
            }
        }

        public static void AnIpv6AddressIsReadInLittleEndianGroups()
        {
            const int AddressAt = 1093;
            byte[] token = FakeServer.Token();
            Check.Hex("02" + "0120b80d" + "00000000000000000000" + "0700" + "409c").CopyTo(token, AddressAt);
            Check.Equal("[2001:db8::7]:40000", new ConnectToken(token).Addresses[0].ToString());
        }

        public static void SilenceIsNamedAtEachStage()
        {
            ExpectEnd(Connecting(FakeServer.Token()), CloseCause.NoAnswer, "did not answer in 10 s");
            ExpectEnd(Connecting(FakeServer.Token(3)), CloseCause.TokenExpired, "expired");
            ExpectEnd(Connecting(FakeServer.Token(), PacketType.Request), CloseCause.NoAnswer, "did not finish the handshake");
            FakeServer server = Connecting(FakeServer.Token(), PacketType.Request, PacketType.Response, PacketType.Payload);
            server.AwaitHello();
            server.Send(Channel.Control, FakeServer.Welcome());
            ExpectEnd(server, CloseCause.NoAnswer, "no world in 30 s");
        }

        public static void TheTokensAddressesAreTriedInTurn()
        {
            var server = new FakeServer();
            server.Client.Connect(FakeServer.Token(30, 1, 2));
            server.Admit();
            Check.That(server.Client.IsConnected && server.NowS is > 120 and < 121, "it joins the third after two timeouts");
        }

        public static void AWelcomeThatCannotBeUsedIsNamed()
        {
            ExpectEnd(FakeServer.Joined(new Line { ["protocol"] = 1 }), CloseCause.Incompatible, "protocol 1");
            ExpectEnd(FakeServer.Joined(new Line { ["checksum"] = 1 }), CloseCause.Incompatible, "the grids differ");
            ExpectEnd(FakeServer.Joined(new Line { ["tick_rate"] = 0 }), CloseCause.ProtocolError, "tick_rate must be");
            ExpectEnd(FakeServer.Joined(TerrainTests.Map, new ConnectOptions { TerrainPool = 2 }), CloseCause.Incompatible, "it needs 9");
            ExpectEnd(FakeServer.Joined(null, new ConnectOptions { CheckWorld = world => $"no {world.Kinds[0]}" }),
                CloseCause.Incompatible, "no minion");
            ExpectEnd(FakeServer.Joined(null, new ConnectOptions { CheckWorld = world => $"{world.FieldIndex("mana")}" }),
                CloseCause.Incompatible, "no field 'mana'");
        }

        public static void ATokenFunctionThatFailsIsNamed()
        {
            var server = new FakeServer();
            server.Client.Connect(_ => throw new InvalidOperationException("not logged in"));
            ExpectEnd(server, CloseCause.NoToken, "not logged in");
            server.Client.Connect(_ => Task.FromException<byte[]>(new TimeoutException("backend down")));
            ExpectEnd(server, CloseCause.NoToken, "backend down");
            CancellationToken given = default;
            server.Client.Connect(cancellation => (given = cancellation, new TaskCompletionSource<byte[]>().Task).Task);
            ExpectEnd(server, CloseCause.NoToken, "did not answer in 30 s");
            Check.That(given.IsCancellationRequested, "the request is cancelled");
        }

        public static void RejoiningBacksOffAndThenGivesBothCauses()
        {
            var (server, askedS) = (new FakeServer(), new List<double>());
            server.Client.Connect(
                _ =>
                {
                    askedS.Add(server.NowS);
                    return askedS.Count == 1 ? Task.FromResult(FakeServer.Token()) : throw new TimeoutException("backend down");
                },
                new ConnectOptions { RejoinFor = TimeSpan.FromSeconds(40) });
            server.Admit();
            server.Send(Channel.Control, new Line { ["type"] = "goodbye", ["reason"] = "restarting", ["may_return"] = true });
            ExpectEnd(server, CloseCause.NoToken, "restarting, and the client could not rejoin: the token function failed: backend down");
            Check.That(askedS.Count >= 8, "it tried for the whole time");
            for (int attempt = 2; attempt < askedS.Count; attempt++)
            {
                double backoffS = askedS[attempt] - askedS[attempt - 1] - 1.25, mostS = Math.Min(0.25 * (1 << attempt), 8);
                Check.That(backoffS >= mostS / 2 && backoffS <= mostS + 2 * FakeServer.FrameS, $"attempt {attempt} waited {backoffS} s");
            }
        }

        public static void ARejoinKeepsTheViewAndAKickEndsIt()
        {
            var (server, states) = (new FakeServer(), new List<string>());
            server.Client.StateChanged += state => states.Add(state.ToString());
            server.Client.Connect(_ => Task.FromResult(FakeServer.Token()));
            server.Admit();
            server.Client.Look(radius: 20);
            PacketType[] answers = server.Answers;
            server.Answers = Array.Empty<PacketType>();
            server.RunUntil(() => server.Client.State == ClientState.Rejoining, 11);
            server.Answers = answers;
            server.Admit();
            var hello = (Dictionary<object, object?>)server.Received.First().Value!;
            Check.Equal(new object[] { true, 20 * 1024, 1 }, new[] { hello["is_rejoin"], hello["radius"], server.Client.Stats.Rejoins });
            server.Send(Channel.Control, new Line { ["type"] = "goodbye", ["reason"] = "cheating" });
            ExpectEnd(server, CloseCause.ClosedByServer, "cheating");
            Check.Equal(new[] { "Connecting", "Connected", "Rejoining", "Connected", "Disconnected" }, states);
        }

        public static void AGoodbyeBehindTheDisconnectStillGivesTheReason()
        {
            FakeServer server = FakeServer.Joined();
            server.Send(PacketType.Disconnect, default);
            server.Send(Channel.Control, new Line { ["type"] = "goodbye", ["reason"] = "maintenance" });
            ExpectEnd(server, CloseCause.ClosedByServer, "maintenance");
        }

        private static FakeServer Connecting(byte[] token, params PacketType[] answers)
        {
            var server = new FakeServer { Answers = answers };
            server.Client.Connect(token);
            return server;
        }

        private static void ExpectEnd(FakeServer server, CloseCause cause, string part)
        {
            server.RunUntil(() => server.Client.State == ClientState.Disconnected, 60);
            Check.Contains(server.Client.CloseReason, part);
            Check.Equal(cause.ToString(), server.Client.CloseCause.ToString());
        }
    }
}
