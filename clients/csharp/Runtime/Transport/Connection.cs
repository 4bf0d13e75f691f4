#nullable enable
using System;
using System.Net;

namespace Hordegrid.Transport
{
    internal enum Arrival
    {
        Nothing,
        Payload,

        /// <summary>A handshake has opened a new connection: the first, or one at another gateway.</summary>
        Opened,
    }

    /// <summary>The client's state machine of netcode 1.02. Connection.Recovery.cs adds resuming and failing over.</summary>
    internal sealed partial class Connection
    {
        private const double SendIntervalS = 0.1;
        private const int DisconnectPackets = 10;

        private readonly INetwork _network;
        private readonly PacketSender _sender;
        private readonly ReplayWindow _replay = new ReplayWindow();
        private readonly ConnectToken _token;
        private readonly IPEndPoint[] _servers;
        private readonly double _expiresS;
        private readonly byte[] _body = new byte[Wire.Payload.MaxBytes];
        private readonly byte[] _keepAlive = new byte[SealedPacket.KeepAliveBytes];
        private byte[]? _challenge;
        private PacketKeys _keys;
        private IPEndPoint _server;
        private bool _isClosedByServer;
        private int _serverIndex, _bodyBytes;
        private double _heardS, _sendDueS, _timeoutS;

        public Connection(ConnectToken token, IPEndPoint? via, INetwork network, double nowS)
        {
            (_token, _keys, _network) = (token, token.Keys, network);
            _sender = new PacketSender(network, nowS);
            _servers = via == null ? token.Addresses : new[] { via };
            _server = _servers[0];
            (_expiresS, _timeoutS) = (nowS + token.LifetimeS, token.TimeoutS);
            _heardS = _sendDueS = nowS;
        }

        public bool IsOpen { get; private set; }

        public Closure? Closure { get; private set; }

        public long BytesReceived { get; private set; }

        public long BytesSent => _sender.BytesSent;

        /// <summary>The body of the last packet, until the next call of <see cref="Receive"/>.</summary>
        public ReadOnlySpan<byte> Body => _body.AsSpan(0, _bodyBytes);

        private string ServerName => $"the server at {_server}";

        public Arrival Receive(ReadOnlySpan<byte> datagram, IPEndPoint from, double nowS)
        {
            var packet = new SealedPacket(datagram);
            // After a freeze, packets that waited in the socket must not revive a connection that has timed out.
            if (Closure != null || !packet.IsPlausible || nowS >= _heardS + _timeoutS)
            {
                return Arrival.Nothing;
            }
            _bodyBytes = packet.BodyBytes;
            bool isFromServer = from.Equals(_server);
            if (isFromServer && Expects(packet) && _keys.TryOpen(packet, _body))
            {
                BytesReceived += datagram.Length;
                return Accept(packet, nowS);
            }
            return isFromServer && TryAsAnswerToTicket(packet, nowS) ? Arrival.Nothing : TryAsAnswerToFallback(packet, from, nowS);
        }

        /// <param name="isUnheard">Whether the server seems not to get the client's packets.</param>
        /// <param name="nowS">The time.</param>
        public void Update(bool isUnheard, double nowS)
        {
            if (Closure != null)
            {
                return;
            }
            if (!IsOpen)
            {
                UpdateHandshake(nowS);
            }
            else if (_isClosedByServer)
            {
                End(new Closure(CloseCause.ClosedByServer, $"{ServerName} closed the connection"));
            }
            else if (nowS >= _heardS + _timeoutS)
            {
                End(new Closure(CloseCause.TimedOut, $"the connection timed out: {ServerName} was silent for {_timeoutS} s",
                    mayReturn: true));
            }
            else
            {
                UpdateRecovery(isUnheard, nowS);
                if (nowS >= _sendDueS)
                {
                    Send(PacketType.KeepAlive, _keepAlive, nowS);
                }
            }
        }

