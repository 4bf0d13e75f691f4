#nullable enable
namespace Hordegrid.Sessions
{
    /// <summary>The totals behind <see cref="ClientStats"/>.</summary>
    internal sealed class Counters
    {
        public long RecordsApplied, ChecksumsVerified, ChecksumFailures, PacketsRebuilt, MalformedPackets, UnknownItems;
        public long ChunksLoaded, ChunksDamaged;
        public int Failovers;
    }
}
