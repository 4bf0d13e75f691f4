#nullable enable
using System;
using Hordegrid.Wire;

namespace Hordegrid.Replication
{
    /// <summary>
    /// Decodes a whole state packet, so that none of a malformed one is applied.
    /// <code>block   key varint | flags u8 | [entries] | [parts varint] | [checksum]</code>
    /// </summary>
    internal sealed class StatePacketReader
    {
        private const int KindMask = 3, MoreParts = 4, LastPart = 8, GapShift = 4;
        private const int MaxLength = 1 << 30, MaxParts = 1 << 20;

        private readonly Geometry _geometry;
        private readonly int _periodTicks, _wordCount;
        private readonly byte[] _padded = new byte[Payload.MaxBytes + BitReader.SpareBytes];
        private readonly EntryReader _entries;

        public StatePacketReader(WorldInfo world)
        {
            (_geometry, _periodTicks, _wordCount) = (world.Geometry, world.PeriodTicks, world.DefaultWords.Length);
            Packet = new StatePacket(world.DefaultWords);
            _entries = new EntryReader(world, Packet);
        }

        public StatePacket Packet { get; }

        public bool TryReadHeader(ref ByteReader reader)
        {
            ref Header header = ref Packet.Header;
            header.Number = reader.Varint();
            header.OldestKept = header.Number - reader.Varint();
            header.Tick = reader.Varint();
            header.RttMs = reader.Varint();
            header.InputTicks = reader.Varint();
            header.Speed = reader.Varint();
            header.ViewX = reader.Signed();
            header.ViewY = reader.Signed();
            header.GrantedRadius = reader.Varint();
            header.Version = header.Tick / _periodTicks - reader.Varint();
            long longest = Math.Max(Math.Max(Math.Abs(header.ViewX), Math.Abs(header.ViewY)), Math.Max(header.GrantedRadius, header.Speed));
            return !reader.HasFailed && header.OldestKept >= 0 && header.Version >= 0 && longest < MaxLength;
        }

        public bool TryReadBlocks(ReadOnlySpan<byte> data)
        {
            data.CopyTo(_padded);
            Packet.BlockCount = Packet.EntryCount = Packet.NamesUsed = Packet.UnknownItems = 0;
            (Packet.WordsUsed, Packet.HasMovement) = (_wordCount, false);
            int paddingStart = data.Length;
            while (paddingStart > 0 && _padded[paddingStart - 1] == 0)
            {
                paddingStart--;
            }
            var reader = new ByteReader(data);
            while (reader.Position < paddingStart)
            {
                long key = reader.Varint();
                byte flags = reader.Byte();
                if (key >= _geometry.EndKey || reader.HasFailed)
                {
                    return false;
                }
                if (key >= _geometry.FirstNoticeKey && key < _geometry.FirstPrivateKey)
                {
                    ReadNotice(ref reader, key - _geometry.FirstNoticeKey, size: flags);
                }
                else
                {
                    ReadBlock(ref reader, key, flags, data.Length);
                }
            }
            return !reader.HasFailed;
        }

        private void ReadNotice(ref ByteReader reader, long notice, int size)
        {
            ReadOnlySpan<byte> content = reader.Bytes(size);
            if (notice != 0)
            {
                Packet.UnknownItems++;
            }
            else if (!(Packet.HasMovement = Packet.Movement.TryRead(content)))
            {
                reader.Fail();
            }
        }

        private void ReadBlock(ref ByteReader reader, long key, int flags, int end)
        {
            ref Block block = ref Packet.Blocks[Packet.BlockCount++];
            block = new Block { Key = key, Kind = (BlockKind)(flags & KindMask), Gap = flags >> GapShift, FirstEntry = Packet.EntryCount };
            if (block.Kind is BlockKind.Delta or BlockKind.Keyframe)
            {
                reader.Position = _entries.Read(new BitReader(_padded, reader.Position, end), key,
                    hasAges: block.Kind == BlockKind.Keyframe);
            }
            block.EndEntry = Packet.EntryCount;
            if (block.Kind != BlockKind.Drop && (flags & MoreParts) == 0)
            {
                long parts = (flags & LastPart) == 0 ? 1 : reader.Varint();
                block.Parts = (int)parts;
                block.Checksum = (uint)reader.Fixed(block.Kind == BlockKind.Delta ? sizeof(ushort) : sizeof(uint));
                if (parts is < 1 or > MaxParts)
                {
                    reader.Fail();
                }
            }
        }
    }
}
