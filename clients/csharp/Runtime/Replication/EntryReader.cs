#nullable enable
using System;
using Hordegrid.Wire;

namespace Hordegrid.Replication
{
    /// <summary>Decodes the bit-packed entries of a block. "Entries in version 2" in docs/protocol.md has their layout.</summary>
    internal sealed class EntryReader
    {
        public const int IdLowBits = 24, IdBits = 53;

        private const int ShortRecord = 0, Migration = 1, End = 2, FullRecord = 3, Hit = 4, Removal = 5, Event = 6;
        private const int FirstIdOrder = 16, AgeOrder = 3, DamageOrder = 5, SizeOrder = 5, RootOrder = 6, VelocityOrder = 7;
        private const int CoarseBits = 2, ShortVelocityBits = 7;
        private const int DefaultWords = 0, NewWords = 1, FirstWordSet = 2, MaxWordSets = 14;

        private static readonly int[] WordWidths = { 4, 8, 20, 32 };

        private readonly Geometry _geometry;
        private readonly StatePacket _packet;
        private readonly int[] _defaults;
        private readonly int[] _wordSets = new int[MaxWordSets];

        // The block that is being read
        private BitReader _bits;
        private Square _square;
        private long _key, _idLow, _lowestGeneration;
        private int _gapOrder, _idOrder, _wordSetCount, _choiceBits, _lastHit;
        private bool _hasAges;

        public EntryReader(WorldInfo world, StatePacket packet) =>
            (_geometry, _defaults, _packet) = (world.Geometry, world.DefaultWords, packet);

        /// <summary>Returns the byte at which the entries end. It is past the packet's end if any is malformed.</summary>
        public int Read(BitReader bits, long key, bool hasAges)
        {
            (_bits, _key, _square, _hasAges) = (bits, key, _geometry.SquareOf(key), hasAges);
            (_idLow, _idOrder, _wordSetCount, _choiceBits, _lastHit) = (0, FirstIdOrder, 0, 1, -1);
            _gapOrder = (int)_bits.Bits(4);
            _lowestGeneration = _bits.Golomb(0);
            for (int type = _bits.Unary(); type != End && !_bits.HasFailed; type = _bits.Unary())
            {
                if (type > Event)
                {
                    _bits.Skip(_bits.Golomb(SizeOrder));
                    _packet.UnknownItems++;
                }
                else if (_packet.EntryCount < _packet.Entries.Length)
                {
                    ReadEntry(type, ref _packet.Entries[_packet.EntryCount++]);
                }
                else
                {
                    _bits.Fail();
                }
            }
            return _bits.NextByte;
        }

        private void ReadEntry(int type, ref Entry entry)
        {
            entry.Id = type == Event ? 0 : ReadId();
            switch (type)
            {
                case ShortRecord or FullRecord:
                    entry.Kind = EntryKind.Record;
                    ReadTrajectory(ref entry.Trajectory, isShort: type == ShortRecord);
                    entry.WordsAt = ReadWords();
                    break;
                case Migration:
                    (entry.Kind, entry.Reason) = (EntryKind.Migration, RemovalReason.LeftView);
                    entry.Destination = _geometry.Destination(_key, _square, _bits.SignedGolomb(0), _bits.SignedGolomb(0),
                        _bits.SignedGolomb(0));
                    Require(entry.Destination >= 0);
                    break;
                case Removal:
                    long code = _bits.Bits(2);
                    (entry.Kind, entry.Reason) = (EntryKind.Removal,
                        code switch { 0 => RemovalReason.Died, 1 => RemovalReason.Despawned, _ => RemovalReason.LeftView });
                    Require(code != 2);
                    break;
                case Hit:
                    ReadHit(ref entry);
                    break;
                default:
                    ReadEvent(ref entry);
                    break;
            }
        }

        private long ReadId()
        {
            _idLow += _bits.Golomb(_idOrder);
            _idOrder = _gapOrder;
            long generation = _lowestGeneration + _bits.Golomb(0);
            Require(_idLow >> IdLowBits == 0 && generation >> (IdBits - IdLowBits) == 0);
            return (generation << IdLowBits) | _idLow;
        }

