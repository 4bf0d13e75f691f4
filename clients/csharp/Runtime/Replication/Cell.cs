#nullable enable
using System;

namespace Hordegrid.Replication
{
    /// <summary>
    /// Which versions of a cell have arrived. Packets apply in any order, so its checksum can be compared only
    /// while no version up to the newest is missing, and nothing newer has changed its content.
    /// "The replica" in docs/protocol-client.md defines each field.
    /// </summary>
    internal struct Cell
    {
        public const long Never = -1;

        /// <summary>A packet that is more versions than this behind the newest is ignored.</summary>
        public const int VersionWindow = 60;

        private const double FirstKeyframeWaitS = 0.3, StallWaitS = 1;

        public long Key;
        public bool IsHeld, NeedsEviction;
        public RemovalReason EvictReason;
        public uint Checksum;
        public double ReceivedS, RequestAtS;
        public long Newest, Baseline, Changed, Dropped, EvictBefore;

        private bool _isDamaged, _isChecksumShort;
        private uint _serverChecksum;
        private long _complete, _serverVersion, _compared;
        private ulong _covered; // bit i: nothing is missing of version Newest - i

        public Cell(long key) : this() =>
            (Key, Newest, Baseline, Dropped, _serverVersion, _compared) = (key, Never, Never, Never, Never, Never);

        public enum Verdict
        {
            None,
            Verified,
            Failed,
        }

        // A short checksum would match by chance too often, among all the gaps of a lossy link.
        private readonly bool IsSureMatch => !_isChecksumShort && Checksum == _serverChecksum;

        public void Hold(long version, double nowS)
        {
            if (!IsHeld)
            {
                (IsHeld, _isDamaged, _complete, _covered) = (true, false, Never, 0);
                RequestAtS = nowS + FirstKeyframeWaitS;
            }
            ReceivedS = nowS;
            if (version > Newest)
            {
                _covered = version - Newest <= VersionWindow ? _covered << (int)(version - Newest) : 0;
                Newest = version;
            }
        }

        public void Drop(long version, RemovalReason reason) =>
            (IsHeld, Dropped, NeedsEviction, EvictBefore, EvictReason) = (false, version, true, version + 1, reason);

        /// <summary>Accounts for a block whose entries have been applied.</summary>
        public void Count(in Block block, ref PartCounter parts, long version, double nowS)
        {
            if (block.Parts > 0 && version > _serverVersion)
            {
                (_serverVersion, _serverChecksum, _isChecksumShort) = (version, block.Checksum, block.Kind == BlockKind.Delta);
            }
            if (block.Kind != BlockKind.Keyframe)
            {
                if (parts.IsWholeWith(block, version))
                {
                    Cover(version - block.Gap, version, nowS);
                }
            }
            else if (version > Baseline)
            {
                RequestAtS = nowS + StallWaitS;
                if (parts.IsWholeWith(block, version))
                {
                    CompleteKeyframe(version, nowS);
                }
            }
        }

        /// <summary>Compares the checksums, if that is possible. A mismatch requests a keyframe.</summary>
        public Verdict Verify(double nowS)
        {
            if (!IsHeld || NeedsEviction || _compared >= _serverVersion || _serverVersion != Newest || Newest < Changed)
            {
                return Verdict.None;
            }
            bool isComplete = _complete >= _serverVersion;
            // A sure match also closes any gap, since whatever is missing has been superseded.
            if (IsSureMatch || (isComplete && _isChecksumShort && (ushort)Checksum == _serverChecksum))
            {
                _compared = _serverVersion;
                SetBaseline(_serverVersion, nowS);
                return Verdict.Verified;
            }
            _compared = isComplete ? _serverVersion : _compared;
            if (!isComplete || _isDamaged)
            {
                return Verdict.None;
            }
            (_isDamaged, RequestAtS) = (true, nowS);
            return Verdict.Failed;
        }

        private void CompleteKeyframe(long version, double nowS)
        {
            NeedsEviction |= _isDamaged || !IsSureMatch;
            if (EvictBefore < version)
            {
                (EvictBefore, EvictReason) = (version, RemovalReason.Resync);
            }
            SetBaseline(version, nowS);
        }

        private void SetBaseline(long version, double nowS)
        {
            (Baseline, _isDamaged) = (Math.Max(Baseline, version), false);
            CompleteThrough(version, nowS);
        }

        /// <summary>Nothing is missing after one version, up to and including another.</summary>
        private void Cover(long after, long version, double nowS)
        {
            for (long behind = Newest - version; behind < Newest - after && behind <= VersionWindow; behind++)
            {
                _covered |= 1UL << (int)behind;
            }
            if (_complete != Never && after <= _complete && _complete < version)
            {
                CompleteThrough(version, nowS);
            }
        }

        private void CompleteThrough(long version, double nowS)
        {
            long behind = Newest - Math.Max(_complete, version);
            while (behind is > 0 and <= VersionWindow + 1 && ((_covered >> (int)(behind - 1)) & 1) != 0)
            {
                behind--;
            }
            _complete = Newest - behind;
            RequestAtS = _isDamaged ? RequestAtS : nowS + StallWaitS;
        }
    }

    /// <summary>Counts the parts of a delta or keyframe that was cut across packets. No packet is applied twice.</summary>
    internal struct PartCounter
    {
        private long _version, _missing;

        public bool IsWholeWith(in Block block, long version)
        {
            if (block.Parts == 1 || version < _version)
            {
                return block.Parts == 1;
            }
            _missing = (version > _version ? 0 : _missing) + block.Parts - 1;
            _version = version;
            return _missing == 0;
        }
    }
}
