#nullable enable
using System;
using System.Collections.Generic;
using Hordegrid.Wire;

namespace Hordegrid.Replication
{
    /// <summary>The cells that a client holds or has just dropped. A cell keeps its slot until it is forgotten.</summary>
    internal sealed class CellTable
    {
        private const int FirstCapacity = 256, MaxCells = 1 << 18, DeltaCounters = 16, Counters = DeltaCounters + 1;
        private const long Free = -1;

        public Cell[] Cells = new Cell[FirstCapacity];

        private readonly Dictionary<long, int> _slots = new Dictionary<long, int>(FirstCapacity);
        private readonly List<int> _free = new List<int>(FirstCapacity);
        private PartCounter[] _parts = new PartCounter[FirstCapacity * Counters];

        /// <summary>No slot from here on has been used. A free one below it is not held.</summary>
        public int End { get; private set; }

        public bool TryFind(long key, out int slot) => _slots.TryGetValue(key, out slot);

        /// <summary>Adding a cell may replace <see cref="Cells"/>.</summary>
        public int FindOrAdd(long key)
        {
            if (!_slots.TryGetValue(key, out int slot))
            {
                _slots[key] = slot = TakeSlot();
                Cells[slot] = new Cell(key);
                Array.Clear(_parts, slot * Counters, Counters);
            }
            return slot;
        }

        public ref PartCounter PartsOf(int slot, BlockKind kind, long version) =>
            ref _parts[slot * Counters + (kind == BlockKind.Keyframe ? DeltaCounters : version % DeltaCounters)];

        /// <summary>Frees the cells that were dropped before a version. Their entities must have been evicted.</summary>
        public void Forget(long oldestVersion)
        {
            for (int slot = 0; slot < End; slot++)
            {
                ref Cell cell = ref Cells[slot];
                if (cell.Key != Free && !cell.IsHeld && cell.Dropped < oldestVersion)
                {
                    _slots.Remove(cell.Key);
                    _free.Add(slot);
                    cell.Key = Free;
                }
            }
        }

        private int TakeSlot()
        {
            if (_free.Count > 0)
            {
                int slot = _free[^1];
                _free.RemoveAt(_free.Count - 1);
                return slot;
            }
            if (End == Cells.Length)
            {
                int capacity = End < MaxCells ? 2 * End : throw new ProtocolException($"the view holds too many cells: {End}");
                Array.Resize(ref Cells, capacity);
                Array.Resize(ref _parts, capacity * Counters);
                _free.Capacity = _slots.EnsureCapacity(capacity);
            }
            return End++;
        }
    }
}
