#nullable enable
using System;
using Hordegrid.Wire;

namespace Hordegrid.Replication
{
    /// <summary>
    /// An open-addressed table of every entity that a packet has mentioned. A removed one stays
    /// as a tombstone for as long as a late packet could bring it back.
    /// </summary>
    internal sealed class EntityIndex
    {
        public const int Gone = -1;

        private const int MaxBuckets = 1 << 22;

        // A secret, so that no choice of ids can make them collide.
        private readonly ulong _seed = (uint)Guid.NewGuid().GetHashCode();
        private Bucket[] _buckets = new Bucket[16_384];
        private int _used;

        public static long KeyOf(long id, int layer) => id | ((long)(layer + 1) << EntryReader.IdBits);

        /// <summary>Returns an entity's slot in the store, or <see cref="Gone"/>.</summary>
        public int SlotOf(long key)
        {
            ref Bucket bucket = ref Find(key);
            return bucket.Key == 0 ? Gone : bucket.Slot;
        }

        /// <summary>A guess at <see cref="SlotOf"/> that takes no branch.</summary>
        public int FirstSlotOf(long key) => _buckets[HomeOf(key)].Slot;

        /// <summary>The reference is valid until the next <see cref="Reserve"/>.</summary>
        public ref Bucket FindOrAdd(long key)
        {
            ref Bucket bucket = ref Find(key);
            if (bucket.Key == 0)
            {
                bucket = new Bucket { Key = key, Seen = Cell.Never, Slot = Gone };
                _used++;
            }
            return ref bucket;
        }

        /// <summary>
        /// Makes room for so many more, and forgets tombstones from before a version. It grows early for
        /// live entities, while a view is loading, so that tombstones seldom make it allocate in a later frame.
        /// </summary>
        public void Reserve(int more, int live, long oldestVersion)
        {
            if (_used + more <= _buckets.Length / 4 * 3 && live + more <= _buckets.Length / 5 * 2)
            {
                return;
            }
            Purge(oldestVersion);
            while (_used + more > _buckets.Length / 8 * 5 || live + more > _buckets.Length / 5 * 2)
            {
                Bucket[] old = _buckets;
                _buckets = old.Length < MaxBuckets
                    ? new Bucket[2 * old.Length]
                    : throw new ProtocolException($"the view holds too many entities: {_used}");
                foreach (Bucket bucket in old)
                {
                    if (bucket.Key != 0)
                    {
                        Find(bucket.Key) = bucket;
                    }
                }
            }
        }

        /// <summary>Works in place. It starts at an empty bucket, so that every entry moves only towards its home.</summary>
        private void Purge(long oldestVersion)
        {
            int start = 0;
            while (_buckets[start].Key != 0)
            {
                start++;
            }
            _used = 0;
            for (int at = start; at < start + _buckets.Length; at++)
            {
                ref Bucket place = ref _buckets[at & (_buckets.Length - 1)];
                Bucket bucket = place;
                place.Key = 0;
                if (bucket.Key != 0 && (bucket.Slot != Gone || bucket.Seen >= oldestVersion))
                {
                    Find(bucket.Key) = bucket;
                    _used++;
                }
            }
        }

        private int HomeOf(long key) => (int)RecordHash.Fold(RecordHash.Fold(_seed, key), 0) & (_buckets.Length - 1);

        private ref Bucket Find(long key)
        {
            Bucket[] buckets = _buckets;
            int mask = buckets.Length - 1, at = HomeOf(key);
            while (buckets[at].Key != key && buckets[at].Key != 0)
            {
                at = (at + 1) & mask;
            }
            return ref buckets[at];
        }

        public struct Bucket
        {
            public long Key; // the id and its layer, or 0 in an empty bucket
            public long Seen; // of a tombstone. A live entity has its own.
            public int Slot;
            public byte LastFacing; // likewise
        }
    }
}
