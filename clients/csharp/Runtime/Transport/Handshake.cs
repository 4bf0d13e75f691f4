#nullable enable
using System;
using System.Net;

namespace Hordegrid.Transport
{
    /// <summary>A handshake that runs beside a live connection, with its resume ticket or its fallback token.</summary>
    internal sealed class Handshake
    {
        private const double SlowIntervalS = 0.5, ChallengeLifetimeS = 1;

        private readonly PacketSender _sender;
        private readonly byte[] _challenge = new byte[SealedPacket.ChallengeBytes];
        private IPEndPoint? _challenger;
        private double _challengedS = double.NegativeInfinity, _requestedS = double.NegativeInfinity;
        private int _requests;

        public Handshake(ConnectToken token, PacketSender sender, double nowS) => (Token, _sender, StartedS) = (token, sender, nowS);

        public ConnectToken Token { get; }

        public double StartedS { get; }

        /// <summary>The token's addresses take turns.</summary>
        public IPEndPoint NextAddress => Token.Addresses[_requests % Token.Addresses.Length];

        public bool IsChallenged(double nowS) => nowS - _challengedS < ChallengeLifetimeS;

        /// <summary>A request has a kilobyte, so they are frequent only while the caller is eager.</summary>
        public void Request(IPEndPoint to, bool isEager, double nowS)
        {
            if (isEager || nowS - _requestedS >= SlowIntervalS)
            {
                _sender.SendRequest(Token, to);
                (_requestedS, _requests) = (nowS, _requests + 1);
            }
        }

        public void Answer(ReadOnlySpan<byte> challenge, IPEndPoint from, double nowS)
        {
            challenge.CopyTo(_challenge);
            (_challenger, _challengedS) = (from, nowS);
            RepeatResponse(nowS);
        }

        public void RepeatResponse(double nowS)
        {
            if (IsChallenged(nowS))
            {
                _sender.Send(Token.Keys, PacketType.Response, _challenge, _challenger!);
            }
        }
    }
}
