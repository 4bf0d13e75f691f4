#nullable enable
using System;
using System.Buffers.Binary;
using Hordegrid.Wire;

namespace Hordegrid.Channels
{
    /// <summary>Cuts a channel's stream into fragments, and resends each until it is acknowledged.</summary>
    internal sealed class ChannelSender
    {
        public const int MaxQueuedBytes = 2 << 20;

        private const int Window = ReliableChannels.WindowFragments, HeadBytes = ReliableChannels.HeadBytes;

        // This fits an MTU of 576. A fragment cannot be cut again once it has a number.
        private const int ContentBytes = 497;
        private const int MaxPayloadsPerFlush = 32;

        // While nothing is acknowledged, only so many fragments are resent again and again.
        private const int ProbeFragments = 2;

        private readonly Channel _channel;
        private readonly Fragment[] _fragments = new Fragment[Window]; // by number, modulo the window
        private readonly CongestionWindow _congestion = new CongestionWindow();
        private long _oldest, _next, _highestAcknowledged = -1;
        private int _bytesInFlight;
        private double _progressedS = double.NegativeInfinity;

        public ChannelSender(Channel channel)
        {
            _channel = channel;
            for (int slot = 0; slot < Window; slot++)
            {
                _fragments[slot] = new Fragment();
            }
        }

        public ByteQueue Unsent { get; } = new ByteQueue();

        public bool IsIdle => Unsent.Count == 0 && _oldest == _next;

        public bool HasRoomFor(int messageBytes) => Unsent.Count + sizeof(uint) + messageBytes <= MaxQueuedBytes;

        public void OnAcknowledgement(uint wireNumber, ulong bits, double nowS)
        {
            long firstMissing = ReliableChannels.Unwrap(wireNumber, _next), sentAfter = _next - firstMissing;
            if (sentAfter < 0 || (sentAfter < Window && bits >> (int)sentAfter != 0))
            {
                throw new ProtocolException($"the server acknowledged what was never sent on channel {(int)_channel}");
            }
            double newestSentS = double.NegativeInfinity;
            for (long number = _oldest; number < _next; number++)
            {
                Fragment fragment = _fragments[number % Window];
                long bit = number - firstMissing;
                if (fragment.Size > 0 && (bit < 0 || (bit < Window && ((bits >> (int)bit) & 1) != 0)))
                {
                    _bytesInFlight -= fragment.Size;
                    (fragment.Size, _progressedS) = (0, nowS);
                    _highestAcknowledged = Math.Max(_highestAcknowledged, number);
                    // Either copy of a resent fragment may have arrived, so it says nothing about the delay.
                    newestSentS = fragment.IsResent ? newestSentS : Math.Max(newestSentS, fragment.SentS);
                }
            }
            while (_oldest < _next && _fragments[_oldest % Window].Size == 0)
            {
                _oldest++;
            }
            if (!double.IsNegativeInfinity(newestSentS))
            {
                _congestion.OnAcknowledged(newestSentS, nowS);
            }
        }

        public void Flush(PayloadSink send, double lostBeforeS, double nowS)
        {
            int room = MaxPayloadsPerFlush - Resend(send, lostBeforeS, nowS);
            for (; room > 0 && Unsent.Count > 0 && _next < _oldest + Window && _bytesInFlight < _congestion.Bytes; room--)
            {
                Fragment fragment = _fragments[_next % Window];
                int size = Math.Min(Unsent.Count, ContentBytes);
                (fragment.Bytes[0], fragment.Bytes[1]) = (Payload.Fragment, (byte)_channel);
                BinaryPrimitives.WriteUInt32LittleEndian(fragment.Bytes.AsSpan(2), (uint)_next++);
                Unsent.Bytes[..size].CopyTo(fragment.Bytes.AsSpan(HeadBytes));
                Unsent.Remove(size);
                (fragment.Size, fragment.SentS, fragment.IsResent) = (HeadBytes + size, nowS, false);
                _bytesInFlight += fragment.Size;
                send(fragment.Bytes.AsSpan(0, fragment.Size), nowS);
            }
            _congestion.OnSent(_bytesInFlight);
        }

        /// <summary>Sends two copies of each lost fragment, as a second loss would cost another round trip. Returns how many.</summary>
        private int Resend(PayloadSink send, double lostBeforeS, double nowS)
        {
            // While bulk is still arriving, a fragment that nothing has overtaken is only waiting its turn.
            bool isQueued = _progressedS > lostBeforeS && _bytesInFlight > CongestionWindow.FirstBytes;
            long end = isQueued ? _highestAcknowledged : _next;
            int sent = 0, rank = 0;
            for (long number = _oldest; number < end && sent < MaxPayloadsPerFlush; number++)
            {
                Fragment fragment = _fragments[number % Window];
                bool isWorthIt = fragment.Size > 0 && (rank++ < ProbeFragments || !fragment.IsResent || fragment.SentS <= _progressedS);
                if (isWorthIt && fragment.SentS <= lostBeforeS)
                {
                    (fragment.SentS, fragment.IsResent) = (nowS, true);
                    send(fragment.Bytes.AsSpan(0, fragment.Size), nowS);
                    send(fragment.Bytes.AsSpan(0, fragment.Size), nowS);
                    sent += 2;
                }
            }
            return sent;
        }

        private sealed class Fragment
        {
            public readonly byte[] Bytes = new byte[HeadBytes + ContentBytes];
            public int Size; // 0 once it is acknowledged
            public double SentS;
            public bool IsResent;
        }
    }
}
