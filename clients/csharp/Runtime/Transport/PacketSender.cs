#nullable enable
using System;
using System.Net;

namespace Hordegrid.Transport
{
    /// <summary>Numbers, seals and sends a connection's packets. One sequence runs through all its keys.</summary>
    internal sealed class PacketSender
    {
        private const int SequencesPerS = 1 << 16;

        private readonly INetwork _network;
        private readonly byte[] _datagram = new byte[SealedPacket.MaxBytes];
        private ulong _sequence;

        public PacketSender(INetwork network, double nowS)
        {
            _network = network;
            // It starts from the clock, so that a token that is used twice does not repeat a nonce.
            _sequence = (ulong)Math.Max(nowS * SequencesPerS, 0);
        }

        public long BytesSent { get; private set; }

        public void Send(PacketKeys keys, PacketType type, ReadOnlySpan<byte> body, IPEndPoint to) =>
            Send(_datagram, keys.Seal(type, _sequence++, body, _datagram), to);

        public void SendRequest(ConnectToken token, IPEndPoint to) => Send(token.Request, token.Request.Length, to);

        private void Send(byte[] datagram, int size, IPEndPoint to)
        {
            BytesSent += size;
            _network.Send(datagram, size, to);
        }
    }
}
