#nullable enable
using System;
using System.Linq;

namespace Hordegrid.Tests
{
    internal static class Check
    {
        public static void That(bool isTrue, string claim)
        {
            if (!isTrue)
            {
                throw new InvalidOperationException($"it is not true that {claim}");
            }
        }

        /// <summary>Compares as JSON, so that sequences compare by their items.</summary>
        public static void Equal(object? expected, object? actual) =>
            That(Json.Write(expected) == Json.Write(actual), $"{Json.Write(actual)} is {Json.Write(expected)}");

        public static void Contains(string? text, string part) => That(text?.Contains(part) == true, $"'{text}' contains '{part}'");

        public static void Throws<T>(Action action, string part) where T : Exception
        {
            try
            {
                action();
            }
            catch (T error)
            {
                Contains(error.Message, part);
                return;
            }
            That(false, $"it throws a {typeof(T).Name} about '{part}'");
        }

        public static byte[] Hex(string hex) =>
            Enumerable.Range(0, hex.Length / 2).Select(at => Convert.ToByte(hex.Substring(2 * at, 2), 16)).ToArray();

        public static byte[] Bytes(this Random random, int size)
        {
            var bytes = new byte[size];
            random.NextBytes(bytes);
            return bytes;
        }
    }
}