        public void SendPayload(ReadOnlySpan<byte> payload, double nowS)
        {
            if (IsOpen)
            {
                Send(PacketType.Payload, payload, nowS);
            }
        }

        /// <summary>Tells the server, if it may know of the connection.</summary>
        public void Close(Closure closure)
        {
            for (int copy = 0; Closure == null && _challenge != null && copy < DisconnectPackets; copy++)
            {
                _sender.Send(_keys, PacketType.Disconnect, default, _server);
            }
            End(closure);
        }

        private bool Expects(in SealedPacket packet) => packet.Type switch
        {
            PacketType.Denied => !IsOpen,
            PacketType.Challenge => _challenge == null,
            _ when IsOpen => !_replay.IsReplay(packet.Sequence),
            _ => packet.Type == PacketType.KeepAlive && _challenge != null,
        };

        private Arrival Accept(in SealedPacket packet, double nowS)
        {
            _heardS = nowS;
            switch (packet.Type)
            {
                case PacketType.Challenge:
                    (_challenge, _sendDueS) = (Body.ToArray(), nowS);
                    return Arrival.Nothing;
                case PacketType.Denied:
                    TryNextServer(new Closure(CloseCause.ServerFull, $"{ServerName} is full"), nowS);
                    return Arrival.Nothing;
                case PacketType.Disconnect:
                    _isClosedByServer = true; // Update acts on it, so that a goodbye beside it gives the reason.
                    return Arrival.Nothing;
                case PacketType.KeepAlive when !IsOpen:
                    return Open(packet, nowS);
                default:
                    _replay.Mark(packet.Sequence);
                    return packet.Type == PacketType.Payload ? Arrival.Payload : Arrival.Nothing;
            }
        }

        private Arrival Open(in SealedPacket keepAlive, double nowS)
        {
            (IsOpen, _isClosedByServer) = (true, false);
            _heardS = _sendDueS = nowS;
            Body.CopyTo(_keepAlive);
            _replay.Reset(keepAlive.Sequence);
            _network.CloseAllBut(_server);
            return Arrival.Opened;
        }

        private void UpdateHandshake(double nowS)
        {
            if (nowS >= _expiresS)
            {
                End(new Closure(CloseCause.TokenExpired, $"the connect token expired before {ServerName} let the client in",
                    mayReturn: true));
            }
            else if (nowS >= _heardS + _timeoutS)
            {
                TryNextServer(new Closure(CloseCause.NoAnswer, ExplainSilence(), mayReturn: true), nowS);
            }
            else if (nowS >= _sendDueS && _challenge != null)
            {
                Send(PacketType.Response, _challenge, nowS);
            }
            else if (nowS >= _sendDueS)
            {
                _sender.SendRequest(_token, _server);
                _sendDueS = nowS + SendIntervalS;
            }
        }

        private string ExplainSilence()
        {
            if (_challenge != null)
            {
                return $"{ServerName} did not finish the handshake in {_timeoutS} s";
            }
            return $"{ServerName} did not answer in {_timeoutS} s: " + (_network.LastError is string error
                ? $"the network reported {error}"
                : $"it may be down or out of reach, the token may have expired or be meant for another, or the network may drop datagrams of {_token.Request.Length} bytes");
        }

        private void TryNextServer(Closure failure, double nowS)
        {
            if (++_serverIndex == _servers.Length)
            {
                End(failure);
                return;
            }
            _network.CloseAllBut(null);
            (_server, _challenge) = (_servers[_serverIndex], null);
            _heardS = _sendDueS = nowS;
        }

        private void Send(PacketType type, ReadOnlySpan<byte> body, double nowS)
        {
            _sender.Send(_keys, type, body, _server);
            _sendDueS = nowS + SendIntervalS;
        }

        private void End(Closure closure)
        {
            Closure ??= closure;
            IsOpen = false;
            _resuming = _failingOver = null;
            _network.CloseAllBut(null);
        }
    }
}
