#nullable enable
using System;

namespace Hordegrid.Channels
{
    /// <summary>
    /// Limits the bytes in flight, so that a stream of messages does not delay the player's inputs on a slow link.
    /// Loss alone does not show a full link, so it watches each round trip's smallest delay.
    /// </summary>
    internal sealed class CongestionWindow
    {
        public const double FirstBytes = 3000;

        private const double MinBytes = 1000, TargetQueueS = 0.06;

        private double _baseRttS = double.PositiveInfinity, _leastRttS = double.PositiveInfinity;
        private double _roundStartedS = double.NegativeInfinity;
        private bool _wasUsed;

        public double Bytes { get; private set; } = FirstBytes;

        /// <summary>The window grows only in a round trip in which half of it was used.</summary>
        public void OnSent(int bytesInFlight) => _wasUsed |= 2 * bytesInFlight >= Bytes;

        public void OnAcknowledged(double sentS, double nowS)
        {
            _leastRttS = Math.Min(_leastRttS, nowS - sentS);
            if (sentS < _roundStartedS)
            {
                return;
            }
            // A delay that the smallest window cannot remove is not this channel's doing.
            _baseRttS = Bytes <= MinBytes ? _leastRttS : Math.Min(_baseRttS, _leastRttS);
            double queueS = _leastRttS - _baseRttS;
            double gain = queueS > TargetQueueS ? (_baseRttS + TargetQueueS) / _leastRttS : 2 - queueS / TargetQueueS;
            if (gain < 1 || _wasUsed)
            {
                Bytes = Math.Max(Bytes * gain, MinBytes);
            }
            (_wasUsed, _leastRttS, _roundStartedS) = (false, double.PositiveInfinity, nowS);
        }
    }
}
