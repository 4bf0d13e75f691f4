#nullable enable
using System;

namespace Hordegrid.Wire
{
    /// <summary>Bytes that are appended at the back and removed at the front. Its owner bounds its size.</summary>
    internal sealed class ByteQueue
    {
        private byte[] _buffer;
        private int _start;

        public ByteQueue(int capacity = 4096) => _buffer = new byte[capacity];

        public int Count { get; private set; }

        /// <summary>The content, until the next change.</summary>
        public Span<byte> Bytes => _buffer.AsSpan(_start, Count);

        public void Clear() => _start = Count = 0;

        public void Remove(int size)
        {
            Count -= size;
            _start = Count == 0 ? 0 : _start + size;
        }

        public void Append(ReadOnlySpan<byte> bytes) => bytes.CopyTo(Extend(bytes.Length));

        public void Append(byte value) => Extend(1)[0] = value;

        /// <summary>Appends the low bytes of a number, lowest first.</summary>
        public void AppendFixed(long value, int size)
        {
            Span<byte> bytes = Extend(size);
            for (int at = 0; at < size; at++)
            {
                bytes[at] = (byte)(value >> (8 * at));
            }
        }

        public void AppendVarint(long value)
        {
            for (; value >= 0x80; value >>= 7)
            {
                Append((byte)(value | 0x80));
            }
            Append((byte)value);
        }

        /// <summary>Appends a message as it stands in a channel's stream: its length, and then its bytes.</summary>
        public void AppendFramed(ReadOnlySpan<byte> message)
        {
            AppendFixed(message.Length, sizeof(uint));
            Append(message);
        }

        /// <summary>Appends so many bytes, for the caller to fill in.</summary>
        public Span<byte> Extend(int size)
        {
            if (_start + Count + size > _buffer.Length)
            {
                // Half stays free, so that moving the content to the front takes amortised constant time.
                byte[] target = 2 * (Count + size) <= _buffer.Length ? _buffer : new byte[Math.Max(2 * _buffer.Length, Count + size)];
                Buffer.BlockCopy(_buffer, _start, target, 0, Count);
                (_buffer, _start) = (target, 0);
            }
            Count += size;
            return _buffer.AsSpan(_start + Count - size, size);
        }
    }
}
