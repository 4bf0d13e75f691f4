#nullable enable
using System;

namespace Hordegrid.Replication
{
    // Eviction removes the cells that have timed out, and the entities that a drop or a keyframe has left stale.
    internal sealed partial class Replica
    {
        private const double EvictAfterS = 1, FullPassEveryS = 1;

        // A destination's checksum can match without a migrating entity, if that has already moved on again.
        private const int MigrationWaitMs = 800;

        private bool _needsEviction;
        private double _timeoutDueS = double.NegativeInfinity, _fullPassDueS = double.NegativeInfinity;

        /// <summary>Runs whatever is due. Call it after applying the packets that have arrived.</summary>
        public void Evict(double nowS)
        {
            _nowS = nowS;
            Entities.Version++; // Even if nothing moves, so that a stale entity fails every time, and not now and then.
            if (nowS >= _timeoutDueS)
            {
                DropSilentCells(nowS);
            }
            bool isFullPass = nowS >= _fullPassDueS;
            if (isFullPass)
            {
                _fullPassDueS = nowS + FullPassEveryS;
            }
            if (isFullPass || _needsEviction)
            {
                EvictEntities(isFullPass);
            }
        }

        /// <summary>Removes every entity as having timed out.</summary>
        public void EvictAll()
        {
            DropSilentCells(double.PositiveInfinity);
            EvictEntities(isFullPass: true);
        }

        private void DropSilentCells(double nowS)
        {
            _timeoutDueS = nowS + EvictAfterS;
            for (int slot = 0; slot < Cells.End; slot++)
            {
                ref Cell cell = ref Cells.Cells[slot];
                if (cell.IsHeld && nowS - cell.ReceivedS >= EvictAfterS)
                {
                    cell.Drop(cell.Newest, RemovalReason.Timeout);
                    _needsEviction = true;
                }
                else if (cell.IsHeld)
                {
                    _timeoutDueS = Math.Min(_timeoutDueS, cell.ReceivedS + EvictAfterS);
                }
            }
        }

        private void EvictEntities(bool isFullPass)
        {
            Entities.Version++;
            (Record[] records, Cell[] cells) = (Entities.Records, Cells.Cells);
            for (int slot = Entities.Count - 1; slot >= 0; slot--)
            {
                if (cells[records[slot].Cell].NeedsEviction || (isFullPass && records[slot].IsMigrating))
                {
                    EvictIfStale(slot, ref cells[records[slot].Cell]);
                }
            }
            for (int slot = 0; slot < Cells.End; slot++)
            {
                cells[slot].NeedsEviction = false;
                Verify(slot);
            }
            Cells.Forget(OldestVersion);
            _needsEviction = false;
        }

        private void EvictIfStale(int slot, ref Cell cell)
        {
            ref Record record = ref Entities.Records[slot];
            long version = Math.Max(record.Seen, cell.EvictBefore - 1);
            if (!cell.IsHeld || (!record.IsMigrating && record.Seen < cell.EvictBefore))
            {
                cell.Checksum = unchecked(cell.Checksum - (record.IsMigrating ? 0 : record.Hash));
                Remove(slot, cell.EvictReason, version);
            }
            else if (record.IsMigrating && record.Seen <= cell.Baseline)
            {
                long lastVersion = record.Seen + Math.Max(1, MigrationWaitMs * _world.TickRate / (1000 * _world.PeriodTicks));
                if (_newest.Version >= lastVersion)
                {
                    Remove(slot, RemovalReason.Resync, version);
                }
                else
                {
                    _fullPassDueS = Math.Min(_fullPassDueS,
                        _nowS + (double)(lastVersion - _newest.Version) * _world.PeriodTicks / _world.TickRate);
                }
            }
        }
    }
}
