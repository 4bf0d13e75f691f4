#nullable enable
using System;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.Net;
using Hordegrid.Transport;

namespace Hordegrid.Tests
{
    /// <summary>A network in memory.</summary>
    internal sealed class QueueNetwork : INetwork
    {
        public readonly Queue<(byte[] Datagram, IPEndPoint From)> Inbox = new Queue<(byte[], IPEndPoint)>();

        public event Action<byte[], IPEndPoint>? Sent;

        public string? LastError => null;

        public void Send(byte[] datagram, int size, IPEndPoint to) => Sent?.Invoke(datagram[..size], to);

        public bool TryReceive(byte[] buffer, out int size, [NotNullWhen(true)] out IPEndPoint? from)
        {
            bool hasArrived = Inbox.TryDequeue(out (byte[] Datagram, IPEndPoint From) next);
            (size, from) = (hasArrived ? Math.Min(next.Datagram.Length, buffer.Length) : 0, next.From);
            next.Datagram.AsSpan(0, size).CopyTo(buffer);
            return hasArrived;
        }

        public void CloseAllBut(IPEndPoint? kept)
        {
        }
    }
}
