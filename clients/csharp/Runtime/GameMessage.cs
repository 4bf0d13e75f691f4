#nullable enable
using System;
using Hordegrid.Wire;

namespace Hordegrid
{
    /// <summary>Handles <see cref="Client.MessageReceived"/>.</summary>
    public delegate void GameMessageReceiver(GameMessage message);

    /// <summary>A message from the game module. It is valid only while its handler runs.</summary>
    public readonly ref struct GameMessage
    {
        internal GameMessage(ReadOnlySpan<byte> bytes) => Bytes = bytes;

        /// <summary>One well-formed msgpack value, for your own serialiser.</summary>
        public ReadOnlySpan<byte> Bytes { get; }

        /// <summary>
        /// Unpacks it as null, a <c>bool</c>, a <c>long</c> (a <c>ulong</c> if it is larger), a <c>double</c>, a <c>string</c>, a <c>byte[]</c>,
        /// a <c>List&lt;object?&gt;</c> or a <c>Dictionary&lt;object, object?&gt;</c>. An extension is an <c>(sbyte, byte[])</c>.
        /// </summary>
        public object? ToValue() => new MsgPackValue(Bytes).ToObject();
    }
}
