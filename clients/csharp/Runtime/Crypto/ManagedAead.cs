#nullable enable
using System;
using System.Buffers.Binary;
using System.Runtime.InteropServices;
using System.Security.Cryptography;

namespace Hordegrid.Crypto
{
    /// <summary>
    /// ChaCha20-Poly1305 from RFC 8439, for platforms that lack it, such as Unity.
    /// No branch or array index depends on the key or the plaintext.
    /// </summary>
    internal sealed class ManagedAead : IAead
    {
        private const int BlockBytes = 64, BlockWords = 16, CounterWord = 12, DoubleRounds = 10;

        // The four constants of section 2.3, then the key, the block counter and the nonce.
        private readonly uint[] _state =
            new uint[BlockWords] { 0x61707865, 0x3320646e, 0x79622d32, 0x6b206574, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 };
        private readonly uint[] _block = new uint[BlockWords];
        private readonly Poly1305 _mac = new Poly1305();

        // Mono indexes arrays several times faster than spans, so the text is worked on here, as words.
        private uint[] _text = new uint[320];

        public ManagedAead(ReadOnlySpan<byte> key) => key.CopyTo(BytesOf(_state).Slice(16, Aead.KeyBytes));

        public void Seal(ReadOnlySpan<byte> nonce, ReadOnlySpan<byte> associated, ReadOnlySpan<byte> plain, Span<byte> sealedBytes)
        {
            Start(nonce, associated);
            Load(plain);
            ApplyKeystream(plain.Length);
            BytesOf(_text)[..plain.Length].CopyTo(sealedBytes);
            Authenticate(associated.Length, plain.Length, sealedBytes.Slice(plain.Length, Aead.TagBytes));
        }

        public bool TryOpen(ReadOnlySpan<byte> nonce, ReadOnlySpan<byte> associated, ReadOnlySpan<byte> sealedBytes, Span<byte> plain)
        {
            int size = sealedBytes.Length - Aead.TagBytes;
            Span<byte> tag = stackalloc byte[Aead.TagBytes];
            Start(nonce, associated);
            Load(sealedBytes[..size]);
            Authenticate(associated.Length, size, tag);
            if (!CryptographicOperations.FixedTimeEquals(tag, sealedBytes[size..]))
            {
                return false;
            }
            ApplyKeystream(size);
            BytesOf(_text)[..size].CopyTo(plain);
            return true;
        }

        // Every platform that runs .NET or Unity is little-endian, as the RFC's words are.
        private static Span<byte> BytesOf(uint[] words) => MemoryMarshal.AsBytes(words.AsSpan());

        private void Start(ReadOnlySpan<byte> nonce, ReadOnlySpan<byte> associated)
        {
            nonce.CopyTo(BytesOf(_state)[^Aead.NonceBytes..]);
            _state[CounterWord] = 0;
            NextBlock();
            _mac.Start(_block);
            Load(associated);
            AddPadded(associated.Length);
        }

        private void Load(ReadOnlySpan<byte> bytes)
        {
            int words = (bytes.Length / BlockBytes + 1) * BlockWords;
            if (_text.Length < words)
            {
                _text = new uint[words];
            }
            bytes.CopyTo(BytesOf(_text));
        }

        private void AddPadded(int size)
        {
            BytesOf(_text).Slice(size, -size & 15).Clear();
            for (int word = 0; 4 * word < size; word += 4)
            {
                _mac.Add(_text[word], _text[word + 1], _text[word + 2], _text[word + 3]);
            }
        }

        private void Authenticate(int associatedSize, int size, Span<byte> tag)
        {
            AddPadded(size);
            _mac.Add((uint)associatedSize, 0, (uint)size, 0);
            (ulong low, ulong high) = _mac.Finish();
            BinaryPrimitives.WriteUInt64LittleEndian(tag, low);
            BinaryPrimitives.WriteUInt64LittleEndian(tag[8..], high);
        }

        private void ApplyKeystream(int size)
        {
            uint[] text = _text, block = _block;
            for (int start = 0; 4 * start < size; start += BlockWords)
            {
                NextBlock();
                for (int word = 0; word < block.Length; word++)
                {
                    text[start + word] ^= block[word];
                }
            }
        }

        private void NextBlock()
        {
            uint[] state = _state, x = _block;
            Array.Copy(state, x, BlockWords);
            for (int round = 0; round < DoubleRounds; round++)
            {
                QuarterRound(x, 0, 4, 8, 12);
                QuarterRound(x, 1, 5, 9, 13);
                QuarterRound(x, 2, 6, 10, 14);
                QuarterRound(x, 3, 7, 11, 15);
                QuarterRound(x, 0, 5, 10, 15);
                QuarterRound(x, 1, 6, 11, 12);
                QuarterRound(x, 2, 7, 8, 13);
                QuarterRound(x, 3, 4, 9, 14);
            }
            for (int word = 0; word < x.Length; word++)
            {
                x[word] = unchecked(x[word] + state[word]);
            }
            state[CounterWord]++;
        }

        private static void QuarterRound(uint[] x, int ia, int ib, int ic, int id)
        {
            uint a = x[ia], b = x[ib], c = x[ic], d = x[id];
            unchecked
            {
                a += b; d ^= a; d = (d << 16) | (d >> 16);
                c += d; b ^= c; b = (b << 12) | (b >> 20);
                a += b; d ^= a; d = (d << 8) | (d >> 24);
                c += d; b ^= c; b = (b << 7) | (b >> 25);
            }
            x[ia] = a; x[ib] = b; x[ic] = c; x[id] = d;
        }
    }
}
