#nullable enable
using System;
using Hordegrid.Replication;
using Hordegrid.Wire;

namespace Hordegrid.Prediction
{
    /// <summary>What a player does for one broadcast period. An input on the wire is a prefix of these fields.</summary>
    internal struct Input
    {
        public const int MinBytes = 6, MaxBytes = 15, MaxAttacks = 8, MaxButtons = 16, MaxAxes = 6;
        public const int FullStick = 127;

        public sbyte X, Y;
        public byte Attack; // 0, or 1 plus its index
        public byte Aim;
        public ushort SeenTick;
        public sbyte FineAim;
        public ushort Buttons;
        public long Axes; // a byte each

        public readonly void WriteTo(ByteQueue ack, int size)
        {
            const int FirstPartBytes = 7;
            long move = (byte)X | ((byte)Y << 8), attack = Attack | (Aim << 8);
            ack.AppendFixed(move | (attack << 16) | ((long)SeenTick << 32) | ((long)(byte)FineAim << 48), Math.Min(size, FirstPartBytes));
            ack.AppendFixed((Axes << MaxButtons) | Buttons, Math.Max(size - FirstPartBytes, 0));
        }
    }

    /// <summary>What the user has asked for, which the next input will carry.</summary>
    internal sealed class Controls
    {
        private Input _held;
        private ushort _pressed; // since the last input, so that a short press is not lost

        public void Move(double x, double y)
        {
            double scale = Input.FullStick / Math.Max(1, Math.Sqrt(x * x + y * y));
            (_held.X, _held.Y) = ((sbyte)Math.Round(x * scale), (sbyte)Math.Round(y * scale));
        }

        public void Attack(int attack, double aimX, double aimY, double seenTick)
        {
            double steps = Math.Atan2(aimY, aimX) / Traits.RadiansPerStep, whole = Math.Round(steps);
            (_held.Attack, _held.Aim) = ((byte)(attack + 1), (byte)((int)whole & 255));
            _held.FineAim = (sbyte)Math.Min(Math.Round((steps - whole) * 256), sbyte.MaxValue);
            _held.SeenTick = (ushort)((long)Math.Round(seenTick) & ushort.MaxValue);
        }

        public void SetButton(int button, bool isDown)
        {
            int buttons = isDown ? _held.Buttons | (1 << button) : _held.Buttons & ~(1 << button);
            _pressed |= (ushort)(buttons & ~_held.Buttons);
            _held.Buttons = (ushort)buttons;
        }

        public void SetAxis(int axis, double value) =>
            _held.Axes = (_held.Axes & ~(0xFFL << (8 * axis))) | (((long)Math.Round(value * Input.FullStick) & 0xFF) << (8 * axis));

        /// <summary>An attack happens once, and the rest is held.</summary>
        public Input Take()
        {
            Input input = _held;
            input.Buttons |= _pressed;
            (_held, _pressed) = (new Input { X = input.X, Y = input.Y, Buttons = _held.Buttons, Axes = input.Axes }, 0);
            return input;
        }
    }
}
