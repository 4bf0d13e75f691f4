#nullable enable
using System;
using System.Collections.Generic;
using System.Text;
using Hordegrid.Wire;

namespace Hordegrid.Sessions
{
    /// <summary>Keeps one string for each name of an emitted event, so that a name that has been seen allocates nothing.</summary>
    internal sealed class EventNames
    {
        private const int MaxNames = 4096;

        private readonly Dictionary<uint, (byte[] Utf8, string Text)> _byCrc = new Dictionary<uint, (byte[], string)>();

        public string Get(ReadOnlySpan<byte> utf8)
        {
            uint crc = Crc32.Of(utf8);
            if (_byCrc.TryGetValue(crc, out (byte[] Utf8, string Text) known) && utf8.SequenceEqual(known.Utf8))
            {
                return known.Text;
            }
            if (_byCrc.Count == MaxNames)
            {
                _byCrc.Clear();
            }
            return (_byCrc[crc] = (utf8.ToArray(), Encoding.UTF8.GetString(utf8))).Text;
        }
    }
}
