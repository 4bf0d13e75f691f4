#nullable enable
using System;
using Hordegrid.Wire;

namespace Hordegrid.Repair
{
    /// <summary>
    /// Measures loss, from which the server chooses how much FEC to send. To allow for reordering,
    /// a packet counts as lost two ack packets after a later one arrived.
    /// </summary>
    internal sealed class LossMeter
    {
        private const int Window = ReceivedPackets.Window, SmoothingPackets = 128;
        private const int OutagePackets = 16; // A longer run of losses is an outage, which FEC cannot help.
        private const int BurstyScore = 4, MaxScore = 32;
        private const byte BurstyFlag = 1;
        private const double MinLoss = 0.004;

        private readonly long[] _arrived = new long[Window]; // by number modulo the window, 1 + the newest
        private long _end, _endOneAckAgo, _endTwoAcksAgo, _measuredEnd, _lostInARow;
        private int _score;
        private bool _isBursty;

        public double Loss { get; private set; }

        public bool IsLossy => Loss >= MinLoss;

        /// <summary>A packet that FEC has rebuilt has not arrived.</summary>
        public void OnArrival(long number)
        {
            _arrived[number % Window] = Math.Max(_arrived[number % Window], number + 1);
            _end = Math.Max(_end, number + 1);
        }

        /// <summary>Writes the last bytes of an ack packet.</summary>
        public void MeasureAndWrite(ByteQueue ack)
        {
            if (_endTwoAcksAgo > 0 && _measuredEnd == 0)
            {
                _measuredEnd = _end; // Those before the welcome were discarded, not lost.
            }
            for (long number = Math.Max(_measuredEnd, _end - Window); number < _endTwoAcksAgo; number++)
            {
                Count(number, isLost: _arrived[number % Window] != number + 1);
            }
            _measuredEnd = Math.Max(_measuredEnd, _endTwoAcksAgo);
            (_endTwoAcksAgo, _endOneAckAgo) = (_endOneAckAgo, _end);
            if (IsLossy)
            {
                ack.Append((byte)Math.Min(Math.Round(Loss * 256), byte.MaxValue));
                ack.AppendFixed(BurstyFlag, _isBursty ? 1 : 0);
            }
        }

        private void Count(long number, bool isLost)
        {
            if (_lostInARow is > 0 and <= OutagePackets)
            {
                _score = Math.Clamp(_score + (isLost ? 1 : -1), 0, MaxScore);
                if (_score == BurstyScore && !_isBursty)
                {
                    (_score, _isBursty) = (MaxScore, true);
                }
                _isBursty &= _score > 0;
            }
            _lostInARow = isLost ? _lostInARow + 1 : 0;
            if (_lostInARow <= OutagePackets)
            {
                Loss += ((isLost ? 1 : 0) - Loss) / Math.Min(number + OutagePackets, SmoothingPackets);
            }
        }
    }
}
