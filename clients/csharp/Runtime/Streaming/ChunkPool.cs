#nullable enable
using System;
using System.Collections.Generic;
using Hordegrid.Sessions;
using Hordegrid.Wire;

namespace Hordegrid.Streaming
{
    /// <summary>A bounded pool of chunks, which evicts the least recently used. It makes requests, and is given what arrives.</summary>
    internal sealed class ChunkPool
    {
        /// <summary>As a level, it is coarser than any. As a request, it releases the chunk.</summary>
        public const int None = 2;

        private const int MaxOpenRequests = 32, MaxRequestsPerMessage = 64, DecodesPerUpdate = 8, MaxUndecodedBytes = 16 << 20;
        private const double RetryAfterS = 0.25;

        private readonly MapLayout _layout;
        private readonly EventQueue _events;
        private readonly Counters _counters;
        private readonly Chunk[] _chunks;
        private readonly List<int> _held, _open = new List<int>(MaxOpenRequests), _toSend = new List<int>(4 * MaxRequestsPerMessage);
        private readonly Queue<int> _toDecode = new Queue<int>();
        private readonly Stack<byte[]> _spareTiles = new Stack<byte[]>();
        private int _undecodedBytes;
        private long _round;

        public ChunkPool(MapLayout layout, int capacity, EventQueue events, Counters counters)
        {
            (_layout, Capacity, _events, _counters) = (layout, capacity, events, counters);
            (_chunks, _held) = (new Chunk[layout.ChunkCount], new List<int>(capacity));
            Array.Fill(_chunks, new Chunk { Level = None, Wanted = None, Requested = None, RetryAtS = double.NegativeInfinity });
        }

        public int Capacity { get; }

        public bool HasRequests => _toSend.Count > 0;

        public int LevelOf(int chunk) => _chunks[chunk].Level;

        public byte[] TilesOf(int chunk) => _chunks[chunk].Tiles!;

        /// <summary>Starts a new choice of chunks, in which none is wanted or kept yet.</summary>
        public void StartRound() => _round++;

        /// <summary>Marks a chunk as near, and as wanted unless the level is <see cref="None"/>.</summary>
        public void Keep(int chunk, int level) => (_chunks[chunk].Round, _chunks[chunk].Wanted) = (_round, level);

        public void CancelDistantRequests()
        {
            for (int index = _open.Count - 1; index >= 0; index--)
            {
                // A refinement is left to finish, because releasing it would release the coarse copy too.
                ref Chunk chunk = ref _chunks[_open[index]];
                if (chunk.Round != _round && chunk.Level == None && chunk.Undecoded == null)
                {
                    Release(_open[index]);
                }
            }
        }

        public void RequestIfMissing(int number, double nowS)
        {
            ref Chunk chunk = ref _chunks[number];
            int level = WantedLevel(number);
            if (level < chunk.Level && level < chunk.Requested && chunk.Undecoded == null && nowS >= chunk.RetryAtS
                && _open.Count < MaxOpenRequests)
            {
                if (chunk.Requested == None)
                {
                    _open.Add(number);
                }
                chunk.Requested = level;
                QueueRequest(number, level);
            }
        }

        /// <summary>Writes the list of "orders".</summary>
        public void TakeRequests(MsgPackWriter message)
        {
            int count = Math.Min(_toSend.Count, MaxRequestsPerMessage);
            message.Array(count);
            for (int index = 0; index < count; index++)
            {
                ref Chunk chunk = ref _chunks[_toSend[index]];
                message.Array(2).Integer(_toSend[index]).Integer(chunk.LevelToSend == None ? -1 : chunk.LevelToSend);
                chunk.IsToSend = false;
            }
            _toSend.RemoveRange(0, count);
        }

