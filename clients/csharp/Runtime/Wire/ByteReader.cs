#nullable enable
using System;

namespace Hordegrid.Wire
{
    /// <summary>Reads little-endian numbers. Past the end it gives zeros, so a caller checks <see cref="HasFailed"/> once.</summary>
    internal ref struct ByteReader
    {
        private const int MaxVarintBytes = 8;

        private readonly ReadOnlySpan<byte> _data;

        public ByteReader(ReadOnlySpan<byte> data, int position = 0)
        {
            _data = data;
            Position = position;
        }

        public int Position { get; set; }

        public readonly bool HasFailed => Position > _data.Length;

        public readonly ReadOnlySpan<byte> Rest => HasFailed ? default : _data[Position..];

        public static long Unzigzag(long value) => (value >> 1) ^ -(value & 1);

        public void Fail() => Position = _data.Length + 1;

        public byte Byte() => (byte)Fixed(1);

        public long Fixed(int size)
        {
            ReadOnlySpan<byte> bytes = Bytes(size);
            long value = 0;
            for (int at = 0; at < bytes.Length; at++)
            {
                value |= (long)bytes[at] << (8 * at);
            }
            return value;
        }

        public ReadOnlySpan<byte> Bytes(int size)
        {
            if (size > _data.Length - Position)
            {
                Fail();
                return default;
            }
            Position += size;
            return _data.Slice(Position - size, size);
        }

        public long Varint()
        {
            long value = 0;
            for (int count = 0; count < MaxVarintBytes && Position < _data.Length; count++)
            {
                long part = _data[Position++];
                value |= (part & 0x7F) << (7 * count);
                if (part < 0x80)
                {
                    return value;
                }
            }
            Fail();
            return 0;
        }

        public long Signed() => Unzigzag(Varint());
    }
}
