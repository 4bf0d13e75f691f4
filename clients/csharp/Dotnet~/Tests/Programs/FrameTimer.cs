#nullable enable
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Net;
using System.Net.Sockets;
using Hordegrid.Transport;

namespace Hordegrid.Tests
{
    /// <summary>Replays recorded traffic into a client's real socket, and times each whole frame.</summary>
    internal static class FrameTimer
    {
        private const double WarmUpS = 3;

        public static Line Run(string trace)
        {
            List<Line> lines = Json.ReadTrace(trace);
            // The runtime optimises hot code in the background, which a game gives it seconds for.
            for (var warmUp = Stopwatch.StartNew(); warmUp.Elapsed.TotalSeconds < WarmUpS;)
            {
                Replay(lines);
            }
            return Replay(lines);
        }

        private static Line Replay(List<Line> lines)
        {
            using var server = new Socket(AddressFamily.InterNetwork, SocketType.Dgram, ProtocolType.Udp);
            server.Bind(new IPEndPoint(IPAddress.Loopback, 0));
            (double nowS, long changes) = (0, 0);
            using var client = new Client(new UdpNetwork(), () => nowS);
            client.EntityArrived += _ => changes++;
            client.EntityRemoved += _ => changes++;
            var (timesMs, counts, allocated) = (new List<double>(), new List<int>(), new List<long>());
            foreach (Line line in lines)
            {
                nowS = line.Number("t") ?? nowS;
                if (line.Text("op") == "connect")
                {
                    ConnectOptions options = Driver.OptionsOf(line);
                    options.Via = (IPEndPoint)server.LocalEndPoint!;
                    client.Connect(line.Bytes("token"), options);
                }
                else if (line.Text("op") == "datagram")
                {
                    Forward(server, line.Bytes("data"));
                }
                else
                {
                    long bytes = GC.GetAllocatedBytesForCurrentThread(), started = Stopwatch.GetTimestamp();
                    client.Update();
                    int count = client.Frame().Count;
                    (long ticks, long newBytes) = (Stopwatch.GetTimestamp() - started, GC.GetAllocatedBytesForCurrentThread() - bytes);
                    timesMs.Add(1000.0 * ticks / Stopwatch.Frequency);
                    counts.Add(count);
                    allocated.Add(newBytes);
                }
            }
            Check.That(client.IsConnected && client.Stats.ChecksumFailures == 0, $"the replay went well: {client.CloseReason}");
            return new Line { ["ms"] = timesMs, ["entities"] = counts, ["allocated"] = allocated };
        }

        private static void Forward(Socket server, byte[] datagram)
        {
            if (!server.Connected)
            {
                EndPoint client = new IPEndPoint(IPAddress.Loopback, 0);
                server.ReceiveFrom(new byte[2048], ref client);
                server.Connect(client);
            }
            server.Send(datagram);
        }
    }
}
