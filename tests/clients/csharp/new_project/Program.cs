// Spectates with the token on its standard input, and prints the view's centre and how many entities are near it.
using Hordegrid;

using var client = new Client();
client.Connect(Convert.FromBase64String(Console.In.ReadToEnd()), new ConnectOptions { Spectate = (80, 80) });
while (client.State != ClientState.Disconnected)
{
    client.Update();
    int near = client.Entities(client.Tick).Count(e => e.Id >= 0 && Math.Abs(e.X - 80) < 30 && Math.Abs(e.Y - 80) < 30);
    if (near > 50)
    {
        Console.WriteLine($"{client.Position.X} {client.Position.Y} {near}");
        return 0;
    }
    Thread.Sleep(16);
}
Console.Error.WriteLine(client.CloseReason);
return 1;
