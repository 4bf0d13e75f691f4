#nullable enable
using System;
using System.IO;
using System.Linq;
using Hordegrid.Wire;

namespace Hordegrid.Tests
{
    /// <summary>Plays a conformance trace, and writes the transcript. docs/conformance.md has both formats.</summary>
    internal static class TracePlayer
    {
        public static void Play(string trace, string transcript)
        {
            using var output = new StreamWriter(transcript);
            double nowS = 0;
            var network = new QueueNetwork();
            network.Sent += (data, to) => output.WriteLine(Json.Write(new Line
            {
                ["op"] = "sent",
                ["to"] = to.ToString(),
                ["data"] = Convert.ToBase64String(data)
            }));
            var client = new Client(network, () => nowS);
            var driver = new Driver(client);
            driver.StartLogging();
            foreach (Line line in Json.ReadTrace(trace))
            {
                nowS = line.Number("t") ?? nowS;
                switch (line.Text("op"))
                {
                    case "trace":
                        Check.Equal(1, line["format"]);
                        break;
                    case "connect":
                        client.Connect(line.Bytes("token"), Driver.OptionsOf(line));
                        break;
                    case "datagram":
                        network.Inbox.Enqueue((line.Bytes("data"), line.Address("from")!));
                        break;
                    case "update":
                        client.Update();
                        break;
                    case "check":
                        output.WriteLine(Json.Write(StateOf(client, driver.Report(), line, nowS)));
                        break;
                    default:
                        driver.Act(line);
                        break;
                }
            }
        }

        private static Line StateOf(Client client, Line state, Line check, double nowS)
        {
            state["op"] = "state";
            state["may_return"] = client.Session!.Connection.Closure?.MayReturn ?? false;
            state["position"] = client.Session.State?.Predictor.Predict(client.Terrain, nowS) is (double x, double y)
                ? new[] { x * Units.Metres, y * Units.Metres }
                : null;
            state["entities"] = client.Entities(check.Number("tick")).Select(entity => Driver.RowOf(entity, client.World)).ToList();
            state["blocked"] = check.Numbers("tiles")?.Select(number => (int)number).ToArray() is int[] box
                ? string.Concat(from row in Enumerable.Range(box[1], box[3])
                                from column in Enumerable.Range(box[0],
                    box[2])
                                select client.Terrain!.IsBlocked(column, row) ? '1' : '0')
                : null;
            return state;
        }
    }
}
