#nullable enable
using System;
using System.Buffers.Binary;
using Hordegrid.Crypto;
using Hordegrid.Wire;

namespace Hordegrid.Transport
{
    internal enum PacketType
    {
        Request,
        Denied,
        Challenge,
        Response,
        KeepAlive,
        Payload,
        Disconnect,
    }

    /// <summary>An encrypted datagram: <c>sequence bytes &lt;&lt; 4 | type</c>, the sequence, the body and the tag.</summary>
    internal readonly ref struct SealedPacket
    {
        public const int ChallengeBytes = 308, KeepAliveBytes = 8;
        public const int MaxBytes = 1 + sizeof(ulong) + Payload.MaxBytes + Aead.TagBytes;

        public SealedPacket(ReadOnlySpan<byte> datagram)
        {
            var reader = new ByteReader(datagram);
            Prefix = reader.Byte();
            Sequence = (ulong)reader.Fixed(Prefix >> 4);
            Sealed = reader.Rest;
        }

        public byte Prefix { get; }

        public ulong Sequence { get; }

        public ReadOnlySpan<byte> Sealed { get; }

        public PacketType Type => (PacketType)(Prefix & 15);

        public int BodyBytes => Sealed.Length - Aead.TagBytes;

        /// <summary>Whether a server sends packets of this type and size.</summary>
        public bool IsPlausible => (Prefix >> 4) is >= 1 and <= sizeof(ulong) && Type switch
        {
            PacketType.Denied or PacketType.Disconnect => BodyBytes == 0,
            PacketType.Challenge => BodyBytes == ChallengeBytes,
            PacketType.KeepAlive => BodyBytes == KeepAliveBytes,
            PacketType.Payload => BodyBytes is >= 1 and <= Payload.MaxBytes,
            _ => false,
        };
    }

    /// <summary>One token's keys, which seal and open packets.</summary>
    internal sealed class PacketKeys
    {
        private readonly IAead _sending, _receiving;
        private readonly byte[] _nonce = new byte[Aead.NonceBytes];
        private readonly byte[] _associated; // the version, the protocol id and the packet's prefix

        public PacketKeys(ReadOnlySpan<byte> protocol, ReadOnlySpan<byte> sendKey, ReadOnlySpan<byte> receiveKey)
        {
            _associated = new byte[protocol.Length + 1];
            protocol.CopyTo(_associated);
            (_sending, _receiving) = (Aead.Create(sendKey), Aead.Create(receiveKey));
        }

        /// <summary>Returns the datagram's size.</summary>
        public int Seal(PacketType type, ulong sequence, ReadOnlySpan<byte> body, Span<byte> datagram)
        {
            int width = 1;
            while (width < sizeof(ulong) && sequence >> (8 * width) != 0)
            {
                width++;
            }
            datagram[0] = (byte)((width << 4) | (int)type);
            BinaryPrimitives.WriteUInt64LittleEndian(datagram[1..], sequence);
            Prepare(datagram[0], sequence);
            _sending.Seal(_nonce, _associated, body, datagram[(1 + width)..]);
            return 1 + width + body.Length + Aead.TagBytes;
        }

        public bool TryOpen(in SealedPacket packet, Span<byte> body)
        {
            Prepare(packet.Prefix, packet.Sequence);
            return _receiving.TryOpen(_nonce, _associated, packet.Sealed, body);
        }

        private void Prepare(byte prefix, ulong sequence)
        {
            _associated[^1] = prefix;
            BinaryPrimitives.WriteUInt64LittleEndian(_nonce.AsSpan(4), sequence);
        }
    }
}
