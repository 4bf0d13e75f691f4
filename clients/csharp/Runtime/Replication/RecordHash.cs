#nullable enable
namespace Hordegrid.Replication
{
    /// <summary>The hash of a record. A cell's checksum is the sum of its records' hashes.</summary>
    internal static class RecordHash
    {
        public static uint Of(long id, in Trajectory trajectory, int[] words, int wordsAt, int[] defaults)
        {
            ulong hash = Fold(Fold(0, id), trajectory.Version);
            hash = Fold(Fold(hash, Pair(trajectory.X, trajectory.Y)), Pair(trajectory.Vx, trajectory.Vy));
            for (int word = 0; word < defaults.Length; word++)
            {
                if (words[wordsAt + word] != defaults[word])
                {
                    hash = Fold(hash, Pair(word, words[wordsAt + word]));
                }
            }
            return (uint)hash;
        }

        public static ulong Fold(ulong hash, long word)
        {
            hash = unchecked((hash ^ (ulong)word) * 0x9E3779B97F4A7C15);
            return hash ^ (hash >> 32);
        }

        private static long Pair(int high, int low) => ((long)high << 32) | (uint)low;
    }
}
