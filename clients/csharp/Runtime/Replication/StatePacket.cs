#nullable enable
using Hordegrid.Prediction;
using Hordegrid.Wire;

namespace Hordegrid.Replication
{
    internal struct Header
    {
        public long Number, OldestKept, Tick, Version, RttMs;
        public long InputTicks, Speed, ViewX, ViewY, GrantedRadius;
    }

    internal enum BlockKind
    {
        Delta,
        Keyframe,
        KeepAlive,
        Drop,
    }

    internal struct Block
    {
        public long Key;
        public BlockKind Kind;
        public int Gap, FirstEntry, EndEntry;
        public int Parts; // 0 unless this is the last part, or the only one
        public uint Checksum;
    }

    internal enum EntryKind
    {
        Record,
        Migration,
        Removal,
        Hit,
        Event,
    }

    internal struct Entry
    {
        public EntryKind Kind;
        public long Id;
        public Trajectory Trajectory; // An event has only the position.
        public int WordsAt; // where a record's words, or an event's name, start in the packet's scratch space
        public int NameBytes;
        public long Destination;
        public RemovalReason Reason;
        public long Attacker;
        public int Attack, Value; // a hit's damage, or an event's value
    }

    /// <summary>Where an entity was at a version, and its velocity, in units and ticks.</summary>
    internal struct Trajectory
    {
        public long Version;
        public int X, Y;
        public short Vx, Vy;

        public readonly bool IsMoving => (Vx | Vy) != 0;
    }

    /// <summary>One state packet, decoded. A replica reuses it for every packet.</summary>
    internal sealed class StatePacket
    {
        private const int MaxItems = Payload.MaxBytes; // No block or entry is under a byte.

        public readonly Block[] Blocks = new Block[MaxItems];
        public readonly Entry[] Entries = new Entry[MaxItems];
        public readonly byte[] Names = new byte[2 * Payload.MaxBytes];

        /// <summary>Sets of words, of which the first has the defaults. Records may share one.</summary>
        public readonly int[] Words;

        public readonly Movement Movement = new Movement();
        public Header Header;
        public bool HasMovement;
        public int BlockCount, EntryCount, WordsUsed, NamesUsed, UnknownItems;

        public StatePacket(int[] defaultWords)
        {
            Words = new int[(MaxItems + 1) * defaultWords.Length];
            defaultWords.CopyTo(Words, 0);
        }
    }
}
