#nullable enable
using System;
using System.Diagnostics.CodeAnalysis;
using Hordegrid.Channels;
using Hordegrid.Replication;
using Hordegrid.Streaming;
using Hordegrid.Transport;
using Hordegrid.Wire;

namespace Hordegrid.Sessions
{
    internal sealed partial class Session
    {
        private void OnMessage(Channel channel, ReadOnlySpan<byte> packed, double nowS)
        {
            try
            {
                MsgPackLimits.CheckReceived(packed);
                if (channel == Channel.Control)
                {
                    OnControlMessage(new MsgPackValue(packed), nowS);
                }
                else if (channel == Channel.Game)
                {
                    OnGameMessage(packed);
                }
                else if (_isWelcomed)
                {
                    Terrain?.Stream.Receive(new MsgPackValue(packed));
                }
            }
            catch (FormatException error)
            {
                throw new ProtocolException($"the server sent a bad message on channel {(int)channel}: {error.Message}");
            }
        }

        private void OnGameMessage(ReadOnlySpan<byte> packed)
        {
            _events.AddMessage(packed);
            if (_log.CountReceived() && Welcome?.MessagesReceived != null)
            {
                _channels.Send(Channel.Control, _writer.Confirm(_log.Received));
            }
        }

        private void OnControlMessage(MsgPackValue message, double nowS)
        {
            MsgPackValue type = message["type"];
            if (type.Is("welcome"))
            {
                OnWelcome(message, nowS);
            }
            else if (type.Is("ticket"))
            {
                Connection.SetTicket(ConnectToken.FromTrimmed(message["token"].AsBytes()), nowS);
            }
            else if (type.Is("fallback"))
            {
                if (_options.Via == null) // A relay leads to one gateway only.
                {
                    Connection.SetFallback(ConnectToken.FromTrimmed(message["token"].AsBytes()), message["is_due"].IsTrue);
                }
            }
            else if (type.Is("confirm"))
            {
                _log.Confirm(message["count"].AsLong(0, Welcome.MaxCount));
            }
            else if (type.Is("retune") && State != null)
            {
                State.Predictor.Dashes = Welcome.ReadDashes(message["dashes"]);
            }
            else if (type.Is("heartbeat") && Welcome != null)
            {
                Refuse(CompareGrids((uint)message["checksum"].AsLong(0, uint.MaxValue), Welcome.World.GridChecksum));
            }
            else if (type.Is("goodbye"))
            {
                Close(new Closure(CloseCause.ClosedByServer, message["reason"].AsString(), message["may_return"].IsTrue));
            }
            else
            {
                Counters.UnknownItems++;
            }
        }

        private void OnWelcome(MsgPackValue message, double nowS)
        {
            int protocol = message["protocol"].AsInt();
            if (_isWelcomed || Refuse(protocol == Welcome.Protocol ? null : $"the server chose protocol {protocol}, and this client speaks only {Welcome.Protocol}"))
            {
                return;
            }
            var welcome = new Welcome(message);
            TerrainStream? terrain = welcome.Map == null
                ? null
                : new TerrainStream(welcome, welcome.Map, _options.TerrainPool, _events, Counters);
            if (Refuse(FindMismatch(welcome) ?? terrain?.Resize(welcome.RadiusM)) || (Welcome != null && !TryFinishFailover(welcome)))
            {
                return;
            }
            Clear();
            (Welcome, _isWelcomed) = (welcome, true);
            State = new StateStream(welcome, _events, Counters, OnFirstState, nowS);
            Terrain = terrain == null ? null : (Terrain ?? new TerrainMap(terrain)).ContinueWith(terrain);
            _channels.Send(Channel.Control, _writer.Heartbeat(welcome.World.GridChecksum));
        }

        private bool TryFinishFailover(Welcome welcome)
        {
            if (!_log.Confirm(welcome.MessagesReceived ?? 0))
            {
                Close(new Closure(CloseCause.TimedOut, "messages were lost with a gateway", mayReturn: true));
                return false;
            }
            _channels.Sender(Channel.Game).Unsent.Append(_log.Kept);
            Counters.Failovers++;
            return true;
        }

        [SuppressMessage("Design", "CA1031", Justification = "Whatever the user's check throws is reported as the reason.")]
        private string? FindMismatch(Welcome welcome)
        {
            try
            {
                return CompareGrids(welcome.ServerChecksum, welcome.World.GridChecksum)
                    ?? CompareGrids(welcome.ServerChecksum, _options.GridChecksum ?? welcome.ServerChecksum)
                    ?? _options.CheckWorld?.Invoke(welcome.World);
            }
            catch (Exception error)
            {
                return $"{nameof(ConnectOptions.CheckWorld)} failed: {error.Message}";
            }
        }

        private static string? CompareGrids(uint servers, uint clients) =>
            servers == clients ? null : $"the grids differ: the server's checksum is {servers} and the client's is {clients}";

        /// <summary>Closes the session if there is a reason to, and says whether there was.</summary>
        private bool Refuse(string? reason)
        {
            if (reason != null)
            {
                Close(new Closure(CloseCause.Incompatible, reason));
            }
            return reason != null;
        }
    }
}
