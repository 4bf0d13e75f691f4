#nullable enable
using System;

namespace Hordegrid.Transport
{
    /// <summary>Replay protection. It is thousands of packets wide, because a large view gets that many in a second.</summary>
    internal sealed class ReplayWindow
    {
        public const int Size = 4096;

        // By sequence modulo the size, the newest that has arrived, plus 1.
        private readonly ulong[] _received = new ulong[Size];
        private ulong _first, _newest;

        /// <summary>Starts at the packet that completed the handshake. Earlier ones belong to another use of the token.</summary>
        public void Reset(ulong first)
        {
            Array.Clear(_received, 0, Size);
            _first = _newest = first;
            Mark(first);
        }

        public bool IsReplay(ulong sequence) =>
            sequence < _first
            || sequence == ulong.MaxValue
            || (sequence <= _newest && (_newest - sequence >= Size || _received[sequence % Size] > sequence));

        /// <summary>Call this only for an authentic packet.</summary>
        public void Mark(ulong sequence)
        {
            _received[sequence % Size] = unchecked(sequence + 1);
            _newest = Math.Max(_newest, sequence);
        }
    }
}
