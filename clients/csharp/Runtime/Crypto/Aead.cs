#nullable enable
using System;

namespace Hordegrid.Crypto
{
    /// <summary>ChaCha20-Poly1305 (RFC 8439) under one key.</summary>
    internal interface IAead
    {
        /// <summary>Writes the ciphertext and then the tag to <paramref name="sealedBytes"/>.</summary>
        void Seal(ReadOnlySpan<byte> nonce, ReadOnlySpan<byte> associated, ReadOnlySpan<byte> plain, Span<byte> sealedBytes);

        /// <summary>Returns false if the bytes were not sealed with this key, nonce and associated data.</summary>
        bool TryOpen(ReadOnlySpan<byte> nonce, ReadOnlySpan<byte> associated, ReadOnlySpan<byte> sealedBytes, Span<byte> plain);
    }

    internal static class Aead
    {
        public const int KeyBytes = 32, NonceBytes = 12, TagBytes = 16;

        /// <summary>Returns the platform's cipher, or our own where the platform has none.</summary>
        public static IAead Create(ReadOnlySpan<byte> key)
        {
#if NET8_0_OR_GREATER
            if (System.Security.Cryptography.ChaCha20Poly1305.IsSupported)
            {
                return new PlatformAead(key);
            }
#endif
            return new ManagedAead(key);
        }
    }
}
