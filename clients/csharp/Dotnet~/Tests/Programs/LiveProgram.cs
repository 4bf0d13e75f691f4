#nullable enable
using System;
using System.Collections.Concurrent;
using System.Linq;
using System.Threading;
using System.Threading.Tasks;

namespace Hordegrid.Tests
{
    /// <summary>
    /// The live judge's program, which docs/conformance.md describes. Beyond that, a `connect` without a token
    /// uses a token function that each `token` line answers, and `allocations` counts bytes instead of logging.
    /// </summary>
    internal sealed class LiveProgram
    {
        private const int FrameMs = 16;

        private readonly BlockingCollection<Line> _input = new BlockingCollection<Line>();
        private readonly Client _client = new Client();
        private readonly Driver _driver;
        private TaskCompletionSource<byte[]>? _token;
        private bool _isLogging;

        public LiveProgram() => _driver = new Driver(_client);

        public void Run()
        {
            new Thread(ReadInput) { IsBackground = true }.Start();
            using (_client)
            {
                while (!_input.IsCompleted)
                {
                    bool hasLine = _input.TryTake(out Line? line, FrameMs);
                    _client.Update();
                    if (hasLine)
                    {
                        Do(line!);
                    }
                }
            }
        }

        private void ReadInput()
        {
            while (Console.ReadLine() is string text)
            {
                _input.Add(Json.Parse(text));
            }
            _input.CompleteAdding();
        }

        private void Do(Line line)
        {
            switch (line.Text("op"))
            {
                case "connect":
                    Connect(line);
                    break;
                case "token":
                    _token!.SetResult(line.Bytes("token"));
                    break;
                case "allocations":
                    _client.Connect(line.Bytes("token"), Driver.OptionsOf(line));
                    Console.WriteLine(Json.Write(new AllocationCounter(_client).Run((int)line.Number("frames")!)));
                    break;
                case "sample":
                    Console.WriteLine(Json.Write(Sample()));
                    break;
                default:
                    _driver.Act(line);
                    break;
            }
        }

        private void Connect(Line line)
        {
            if (!_isLogging)
            {
                _driver.StartLogging();
                _isLogging = true;
            }
            _client.Disconnect();
            if (line.Text("token") != null)
            {
                _client.Connect(line.Bytes("token"), Driver.OptionsOf(line));
            }
            else
            {
                _client.Connect(_ => (_token = new TaskCompletionSource<byte[]>()).Task, Driver.OptionsOf(line));
            }
        }

        private Line Sample()
        {
            Line sample = _driver.Report();
            Entity[] entities = _client.Entities().ToArray();
            ClientStats stats = _client.Stats;
            (sample["id"], sample["x"], sample["y"]) = (entities.Select(e => e.Id), entities.Select(e => e.X), entities.Select(e => e.Y));
            (sample["state"], sample["close_cause"]) = (_client.State.ToString(), _client.CloseCause.ToString());
            (sample["resumes"], sample["failovers"], sample["rejoins"]) = (stats.Resumes, stats.Failovers, stats.Rejoins);
            (sample["wants_token"], sample["position"]) =
                (_token?.Task.IsCompleted == false, new[] { _client.Position.X, _client.Position.Y });
            return sample;
        }
    }
}
