#nullable enable
namespace Hordegrid.Repair
{
    /// <summary>Arithmetic in GF(256), modulo 0x11D. Adding and subtracting are both exclusive or.</summary>
    internal static class GaloisField
    {
        private static readonly byte[] Products = MultiplicationTable();

        public static byte Inverse(int value) => (byte)System.Array.IndexOf(Products, (byte)1, value << 8, 256);

        /// <summary>Adds <paramref name="factor"/> times the start of one row to another.</summary>
        public static void AddMultiple(byte[] target, byte[] source, int factor, int size)
        {
            byte[] products = Products;
            for (int at = 0, row = factor << 8; at < size; at++)
            {
                target[at] ^= products[row | source[at]];
            }
        }

        private static byte[] MultiplicationTable()
        {
            var products = new byte[256 * 256];
            for (int a = 0; a < 256; a++)
            {
                for (int b = 1; b < 256; b++)
                {
                    int doubled = products[(a << 8) | (b >> 1)] << 1;
                    products[(a << 8) | b] = (byte)((doubled < 256 ? doubled : doubled ^ 0x11D) ^ (a * (b & 1)));
                }
            }
            return products;
        }
    }
}
