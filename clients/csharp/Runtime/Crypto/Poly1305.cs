#nullable enable
namespace Hordegrid.Crypto
{
    /// <summary>
    /// The authenticator of RFC 8439, section 2.5, over whole blocks of 16 bytes.
    /// A number modulo 2^130 - 5 is five limbs of 26 bits, so that sums of products fit in 64.
    /// </summary>
    internal sealed class Poly1305
    {
        private const int LimbBits = 26;
        private const ulong Limb = (1 << LimbBits) - 1;

        private ulong _r0, _r1, _r2, _r3, _r4;
        private ulong _a0, _a1, _a2, _a3, _a4;
        private uint _s0, _s1, _s2, _s3;

        /// <summary>The key is the first eight words.</summary>
        public void Start(uint[] key)
        {
            ulong low = Join(key[0], key[1]) & 0x0ffffffc0fffffff, high = Join(key[2], key[3]) & 0x0ffffffc0ffffffc;
            (_r0, _r1, _r2, _r3, _r4) =
                (low & Limb, (low >> 26) & Limb, ((low >> 52) | (high << 12)) & Limb, (high >> 14) & Limb, high >> 40);
            (_s0, _s1, _s2, _s3) = (key[4], key[5], key[6], key[7]);
            _a0 = _a1 = _a2 = _a3 = _a4 = 0;
        }

        /// <summary>Sets the accumulator to (accumulator + block + 2^128) x r.</summary>
        public void Add(uint word0, uint word1, uint word2, uint word3)
        {
            ulong low = Join(word0, word1), high = Join(word2, word3);
            ulong a0 = _a0 + (low & Limb);
            ulong a1 = _a1 + ((low >> 26) & Limb);
            ulong a2 = _a2 + (((low >> 52) | (high << 12)) & Limb);
            ulong a3 = _a3 + ((high >> 14) & Limb);
            ulong a4 = _a4 + ((high >> 40) | (1 << 24));

            // What passes 2^130 comes back at the bottom, times 5.
            _a0 = a0 * _r0 + 5 * (a1 * _r4 + a2 * _r3 + a3 * _r2 + a4 * _r1);
            _a1 = a0 * _r1 + a1 * _r0 + 5 * (a2 * _r4 + a3 * _r3 + a4 * _r2);
            _a2 = a0 * _r2 + a1 * _r1 + a2 * _r0 + 5 * (a3 * _r4 + a4 * _r3);
            _a3 = a0 * _r3 + a1 * _r2 + a2 * _r1 + a3 * _r0 + 5 * a4 * _r4;
            _a4 = a0 * _r4 + a1 * _r3 + a2 * _r2 + a3 * _r1 + a4 * _r0;
            Carry();
        }

        /// <summary>Returns the low 128 bits of the fully reduced accumulator plus s.</summary>
        public (ulong Low, ulong High) Finish()
        {
            Carry();
            // The accumulator is now under twice the prime. It is not under the prime itself if adding 5
            // carries into bit 130, and then adding 5 subtracts the prime from the bits that are kept.
            ulong carry = (_a0 + 5) >> LimbBits;
            carry = (_a1 + carry) >> LimbBits;
            carry = (_a2 + carry) >> LimbBits;
            carry = (_a3 + carry) >> LimbBits;
            carry = (_a4 + carry) >> LimbBits;

            ulong word0 = _a0 + 5 * carry + (_a1 << 26) + _s0;
            ulong word1 = (word0 >> 32) + (_a2 << 20) + _s1;
            ulong word2 = (word1 >> 32) + (_a3 << 14) + _s2;
            ulong word3 = (word2 >> 32) + (_a4 << 8) + _s3;
            return ((word0 & uint.MaxValue) | (word1 << 32), (word2 & uint.MaxValue) | (word3 << 32));
        }

        private static ulong Join(uint low, uint high) => low | ((ulong)high << 32);

        private void Carry()
        {
            ulong a1 = _a1 + (_a0 >> LimbBits);
            ulong a2 = _a2 + (a1 >> LimbBits);
            ulong a3 = _a3 + (a2 >> LimbBits);
            ulong a4 = _a4 + (a3 >> LimbBits);
            ulong a0 = (_a0 & Limb) + 5 * (a4 >> LimbBits);
            _a0 = a0 & Limb;
            _a1 = (a1 & Limb) + (a0 >> LimbBits);
            _a2 = a2 & Limb;
            _a3 = a3 & Limb;
            _a4 = a4 & Limb;
        }
    }
}
