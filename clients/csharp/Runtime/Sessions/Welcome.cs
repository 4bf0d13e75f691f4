#nullable enable
using System;
using Hordegrid.Prediction;
using Hordegrid.Streaming;
using Hordegrid.Wire;

namespace Hordegrid.Sessions
{
    /// <summary>The server's answer to a hello: the world's settings, and what the client was granted.</summary>
    internal sealed class Welcome
    {
        public const int Protocol = 2;
        public const long MaxCount = (1L << 53) - 1;

        /// <exception cref="FormatException">Its message names the key that is wrong.</exception>
        public Welcome(MsgPackValue message)
        {
            World = new WorldInfo(message);
            ServerChecksum = (uint)message["checksum"].AsLong(0, uint.MaxValue);
            Tick = message["tick"].AsLong(0, MaxCount);
            ClientId = message["client_id"].AsUnsigned();
            PlayerId = Optional(message["player_id"], 0, MaxCount);
            RadiusM = message["radius"].AsInt(1) * Units.Metres;
            MaxRadiusM = Optional(message["max_radius"], 1, int.MaxValue) * Units.Metres ?? RadiusM;
            InputBytes = (int?)Optional(message["input_bytes"], Input.MinBytes, Input.MaxBytes) ?? Input.MinBytes;
            MessagesReceived = Optional(message["messages_received"], 0, MaxCount);
            Dashes = ReadDashes(message["dashes"]);
            Map = message["map"].IsNil ? null : new MapLayout(message["map"]);
        }

        public WorldInfo World { get; }

        public uint ServerChecksum { get; }

        public long Tick { get; }

        public ulong ClientId { get; }

        public long? PlayerId { get; }

        public double RadiusM { get; }

        public double MaxRadiusM { get; }

        public int InputBytes { get; }

        /// <summary>It is null unless the world confirms messages, which it does only through a gateway.</summary>
        public long? MessagesReceived { get; }

        public Dash[] Dashes { get; }

        public MapLayout? Map { get; }

        public static Dash[] ReadDashes(MsgPackValue list)
        {
            var dashes = new Dash[list.IsNil ? 0 : Math.Min(list.Count, Input.MaxAttacks)];
            for (int attack = 0; attack < dashes.Length; attack++)
            {
                MsgPackValue dash = list[attack];
                dashes[attack] = new Dash { Distance = dash[0].AsInt(0), Steps = dash[1].AsInt(0), CooldownSteps = dash[2].AsInt(0) };
            }
            return dashes;
        }

        private static long? Optional(MsgPackValue value, long min, long max) => value.IsNil ? (long?)null : value.AsLong(min, max);
    }
}
