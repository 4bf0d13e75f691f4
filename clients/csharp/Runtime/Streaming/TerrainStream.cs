#nullable enable
using System;
using Hordegrid.Sessions;
using Hordegrid.Wire;
using Tier = Hordegrid.Streaming.ChunkRanking.Tier;

namespace Hordegrid.Streaming
{
    /// <summary>Chooses the chunks to hold around the viewer, and speaks the terrain channel. Lengths are in metres.</summary>
    internal sealed class TerrainStream
    {
        private const double MarginM = 24, FarM = 64, PrefetchMarginM = 12, AheadS = 3, ChooseEveryM = 6;
        private const int MinDefaultCapacity = 64, MaxStepsAhead = 32;

        private readonly ChunkRanking _ranking, _circle;
        private readonly double _maxRadiusM;
        private double _radiusM, _chosenS = double.NegativeInfinity;
        private (double X, double Y) _centre, _chosenCentre, _velocity;
        private (double X, double Y)? _facing;
        private (double X, double Y)[] _path = Array.Empty<(double, double)>();
        private (int X, int Y)? _destination; // where the view is about to jump to, in units
        private bool _isDestinationConfirmed, _mustChoose = true, _hasCentre, _hasSent;

        /// <summary>By default, the pool has room for twice the widest view that the token allows.</summary>
        public TerrainStream(Welcome welcome, MapLayout layout, int? capacity, EventQueue events, Counters counters)
        {
            (Layout, _radiusM, _maxRadiusM) = (layout, welcome.RadiusM, welcome.MaxRadiusM);
            capacity ??= Math.Max(2 * layout.ChunksWithin(_maxRadiusM + 2 * MarginM + FarM), MinDefaultCapacity);
            Pool = new ChunkPool(layout, Math.Min(capacity.Value, layout.ChunkCount), events, counters);
            (_ranking, _circle) = (new ChunkRanking(layout), new ChunkRanking(layout));
        }

        public MapLayout Layout { get; }

        public ChunkPool Pool { get; }

        public bool IsViewLoaded => _hasCentre && HoldsAll(_centre, _radiusM);

        /// <summary>Returns a complaint if the pool is too small for such a view, and then changes nothing.</summary>
        public string? Resize(double radiusM)
        {
            radiusM = Math.Min(radiusM, _maxRadiusM);
            int needed = Layout.ChunksWithin(radiusM + MarginM);
            if (needed > Pool.Capacity)
            {
                return $"a terrain pool of {Pool.Capacity} chunks is too small for a view of {radiusM} m: it needs {needed}";
            }
            _mustChoose |= radiusM != _radiusM;
            _radiusM = radiusM;
            return null;
        }

        public void Expect(ReadOnlySpan<(double X, double Y)> path, (double X, double Y)? facing) =>
            (_path, _facing, _mustChoose) = (path.ToArray(), facing, true);

        public void Receive(MsgPackValue message)
        {
            MsgPackValue prefetch = message["prefetch"];
            foreach (MsgPackValue chunk in message["chunks"])
            {
                Pool.Receive(chunk[0].AsInt(0, Layout.ChunkCount - 1), chunk[1].AsInt(MapLayout.Full, MapLayout.Coarse),
                    chunk[2].AsBytes(), isPushed: !prefetch.IsNil);
            }
            foreach (MsgPackValue chunk in message["stale"])
            {
                Pool.Release(chunk.AsInt(0, Layout.ChunkCount - 1));
            }
            if (!prefetch.IsNil)
            {
                (_destination, _isDestinationConfirmed, _mustChoose) = ((prefetch[0].AsInt(), prefetch[1].AsInt()), false, true);
            }
        }

        /// <summary>Returns whether it has written a message for the server.</summary>
        public bool Update((double X, double Y) centre, MsgPackWriter message, double nowS)
        {
            (_centre, _hasCentre) = (centre, true);
            if (_mustChoose || Distance(centre, _chosenCentre) >= ChooseEveryM)
            {
                Choose(nowS);
            }
            Pool.DecodeSome(nowS);
            for (int place = 0; place < _ranking.Count; place++)
            {
                Pool.RequestIfMissing(_ranking[place], nowS);
            }
            bool confirms = _destination != null && !_isDestinationConfirmed
                && HoldsAll(InMetres(_destination.Value), _radiusM + PrefetchMarginM);
            if (!confirms && !Pool.HasRequests)
            {
                return false;
            }
            Pool.TakeRequests(message.Start().Map(1 + (_hasSent ? 0 : 1) + (confirms ? 1 : 0)).String("orders"));
            if (!_hasSent)
            {
                message.String("prefetches").Bool(_hasSent = true);
            }
            if (confirms)
            {
                message.String("prefetched").Array(2).Integer(_destination!.Value.X).Integer(_destination.Value.Y);
                _isDestinationConfirmed = true;
            }
            return true;
        }

