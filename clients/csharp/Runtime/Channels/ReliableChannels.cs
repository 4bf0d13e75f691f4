#nullable enable
using System;
using Hordegrid.Wire;

namespace Hordegrid.Channels
{
    internal enum Channel
    {
        Control,
        Game,
        Terrain,
    }

    internal delegate void PayloadSink(ReadOnlySpan<byte> payload, double nowS);

    /// <summary>
    /// Reliable, ordered messages, on channels that do not wait for each other.
    /// <code>
    /// fragment          3 | channel u8 | number u32 | bytes of the stream
    /// acknowledgement   4 | channel u8 | first missing number u32 | bits u64
    /// </code>
    /// </summary>
    internal sealed class ReliableChannels
    {
        public const int WindowFragments = 64, HeadBytes = 6;

        private const double ResendAfterRtts = 1.25, MaxAckDelayS = 0.04;

        private static readonly Channel[] All = { Channel.Control, Channel.Game, Channel.Terrain };

        private readonly ChannelSender[] _senders = Array.ConvertAll(All, channel => new ChannelSender(channel));
        private readonly ChannelReceiver[] _receivers = Array.ConvertAll(All, channel => new ChannelReceiver(channel));

        /// <summary>Returns the fragment that a number on the wire stands for.</summary>
        public static long Unwrap(uint wireNumber, long near) => near + unchecked((int)(wireNumber - (uint)near));

        public ChannelSender Sender(Channel channel) => _senders[(int)channel];

        public ChannelReceiver Receiver(Channel channel) => _receivers[(int)channel];

        /// <summary>Queues one of the client's own messages, which fill a channel only if the server acknowledges none.</summary>
        public void Send(Channel channel, MsgPackWriter message)
        {
            if (!Sender(channel).HasRoomFor(message.Bytes.Length))
            {
                throw new ProtocolException($"the server has stopped accepting messages on channel {(int)channel}");
            }
            Sender(channel).Unsent.AppendFramed(message.Bytes);
        }

        /// <summary>Takes a fragment or an acknowledgement, and returns its channel.</summary>
        public Channel Accept(ReadOnlySpan<byte> payload, double nowS)
        {
            var reader = new ByteReader(payload);
            bool isFragment = reader.Byte() == Payload.Fragment;
            byte channel = reader.Byte();
            uint number = (uint)reader.Fixed(sizeof(uint));
            if (channel >= All.Length || (isFragment ? reader.Rest.IsEmpty : reader.Rest.Length != sizeof(ulong)))
            {
                throw new ProtocolException($"channel {channel} cannot have a payload of {payload.Length} bytes");
            }
            if (isFragment)
            {
                _receivers[channel].Accept(number, reader.Rest);
            }
            else
            {
                _senders[channel].OnAcknowledgement(number, (ulong)reader.Fixed(sizeof(ulong)), nowS);
            }
            return (Channel)channel;
        }

        public void Flush(PayloadSink send, double rttS, double nowS)
        {
            for (int channel = 0; channel < All.Length; channel++)
            {
                _receivers[channel].Flush(send, nowS);
                _senders[channel].Flush(send, nowS - ResendAfterRtts * rttS - MaxAckDelayS, nowS);
            }
        }
    }
}
