#nullable enable
using System;
using Hordegrid.Wire;

namespace Hordegrid.Repair
{
    /// <summary>
    /// Forward error correction. Every state and FEC packet is a linear equation in the latest 64 state packets, and
    /// Gauss-Jordan elimination solves them as they come. An equation is kept in the slot of its oldest unknown.
    /// </summary>
    internal sealed class FecDecoder
    {
        private const int Window = 64, MaxSpan = 24, SizeBytes = 2, MaxPacketBytes = 1159;

        private readonly Equation[] _kept = new Equation[Window]; // by packet number, modulo the window
        private readonly Equation _incoming = new Equation();
        private ulong _solved, _unsolved, _rebuilt; // sets of slots
        private long _end;

        public FecDecoder()
        {
            for (int slot = 0; slot < Window; slot++)
            {
                _kept[slot] = new Equation();
            }
        }

        public void AddStatePacket(long number, ReadOnlySpan<byte> packet)
        {
            if (packet.Length <= MaxPacketBytes && AdvanceWindow(number, 1))
            {
                _incoming.Reset(SizeBytes + packet.Length);
                _incoming.Bytes[number % Window] = 1;
                (_incoming.Bytes[Window], _incoming.Bytes[Window + 1]) = ((byte)packet.Length, (byte)(packet.Length >> 8));
                packet.CopyTo(_incoming.Bytes.AsSpan(Window + SizeBytes));
                Eliminate();
                _rebuilt &= ~Bit(number);
            }
        }

        /// <summary>Returns false if the packet is malformed.</summary>
        public bool TryAddFecPacket(ReadOnlySpan<byte> packet)
        {
            var reader = new ByteReader(packet, 1);
            int row = reader.Byte();
            long first = reader.Varint(), covered = reader.Varint();
            ReadOnlySpan<byte> sum = reader.Rest;
            if (sum.Length is <= SizeBytes or > SizeBytes + MaxPacketBytes || covered is < 1 or >= 1 << MaxSpan)
            {
                return false;
            }
            if (AdvanceWindow(first, covered))
            {
                _incoming.Reset(sum.Length);
                for (long number = first; covered != 0; number++, covered >>= 1)
                {
                    _incoming.Bytes[number % Window] = (covered & 1) == 0
                        ? (byte)0
                        : GaloisField.Inverse((128 | row) ^ (int)(number % 128));
                }
                sum.CopyTo(_incoming.Bytes.AsSpan(Window));
                Eliminate();
            }
            return true;
        }

        /// <summary>The packet is valid until the next is added.</summary>
        public bool TryTakeRebuilt(out ReadOnlySpan<byte> packet)
        {
            for (long number = _end; _rebuilt != 0; number++)
            {
                if ((_rebuilt & Bit(number)) != 0)
                {
                    _rebuilt &= ~Bit(number);
                    byte[] bytes = _kept[number % Window].Bytes;
                    packet = bytes.AsSpan(Window + SizeBytes, Math.Min(bytes[Window] | (bytes[Window + 1] << 8), MaxPacketBytes));
                    return true;
                }
            }
            packet = default;
            return false;
        }

        private static ulong Bit(long number) => 1UL << (int)(number % Window);

        /// <summary>Makes the window include these packets, and says whether any of them is unknown.</summary>
        private bool AdvanceWindow(long first, long covered)
        {
            ulong slots = 0;
            long end = first;
            for (; covered != 0; covered >>= 1, end++)
            {
                slots |= (covered & 1) == 0 ? 0 : Bit(end);
            }
            for (long number = Math.Max(_end, end - Window); number < end; number++)
            {
                (_solved, _unsolved, _rebuilt) = (_solved & ~Bit(number), _unsolved & ~Bit(number), _rebuilt & ~Bit(number));
            }
            _end = Math.Max(_end, end);
            return first >= _end - Window && (slots & ~_solved) != 0;
        }

        private void Eliminate()
        {
            int pivot = -1;
            for (long number = _end; number < _end + Window; number++)
            {
                int slot = (int)(number % Window), factor = _incoming.Bytes[slot];
                if (factor != 0 && ((_solved | _unsolved) & Bit(slot)) != 0)
                {
                    _incoming.Add(_kept[slot], factor);
                }
                else if (factor != 0 && pivot < 0)
                {
                    pivot = slot;
                }
            }
            if (pivot >= 0)
            {
                Keep(pivot);
            }
        }

        private void Keep(int pivot)
        {
            _kept[pivot].Reset(0);
            _kept[pivot].Add(_incoming, GaloisField.Inverse(_incoming.Bytes[pivot]));
            _unsolved |= Bit(pivot);
            for (int slot = 0; slot < Window; slot++)
            {
                if ((_unsolved & Bit(slot)) == 0)
                {
                    continue;
                }
                if (slot != pivot && _kept[slot].Bytes[pivot] != 0)
                {
                    _kept[slot].Add(_kept[pivot], _kept[slot].Bytes[pivot]);
                }
                if (_kept[slot].CountUnknowns() == 1)
                {
                    (_unsolved, _solved, _rebuilt) = (_unsolved & ~Bit(slot), _solved | Bit(slot), _rebuilt | Bit(slot));
                }
            }
        }

        /// <summary>A factor for each slot, and then the sum. All bytes beyond its size are zero.</summary>
        private sealed class Equation
        {
            public readonly byte[] Bytes = new byte[Window + SizeBytes + MaxPacketBytes];
            private int _size;

            public void Reset(int sumBytes)
            {
                Array.Clear(Bytes, 0, _size);
                _size = Window + sumBytes;
            }

            public void Add(Equation other, int factor)
            {
                _size = Math.Max(_size, other._size);
                GaloisField.AddMultiple(Bytes, other.Bytes, factor, other._size);
            }

            public int CountUnknowns()
            {
                int count = 0;
                for (int slot = 0; slot < Window; slot++)
                {
                    count += Bytes[slot] == 0 ? 0 : 1;
                }
                return count;
            }
        }
    }
}