        private void ReadTrajectory(ref Trajectory trajectory, bool isShort)
        {
            ReadPosition(ref trajectory, isShort ? CoarseBits : 0);
            long vx = 0, vy = 0;
            if (isShort)
            {
                (vx, vy) = (_bits.SignedBits(ShortVelocityBits), _bits.SignedBits(ShortVelocityBits));
            }
            else if (_bits.Bits(1) == 1)
            {
                (vx, vy) = (_bits.SignedGolomb(VelocityOrder), _bits.SignedGolomb(VelocityOrder));
                Require(Math.Max(Math.Abs(vx), Math.Abs(vy)) <= short.MaxValue);
            }
            (trajectory.Vx, trajectory.Vy) = ((short)vx, (short)vy);
            trajectory.Version = _packet.Header.Version - (_hasAges ? _bits.Golomb(AgeOrder) : 0);
            Require(trajectory.Version >= 0);
        }

        private void ReadPosition(ref Trajectory trajectory, int droppedBits)
        {
            long left = _square.Left, top = _square.Top;
            if (_square.Shift > _geometry.RootShift)
            {
                long column = _bits.Golomb(RootOrder), row = _bits.Golomb(RootOrder);
                Require(column < _geometry.Columns && row < _geometry.Rows);
                (left, top) = (left + (column << _geometry.RootShift), top + (row << _geometry.RootShift));
            }
            int stepShift = _geometry.RootShift - Geometry.PositionBits;
            int width = Math.Min(_square.Shift - stepShift, Geometry.PositionBits) - droppedBits;
            long middle = (1 << droppedBits >> 1 << stepShift) + (1 << stepShift >> 1);
            trajectory.X = (int)(left + (_bits.Bits(width) << (droppedBits + stepShift)) + middle);
            trajectory.Y = (int)(top + (_bits.Bits(width) << (droppedBits + stepShift)) + middle);
        }

        private int ReadWords()
        {
            int choice = (int)_bits.Bits(_choiceBits);
            Require(choice < FirstWordSet + _wordSetCount);
            return choice == DefaultWords || _bits.HasFailed ? 0 : choice == NewWords ? ReadNewWords() : _wordSets[choice - FirstWordSet];
        }

        private int ReadNewWords()
        {
            int start = _packet.WordsUsed;
            long mask = _bits.Bits(_defaults.Length);
            for (int word = 0; word < _defaults.Length; word++)
            {
                long offset = ((mask >> word) & 1) == 0 ? 0 : _bits.SignedBits(WordWidths[_bits.Bits(2)]);
                _packet.Words[_packet.WordsUsed++] = unchecked((int)(_defaults[word] + offset));
            }
            if (_wordSetCount < MaxWordSets)
            {
                _wordSets[_wordSetCount++] = start;
                _choiceBits += (_wordSetCount + 1) >> _choiceBits;
            }
            return start;
        }

        private void ReadHit(ref Entry entry)
        {
            entry.Kind = EntryKind.Hit;
            if (_bits.Bits(1) == 1)
            {
                Require(_lastHit >= 0);
                ref Entry last = ref _packet.Entries[Math.Max(_lastHit, 0)];
                (entry.Attacker, entry.Value, entry.Attack) = (last.Attacker, last.Value, last.Attack);
            }
            else
            {
                entry.Attacker = _bits.Golomb(FirstIdOrder) + (_bits.Golomb(0) << IdLowBits) - 1;
                entry.Value = (int)Math.Min(_bits.Golomb(DamageOrder), int.MaxValue);
                entry.Attack = (int)Math.Min(_bits.Golomb(0), int.MaxValue) - 1;
            }
            _lastHit = _packet.EntryCount - 1;
        }

        private void ReadEvent(ref Entry entry)
        {
            entry.Kind = EntryKind.Event;
            ReadPosition(ref entry.Trajectory, 0);
            entry.Value = (int)_bits.SignedGolomb(0);
            (entry.WordsAt, entry.NameBytes) = (_packet.NamesUsed, (int)_bits.Bits(5) + 1);
            for (int at = 0; at < entry.NameBytes; at++)
            {
                _packet.Names[_packet.NamesUsed++] = (byte)_bits.Bits(8);
            }
        }

        private void Require(bool isValid)
        {
            if (!isValid)
            {
                _bits.Fail();
            }
        }
    }
}