        private static (double X, double Y) InMetres((int X, int Y) units) => (units.X * Units.Metres, units.Y * Units.Metres);

        private static double Distance((double X, double Y) a, (double X, double Y) b) => ChunkRanking.Length(a.X - b.X, a.Y - b.Y);

        private bool HoldsAll((double X, double Y) centre, double radiusM)
        {
            _circle.Clear();
            _circle.AddCircle(Tier.View, centre, radiusM);
            int place = 0;
            while (place < _circle.Count && Pool.LevelOf(_circle[place]) == MapLayout.Full)
            {
                place++;
            }
            return place == _circle.Count;
        }

        private void Choose(double nowS)
        {
            double movedM = Distance(_centre, _chosenCentre), elapsedS = nowS - _chosenS;
            bool hasJumped = movedM >= MarginM;
            _velocity = hasJumped || elapsedS <= 0
                ? (0, 0)
                : ((_centre.X - _chosenCentre.X) / elapsedS, (_centre.Y - _chosenCentre.Y) / elapsedS);
            (_chosenCentre, _chosenS, _mustChoose) = (_centre, nowS, false);
            if (_destination != null && _isDestinationConfirmed && (hasJumped || Distance(_centre, InMetres(_destination.Value)) < MarginM))
            {
                _destination = null;
            }
            Rank();
            Pool.StartRound();
            for (int place = 0; place < _ranking.Count; place++)
            {
                Tier tier = place < Pool.Capacity ? _ranking.TierAt(place) : Tier.Kept;
                Pool.Keep(_ranking[place], tier switch { Tier.Kept => ChunkPool.None, Tier.Far => MapLayout.Coarse, _ => MapLayout.Full });
            }
            Pool.CancelDistantRequests();
        }

        private void Rank()
        {
            double loadM = _radiusM + MarginM, keepM = loadM + FarM + MarginM;
            (double, double) facing = _facing ?? _velocity;
            _ranking.Clear();
            _ranking.AddCircle(Tier.View, _centre, _radiusM, facing);
            _ranking.AddCircle(Tier.Margin, _centre, loadM, facing);
            _ranking.AddCircle(Tier.Far, _centre, loadM + FarM, facing);
            _ranking.AddCircle(Tier.Kept, _centre, keepM);
            if (_destination != null)
            {
                _ranking.AddCircle(Tier.Destination, InMetres(_destination.Value), _radiusM + PrefetchMarginM);
            }
            double aheadM = Math.Max(Distance(_velocity, default) * AheadS, _path.Length > 0 ? keepM : 0);
            int steps = (int)Math.Min(Math.Ceiling(2 * aheadM / Math.Max(Layout.ChunkM, loadM)), MaxStepsAhead);
            for (int step = 1; step <= steps; step++)
            {
                double share = (double)step / steps;
                (double, double) straightOn = (_centre.X + _velocity.X * AheadS * share, _centre.Y + _velocity.Y * AheadS * share);
                _ranking.AddCircle(Tier.Ahead, _path.Length > 0 ? AlongPath(aheadM * share) : straightOn, loadM);
            }
            _ranking.Sort();
        }

        /// <summary>Returns the point so much further along the path than its nearest point to the viewer.</summary>
        private (double X, double Y) AlongPath(double lengthM)
        {
            double nearestM = double.PositiveInfinity, leftM = lengthM;
            int segment = 0;
            for (int each = 0; each + 1 < _path.Length; each++)
            {
                ((double x, double y), (double toX, double toY)) = (_path[each], _path[each + 1]);
                double sizeM = Distance(_path[each], _path[each + 1]);
                double alongM = Math.Clamp(((_centre.X - x) * (toX - x) + (_centre.Y - y) * (toY - y)) / Math.Max(sizeM, 1e-9), 0, sizeM);
                double awayM = Distance(_centre, PointOn(each, alongM));
                (nearestM, segment, leftM) = awayM < nearestM ? (awayM, each, alongM + lengthM) : (nearestM, segment, leftM);
            }
            for (; segment + 1 < _path.Length && leftM > Distance(_path[segment], _path[segment + 1]); segment++)
            {
                leftM -= Distance(_path[segment], _path[segment + 1]);
            }
            return segment + 1 < _path.Length ? PointOn(segment, leftM) : _path[^1];
        }

        private (double X, double Y) PointOn(int segment, double alongM)
        {
            ((double x, double y), (double toX, double toY)) = (_path[segment], _path[segment + 1]);
            double share = alongM / Math.Max(Distance(_path[segment], _path[segment + 1]), 1e-9);
            return (x + (toX - x) * share, y + (toY - y) * share);
        }
    }
}
