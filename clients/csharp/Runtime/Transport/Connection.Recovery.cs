#nullable enable
using System;
using System.Net;

namespace Hordegrid.Transport
{
    // A connection that is cut off offers its resume ticket to its server, and its fallback token to
    // other gateways. Meanwhile it goes on with its own keys, so a false alarm costs nothing.
    internal sealed partial class Connection
    {
        private const double ResumeAfterS = 0.5, EagerResumeS = 2, EagerFailoverS = 4, FailoverAfterDenialS = 3;

        // A connected socket keeps its source address when the device moves to another network.
        private const double NewSocketEveryS = 3;

        private ConnectToken? _ticket, _fallback;
        private Handshake? _resuming, _failingOver;
        private bool _isToldToMove;
        private double _recoveryDueS, _newSocketS, _deniedS = double.PositiveInfinity;

        public bool IsResuming => _resuming != null;

        public int Resumes { get; private set; }

        public void SetTicket(ConnectToken ticket, double nowS)
        {
            (_ticket, _timeoutS) = (ticket, ticket.TimeoutS);
            _resuming = IsResuming ? new Handshake(ticket, _sender, nowS) : null;
        }

        public void SetFallback(ConnectToken fallback, bool isDue)
        {
            (_fallback, _failingOver) = (fallback, null);
            _isToldToMove |= isDue;
        }

        private void UpdateRecovery(bool isUnheard, double nowS)
        {
            if (nowS < _recoveryDueS)
            {
                return;
            }
            _recoveryDueS = nowS + SendIntervalS;
            if (_ticket != null && (isUnheard || nowS - _heardS >= ResumeAfterS))
            {
                OfferTicket(_resuming ??= new Handshake(_ticket, _sender, nowS), nowS);
            }
            else if (IsResuming)
            {
                (_resuming, _deniedS) = (null, double.PositiveInfinity);
                Resumes++;
            }

            if (_fallback != null && (IsResuming || _isToldToMove))
            {
                OfferFallback(_failingOver ??= new Handshake(_fallback, _sender, nowS), nowS);
            }
            else if (_failingOver != null)
            {
                _failingOver = null;
                _network.CloseAllBut(_server);
            }
        }

        private void OfferTicket(Handshake resuming, double nowS)
        {
            double quietSinceS = Math.Max(Math.Max(_heardS, _newSocketS), resuming.StartedS);
            if (nowS - quietSinceS >= NewSocketEveryS && !resuming.IsChallenged(nowS) && _failingOver?.IsChallenged(nowS) != true)
            {
                _network.CloseAllBut(null);
                _newSocketS = nowS;
            }
            // Requests go on after a challenge, since the address may change again at any time.
            resuming.Request(_server, isEager: nowS - _heardS is >= ResumeAfterS and < ResumeAfterS + EagerResumeS, nowS);
            resuming.RepeatResponse(nowS);
        }

        private static void OfferFallback(Handshake failingOver, double nowS)
        {
            if (!failingOver.IsChallenged(nowS))
            {
                failingOver.Request(failingOver.NextAddress, isEager: nowS - failingOver.StartedS < EagerFailoverS, nowS);
            }
            failingOver.RepeatResponse(nowS);
        }

        private bool TryAsAnswerToTicket(in SealedPacket packet, double nowS)
        {
            if (_resuming == null || packet.Type is PacketType.Payload or PacketType.Disconnect
                || !_resuming.Token.Keys.TryOpen(packet, _body))
            {
                return false;
            }
            if (packet.Type == PacketType.Challenge)
            {
                _resuming.Answer(Body, _server, nowS);
            }
            else if (packet.Type == PacketType.Denied)
            {
                OnTicketDenied(nowS);
            }
            else if (!_replay.IsReplay(packet.Sequence))
            {
                _keys = _resuming.Token.Keys;
                Accept(packet, nowS);
            }
            return true;
        }

        /// <summary>A gateway that has been restarted denies the ticket, while the world still has the player.</summary>
        private void OnTicketDenied(double nowS)
        {
            _deniedS = Math.Min(_deniedS, nowS);
            if (_failingOver == null || nowS - _deniedS >= FailoverAfterDenialS)
            {
                End(new Closure(CloseCause.TimedOut, $"{ServerName} no longer has this connection", mayReturn: true));
            }
        }

        private Arrival TryAsAnswerToFallback(in SealedPacket packet, IPEndPoint from, double nowS)
        {
            if (_failingOver == null
                || packet.Type is not (PacketType.Challenge or PacketType.KeepAlive)
                || Array.IndexOf(_failingOver.Token.Addresses, from) < 0
                || !_failingOver.Token.Keys.TryOpen(packet, _body))
            {
                return Arrival.Nothing;
            }
            if (packet.Type == PacketType.Challenge)
            {
                if (!_failingOver.IsChallenged(nowS))
                {
                    _failingOver.Answer(Body, from, nowS);
                }
                return Arrival.Nothing;
            }
            (_keys, _timeoutS, _server) = (_failingOver.Token.Keys, _failingOver.Token.TimeoutS, from);
            _ticket = _fallback = null;
            _resuming = _failingOver = null;
            (_isToldToMove, _deniedS) = (false, double.PositiveInfinity);
            return Open(packet, nowS);
        }
    }
}
