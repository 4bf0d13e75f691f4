// Plays examples/skirmish as a ranger until Ctrl-C. Its argument is a URL that answers a POST with a connect token.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Net.Http;
using System.Threading;
using Hordegrid;

const double BowRangeM = 20, TurnEveryS = 2;

if (!Uri.TryCreate(args.FirstOrDefault() ?? "http://127.0.0.1:8080/v1/token", UriKind.Absolute, out Uri? tokenUrl))
{
    Console.Error.WriteLine($"{args[0]} is not a URL.");
    return 2;
}

using var http = new HttpClient();
using var client = new Client();
using var stop = new CancellationTokenSource();
int hitsDealt = 0;
double turnAtTick = 0;

Console.CancelKeyPress += (_, press) =>
{
    press.Cancel = true;
    stop.Cancel();
};
client.StateChanged += state =>
{
    Console.WriteLine($"{state} {client.CloseReason}");
    turnAtTick = 0; // A restarted server begins its ticks again.
};
client.HitReceived += hit => hitsDealt += hit.Attacker == client.PlayerId ? 1 : 0;
client.MessageReceived += message =>
{
    if (client.IsConnected && message.ToValue() is Dictionary<object, object?> map && map.ContainsKey("choose"))
    {
        client.Send(new Dictionary<string, string> { ["role"] = "ranger" });
    }
};

client.Connect(async cancellation =>
{
    using HttpResponseMessage response = await http.PostAsync(tokenUrl, null, cancellation);
    return await response.EnsureSuccessStatusCode().Content.ReadAsByteArrayAsync(cancellation);
});
while (client.State != ClientState.Disconnected && !stop.IsCancellationRequested)
{
    Thread.Sleep(1000 / 30);
    client.Update();
    if (client.IsConnected && client.TryGetEntity(client.PlayerId!.Value, out Entity me))
    {
        Play(me, client.Frame());
    }
}
return stop.IsCancellationRequested ? 0 : 1;

void Play(Entity me, Frame frame)
{
    if (NearestFoe(me, frame) is (double x, double y))
    {
        client.Attack("bow", x, y, frame.Tick);
    }
    if (frame.Tick >= turnAtTick)
    {
        turnAtTick = frame.Tick + TurnEveryS * client.World.TickRate;
        client.Move(Random.Shared.NextDouble() * 2 - 1, Random.Shared.NextDouble() * 2 - 1);
        Console.WriteLine($"At ({me.X:F0}, {me.Y:F0}) with {me.GetInt("health")} health and {me.GetInt("gold")} gold: {frame.Count} in view, {hitsDealt} hits dealt");
    }
}

// Returns the way to it from the player.
(double X, double Y)? NearestFoe(Entity me, Frame frame)
{
    (double x, double y) = client.Position;
    (double, double)? nearest = null;
    double least = double.PositiveInfinity;
    foreach (int row in frame.QueryRadius(x, y, BowRangeM))
    {
        Entity other = frame[row];
        bool isFoe = other.Team != me.Team && (other.Kind < 0 || client.World.Kinds[other.Kind] is not ("coin" or "arrow" or "frost"));
        (double dx, double dy) = (other.X - x, other.Y - y);
        if (isFoe && dx * dx + dy * dy < least)
        {
            (nearest, least) = ((dx, dy), dx * dx + dy * dy);
        }
    }
    return nearest;
}
