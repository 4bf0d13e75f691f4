#nullable enable
using System;
using Hordegrid.Transport;

namespace Hordegrid.Sessions
{
    /// <summary>The time from losing a connection until rejoining or giving up, and the backoff between the attempts.</summary>
    internal sealed class Outage
    {
        // The old entities time out meanwhile, and the server stops hearing the old connection.
        private const double SettleS = 1.25;
        private const double FirstBackoffS = 0.5, MaxBackoffS = 8;

        private readonly Random _jitter = new Random(Guid.NewGuid().GetHashCode()); // keeps clients from rejoining together
        private readonly double _giveUpS;
        private double _backoffS = FirstBackoffS;

        public Outage(Closure cause, double giveUpS) => (Cause, _giveUpS) = (cause, giveUpS);

        public Closure Cause { get; }

        public bool MayTryAgain(Closure failure, double nowS) => failure.MayReturn && nowS < _giveUpS;

        public double NextDelayS()
        {
            double delayS = SettleS + _backoffS * (1 - _jitter.NextDouble() / 2);
            _backoffS = Math.Min(2 * _backoffS, MaxBackoffS);
            return delayS;
        }

        public Closure GiveUp(Closure failure) =>
            new Closure(failure.Cause, $"{Cause.Reason}, and the client could not rejoin: {failure.Reason}");
    }
}
