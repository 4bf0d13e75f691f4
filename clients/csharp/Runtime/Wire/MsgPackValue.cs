#nullable enable
using System;
using System.Collections.Generic;
using System.Text;

namespace Hordegrid.Wire
{
    /// <summary>
    /// A value inside a message that <see cref="MsgPackLimits"/> has passed, read in place.
    /// Reading it as the wrong type throws a <see cref="FormatException"/> that names its key.
    /// </summary>
    internal readonly ref struct MsgPackValue
    {
        private readonly ReadOnlySpan<byte> _data; // from its head to the end of the message
        private readonly MsgPackHead _head;
        private readonly string _name;

        public MsgPackValue(ReadOnlySpan<byte> data, string name = "the message")
        {
            _data = data;
            _head = data.IsEmpty ? default : MsgPackHead.Read(data);
            _name = name;
        }

        /// <summary>True for a missing key too.</summary>
        public bool IsNil => _head.Type == MsgPackType.Nil;

        public bool IsTrue => !IsNil && Expect(MsgPackType.Bool, "true or false").Number != 0;

        /// <summary>The number of an array's items.</summary>
        public int Count => (int)Expect(MsgPackType.Array, "a list").Number;

        private ReadOnlySpan<byte> Content => _data.Slice(_head.Size, (int)_head.ContentBytes);

        /// <summary>A map's value, or nil if it lacks the key.</summary>
        public MsgPackValue this[string key]
        {
            get
            {
                ReadOnlySpan<byte> rest = _data[Expect(MsgPackType.Map, "a map").Size..];
                for (long pair = 0; pair < _head.Number; pair++)
                {
                    bool isMatch = new MsgPackValue(rest).Is(key);
                    rest = Skip(rest, 1);
                    if (isMatch)
                    {
                        return new MsgPackValue(rest, key);
                    }
                    rest = Skip(rest, 1);
                }
                return new MsgPackValue(default, key);
            }
        }

        /// <summary>An item of a short array. Use <c>foreach</c> on a long one.</summary>
        public MsgPackValue this[int index] =>
            index < Count ? new MsgPackValue(Skip(_data[_head.Size..], index), _name) : throw Wrong($"a list of over {index}");

        /// <summary>Compares a string with ASCII text.</summary>
        public bool Is(string text)
        {
            bool isSame = _head.Type == MsgPackType.String && _head.Number == text.Length;
            for (int at = 0; isSame && at < text.Length; at++)
            {
                isSame = _data[_head.Size + at] == text[at];
            }
            return isSame;
        }

        public long AsLong(long min, long max) =>
            _head.Type == MsgPackType.Integer && min <= _head.Number && _head.Number <= max
                ? _head.Number
                : throw Wrong($"an integer from {min} to {max}");

        public int AsInt(int min = int.MinValue, int max = int.MaxValue) => (int)AsLong(min, max);

        public ulong AsUnsigned() => _head.Type == MsgPackType.LargeInteger ? (ulong)_head.Number : (ulong)AsLong(0, long.MaxValue);

        public string AsString() => Expect(MsgPackType.String, "a string").Number == 0 ? "" : Encoding.UTF8.GetString(Content);

        public ReadOnlySpan<byte> AsBytes() => _data.Slice(Expect(MsgPackType.Binary, "bytes").Size, (int)_head.Number);

        /// <summary>Nil counts as an empty list.</summary>
        public string[] AsStrings(int maxCount = int.MaxValue)
        {
            var strings = new List<string>();
            foreach (MsgPackValue item in this)
            {
                strings.Add(strings.Count < maxCount ? item.AsString() : throw Wrong($"a list of at most {maxCount}"));
            }
            return strings.ToArray();
        }

        /// <summary>See <see cref="GameMessage.ToValue"/> for the types.</summary>
        public object? ToObject()
        {
            ReadOnlySpan<byte> rest = _data;
            return ReadObject(ref rest);
        }

        /// <summary>Enumerates an array. Nil counts as an empty one.</summary>
        public Enumerator GetEnumerator() => IsNil ? default : new Enumerator(_data[_head.Size..], Count, _name);

        private static object? ReadObject(ref ReadOnlySpan<byte> rest)
        {
            var value = new MsgPackValue(rest);
            long number = value._head.Number;
            rest = rest[(value._head.Size + value.Content.Length)..];
            return value._head.Type switch
            {
                MsgPackType.Bool => number != 0,
                MsgPackType.Integer => number,
                MsgPackType.LargeInteger => (ulong)number,
                MsgPackType.Float32 => (double)BitConverter.Int32BitsToSingle((int)number),
                MsgPackType.Float64 => BitConverter.Int64BitsToDouble(number),
                MsgPackType.String => value.AsString(),
                MsgPackType.Binary => value.Content.ToArray(),
                MsgPackType.Extension => ((sbyte)value.Content[0], value.Content[1..].ToArray()),
                MsgPackType.Array => ReadList(ref rest, (int)number),
                MsgPackType.Map => ReadMap(ref rest, (int)number),
                _ => null,
            };
        }

        private static List<object?> ReadList(ref ReadOnlySpan<byte> rest, int count)
        {
            var list = new List<object?>(count);
            while (list.Count < count)
            {
                list.Add(ReadObject(ref rest));
            }
            return list;
        }

        private static Dictionary<object, object?> ReadMap(ref ReadOnlySpan<byte> rest, int count)
        {
            var map = new Dictionary<object, object?>(count);
            for (int pair = 0; pair < count; pair++)
            {
                map[ReadObject(ref rest)!] = ReadObject(ref rest);
            }
            return map;
        }

        private static ReadOnlySpan<byte> Skip(ReadOnlySpan<byte> rest, long values)
        {
            for (; values > 0; values--)
            {
                MsgPackHead head = MsgPackHead.Read(rest);
                rest = rest[(head.Size + (int)head.ContentBytes)..];
                values += head.Children;
            }
            return rest;
        }

        private MsgPackHead Expect(MsgPackType type, string description) => _head.Type == type ? _head : throw Wrong(description);

        private FormatException Wrong(string description) => new FormatException($"{_name} must be {description}");

        public ref struct Enumerator
        {
            private readonly string _name;
            private ReadOnlySpan<byte> _rest;
            private int _left;

            public Enumerator(ReadOnlySpan<byte> items, int count, string name)
            {
                _rest = items;
                (_left, _name) = (count, name);
                Current = default;
            }

            public MsgPackValue Current { get; private set; }

            public bool MoveNext()
            {
                if (_left-- <= 0)
                {
                    return false;
                }
                Current = new MsgPackValue(_rest, _name);
                _rest = Skip(_rest, 1);
                return true;
            }
        }
    }
}
