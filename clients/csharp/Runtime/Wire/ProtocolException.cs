#nullable enable
using System;

namespace Hordegrid.Wire
{
    /// <summary>The server broke the protocol. The session catches this, and closes with its message.</summary>
    internal sealed class ProtocolException : Exception
    {
        public ProtocolException(string message) : base(message)
        {
        }
    }
}
