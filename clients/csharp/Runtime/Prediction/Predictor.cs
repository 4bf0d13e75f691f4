#nullable enable
using System;
using Hordegrid.Replication;
using Hordegrid.Wire;

namespace Hordegrid.Prediction
{
    /// <summary>
    /// Client-side prediction. It starts from the last state that the server sent, and replays the inputs
    /// that the server had not applied, so a misprediction lasts only until the next broadcast. Lengths are in units.
    /// </summary>
    internal sealed class Predictor
    {
        private const double CorrectionS = 0.1, MaxCorrectionPerS = 12 * Units.PerMetre;
        private const double LongestFrameS = 0.2; // A position that is computed less often is not being drawn.

        private readonly WorldInfo _world;
        private readonly InputHistory _inputs;
        private readonly Start _start = new Start(), _shownStart = new Start();
        private readonly Movement _stepped = new Movement();
        private bool _hasNotices;
        private double _shownS = double.NegativeInfinity, _correctionX, _correctionY;

        public Predictor(WorldInfo world, InputHistory inputs) => (_world, _inputs) = (world, inputs);

        public Dash[] Dashes { get; set; } = Array.Empty<Dash>();

        public void OnPacket(StatePacket packet)
        {
            bool isFirstNotice = packet.HasMovement && !_hasNotices;
            _hasNotices |= packet.HasMovement;
            if (isFirstNotice || (packet.HasMovement == _hasNotices && packet.Header.Tick >= _start.Header.Tick))
            {
                _start.Header = packet.Header;
                if (packet.HasMovement)
                {
                    _start.Movement.CopyFrom(packet.Movement);
                }
            }
        }

        public (double X, double Y) Predict(TerrainMap? map, double nowS) => Replay(_start, map, nowS);

        /// <summary>Call this once a frame. When the game can stun or push a player, it blends corrections in.</summary>
        public (double X, double Y) Show(TerrainMap? map, double nowS)
        {
            (double x, double y) = Predict(map, nowS);
            double elapsedS = nowS - _shownS, dx = _correctionX, dy = _correctionY;
            bool isDrawn = _hasNotices && elapsedS < LongestFrameS;
            if (isDrawn && _shownStart.Header.Tick != _start.Header.Tick)
            {
                (double oldX, double oldY) = Replay(_shownStart, map, nowS);
                (dx, dy) = (dx + oldX - x, dy + oldY - y);
            }
            double length = Math.Sqrt(dx * dx + dy * dy);
            double mended = Math.Min(length * (1 - Math.Exp(-elapsedS / CorrectionS)), MaxCorrectionPerS * elapsedS);
            double share = isDrawn && length is > 1 and <= EntityStore.SnapUnits ? 1 - mended / length : 0;
            (_correctionX, _correctionY, _shownS) = (dx * share, dy * share, _hasNotices ? nowS : _shownS);
            _shownStart.Header = _start.Header;
            _shownStart.Movement.CopyFrom(_start.Movement);
            return (x + _correctionX, y + _correctionY);
        }

        private (double X, double Y) Replay(Start start, TerrainMap? map, double nowS)
        {
            Geometry edges = _world.Geometry;
            long period = _world.PeriodTicks, applied = start.Header.InputTicks;
            double x = start.Header.ViewX, y = start.Header.ViewY, end = _inputs.StepsAt(nowS);
            _stepped.CopyFrom(start.Movement);
            for (long step = Math.Max(applied, (_inputs.Made - InputHistory.Length) * period); step < end; step++)
            {
                Input input = _inputs[step / period];
                long tick = step - applied + 1;
                if (step % period == 0)
                {
                    _stepped.StartDash(input, Dashes, tick);
                }
                (long dx, long dy) = _stepped.Step(input, start.Header.Speed, tick);
                (dx, dy) = map == null ? (dx, dy) : WallSliding.Slide(map, (long)x, (long)y, dx, dy);
                double share = Math.Min(end - step, 1);
                x = Math.Clamp(x + dx * share, edges.OriginX, edges.OriginX + edges.Width - 1);
                y = Math.Clamp(y + dy * share, edges.OriginY, edges.OriginY + edges.Height - 1);
            }
            return (x, y);
        }

        /// <summary>A state of the player, from which prediction starts.</summary>
        private sealed class Start
        {
            public readonly Movement Movement = new Movement();
            public Header Header;
        }
    }
}
