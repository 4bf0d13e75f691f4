#nullable enable
using System;
using System.Runtime.CompilerServices;

namespace Hordegrid.Replication
{
    /// <summary>An entity within one layer. It fills one cache line.</summary>
    internal struct Record
    {
        public Trajectory Trajectory;
        public long Id;
        public long Seen; // the newest version that has mentioned it
        public double OffsetTick; // For error smoothing: at this tick, it was drawn so far from its trajectory.
        public float OffsetX, OffsetY;
        public int Cell; // the slot of the cell that holds it, or to which it is migrating
        public uint Hash;
        public bool IsMigrating;
        public bool IsShadowed; // A later layer has it too, and the user sees that one.
        public byte Layer, LastFacing;
    }

    /// <summary>The live entities, packed at the front of an array so that a frame is one straight scan.</summary>
    internal sealed class EntityStore
    {
        private const double SmoothingS = 0.15;

        /// <summary>A longer correction is shown at once.</summary>
        public const double SnapUnits = 8 * Wire.Units.PerMetre;

        public readonly WorldInfo World;
        public readonly EntityIndex Index = new EntityIndex();
        public Record[] Records = new Record[4096];
        public int[] Words; // by slot, and then by word
        public int Count;

        /// <summary>It changes whenever slots may have moved.</summary>
        public int Version;

        private readonly int _periodTicks;
        private readonly double _fadePerTick;
        private bool _hasLayers;

        public EntityStore(WorldInfo world)
        {
            (World, _periodTicks, _fadePerTick) = (world, world.PeriodTicks, 1 / (SmoothingS * world.TickRate));
            Words = new int[Records.Length * WordCount];
        }

        public int WordCount => World.DefaultWords.Length;

        /// <summary>Returns the slot of the record that the user sees, or <see cref="EntityIndex.Gone"/>.</summary>
        public int ShownSlotOf(long id)
        {
            int slot = EntityIndex.Gone;
            for (int layer = _hasLayers ? Geometry.Layers - 1 : 0; layer >= 0 && slot == EntityIndex.Gone; layer--)
            {
                slot = Index.SlotOf(EntityIndex.KeyOf(id, layer));
            }
            return slot;
        }

        /// <summary>
        /// Reads what applying a packet to the public layer will change. In a large view each entity is three cache misses,
        /// and in these short loops they overlap.
        /// </summary>
        [MethodImpl(MethodImplOptions.NoInlining)]
        public long Prefetch(StatePacket packet)
        {
            (Entry[] entries, int count, int wordCount) = (packet.Entries, packet.EntryCount, WordCount);
            long sum = 0;
            for (int entry = 0; entry < count; entry++)
            {
                sum ^= Index.FirstSlotOf(EntityIndex.KeyOf(entries[entry].Id, 0));
            }
            for (int entry = 0; entry < count; entry++)
            {
                int slot = Math.Max(Index.FirstSlotOf(EntityIndex.KeyOf(entries[entry].Id, 0)), 0);
                sum ^= Records[slot].Trajectory.Version ^ Records[slot].Layer ^ Words[slot * wordCount];
            }
            return sum;
        }

        /// <summary>Gives a tombstone a slot. Returns whether the entity is new to the user.</summary>
        public bool Add(ref EntityIndex.Bucket bucket, long id, int layer)
        {
            if (Count == Records.Length)
            {
                Array.Resize(ref Records, 2 * Count);
                Array.Resize(ref Words, Records.Length * WordCount);
            }
            _hasLayers |= layer > 0;
            int shown = _hasLayers ? ShownSlotOf(id) : EntityIndex.Gone;
            bucket.Slot = Count++;
            Records[bucket.Slot] = new Record { Id = id, Layer = (byte)layer, LastFacing = bucket.LastFacing };
            if (shown != EntityIndex.Gone)
            {
                Records[Records[shown].Layer < layer ? shown : bucket.Slot].IsShadowed = true;
            }
            return shown == EntityIndex.Gone;
        }

        /// <summary>Leaves a tombstone, and moves the last entity into the slot. Returns whether the user has lost the entity.</summary>
        public bool Remove(int slot)
        {
            ref Record record = ref Records[slot];
            long id = record.Id;
            ref EntityIndex.Bucket bucket = ref Index.FindOrAdd(EntityIndex.KeyOf(id, record.Layer));
            (bucket.Slot, bucket.Seen, bucket.LastFacing) = (EntityIndex.Gone, record.Seen, Traits.FacingOf(record));
            if (slot != --Count)
            {
                record = Records[Count];
                Array.Copy(Words, Count * WordCount, Words, slot * WordCount, WordCount);
                Index.FindOrAdd(EntityIndex.KeyOf(record.Id, record.Layer)).Slot = slot;
            }
            int shown = _hasLayers ? ShownSlotOf(id) : EntityIndex.Gone;
            if (shown != EntityIndex.Gone)
            {
                Records[shown].IsShadowed = false;
            }
            return shown == EntityIndex.Gone;
        }

        /// <summary>Dead reckoning, in units.</summary>
        [MethodImpl(MethodImplOptions.AggressiveInlining)]
        public void PositionAt(in Trajectory trajectory, double tick, out double x, out double y)
        {
            double elapsed = tick - trajectory.Version * _periodTicks;
            x = trajectory.X + trajectory.Vx * elapsed;
            y = trajectory.Y + trajectory.Vy * elapsed;
        }

        /// <summary>The same, with what is left of the last correction blended in.</summary>
        [MethodImpl(MethodImplOptions.AggressiveInlining)]
        public void SmoothedPositionAt(in Record record, double tick, out double x, out double y)
        {
            PositionAt(record.Trajectory, tick, out x, out y);
            double share = 1 - (tick - record.OffsetTick) * _fadePerTick;
            if (share > 0)
            {
                share = share < 1 ? share : 1;
                x += record.OffsetX * share;
                y += record.OffsetY * share;
            }
        }

        /// <summary>Replaces a trajectory without moving the place where the entity is drawn at this tick.</summary>
        public void Correct(ref Record record, in Trajectory trajectory, double tick)
        {
            SmoothedPositionAt(record, tick, out double oldX, out double oldY);
            PositionAt(trajectory, tick, out double x, out double y);
            double dx = oldX - x, dy = oldY - y;
            bool isSmoothed = dx * dx + dy * dy <= SnapUnits * SnapUnits;
            (record.OffsetX, record.OffsetY, record.OffsetTick) = (isSmoothed ? (float)dx : 0, isSmoothed ? (float)dy : 0, tick);
            if (!trajectory.IsMoving)
            {
                record.LastFacing = Traits.FacingOf(record);
            }
            record.Trajectory = trajectory;
        }
    }

    /// <summary>The layout of a record's last word.</summary>
    internal static class Traits
    {
        public const int PartMask = 511, FacingShift = 9, Hidden = 1 << 18, Stunned = 1 << 19;
        public const int PlayersTeam = 255, MonstersTeam = 0;
        public const double RadiansPerStep = 2 * Math.PI / 256;

        /// <summary>Returns the direction of the last velocity that was not zero, in 256ths of a circle.</summary>
        public static byte FacingOf(in Record record) =>
            record.Trajectory.IsMoving
                ? (byte)((int)Math.Round(Math.Atan2(record.Trajectory.Vy, record.Trajectory.Vx) / RadiansPerStep) & 255)
                : record.LastFacing;
    }
}
