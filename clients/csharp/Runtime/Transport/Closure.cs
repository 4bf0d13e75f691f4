#nullable enable
namespace Hordegrid.Transport
{
    /// <summary>Why a connection ended.</summary>
    internal sealed class Closure
    {
        public Closure(CloseCause cause, string reason, bool mayReturn = false) => (Cause, Reason, MayReturn) = (cause, reason, mayReturn);

        public CloseCause Cause { get; }

        public string Reason { get; }

        /// <summary>Whether the cause may pass, so that it is worth joining again.</summary>
        public bool MayReturn { get; }
    }
}
