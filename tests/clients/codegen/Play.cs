// Plays awkward.toml through its generated accessors, and prints what it saw.

using System;
using System.Collections.Generic;
using System.Linq;
using System.Text.Json;
using System.Threading;
using Hordegrid;
using Hordegrid.Generated;

using var client = new Client();
var hits = new List<Hit>();
var events = new List<GameEvent>();
client.HitReceived += hit => hits.Add(hit);
client.EventReceived += gameEvent => events.Add(gameEvent);
client.Connect(Convert.FromBase64String(args[0]), new ConnectOptions { CheckWorld = GameSchema.Check });

double[]? fields = null;
bool knowsItsMaster = false, seesAPlayer = false;
Until(client, () =>
{
    if (client.State == ClientState.Disconnected) throw new InvalidOperationException(client.CloseReason);
    if (client.State != ClientState.Connected) return false;
    foreach (Entity entity in client.Entities(client.Tick))
    {
        EntityFields own = entity.Fields();
        seesAPlayer |= own.Kind == EntityKind.Player;
        if (own.Kind == EntityKind.FireImp)
        {
            fields = new double[] { own.Class, own.Kind2, own.Proto, own.Größe, own.Float };
            knowsItsMaster = own.Hordegrid == client.PlayerId;
        }
    }

    return fields != null && seesAPlayer;
});
Until(client, () =>
{
    client.Attack(GameAttack.RoundHouse); // A new monster can be hit only once it is indexed.
    return hits.Count > 0;
});
client.SetAxis(GameAxis.Default2, -1);
client.SetButton(GameButton.Unnamed, true);
Until(client, () => events.Count > 1);

using var other = new Client();
other.Connect(Convert.FromBase64String(args[1]), new ConnectOptions { CheckWorld = Other.Kinds.GameSchema.Check });
Until(other, () => other.State != ClientState.Connecting);

WorldInfo world = client.World;
Console.WriteLine(JsonSerializer.Serialize(new
{
    fields,
    knows_its_master = knowsItsMaster,
    sees_a_player = seesAPlayer,
    knows_the_attack = hits[0].Source() == HitSource.RoundHouse,
    declared_values = events.Where(each => each.Kind() == GameEventKind._1Bööm).Select(each => each.Value).Distinct(),
    sees_an_undeclared_event = events.Any(each => each.Kind() == GameEventKind.Undeclared),
    kinds = Enum.GetValues<EntityKind>().Where(kind => kind >= 0).Select((kind, n) => (int)kind == n),
    projectile = world.Attacks[(int)HitSource.New],
    refusal = other.CloseReason,
    differences = new[]
    {
        Other.Attacks.GameSchema.Check(world),
        Other.Buttons.GameSchema.Check(world),
        Other.Axes.GameSchema.Check(world),
        Other.Fields.GameSchema.Check(world),
        Other.Events.GameSchema.Check(world),
        Fewer.Events.GameSchema.Check(world) ?? "accepted",
    },
}));

static void Until(Client client, Func<bool> isDone)
{
    for (client.Update(); !isDone(); client.Update()) Thread.Sleep(10);
}