        public void Receive(int number, int level, ReadOnlySpan<byte> data, bool isPushed)
        {
            ref Chunk chunk = ref _chunks[number];
            if (!isPushed && chunk.Requested == None && chunk.Level == None && chunk.Undecoded == null)
            {
                return; // It has been released.
            }
            if (chunk.Requested != level)
            {
                Discard(number); // This is a new version, so the old one must not be read any more.
            }
            _undecodedBytes += data.Length - (chunk.Undecoded?.Length ?? 0);
            if (_undecodedBytes > MaxUndecodedBytes)
            {
                throw new ProtocolException("the server sent terrain faster than the client could decode it");
            }
            (chunk.Undecoded, chunk.UndecodedLevel) = (data.ToArray(), level);
            if (!chunk.IsToDecode)
            {
                chunk.IsToDecode = true;
                _toDecode.Enqueue(number);
            }
        }

        public void DecodeSome(double nowS)
        {
            for (int count = 0; count < DecodesPerUpdate && _toDecode.TryDequeue(out int number); count++)
            {
                _chunks[number].IsToDecode = false;
                if (TakeUndecoded(number) is byte[] data)
                {
                    Decode(number, _chunks[number].UndecodedLevel, data, nowS);
                }
            }
        }

        /// <summary>Forgets a chunk and any request for it, and tells the server.</summary>
        public void Release(int number)
        {
            Discard(number);
            CloseRequest(number);
            TakeUndecoded(number);
            QueueRequest(number, None);
        }

        public void DiscardAll()
        {
            while (_held.Count > 0)
            {
                Discard(_held[^1]);
            }
        }

        private int WantedLevel(int number) => _chunks[number].Round == _round ? _chunks[number].Wanted : None;

        private void Decode(int number, int level, byte[] data, double nowS)
        {
            if (level <= _chunks[number].Requested)
            {
                CloseRequest(number);
            }
            byte[] tiles = _spareTiles.Count > 0 ? _spareTiles.Pop() : new byte[_layout.LayerAt(MapLayout.Full, _layout.Layers.Length)];
            bool isWhole = _layout.TryDecode(number, level, data, tiles);
            Discard(number);
            if (isWhole && (_held.Count < Capacity || TryEvict()))
            {
                (_chunks[number].Tiles, _chunks[number].Level) = (tiles, level);
                _held.Add(number);
                _counters.ChunksLoaded++;
                Report(number);
                return;
            }
            _counters.ChunksDamaged += isWhole ? 0 : 1;
            _spareTiles.Push(tiles);
            _chunks[number].RetryAtS = nowS + RetryAfterS;
            Release(number);
        }

        private bool TryEvict()
        {
            int victim = -1;
            foreach (int number in _held)
            {
                if (WantedLevel(number) == None && (victim < 0 || _chunks[number].Round < _chunks[victim].Round))
                {
                    victim = number;
                }
            }
            if (victim >= 0)
            {
                Release(victim);
            }
            return victim >= 0;
        }

        private void Discard(int number)
        {
            ref Chunk chunk = ref _chunks[number];
            if (chunk.Tiles != null)
            {
                _spareTiles.Push(chunk.Tiles);
                _held.RemoveAt(_held.LastIndexOf(number));
                (chunk.Tiles, chunk.Level) = (null, None);
                Report(number);
            }
        }

        private void CloseRequest(int number)
        {
            _chunks[number].Requested = None;
            _open.Remove(number);
        }

        private byte[]? TakeUndecoded(int number)
        {
            byte[]? data = _chunks[number].Undecoded;
            _undecodedBytes -= data?.Length ?? 0;
            _chunks[number].Undecoded = null;
            return data;
        }

        /// <summary>It overrides any request for the same chunk that has not been sent.</summary>
        private void QueueRequest(int number, int level)
        {
            if (!_chunks[number].IsToSend)
            {
                _toSend.Add(number);
            }
            (_chunks[number].IsToSend, _chunks[number].LevelToSend) = (true, level);
        }

        private void Report(int number) =>
            _events.Add(new TerrainChange(number % _layout.Columns * MapLayout.ChunkTiles,
                number / _layout.Columns * MapLayout.ChunkTiles, MapLayout.ChunkTiles));

        private struct Chunk
        {
            public byte[]? Tiles, Undecoded;
            public int Level, UndecodedLevel, Wanted, Requested, LevelToSend;
            public bool IsToSend, IsToDecode;
            public long Round; // the last in which it was near
            public double RetryAtS;
        }
    }
}
