#nullable enable
using System;
using Hordegrid.Sessions;
using Hordegrid.Wire;

namespace Hordegrid.Prediction
{
    /// <summary>Makes one input for each broadcast period, and keeps the latest for resending and for prediction.</summary>
    internal sealed class InputHistory
    {
        public const int Length = 64;

        private const int MaxPerAck = 16, MaxHeadBytes = 12, MaxLatePeriods = 4;

        private readonly Input[] _inputs = new Input[Length];
        private readonly int _inputBytes, _periodTicks, _tickRate;
        private readonly bool _isPlayer;
        private double _dueS;

        public InputHistory(Welcome welcome, double nowS)
        {
            (_inputBytes, _isPlayer, _dueS) = (welcome.InputBytes, welcome.PlayerId != null, nowS);
            (_periodTicks, _tickRate) = (welcome.World.PeriodTicks, welcome.World.TickRate);
        }

        public long Made { get; private set; }

        public int MaxAckBytes => MaxHeadBytes + MaxPerAck * _inputBytes;

        public Input this[long number] => _inputs[number % Length];

        /// <summary>Returns the steps of input so far. The newest input lasts for the period after it was made.</summary>
        public double StepsAt(double nowS) => Made * _periodTicks - Math.Clamp((_dueS - nowS) * _tickRate, 0, _periodTicks);

        public double UnappliedS(long appliedTicks) => (double)(Made * _periodTicks - appliedTicks) / _tickRate;

        /// <summary>Returns whether a period has begun, and so whether an ack packet is due.</summary>
        public bool MakeDue(Controls controls, double nowS)
        {
            if (nowS < _dueS)
            {
                return false;
            }
            // A late frame makes up for its missed inputs, but a long freeze does not.
            double periodS = (double)_periodTicks / _tickRate;
            for (_dueS = Math.Max(_dueS, nowS - MaxLatePeriods * periodS); _dueS <= nowS; _dueS += periodS)
            {
                if (_isPlayer)
                {
                    _inputs[Made++ % Length] = controls.Take();
                }
            }
            return true;
        }

        public void WriteUnapplied(ByteQueue ack, long appliedTicks)
        {
            long count = Math.Clamp(Made - appliedTicks / _periodTicks, 0, MaxPerAck);
            ack.Append((byte)count);
            ack.AppendVarint(Made - count);
            for (long number = Made - count; number < Made; number++)
            {
                this[number].WriteTo(ack, _inputBytes);
            }
        }
    }
}
