#nullable enable
using System;
using System.Net;

namespace Hordegrid
{
    /// <summary>What a client asks for when it joins. The server grants as much as the token allows.</summary>
    public sealed class ConnectOptions
    {
        internal const double MaxCoordinateM = 250_000;

        private const double MaxViewRadiusM = 100_000;
        private const int MinBytesPerS = 4000, MaxBytesPerS = 10_000_000;

        /// <summary>Watch this place instead of playing. The token must allow spectating.</summary>
        public (double X, double Y)? Spectate { get; set; }

        /// <summary>The view radius in metres. The default is the most that the token allows.</summary>
        public double? ViewRadius { get; set; }

        /// <summary>The bandwidth in bytes a second, from 4,000 up. The default is the most that the token allows.</summary>
        public int? ByteBudget { get; set; }

        /// <summary>Send the traffic to this relay instead of the token's addresses. The client then cannot fail over.</summary>
        public IPEndPoint? Via { get; set; }

        /// <summary>
        /// How many chunks of the map to cache. The default is twice what the widest view that the token allows can
        /// need.
        /// </summary>
        public int? TerrainPool { get; set; }

        /// <summary>How long to go on trying to rejoin, if the client has a token function. Zero turns rejoining off.</summary>
        public TimeSpan RejoinFor { get; set; } = TimeSpan.FromMinutes(2);

        /// <summary>Join only a world with this <see cref="WorldInfo.GridChecksum"/>.</summary>
        public uint? GridChecksum { get; set; }

        /// <summary>It is given each world that the client is about to join. It returns null to go on, or the reason to refuse.</summary>
        public Func<WorldInfo, string?>? CheckWorld { get; set; }

        internal static void CheckView((double X, double Y)? centre, double? radius)
        {
            if (centre is (double x, double y) && !(Math.Abs(x) <= MaxCoordinateM && Math.Abs(y) <= MaxCoordinateM))
            {
                throw new ArgumentException($"A view's centre must be within {MaxCoordinateM} m of zero, not at ({x}, {y}).");
            }
            if (radius is not (null or (>= 1 and <= MaxViewRadiusM)))
            {
                throw new ArgumentException($"A view's radius must be from 1 to {MaxViewRadiusM} m, not {radius}.");
            }
        }

        internal ConnectOptions CheckedCopy()
        {
            CheckView(Spectate, ViewRadius);
            if (ByteBudget < MinBytesPerS)
            {
                throw new ArgumentException($"{nameof(ByteBudget)} must be at least {MinBytesPerS} bytes a second, not {ByteBudget}.");
            }
            if (TerrainPool < 0 || RejoinFor < TimeSpan.Zero)
            {
                throw new ArgumentException($"{(TerrainPool < 0 ? nameof(TerrainPool) : nameof(RejoinFor))} cannot be negative.");
            }
            var copy = (ConnectOptions)MemberwiseClone();
            copy.ByteBudget = ByteBudget > MaxBytesPerS ? MaxBytesPerS : ByteBudget;
            copy.Via = Via == null ? null : new IPEndPoint(Via.Address, Via.Port);
            return copy;
        }
    }
}
