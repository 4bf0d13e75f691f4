#nullable enable
using Hordegrid.Sessions;

namespace Hordegrid
{
    /// <summary>Totals since the client joined. All but <see cref="Rejoins"/> start again at a rejoin.</summary>
    public readonly struct ClientStats
    {
        internal ClientStats(Session? session, int rejoins) : this()
        {
            Rejoins = rejoins;
            if (session != null)
            {
                Counters counters = session.Counters;
                RttMs = session.State!.Replica.Newest.RttMs;
                (BytesReceived, BytesSent) = (session.Connection.BytesReceived, session.Connection.BytesSent);
                (Resumes, Failovers) = (session.Connection.Resumes, counters.Failovers);
                (RecordsApplied, ChecksumsVerified, ChecksumFailures) =
                    (counters.RecordsApplied, counters.ChecksumsVerified, counters.ChecksumFailures);
                (PacketsRebuilt, MalformedPackets, UnknownItems) =
                    (counters.PacketsRebuilt, counters.MalformedPackets, counters.UnknownItems);
                (ChunksLoaded, ChunksDamaged) = (counters.ChunksLoaded, counters.ChunksDamaged);
            }
        }

        /// <summary>The round-trip time in milliseconds, as the server measures it.</summary>
        public double RttMs { get; }

        /// <summary>The UDP payload of the datagrams that were accepted.</summary>
        public long BytesReceived { get; }

        /// <summary>The UDP payload of the datagrams that were sent.</summary>
        public long BytesSent { get; }

        /// <summary>The records that have been applied to the replica.</summary>
        public long RecordsApplied { get; }

        /// <summary>The times that a cell's checksum matched the server's.</summary>
        public long ChecksumsVerified { get; }

        /// <summary>The times that it did not, so that the client requested a keyframe.</summary>
        public long ChecksumFailures { get; }

        /// <summary>The state packets that forward error correction has rebuilt.</summary>
        public long PacketsRebuilt { get; }

        /// <summary>The state and FEC packets that were discarded as malformed.</summary>
        public long MalformedPackets { get; }

        /// <summary>The payloads, messages, notices and entries that were skipped, as being of a later release.</summary>
        public long UnknownItems { get; }

        /// <summary>The chunks of terrain that have been decoded.</summary>
        public long ChunksLoaded { get; }

        /// <summary>The chunks that were rejected as damaged.</summary>
        public long ChunksDamaged { get; }

        /// <summary>The times that the connection has come back after being cut off.</summary>
        public int Resumes { get; }

        /// <summary>The times that it has moved to another gateway.</summary>
        public int Failovers { get; }

        /// <summary>The times that the client has joined again with a fresh token.</summary>
        public int Rejoins { get; }
    }
}
