#nullable enable
using System;
using System.Text;

namespace Hordegrid.Wire
{
    /// <summary>Checks that bytes are one whole msgpack value, within the limits of its direction.</summary>
    internal static class MsgPackLimits
    {
        public const int MaxBytes = 1 << 20, MaxSentValues = 16_000, MaxSentDepth = 64;

        private const int MaxReceivedDepth = 1024;

        private static readonly UTF8Encoding StrictUtf8 = new UTF8Encoding(false, throwOnInvalidBytes: true);

        /// <exception cref="FormatException">Its message names the fault.</exception>
        public static void CheckReceived(ReadOnlySpan<byte> packed) => Check(packed, MaxReceivedDepth, isSent: false);

        /// <exception cref="FormatException">The server would disconnect a client that sent this.</exception>
        public static void CheckSent(ReadOnlySpan<byte> packed)
        {
            if (packed.Length > MaxBytes)
            {
                throw new FormatException($"it has over {MaxBytes} bytes");
            }
            Check(packed, MaxSentDepth, isSent: true);
        }

        public static FormatException TooDeep(int limit) => new FormatException($"it is nested over {limit} deep");

        public static FormatException TooManyValues() => new FormatException($"it has over {MaxSentValues} values; send bulk as bytes");

        private static void Check(ReadOnlySpan<byte> rest, int maxDepth, bool isSent)
        {
            // For each open container, twice the values that it still lacks, plus 1 if it is a map.
            Span<int> open = stackalloc int[maxDepth + 1];
            open[0] = 2;
            for (int depth = 0, values = 1; depth >= 0; values++)
            {
                MsgPackHead head = MsgPackHead.Read(rest);
                bool isKey = (open[depth] & 3) == 1;
                if (isKey && head.Type is not (MsgPackType.String or MsgPackType.Binary or MsgPackType.Integer or MsgPackType.LargeInteger or MsgPackType.Bool))
                {
                    throw new FormatException("a map's keys must be strings, bytes or integers");
                }
                if (isSent)
                {
                    CheckSentValue(head, rest, values);
                }
                rest = rest[(head.Size + (int)head.ContentBytes)..];
                open[depth] -= 2;
                if (head.Type is MsgPackType.Array or MsgPackType.Map)
                {
                    depth = depth < maxDepth ? depth + 1 : throw TooDeep(maxDepth);
                    open[depth] = 2 * (int)head.Children + (head.Type == MsgPackType.Map ? 1 : 0);
                }
                while (depth >= 0 && open[depth] < 2)
                {
                    depth--;
                }
            }
            if (!rest.IsEmpty)
            {
                throw new FormatException("bytes follow its end");
            }
        }

        private static void CheckSentValue(MsgPackHead head, ReadOnlySpan<byte> value, int number)
        {
            if (number > MaxSentValues)
            {
                throw TooManyValues();
            }
            try
            {
                if (head.Type == MsgPackType.String && head.Number > 0)
                {
                    _ = StrictUtf8.GetCharCount(value.Slice(head.Size, (int)head.Number));
                }
            }
            catch (DecoderFallbackException)
            {
                throw new FormatException("a string is not UTF-8");
            }
        }
    }
}
