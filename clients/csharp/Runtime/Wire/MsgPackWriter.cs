#nullable enable
using System;
using System.Collections;
using System.Collections.Generic;
using System.Globalization;
using System.Text;

namespace Hordegrid.Wire
{
    /// <summary>Writes one msgpack message at a time, each value in its shortest form.</summary>
    internal sealed class MsgPackWriter
    {
        private readonly ByteQueue _out = new ByteQueue();
        private int _valuesLeft;

        public ReadOnlySpan<byte> Bytes => _out.Bytes;

        /// <summary>Discards the last message.</summary>
        public MsgPackWriter Start()
        {
            _out.Clear();
            return this;
        }

        public MsgPackWriter Nil() => Head(0xC0);

        public MsgPackWriter Bool(bool value) => Head(value ? 0xC3 : 0xC2);

        public MsgPackWriter Integer(long value) => value switch
        {
            > uint.MaxValue => Head(0xCF, value, 8),
            > sbyte.MaxValue => Sized(0xCC, value),
            >= -32 => Head((int)value),
            >= sbyte.MinValue => Head(0xD0, value, 1),
            >= short.MinValue => Head(0xD1, value, 2),
            >= int.MinValue => Head(0xD2, value, 4),
            _ => Head(0xD3, value, 8),
        };

        public MsgPackWriter String(string text)
        {
            int size = Encoding.UTF8.GetByteCount(text);
            _ = size < 32 ? Head(0xA0 | size) : Sized(0xD9, size);
            if (size > 0)
            {
                Encoding.UTF8.GetBytes(text, _out.Extend(size));
            }
            return this;
        }

        public MsgPackWriter Array(int count) => Container(0x90, 0xDC, count);

        public MsgPackWriter Map(int count) => Container(0x80, 0xDE, count);

        /// <summary>Writes a value of the types that <see cref="Client.Send"/> lists.</summary>
        /// <exception cref="FormatException">It has another type, or it is too large, as a cycle is.</exception>
        public MsgPackWriter Object(object? value, int maxValues = MsgPackLimits.MaxSentValues)
        {
            _valuesLeft = maxValues;
            return Nested(value, 0);
        }

        private MsgPackWriter Nested(object? value, int depth)
        {
            if (depth > MsgPackLimits.MaxSentDepth || --_valuesLeft < 0)
            {
                throw _valuesLeft < 0 ? MsgPackLimits.TooManyValues() : MsgPackLimits.TooDeep(MsgPackLimits.MaxSentDepth);
            }
            return value switch
            {
                null => Nil(),
                bool flag => Bool(flag),
                string text => String(text),
                ulong large when large > long.MaxValue => Head(0xCF, (long)large, 8),
                sbyte or byte or short or ushort or int or uint or long or ulong or Enum => Integer(Convert.ToInt64(value,
                    CultureInfo.InvariantCulture)),
                float single => Head(0xCA, BitConverter.SingleToInt32Bits(single), 4),
                double real => Head(0xCB, BitConverter.DoubleToInt64Bits(real), 8),
                byte[] bytes => Sized(0xC4, bytes.Length).Raw(bytes),
                ValueTuple<sbyte, byte[]> extension => Sized(0xC7, extension.Item2.Length).Head(extension.Item1).Raw(extension.Item2),
                IDictionary map => Pairs(map, depth),
                IEnumerable items => Items(items, depth),
                _ => throw new FormatException($"msgpack has no form for a {value.GetType().Name}"),
            };
        }

        private MsgPackWriter Pairs(IDictionary map, int depth)
        {
            Map(map.Count);
            foreach (DictionaryEntry pair in map)
            {
                Nested(pair.Key, depth + 1).Nested(pair.Value, depth + 1);
            }
            return this;
        }

        private MsgPackWriter Items(IEnumerable items, int depth)
        {
            var list = new List<object?>();
            foreach (object? item in items)
            {
                list.Add(list.Count < _valuesLeft ? item : throw MsgPackLimits.TooManyValues());
            }
            Array(list.Count);
            list.ForEach(item => Nested(item, depth + 1));
            return this;
        }

        private MsgPackWriter Container(int fixedType, int type16, int count) =>
            count < 16 ? Head(fixedType | count) : count <= ushort.MaxValue ? Head(type16, count, 2) : Head(type16 + 1, count, 4);

        /// <summary>For the three types in a row whose number takes 1, 2 and 4 bytes.</summary>
        private MsgPackWriter Sized(int type8, long number) =>
            number <= byte.MaxValue ? Head(type8, number, 1) : number <= ushort.MaxValue ? Head(type8 + 1, number,
                2) : Head(type8 + 2, number, 4);

        private MsgPackWriter Head(int type, long number = 0, int size = 0)
        {
            _out.Append((byte)type);
            while (--size >= 0)
            {
                _out.Append((byte)(number >> (8 * size)));
            }
            return this;
        }

        private MsgPackWriter Raw(byte[] bytes)
        {
            _out.Append(bytes);
            return this;
        }
    }
}
