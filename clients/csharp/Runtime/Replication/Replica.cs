#nullable enable
using System;
using Hordegrid.Sessions;
using Hordegrid.Wire;

namespace Hordegrid.Replication
{
    /// <summary>The entities in view. State packets apply in any order, and for each entity the newest wins.</summary>
    internal sealed partial class Replica
    {
        private readonly WorldInfo _world;
        private readonly EventQueue _events;
        private readonly Counters _counters;

        // The packet that is being applied
        private long _version;
        private double _nowS, _shownTick;

        private Header _newest;

        public Replica(WorldInfo world, EventQueue events, Counters counters)
        {
            (_world, _events, _counters) = (world, events, counters);
            Entities = new EntityStore(world);
        }

        public EntityStore Entities { get; }

        public CellTable Cells { get; } = new CellTable();

        /// <summary>The header with the newest tick.</summary>
        public ref readonly Header Newest => ref _newest;

        private long OldestVersion => _newest.Version - Cell.VersionWindow;

        /// <summary><paramref name="shownTick"/> is the tick that is being drawn, from which corrections are smoothed.</summary>
        public void Apply(StatePacket packet, double shownTick, double nowS)
        {
            _newest = packet.Header.Tick >= _newest.Tick ? packet.Header : _newest;
            (_version, _shownTick, _nowS) = (packet.Header.Version, shownTick, nowS);
            if (_version < OldestVersion)
            {
                return;
            }
            Entities.Version++;
            Entities.Index.Reserve(packet.EntryCount, Entities.Count, OldestVersion);
            Entities.Prefetch(packet);
            for (int block = 0; block < packet.BlockCount; block++)
            {
                ApplyBlock(packet, packet.Blocks[block]);
            }
            for (int block = 0; block < packet.BlockCount; block++)
            {
                Verify(Cells.FindOrAdd(packet.Blocks[block].Key));
            }
        }

        private void ApplyBlock(StatePacket packet, in Block block)
        {
            int slot = Cells.FindOrAdd(block.Key), layer = _world.Geometry.LayerOf(block.Key);
            if (_version <= Cells.Cells[slot].Dropped || (block.Kind == BlockKind.Drop && _version <= Cells.Cells[slot].Newest))
            {
                return;
            }
            if (block.Kind == BlockKind.Drop)
            {
                Cells.Cells[slot].Drop(_version, RemovalReason.LeftView);
            }
            else
            {
                Cells.Cells[slot].Hold(_version, _nowS);
                for (int entry = block.FirstEntry; entry < block.EndEntry; entry++)
                {
                    ApplyEntry(packet, packet.Entries[entry], slot, layer);
                }
                Cells.Cells[slot].Count(block, ref Cells.PartsOf(slot, block.Kind, _version), _version, _nowS);
            }
            _needsEviction |= Cells.Cells[slot].NeedsEviction;
        }

        private void ApplyEntry(StatePacket packet, in Entry entry, int cellSlot, int layer)
        {
            long tick = _version * _world.PeriodTicks;
            switch (entry.Kind)
            {
                case EntryKind.Record when _version > Cells.Cells[cellSlot].Baseline:
                    ApplyRecord(entry, packet.Words, cellSlot, layer);
                    break;
                case EntryKind.Migration or EntryKind.Removal:
                    ApplyRemoval(entry, packet.Header, layer);
                    break;
                case EntryKind.Hit:
                    _events.Add(new Hit(entry.Id, tick, entry.Attacker, entry.Value, entry.Attack));
                    break;
                case EntryKind.Event:
                    string name = _events.Names.Get(packet.Names.AsSpan(entry.WordsAt, entry.NameBytes));
                    _events.Add(new GameEvent(name, tick, entry.Trajectory.X * Units.Metres, entry.Trajectory.Y * Units.Metres,
                        entry.Value));
                    break;
            }
        }

