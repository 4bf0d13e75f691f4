#nullable enable
using System;
using System.Linq;
using System.Numerics;
using System.Text;
using Hordegrid.Crypto;

namespace Hordegrid.Tests
{
    internal static class CipherTests
    {
        public static void SealsTheExampleOfRfc8439() // section 2.8.2
        {
            byte[] plain = Encoding.ASCII.GetBytes("Ladies and Gentlemen of the class of '99: If I could offer you only one tip for the future, sunscreen would be it.");
            byte[] nonce = Check.Hex("070000004041424344454647"), associated = Check.Hex("50515253c0c1c2c3c4c5c6c7");
            byte[] expected = Check.Hex(
                "d31a8d34648e60db7b86afbc53ef7ec2a4aded51296e08fea9e2b5a736ee62d63dbea45e8ca9671282fafb69da92728b1a71de0a9e060b2905d6a5b67ecd3b36"
                + "92ddbd7f2d778b8c9803aee328091b58fab324e4fad675945585808b4831d7bc3ff4def08e4b7a9de576d26586cec64b6116"
                + "1ae10b594f09e26a7e902ecbd0600691");
            var cipher = new ManagedAead(Enumerable.Range(0x80, 32).Select(value => (byte)value).ToArray());
            var (sealedBytes, opened) = (new byte[expected.Length], new byte[plain.Length]);
            cipher.Seal(nonce, associated, plain, sealedBytes);
            Check.Equal(expected, sealedBytes);
            Check.That(cipher.TryOpen(nonce, associated, expected, opened), "it opens");
            Check.Equal(plain, opened);
        }

        public static void GivesTheKeystreamOfRfc8439() // appendix A.1, vector 2
        {
            var sealedBytes = new byte[64 + Aead.TagBytes];
            new ManagedAead(new byte[32]).Seal(new byte[12], default, new byte[64], sealedBytes);
            Check.Equal(Check.Hex("9f07e7be5551387a98ba977c732d080dcb0f29a048e3656912c6533e32ee7aed29b721769ce64e43d57133b074d839d531ed1f28510afb45ace10a1f4b794d6f"), sealedBytes[..64]);
        }

        public static void AuthenticatesAsBigIntegersDo()
        {
            // Random input never brings the accumulator near the prime, but small keys and extreme words do.
            var random = new Random(1);
            uint[] extremes = { 0, 1, 2, uint.MaxValue, uint.MaxValue, uint.MaxValue, uint.MaxValue - 1, uint.MaxValue - 4 };
            BigInteger prime = (BigInteger.One << 130) - 5, wrap = BigInteger.One << 128;
            for (int trial = 0; trial < 6000; trial++)
            {
                uint[] Words(int count) => Enumerable.Range(0, count).Select(_ => trial % 3 == 0 ? BitConverter.ToUInt32(random.Bytes(4)) : extremes[random.Next(extremes.Length)]).ToArray();
                BigInteger Number(uint[] words) => words.Reverse().Aggregate(BigInteger.Zero, (sum, word) => (sum << 32) + word);
                uint[] key = trial % 3 == 1 ? new uint[] { (uint)random.Next(1, 3), 0, 0, 0 }.Concat(Words(4)).ToArray() : Words(8);
                BigInteger r = Number(key[..4]) & Number(new uint[] { 0x0fffffff, 0x0ffffffc, 0x0ffffffc, 0x0ffffffc }), sum = 0;
                var mac = new Poly1305();
                mac.Start(key);
                for (int blocks = random.Next(1, 4); blocks > 0; blocks--)
                {
                    uint[] block = trial % 6 == 1 ? Words(1).Concat(Enumerable.Repeat(uint.MaxValue, 3)).ToArray() : Words(4);
                    mac.Add(block[0], block[1], block[2], block[3]);
                    sum = (sum + Number(block) + wrap) * r % prime;
                }
                (ulong low, ulong high) = mac.Finish();
                Check.That((sum + Number(key[4..])) % wrap == ((BigInteger)high << 64) + low, $"trial {trial} gives the same tag");
            }
        }

        public static void RejectsAnyChangedBit()
        {
            var random = new Random(2);
            byte[] key = random.Bytes(32), nonce = random.Bytes(12), associated = random.Bytes(22), sealedBytes =
                new byte[21 + Aead.TagBytes];
            foreach (IAead cipher in new[] { new ManagedAead(key), Aead.Create(key) })
            {
                cipher.Seal(nonce, associated, random.Bytes(21), sealedBytes);
                foreach (byte[] part in new[] { nonce, associated, sealedBytes })
                {
                    for (int bit = 0; bit < 8 * part.Length; bit++)
                    {
                        part[bit / 8] ^= (byte)(1 << (bit % 8));
                        Check.That(!cipher.TryOpen(nonce, associated, sealedBytes, new byte[21]), $"bit {bit} matters");
                        part[bit / 8] ^= (byte)(1 << (bit % 8));
                    }
                }
                Check.That(cipher.TryOpen(nonce, associated, sealedBytes, new byte[21]), "it opens");
            }
        }

#if NET8_0_OR_GREATER
        public static void AgreesWithThePlatformAtEverySize()
        {
            var random = new Random(3);
            for (int size = 0; size <= 1400; size++)
            {
                byte[] key = random.Bytes(32), nonce = random.Bytes(12), associated = random.Bytes(random.Next(70)), plain =
                    random.Bytes(size);
                byte[] ours = new byte[size + Aead.TagBytes], theirs = new byte[ours.Length], opened = new byte[size];
                var managed = new ManagedAead(key);
                managed.Seal(nonce, associated, plain, ours);
                ((PlatformAead)Aead.Create(key)).Seal(nonce, associated, plain, theirs);
                Check.That(ours.SequenceEqual(theirs) && managed.TryOpen(nonce, associated, theirs, opened)
                    && opened.SequenceEqual(plain), $"they agree at {size} bytes");
            }
        }
#endif
    }
}
