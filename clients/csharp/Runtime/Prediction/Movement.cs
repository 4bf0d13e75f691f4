#nullable enable
using System;
using Hordegrid.Replication;
using Hordegrid.Wire;

namespace Hordegrid.Prediction
{
    /// <summary>An attack that moves its player. One that does not has no steps.</summary>
    internal struct Dash
    {
        public int Distance, Steps, CooldownSteps;
    }

    /// <summary>A player's dash and status effects, from a movement notice, and the rules by which the server steps them.</summary>
    internal sealed class Movement
    {
        private const int FullSpeed = 1024, SpeedEffects = 4, SpeedSteps = 16;
        private const int HasBarred = 1, HasStun = 2, HasPush = 4, HasDash = 8, HasSpeedEffect = 1 << 4, HasCooldown = 1 << 8;
        private const double AimLength = 1 << 14;

        // Ticks and steps count from the notice's header. An effect lasts up to and including its last tick.
        private readonly (long LastTick, int Factor)[] _speedEffects = new (long, int)[SpeedEffects];
        private readonly long[] _readySteps = new long[Input.MaxAttacks];
        private long _barredAttacks, _stunnedUntil, _steps;
        private Burst _push, _dash;

        public bool TryRead(ReadOnlySpan<byte> notice)
        {
            var reader = new ByteReader(notice);
            long mask = reader.Varint();
            _barredAttacks = (mask & HasBarred) == 0 ? 0 : reader.Varint();
            _stunnedUntil = (mask & HasStun) == 0 ? 0 : reader.Varint();
            _push = (mask & HasPush) == 0 ? default : ReadBurst(ref reader);
            _dash = (mask & HasDash) == 0 ? default : ReadBurst(ref reader);
            for (int effect = 0; effect < SpeedEffects; effect++)
            {
                _speedEffects[effect] = (mask & (HasSpeedEffect << effect)) == 0 ? default : (reader.Varint(), (ushort)reader.Varint());
            }
            for (int attack = 0; attack < Input.MaxAttacks; attack++)
            {
                _readySteps[attack] = (mask & (HasCooldown << attack)) == 0 ? 0 : reader.Varint();
            }
            return !reader.HasFailed;
        }

        public void CopyFrom(Movement other)
        {
            other._speedEffects.CopyTo(_speedEffects, 0);
            other._readySteps.CopyTo(_readySteps, 0);
            (_barredAttacks, _stunnedUntil, _push, _dash, _steps) =
                (other._barredAttacks, other._stunnedUntil, other._push, other._dash, 0);
        }

        /// <summary>Call this on the first step of each input.</summary>
        public void StartDash(in Input input, Dash[] dashes, long tick)
        {
            int attack = input.Attack - 1;
            if (attack < 0 || attack >= dashes.Length || dashes[attack].Steps == 0
                || ((_barredAttacks >> attack) & 1) != 0 || IsStopped(tick) || _steps < _readySteps[attack])
            {
                return;
            }
            Dash dash = dashes[attack];
            double angle = input.Aim * Traits.RadiansPerStep;
            _dash = new Burst { Length = dash.Steps, Vx = DashSpeed(Math.Cos(angle), dash), Vy = DashSpeed(Math.Sin(angle), dash) };
            _readySteps[attack] = _steps + dash.CooldownSteps;
        }

        /// <summary>Takes one step, and returns how far the player tries to move, in units.</summary>
        public (long X, long Y) Step(in Input input, long speed, long tick)
        {
            (long, long) move = tick <= _push.Length ? (_push.Vx, _push.Vy)
                : tick <= _stunnedUntil ? (0, 0)
                : _dash.Length > 0 ? (_dash.Vx, _dash.Vy)
                : Walk(input, speed * SpeedFactorAt(tick) / FullSpeed);
            _dash.Length = IsStopped(tick) ? 0 : Math.Max(_dash.Length - 1, 0);
            _steps++;
            return move;
        }

        private static Burst ReadBurst(ref ByteReader reader) =>
            new Burst { Length = reader.Varint(), Vx = (short)reader.Signed(), Vy = (short)reader.Signed() };

        // The server rounds its aims to integers, so that no machine's cosine differs from another's.
        private static short DashSpeed(double aim, Dash dash) =>
            (short)(long)Math.Round(Math.Round(aim * AimLength) / AimLength * dash.Distance / dash.Steps);

        private static (long, long) Walk(in Input input, long speed)
        {
            double scale = speed / (SpeedSteps * Math.Max(Input.FullStick, Math.Sqrt(input.X * input.X + input.Y * input.Y)));
            return ((long)Math.Round(input.X * scale), (long)Math.Round(input.Y * scale));
        }

        private bool IsStopped(long tick) => tick <= Math.Max(_stunnedUntil, _push.Length);

        /// <summary>The strongest slow and the strongest haste both apply.</summary>
        private long SpeedFactorAt(long tick)
        {
            long lowest = FullSpeed, highest = FullSpeed;
            foreach ((long lastTick, int factor) in _speedEffects)
            {
                if (tick <= lastTick)
                {
                    (lowest, highest) = (Math.Min(lowest, factor), Math.Max(highest, factor));
                }
            }
            return lowest * highest / FullSpeed;
        }

        /// <summary>A velocity, with a knockback's last tick or the steps that are left of a dash.</summary>
        private struct Burst
        {
            public long Length;
            public short Vx, Vy;
        }
    }
}