        private void ApplyRecord(in Entry entry, int[] words, int cellSlot, int layer)
        {
            ref Cell cell = ref Cells.Cells[cellSlot];
            ref EntityIndex.Bucket bucket = ref Entities.Index.FindOrAdd(EntityIndex.KeyOf(entry.Id, layer));
            bool wasGone = bucket.Slot == EntityIndex.Gone;
            long seen = wasGone ? bucket.Seen : Entities.Records[bucket.Slot].Seen;
            if (_version < seen)
            {
                cell.Changed = Math.Max(cell.Changed, seen);
                return;
            }
            if (wasGone && Entities.Add(ref bucket, entry.Id, layer))
            {
                _events.Add(new EntityArrival(entry.Id, _version * _world.PeriodTicks));
            }
            ref Record record = ref Entities.Records[bucket.Slot];
            if (wasGone)
            {
                record.Trajectory = entry.Trajectory;
            }
            else
            {
                TakeOutOfCell(record);
                Entities.Correct(ref record, entry.Trajectory, _shownTick);
            }
            int[] held = Entities.Words, defaults = _world.DefaultWords;
            int wordsAt = bucket.Slot * defaults.Length;
            for (int word = 0; word < defaults.Length; word++)
            {
                held[wordsAt + word] = words[entry.WordsAt + word];
            }
            (record.Seen, record.Cell, record.IsMigrating) = (_version, cellSlot, false);
            record.Hash = RecordHash.Of(record.Id, record.Trajectory, held, wordsAt, defaults);
            cell.Checksum = unchecked(cell.Checksum + record.Hash);
            _counters.RecordsApplied++;
        }

        private void ApplyRemoval(in Entry entry, in Header header, int layer)
        {
            ref EntityIndex.Bucket bucket = ref Entities.Index.FindOrAdd(EntityIndex.KeyOf(entry.Id, layer));
            if (bucket.Slot == EntityIndex.Gone)
            {
                bucket.Seen = Math.Max(bucket.Seen, _version);
                return;
            }
            ref Record record = ref Entities.Records[bucket.Slot];
            if (_version <= record.Seen)
            {
                return; // Its record in the destination came first, or something newer did.
            }
            TakeOutOfCell(record);
            record.Seen = _version;
            if (entry.Kind == EntryKind.Migration && IsSubscribed(entry.Destination, header, out int destination))
            {
                (record.IsMigrating, record.Cell) = (true, destination);
            }
            else
            {
                Remove(bucket.Slot, entry.Reason, _version);
            }
        }

        /// <summary>Every cell that the granted view touches is subscribed, even if its keyframe is still on its way.</summary>
        private bool IsSubscribed(long key, in Header header, out int slot)
        {
            if (Cells.TryFind(key, out slot) && Cells.Cells[slot].IsHeld)
            {
                return true;
            }
            if (header.GrantedRadius == 0 || _world.Geometry.SquareOf(key).DistanceTo(header.ViewX, header.ViewY) > header.GrantedRadius)
            {
                return false;
            }
            slot = Cells.FindOrAdd(key);
            if (_version > Cells.Cells[slot].Dropped)
            {
                Cells.Cells[slot].Hold(_version, _nowS);
            }
            return Cells.Cells[slot].IsHeld;
        }

        private void TakeOutOfCell(in Record record)
        {
            if (!record.IsMigrating)
            {
                ref Cell cell = ref Cells.Cells[record.Cell];
                cell.Checksum = unchecked(cell.Checksum - record.Hash);
                cell.Changed = Math.Max(cell.Changed, _version);
            }
        }

        private void Remove(int slot, RemovalReason reason, long version)
        {
            long tick = version * _world.PeriodTicks;
            Entities.PositionAt(Entities.Records[slot].Trajectory, tick, out double x, out double y);
            var removal = new EntityRemoval(Entities.Records[slot].Id, tick, reason, Entities.Words[slot * Entities.WordCount],
                x * Units.Metres, y * Units.Metres);
            if (Entities.Remove(slot))
            {
                _events.Add(removal);
            }
        }

        private void Verify(int cellSlot)
        {
            Cell.Verdict verdict = Cells.Cells[cellSlot].Verify(_nowS);
            _counters.ChecksumsVerified += verdict == Cell.Verdict.Verified ? 1 : 0;
            _counters.ChecksumFailures += verdict == Cell.Verdict.Failed ? 1 : 0;
        }
    }
}
