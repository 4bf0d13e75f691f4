#nullable enable
using System;
using System.Collections;
using System.Collections.Generic;
using Hordegrid.Replication;

namespace Hordegrid
{
    /// <summary>The entities of a replica at one tick, in no order. A <c>foreach</c> over it allocates nothing.</summary>
    public readonly struct EntitySequence : IEnumerable<Entity>
    {
        private readonly EntityStore? _store;
        private readonly double _tick;

        internal EntitySequence(EntityStore? store, double tick) => (_store, _tick) = (store, tick);

        /// <summary>Starts at the first entity.</summary>
        public Enumerator GetEnumerator() => new Enumerator(_store, _tick);

        IEnumerator<Entity> IEnumerable<Entity>.GetEnumerator() => GetEnumerator();

        IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

        /// <summary>It is valid until the next <see cref="Client.Update"/>.</summary>
        public struct Enumerator : IEnumerator<Entity>
        {
            private readonly EntityStore? _store;
            private readonly double _tick;
            private readonly int _version;
            private int _slot;

            internal Enumerator(EntityStore? store, double tick) =>
                (_store, _tick, _version, _slot) = (store, tick, store?.Version ?? 0, -1);

            /// <inheritdoc/>
            public readonly Entity Current => Entity.At(_store!, _slot, _tick);

            readonly object IEnumerator.Current => Current;

            /// <inheritdoc/>
            public bool MoveNext()
            {
                if (_store == null)
                {
                    return false;
                }
                if (_store.Version != _version)
                {
                    throw new InvalidOperationException("The client was updated while its entities were being listed.");
                }
                do
                {
                    _slot++;
                }
                while (_slot < _store.Count && _store.Records[_slot].IsShadowed);
                return _slot < _store.Count;
            }

            /// <inheritdoc/>
            public void Reset() => _slot = -1;

            /// <inheritdoc/>
            public readonly void Dispose()
            {
            }
        }
    }
}
