#nullable enable
using System;
using System.Runtime.CompilerServices;

namespace Hordegrid.Wire
{
    /// <summary>Reads a stream of bits, lowest first. A caller checks <see cref="HasFailed"/> after several reads.</summary>
    internal struct BitReader
    {
        /// <summary>How far the array must extend beyond the content, so that any read can load a whole word.</summary>
        public const int SpareBytes = 8;

        private const int MaxWidth = 56;

        private readonly byte[] _data;
        private readonly int _endBit;
        private int _bit;

        public BitReader(byte[] data, int start, int end) => (_data, _bit, _endBit) = (data, 8 * start, 8 * end);

        public readonly bool HasFailed => _bit > _endBit;

        /// <summary>The first byte of which nothing has been read.</summary>
        public readonly int NextByte => (_bit + 7) >> 3;

        public void Fail() => _bit = _endBit + 1;

        public void Skip(long bits) => _bit = (int)Math.Min(_bit + bits, _endBit + 1);

        [MethodImpl(MethodImplOptions.AggressiveInlining)]
        public long Bits(int width)
        {
            long value = (long)Peek() & ((1L << width) - 1);
            _bit += width;
            return value;
        }

        [MethodImpl(MethodImplOptions.AggressiveInlining)]
        public int Unary()
        {
            int zeros = TrailingZeros(Peek() | (1UL << MaxWidth));
            _bit = zeros < MaxWidth ? _bit + zeros + 1 : _endBit + 1;
            return zeros;
        }

        /// <summary>Reads an exponential-Golomb code.</summary>
        public long Golomb(int order)
        {
            int width = Unary() + order;
            if (width >= MaxWidth)
            {
                Fail();
                return 0;
            }
            return (1L << width) - (1L << order) + Bits(width);
        }

        public long SignedGolomb(int order) => ByteReader.Unzigzag(Golomb(order));

        public long SignedBits(int width) => ByteReader.Unzigzag(Bits(width));

        [MethodImpl(MethodImplOptions.AggressiveInlining)]
        private readonly ulong Peek() => _bit > _endBit ? 0 : BitConverter.ToUInt64(_data, _bit >> 3) >> (_bit & 7);

        [MethodImpl(MethodImplOptions.AggressiveInlining)]
        private static int TrailingZeros(ulong word)
        {
#if NET8_0_OR_GREATER
            return System.Numerics.BitOperations.TrailingZeroCount(word);
#else
            int zeros = 0;
            for (; (word & 1) == 0; word >>= 1)
            {
                zeros++;
            }
            return zeros;
#endif
        }
    }
}
