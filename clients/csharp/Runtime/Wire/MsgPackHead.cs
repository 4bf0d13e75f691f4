#nullable enable
using System;

namespace Hordegrid.Wire
{
    internal enum MsgPackType
    {
        Nil,
        Bool,
        Integer,
        LargeInteger, // above long.MaxValue
        Float32,
        Float64,
        String,
        Binary,
        Extension,
        Array,
        Map,
    }

    /// <summary>The start of a msgpack value: everything but a string's bytes or a container's items.</summary>
    internal readonly struct MsgPackHead
    {
        private MsgPackHead(MsgPackType type, long number, int size = 1) => (Type, Number, Size) = (type, number, size);

        public MsgPackType Type { get; }

        /// <summary>A scalar's bits, or a length.</summary>
        public long Number { get; }

        public int Size { get; }

        /// <summary>The bytes that follow the head. An extension's start with its type.</summary>
        public long ContentBytes => Type switch
        {
            MsgPackType.String or MsgPackType.Binary => Number,
            MsgPackType.Extension => Number + 1,
            _ => 0,
        };

        /// <summary>The values that follow the head. A map's keys count too.</summary>
        public long Children => Type switch
        {
            MsgPackType.Array => Number,
            MsgPackType.Map => 2 * Number,
            _ => 0,
        };

        /// <exception cref="FormatException">The head or its content is cut short, or has an unknown type.</exception>
        public static MsgPackHead Read(ReadOnlySpan<byte> data)
        {
            MsgPackHead head = data.IsEmpty ? throw CutShort() : Read(data[0], data[1..]);
            return head.ContentBytes + head.Children <= data.Length - head.Size ? head : throw CutShort();
        }

        private static MsgPackHead Read(byte first, ReadOnlySpan<byte> rest) => first switch
        {
            < 0x80 or >= 0xE0 => new MsgPackHead(MsgPackType.Integer, (sbyte)first),
            < 0x90 => new MsgPackHead(MsgPackType.Map, first & 15),
            < 0xA0 => new MsgPackHead(MsgPackType.Array, first & 15),
            < 0xC0 => new MsgPackHead(MsgPackType.String, first & 31),
            0xC0 => new MsgPackHead(MsgPackType.Nil, 0),
            0xC1 => throw new FormatException("it has an unknown type byte"),
            <= 0xC3 => new MsgPackHead(MsgPackType.Bool, first & 1),
            <= 0xC6 => WithNumber(MsgPackType.Binary, rest, 1 << (first - 0xC4)),
            <= 0xC9 => WithNumber(MsgPackType.Extension, rest, 1 << (first - 0xC7)),
            0xCA => WithNumber(MsgPackType.Float32, rest, 4),
            0xCB => WithNumber(MsgPackType.Float64, rest, 8),
            0xCF when !rest.IsEmpty && rest[0] >= 0x80 => WithNumber(MsgPackType.LargeInteger, rest, 8),
            <= 0xCF => WithNumber(MsgPackType.Integer, rest, 1 << (first - 0xCC)),
            <= 0xD3 => WithNumber(MsgPackType.Integer, rest, 1 << (first - 0xD0), isSigned: true),
            <= 0xD8 => new MsgPackHead(MsgPackType.Extension, 1 << (first - 0xD4)),
            <= 0xDB => WithNumber(MsgPackType.String, rest, 1 << (first - 0xD9)),
            <= 0xDD => WithNumber(MsgPackType.Array, rest, 2 << (first - 0xDC)),
            _ => WithNumber(MsgPackType.Map, rest, 2 << (first - 0xDE)),
        };

        private static MsgPackHead WithNumber(MsgPackType type, ReadOnlySpan<byte> rest, int size, bool isSigned = false)
        {
            if (rest.Length < size)
            {
                throw CutShort();
            }
            long number = isSigned && rest[0] >= 0x80 ? -1 : 0;
            for (int at = 0; at < size; at++)
            {
                number = (number << 8) | rest[at];
            }
            return new MsgPackHead(type, number, 1 + size);
        }

        private static FormatException CutShort() => new FormatException("it is cut short");
    }
}
