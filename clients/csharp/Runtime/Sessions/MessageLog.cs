#nullable enable
using System;
using Hordegrid.Channels;
using Hordegrid.Wire;

namespace Hordegrid.Sessions
{
    /// <summary>
    /// Lets the game's messages outlive a gateway. A gateway acknowledges a fragment before the world has it,
    /// so the client keeps what it has sent until the world itself confirms it.
    /// </summary>
    internal sealed class MessageLog
    {
        private const int ConfirmEvery = 16;

        private readonly ByteQueue _kept = new ByteQueue();
        private long _firstKept;

        public long Received { get; private set; }

        /// <summary>The messages, as they stand in a channel's stream.</summary>
        public ReadOnlySpan<byte> Kept => _kept.Bytes;

        /// <summary>Returns whether it is time to tell the world the count.</summary>
        public bool CountReceived() => ++Received % ConfirmEvery == 0;

        public bool HasRoomFor(int messageBytes) => _kept.Count + sizeof(uint) + messageBytes <= ChannelSender.MaxQueuedBytes;

        /// <summary>When the log is full it forgets the oldest, which have most likely arrived.</summary>
        public void Keep(ReadOnlySpan<byte> message)
        {
            while (!HasRoomFor(message.Length))
            {
                Confirm(_firstKept + 1);
            }
            _kept.AppendFramed(message);
        }

        /// <summary>Forgets the first so many messages. Returns whether what is kept now starts right after them.</summary>
        public bool Confirm(long count)
        {
            for (; _firstKept < count && _kept.Count > 0; _firstKept++)
            {
                _kept.Remove(sizeof(uint) + (int)new ByteReader(_kept.Bytes).Fixed(sizeof(uint)));
            }
            return _firstKept == count;
        }
    }
}
