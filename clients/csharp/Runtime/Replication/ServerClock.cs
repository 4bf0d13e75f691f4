#nullable enable
using System;

namespace Hordegrid.Replication
{
    /// <summary>Clock synchronisation: an estimate of the tick that the server is at now.</summary>
    internal sealed class ServerClock
    {
        private const double StepS = 0.25; // A larger error is corrected at once, and a smaller one is averaged in.
        private const int MaxSamples = 32;

        private readonly int _tickRate;
        private double _offset;
        private long _sampledTick;
        private int _samples;

        public ServerClock(int tickRate, long tick, double nowS) => (_tickRate, _offset) = (tickRate, tick - nowS * tickRate);

        public double TickAt(double nowS) => nowS * _tickRate + _offset;

        /// <summary>Moves the estimate towards the newest packet's tick plus half a round trip.</summary>
        public void Synchronise(in Header newest, double nowS)
        {
            if (newest.Tick != _sampledTick)
            {
                _sampledTick = newest.Tick;
                double error = newest.Tick + newest.RttMs / 2000.0 * _tickRate - TickAt(nowS);
                _samples = Math.Abs(error) > StepS * _tickRate ? 1 : Math.Min(_samples + 1, MaxSamples);
                _offset += error / _samples;
            }
        }
    }
}
