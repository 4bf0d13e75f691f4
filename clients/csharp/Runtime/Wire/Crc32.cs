#nullable enable
using System;

namespace Hordegrid.Wire
{
    /// <summary>The CRC-32 of zlib, which the base class library lacks.</summary>
    internal static class Crc32
    {
        private const uint Polynomial = 0xEDB88320;

        /// <summary>Pass the CRC of the bytes so far to continue it.</summary>
        public static uint Of(ReadOnlySpan<byte> bytes, uint soFar = 0)
        {
            uint crc = ~soFar;
            foreach (byte value in bytes)
            {
                crc ^= value;
                for (int bit = 0; bit < 8; bit++)
                {
                    crc = (crc >> 1) ^ (Polynomial * (crc & 1));
                }
            }
            return ~crc;
        }
    }
}
