#nullable enable
using System;
using System.Net;
using Hordegrid.Crypto;
using Hordegrid.Wire;

namespace Hordegrid.Transport
{
    /// <summary>The public part of a netcode 1.02 connect token. Resume tickets and fallback tokens have this form too.</summary>
    internal sealed class ConnectToken
    {
        public const int Bytes = 2048, MaxAddresses = 32;

        private const int NonceBytes = 24, PrivateBytes = 1024;
        private const byte Ipv4 = 1, Ipv6 = 2;

        private static readonly byte[] Version = System.Text.Encoding.ASCII.GetBytes("NETCODE 1.02\0");

        /// <exception cref="FormatException">Its message names the fault.</exception>
        public ConnectToken(ReadOnlySpan<byte> token)
        {
            if (token.Length != Bytes)
            {
                throw new FormatException($"it has {token.Length} bytes, not {Bytes}");
            }
            if (!token.StartsWith(Version))
            {
                throw new FormatException("it does not start with NETCODE 1.02");
            }
            var reader = new ByteReader(token);
            ReadOnlySpan<byte> protocol = reader.Bytes(Version.Length + sizeof(ulong));
            ulong createdUnixS = (ulong)reader.Fixed(8), expiresUnixS = (ulong)reader.Fixed(8);
            LifetimeS = createdUnixS <= expiresUnixS
                ? expiresUnixS - createdUnixS
                : throw new FormatException("it expires before it was made");

            var request = new ByteQueue();
            request.Append((byte)PacketType.Request);
            request.Append(protocol);
            request.AppendFixed((long)expiresUnixS, 8);
            request.Append(reader.Bytes(NonceBytes + PrivateBytes));
            Request = request.Bytes.ToArray();

            int timeoutS = (int)reader.Fixed(4);
            TimeoutS = timeoutS > 0 ? timeoutS : double.PositiveInfinity;
            Addresses = ReadAddresses(ref reader);
            Keys = new PacketKeys(protocol, reader.Bytes(Aead.KeyBytes), reader.Bytes(Aead.KeyBytes));
        }

        public double LifetimeS { get; }

        public double TimeoutS { get; }

        public IPEndPoint[] Addresses { get; }

        public PacketKeys Keys { get; }

        /// <summary>The connection request packet.</summary>
        public byte[] Request { get; }

        /// <summary>Reads a token that a control message carries without its trailing zeros.</summary>
        public static ConnectToken FromTrimmed(ReadOnlySpan<byte> trimmed)
        {
            var token = new byte[Math.Max(trimmed.Length, Bytes)];
            trimmed.CopyTo(token);
            return new ConnectToken(token);
        }

        private static IPEndPoint[] ReadAddresses(ref ByteReader reader)
        {
            long count = reader.Fixed(4);
            if (count is < 1 or > MaxAddresses)
            {
                throw new FormatException($"it has {count} server addresses, not 1 to {MaxAddresses}");
            }
            var addresses = new IPEndPoint[count];
            for (int index = 0; index < count; index++)
            {
                byte type = reader.Byte();
                if (type is not (Ipv4 or Ipv6))
                {
                    throw new FormatException($"it has an address of type {type}");
                }
                byte[] host = reader.Bytes(type == Ipv4 ? 4 : 16).ToArray();
                for (int at = 0; type == Ipv6 && at < host.Length; at += 2)
                {
                    Array.Reverse(host, at, 2); // netcode stores each group of an IPv6 address little-endian.
                }
                addresses[index] = new IPEndPoint(new IPAddress(host), (int)reader.Fixed(2));
            }
            return addresses;
        }
    }
}
