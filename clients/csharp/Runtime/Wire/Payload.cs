#nullable enable
namespace Hordegrid.Wire
{
    /// <summary>The kinds of payload, by their first byte, and their sizes.</summary>
    internal static class Payload
    {
        public const byte State = 1, Ack = 2, Fragment = 3, FragmentAck = 4, Fec = 5;

        /// <summary>The most that netcode carries.</summary>
        public const int MaxBytes = 1200;

        /// <summary>The most that is sure to fit an MTU of 576.</summary>
        public const int SafeBytes = 512;
    }

    /// <summary>Lengths on the wire are in units of 1/1024 m.</summary>
    internal static class Units
    {
        public const int PerMetre = 1024;
        public const double Metres = 1.0 / PerMetre;

        public static long From(double metres) => (long)System.Math.Round(metres * PerMetre);
    }
}
