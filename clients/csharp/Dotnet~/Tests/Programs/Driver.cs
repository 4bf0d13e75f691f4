#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;

namespace Hordegrid.Tests
{
    /// <summary>What the trace player and the live program share: the user's actions, and a log of the client's events.</summary>
    internal sealed class Driver
    {
        private static readonly string[] Reasons = { "died", "despawned", "left_view", "resync", "timeout" };

        private readonly Client _client;
        private readonly Dictionary<string, List<object?>> _logs =
            new[] { "changes", "hits", "events", "messages", "states" }.ToDictionary(name => name, _ => new List<object?>());

        public Driver(Client client) => _client = client;

        public static ConnectOptions OptionsOf(Line line) => new ConnectOptions
        {
            Spectate = line.Point("spectate"),
            ViewRadius = line.Number("view_radius"),
            Via = line.Address("via"),
            GridChecksum = (uint?)line.Number("grid_checksum"),
        };

        public void StartLogging()
        {
            _client.EntityArrived += arrival => _logs["changes"].Add(new object[] { arrival.Id, "arrived" });
            _client.EntityRemoved += removal => _logs["changes"].Add(new object[] { removal.Id, Reasons[(int)removal.Reason] });
            _client.HitReceived += hit => _logs["hits"].Add(new[] { hit.Id, hit.Tick, hit.Attacker, hit.Damage, hit.Attack });
            _client.EventReceived += emitted => _logs["events"].Add(new object[] { emitted.Name, emitted.Tick, emitted.X,
                emitted.Y, emitted.Value });
            _client.MessageReceived += message => _logs["messages"].Add(message.ToValue());
            _client.StateChanged += state => _logs["states"].Add(state.ToString());
        }

        public void Act(Line line)
        {
            switch (line.Text("op"))
            {
                case "move":
                    _client.Move(line.Number("x")!.Value, line.Number("y")!.Value);
                    break;
                case "attack":
                    _client.Attack(line.Text("name")!, line.Number("x")!.Value, line.Number("y")!.Value, line.Number("tick"));
                    break;
                case "button":
                    _client.SetButton(line.Text("name")!, (bool)line["is_down"]!);
                    break;
                case "axis":
                    _client.SetAxis(line.Text("name")!, line.Number("value")!.Value);
                    break;
                case "send":
                    if (_client.IsConnected)
                    {
                        _client.Send(line.Text("text"));
                    }
                    break;
                case "look":
                    _client.Look(line.Point("centre"), line.Number("radius"));
                    break;
                default:
                    throw new FormatException($"an unknown line: {Json.Write(line)}");
            }
        }

        /// <summary>Returns what both protocols report, and empties the logs.</summary>
        public Line Report()
        {
            var report = new Line
            {
                ["status"] = _client.State == ClientState.Disconnected ? "closed" : _client.Session?.Welcome == null ? "connecting" : "connected",
                ["close_reason"] = _client.CloseReason,
                ["player_id"] = _client.PlayerId,
                ["tick"] = _client.Session?.Welcome == null ? (double?)null : _client.Tick,
                ["checksum_failures"] = _client.Stats.ChecksumFailures,
            };
            foreach (KeyValuePair<string, List<object?>> log in _logs)
            {
                report[log.Key] = log.Value.ToArray();
                log.Value.Clear();
            }
            return report;
        }

        public static object[] RowOf(Entity entity, WorldInfo world)
        {
            object[] fields = world.Fields.Select((field, index) => field.Type switch
            {
                FieldType.Int => entity.GetInt(index),
                FieldType.Float => (object)(double)entity.GetFloat(index),
                _ => entity.GetId(index),
            }).ToArray();
            return new object[] { entity.Id, entity.X, entity.Y, entity.Team, entity.Facing, entity.IsHidden, entity.IsStunned, fields };
        }
    }
}
