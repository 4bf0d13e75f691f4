#nullable enable
using System;
using System.Net;
using Hordegrid.Channels;
using Hordegrid.Prediction;
using Hordegrid.Replication;
using Hordegrid.Transport;
using Hordegrid.Wire;

namespace Hordegrid.Sessions
{
    /// <summary>
    /// The client's core: all that follows from one connect token, through any resumes and failovers.
    /// It reads no clock and opens no socket. Session.Messages.cs handles what the channels deliver.
    /// </summary>
    internal sealed partial class Session
    {
        private const double JoinTimeoutS = 30, FirstRttS = 0.2, LookEveryS = 1.0 / 30;

        // With this much input unapplied, a player takes it that its packets are not arriving.
        private const double UnheardAfterS = 1;

        private readonly ConnectOptions _options;
        private readonly bool _isRejoin;
        private readonly EventQueue _events;
        private readonly MsgPackWriter _writer = new MsgPackWriter();
        private readonly MessageLog _log = new MessageLog();
        private readonly PayloadSink _sendPayload;
        private ReliableChannels _channels = new ReliableChannels();
        private double _worldDueS = double.PositiveInfinity, _lookDueS;
        private bool _isWelcomed; // on the present connection
        private bool _hasNewCentre, _hasNewRadius;

        /// <summary>
        /// It keeps the view in <paramref name="options"/> current, so that another gateway or a rejoin is asked for
        /// the same.
        /// </summary>
        public Session(ConnectToken token, ConnectOptions options, bool isRejoin, INetwork network, EventQueue events, double nowS)
        {
            (_options, _isRejoin, _events) = (options, isRejoin, events);
            Connection = new Connection(token, options.Via, network, nowS);
            _sendPayload = Connection.SendPayload;
        }

        public Connection Connection { get; }

        public Counters Counters { get; } = new Counters();

        public Controls Controls { get; } = new Controls();

        public Welcome? Welcome { get; private set; }

        public StateStream? State { get; private set; }

        public TerrainMap? Terrain { get; private set; }

        /// <summary>The player's smoothed, predicted position, or the centre of a spectator's view, in metres.</summary>
        public (double X, double Y) Position { get; private set; }

        /// <summary>It is called once, just before the first state packet is applied.</summary>
        public Action? Joined { get; set; }

        public bool IsJoining => Joined != null && Connection.Closure == null;

        public bool IsResuming => Connection.IsResuming || !_isWelcomed;

        public bool HasUnsentMessages => Connection.IsOpen && (_isWelcomed ? !_channels.Sender(Channel.Game).IsIdle : Welcome != null);

        public void Receive(ReadOnlySpan<byte> datagram, IPEndPoint from, double nowS)
        {
            try
            {
                Arrival arrival = Connection.Receive(datagram, from, nowS);
                if (arrival == Arrival.Opened)
                {
                    OnOpened(nowS);
                }
                else if (arrival == Arrival.Payload)
                {
                    OnPayload(Connection.Body, nowS);
                }
            }
            catch (ProtocolException error)
            {
                Close(new Closure(CloseCause.ProtocolError, error.Message));
            }
        }

        /// <summary>Go on calling this after the session has closed, so that its entities time out.</summary>
        public void Update(double nowS)
        {
            if (nowS >= _worldDueS && Connection.IsOpen)
            {
                Close(new Closure(CloseCause.NoAnswer, $"the server sent no world in {JoinTimeoutS} s", mayReturn: true));
            }
            Connection.Update(isUnheard: _isWelcomed && State!.Inputs.UnappliedS(State.Replica.Newest.InputTicks) > UnheardAfterS, nowS);
            State?.Maintain(nowS);
            if (!Connection.IsOpen)
            {
                Terrain?.Stream.Pool.DiscardAll(); // The server no longer keeps it current.
                return;
            }
            try
            {
                if (_isWelcomed)
                {
                    Play(State!, nowS);
                }
                long rttMs = State?.Replica.Newest.RttMs ?? 0;
                _channels.Flush(_sendPayload, rttMs > 0 ? rttMs / 1000.0 : FirstRttS, nowS);
            }
            catch (ProtocolException error)
            {
                Close(new Closure(CloseCause.ProtocolError, error.Message));
            }
        }

        public void Close(Closure closure) => Connection.Close(closure);

        /// <summary>Reports everything that it holds as gone, before another world takes its place.</summary>
        public void Clear()
        {
            State?.Replica.EvictAll();
            Terrain?.Stream.Pool.DiscardAll();
        }

        /// <summary>Returns false if too much is waiting already.</summary>
        public bool TrySend(ReadOnlySpan<byte> packed)
        {
            ChannelSender sender = _channels.Sender(Channel.Game);
            if (!(_isWelcomed ? sender.HasRoomFor(packed.Length) : _log.HasRoomFor(packed.Length)))
            {
                return false;
            }
            if (_isWelcomed) // Between two gateways, a message waits in the log alone.
            {
                sender.Unsent.AppendFramed(packed);
            }
            if (Welcome!.MessagesReceived != null)
            {
                _log.Keep(packed);
            }
            return true;
        }

        public void OnViewChanged(bool hasNewCentre, bool hasNewRadius) =>
            (_hasNewCentre, _hasNewRadius) = (_hasNewCentre || hasNewCentre, _hasNewRadius || hasNewRadius);

        private void OnOpened(double nowS)
        {
            if (Welcome != null)
            {
                _channels = new ReliableChannels();
                Terrain?.Stream.Pool.DiscardAll();
            }
            (_isWelcomed, _worldDueS) = (false, nowS + JoinTimeoutS);
            _channels.Send(Channel.Control, _writer.Hello(_options, _isRejoin && Welcome == null, _log.Received));
        }

        private void OnPayload(ReadOnlySpan<byte> payload, double nowS)
        {
            if (payload[0] is Payload.Fragment or Payload.FragmentAck)
            {
                Channel channel = _channels.Accept(payload, nowS);
                while (Connection.IsOpen && _channels.Receiver(channel).TryTake(out ReadOnlySpan<byte> message))
                {
                    OnMessage(channel, message, nowS);
                }
            }
            else if (payload[0] is not (Payload.State or Payload.Fec))
            {
                Counters.UnknownItems++;
            }
            else if (_isWelcomed) // A packet that overtakes the welcome is not acknowledged, and so is resent.
            {
                State!.Receive(payload, nowS);
            }
        }

        private void OnFirstState()
        {
            Joined?.Invoke();
            (Joined, _worldDueS) = (null, double.PositiveInfinity);
        }

        private void Play(StateStream state, double nowS)
        {
            if (state.Inputs.MakeDue(Controls, nowS))
            {
                Connection.SendPayload(state.WriteAck(nowS), nowS);
            }
            if (state.HasState)
            {
                (double x, double y) = state.Predictor.Show(Terrain, nowS);
                Position = (x * Units.Metres, y * Units.Metres);
                if (Terrain?.Stream.Update(Position, _writer, nowS) == true)
                {
                    _channels.Send(Channel.Terrain, _writer);
                }
            }
            if ((_hasNewCentre || _hasNewRadius) && nowS >= _lookDueS && _channels.Sender(Channel.Control).Unsent.Count == 0)
            {
                _channels.Send(Channel.Control,
                    _writer.Look(_hasNewCentre ? _options.Spectate : null, _hasNewRadius ? _options.ViewRadius : null));
                (_hasNewCentre, _hasNewRadius, _lookDueS) = (false, false, nowS + LookEveryS);
            }
        }
    }
}
