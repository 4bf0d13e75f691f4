#nullable enable
#if NET8_0_OR_GREATER
using System;
using System.Diagnostics.CodeAnalysis;
using System.Security.Cryptography;

namespace Hordegrid.Crypto
{
    [SuppressMessage("Design", "CA1001",
        Justification = "Keys are few, and shared between a ticket and its connection. Their safe handles free them.")]
    internal sealed class PlatformAead : IAead
    {
        private readonly ChaCha20Poly1305 _cipher;

        public PlatformAead(ReadOnlySpan<byte> key) => _cipher = new ChaCha20Poly1305(key);

        public void Seal(ReadOnlySpan<byte> nonce, ReadOnlySpan<byte> associated, ReadOnlySpan<byte> plain, Span<byte> sealedBytes) =>
            _cipher.Encrypt(nonce, plain, sealedBytes[..plain.Length], sealedBytes.Slice(plain.Length, Aead.TagBytes), associated);

        public bool TryOpen(ReadOnlySpan<byte> nonce, ReadOnlySpan<byte> associated, ReadOnlySpan<byte> sealedBytes, Span<byte> plain)
        {
            int size = sealedBytes.Length - Aead.TagBytes;
            try
            {
                _cipher.Decrypt(nonce, sealedBytes[..size], sealedBytes[size..], plain[..size], associated);
                return true;
            }
            catch (CryptographicException)
            {
                return false;
            }
        }
    }
}
#endif
