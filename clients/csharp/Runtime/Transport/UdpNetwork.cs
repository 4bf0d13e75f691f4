#nullable enable
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.Net;
using System.Net.Sockets;

namespace Hordegrid.Transport
{
    /// <summary>
    /// A connected UDP socket for each address that is sent to. Only a connected socket can send and
    /// receive without allocating on every runtime, and the system then filters out other senders.
    /// </summary>
    internal sealed class UdpNetwork : INetwork
    {
        private const int MaxSockets = 2 * ConnectToken.MaxAddresses;
        private const int WantedBufferBytes = 4 << 20, LeastBufferBytes = 128 << 10;

        private readonly List<(IPEndPoint Address, Socket Socket)> _sockets = new List<(IPEndPoint, Socket)>();
        private SocketError _lastError;

        public string? LastError => _lastError == SocketError.Success ? null : _lastError.ToString();

        public void Send(byte[] datagram, int size, IPEndPoint to)
        {
            int index = IndexOf(to);
            if (index >= 0 || TryOpen(to, out index))
            {
                _sockets[index].Socket.Send(datagram, 0, size, SocketFlags.None, out SocketError error);
                Handle(error, index);
            }
        }

        public bool TryReceive(byte[] buffer, out int size, [NotNullWhen(true)] out IPEndPoint? from)
        {
            for (int index = _sockets.Count - 1; index >= 0; index--)
            {
                from = _sockets[index].Address;
                size = _sockets[index].Socket.Receive(buffer, 0, buffer.Length, SocketFlags.None, out SocketError error);
                if (error != SocketError.WouldBlock)
                {
                    size = error == SocketError.Success ? size : 0; // Datagrams may wait behind an error.
                    Handle(error, index);
                    return true;
                }
            }
            (size, from) = (0, null);
            return false;
        }

        public void CloseAllBut(IPEndPoint? kept)
        {
            _lastError = SocketError.Success;
            for (int index = _sockets.Count - 1; index >= 0; index--)
            {
                if (!_sockets[index].Address.Equals(kept))
                {
                    Close(index);
                }
            }
        }

        private int IndexOf(IPEndPoint address)
        {
            int index = _sockets.Count - 1;
            while (index >= 0 && !_sockets[index].Address.Equals(address))
            {
                index--;
            }
            return index;
        }

        private bool TryOpen(IPEndPoint address, out int index)
        {
            if (_sockets.Count == MaxSockets)
            {
                Close(1); // The first is the connection's own.
            }
            index = _sockets.Count;
            Socket? socket = null;
            try
            {
                socket = new Socket(address.AddressFamily, SocketType.Dgram, ProtocolType.Udp);
                GrowReceiveBuffer(socket);
                socket.Connect(address);
                socket.Blocking = false;
                _sockets.Add((address, socket));
                return true;
            }
            catch (SocketException error)
            {
                socket?.Dispose();
                _lastError = error.SocketErrorCode;
                return false;
            }
        }

        /// <summary>A large view's datagrams wait a whole frame. Some systems refuse a size that others would reduce.</summary>
        private static void GrowReceiveBuffer(Socket socket)
        {
            for (int size = WantedBufferBytes; size >= LeastBufferBytes; size /= 2)
            {
                try
                {
                    socket.ReceiveBufferSize = size;
                    return;
                }
                catch (SocketException)
                {
                    // Try half as much.
                }
            }
        }

        private void Handle(SocketError error, int index)
        {
            if (error is SocketError.Success or SocketError.WouldBlock or SocketError.MessageSize or SocketError.NoBufferSpaceAvailable or SocketError.Interrupted)
            {
                return;
            }
            _lastError = error;
            // These three can be reports from the path. Any other error means that the device has lost its
            // address, or that the system has reclaimed the socket, so the next send opens a new one.
            if (error is not (SocketError.ConnectionRefused or SocketError.ConnectionReset or SocketError.HostUnreachable))
            {
                Close(index);
            }
        }

        private void Close(int index)
        {
            _sockets[index].Socket.Dispose();
            _sockets.RemoveAt(index);
        }
    }
}
