#nullable enable
using System;
using System.Buffers.Binary;
using Hordegrid.Wire;

namespace Hordegrid.Channels
{
    /// <summary>Puts a channel's fragments in order, and cuts the stream into messages.</summary>
    internal sealed class ChannelReceiver
    {
        private const int Window = ReliableChannels.WindowFragments;

        private readonly Channel _channel;
        private readonly ByteQueue _stream = new ByteQueue();
        private readonly byte[] _early = new byte[Window * Payload.MaxBytes]; // by number, modulo the window
        private readonly int[] _earlySizes = new int[Window];
        private long _firstMissing;
        private ulong _earlyBits; // bit i stands for fragment _firstMissing + i
        private bool _owesAcknowledgement;

        public ChannelReceiver(Channel channel) => _channel = channel;

        public void Accept(uint wireNumber, ReadOnlySpan<byte> content)
        {
            long number = ReliableChannels.Unwrap(wireNumber, _firstMissing), ahead = number - _firstMissing;
            if (ahead >= Window)
            {
                throw new ProtocolException($"fragment {number} on channel {(int)_channel} is past the window");
            }
            _owesAcknowledgement = true;
            if (ahead >= 0 && ((_earlyBits >> (int)ahead) & 1) == 0)
            {
                _earlyBits |= 1UL << (int)ahead;
                _earlySizes[number % Window] = content.Length;
                content.CopyTo(Early(number));
            }
            for (; (_earlyBits & 1) != 0; _earlyBits >>= 1)
            {
                _stream.Append(Early(_firstMissing++));
            }
        }

        /// <summary>The message is valid until the next call of <see cref="Accept"/>.</summary>
        public bool TryTake(out ReadOnlySpan<byte> message)
        {
            var reader = new ByteReader(_stream.Bytes);
            long size = reader.Fixed(sizeof(uint));
            if (size > MsgPackLimits.MaxBytes)
            {
                throw new ProtocolException($"a message on channel {(int)_channel} has {size} bytes; the limit is {MsgPackLimits.MaxBytes}");
            }
            message = reader.Bytes((int)size);
            if (!reader.HasFailed)
            {
                _stream.Remove(reader.Position);
            }
            return !reader.HasFailed;
        }

        public void Flush(PayloadSink send, double nowS)
        {
            if (_owesAcknowledgement)
            {
                Span<byte> payload = stackalloc byte[ReliableChannels.HeadBytes + sizeof(ulong)];
                payload[0] = Payload.FragmentAck;
                payload[1] = (byte)_channel;
                BinaryPrimitives.WriteUInt32LittleEndian(payload[2..], (uint)_firstMissing);
                BinaryPrimitives.WriteUInt64LittleEndian(payload[ReliableChannels.HeadBytes..], _earlyBits);
                send(payload, nowS);
                _owesAcknowledgement = false;
            }
        }

        private Span<byte> Early(long number) => _early.AsSpan((int)(number % Window) * Payload.MaxBytes, _earlySizes[number % Window]);
    }
}
