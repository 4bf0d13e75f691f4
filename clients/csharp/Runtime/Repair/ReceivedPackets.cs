#nullable enable
using System;
using Hordegrid.Wire;

namespace Hordegrid.Repair
{
    /// <summary>Which state packets have been applied. All below the floor have been, or the server has given them up.</summary>
    internal sealed class ReceivedPackets
    {
        public const int Window = 4096;

        private readonly long[] _numbers = new long[Window]; // by number modulo the window, 1 + the newest
        private long _floor;
        private double _newestS;

        public long End { get; private set; }

        public bool IsDuplicate(long number) => number < _floor || Has(number);

        public void Mark(long number, long oldestKept, double nowS)
        {
            _numbers[number % Window] = number + 1;
            if (number >= End)
            {
                (End, _newestS) = (number + 1, nowS);
            }
            _floor = Math.Max(_floor, Math.Max(oldestKept, number + 1 - Window));
            while (Has(_floor))
            {
                _floor++;
            }
        }

        /// <summary>Writes the floor, the span, the bit mask and the ack delay.</summary>
        public void WriteTo(ByteQueue ack, double nowS)
        {
            ack.AppendVarint(_floor);
            ack.AppendVarint(End - _floor);
            for (long first = _floor; first < End; first += 8)
            {
                int bits = 0;
                for (int bit = 0; bit < 8; bit++)
                {
                    bits |= Has(first + bit) ? 1 << bit : 0;
                }
                ack.Append((byte)bits);
            }
            ack.AppendVarint(End == 0 ? 0 : (long)(Math.Max(nowS - _newestS, 0) * 1000));
        }

        private bool Has(long number) => _numbers[number % Window] == number + 1;
    }
}
