#nullable enable
using System.Diagnostics.CodeAnalysis;
using System.Net;

namespace Hordegrid.Transport
{
    /// <summary>The client's only I/O. No call waits or throws.</summary>
    internal interface INetwork
    {
        /// <summary>What the system last reported, to help explain why a server does not answer.</summary>
        string? LastError { get; }

        void Send(byte[] datagram, int size, IPEndPoint to);

        /// <summary>Returns false when nothing more has arrived.</summary>
        bool TryReceive(byte[] buffer, out int size, [NotNullWhen(true)] out IPEndPoint? from);

        /// <summary>Stops listening to any other address. A later send to one has a new source port.</summary>
        void CloseAllBut(IPEndPoint? kept);
    }
}
