#nullable enable
using System;
using System.Diagnostics;
using System.Threading;

namespace Hordegrid.Tests
{
    /// <summary>Plays on real sockets, using all that a game's frame would, and watches the runtime's own counter.</summary>
    internal sealed class AllocationCounter
    {
        private const int FrameMs = 16, GiveUpS = 45;

        private readonly Client _client;
        private readonly byte[] _message = FakeServer.Pack("ping");
        private long _changes, _hits, _events, _messages, _neighbours;

        public AllocationCounter(Client client)
        {
            _client = client;
            client.EntityArrived += _ => _changes++;
            client.EntityRemoved += _ => _changes++;
            client.HitReceived += _ => _hits++;
            client.EventReceived += _ => _events++;
            client.MessageReceived += message => _messages += message.Bytes.Length == _message.Length ? 1 : 0;
        }

        /// <summary>
        /// Tables grow at first, so it plays until so many frames in a row have allocated nothing. It reports what
        /// those frames did.
        /// </summary>
        public Line Run(int frames)
        {
            long before = GC.GetAllocatedBytesForCurrentThread();
            GC.KeepAlive(new object());
            Check.That(GC.GetAllocatedBytesForCurrentThread() > before, "the counter sees a single object");

            var clock = Stopwatch.StartNew();
            ClientStats start = default;
            int quiet = 0, number = 0;
            long lastBytes = 0;
            for (; quiet < frames && clock.Elapsed.TotalSeconds < GiveUpS; Thread.Sleep(FrameMs))
            {
                before = GC.GetAllocatedBytesForCurrentThread();
                Play(number++);
                long bytes = GC.GetAllocatedBytesForCurrentThread() - before;
                quiet++;
                if (bytes > 0 || !_client.IsConnected)
                {
                    (quiet, lastBytes, start) = (0, bytes, _client.Stats);
                    _changes = _hits = _events = _messages = _neighbours = 0;
                }
            }
            ClientStats end = _client.Stats;
            var activity = new Line
            {
                ["records"] = end.RecordsApplied - start.RecordsApplied,
                ["rebuilt"] = end.PacketsRebuilt - start.PacketsRebuilt,
                ["changes"] = _changes,
                ["hits"] = _hits,
                ["events"] = _events,
                ["messages"] = _messages,
                ["neighbours"] = _neighbours,
            };
            return new Line { ["quiet_frames"] = quiet, ["all_frames"] = number, ["last_bytes"] = lastBytes, ["activity"] = activity };
        }

        private void Play(int number)
        {
            _client.Update();
            if (!_client.IsConnected)
            {
                return;
            }
            _client.Move(Math.Cos(number / 20.0), Math.Sin(number / 20.0));
            _client.SetButton("wave", number % 20 == 0);
            _client.Look(radius: 31 + number / 30 % 2);
            _ = _client.Terrain!.IsViewLoaded && _client.Terrain.IsBlocked(number % 80, 40);
            Frame frame = _client.Frame();
            foreach (int row in frame.QueryRadius(_client.Position.X, _client.Position.Y, 20))
            {
                _neighbours += frame[row].GetInt("health") > 0 && frame[row].Facing >= 0 ? 1 : 0;
            }
            foreach (Entity entity in _client.Entities())
            {
                Check.That(_client.TryGetEntity(entity.Id, out _), "a listed entity can be found");
            }
            if (number % 4 == 0)
            {
                _client.Attack("cast", tick: frame.Tick);
                _client.SendPacked(_message);
            }
        }
    }
}
