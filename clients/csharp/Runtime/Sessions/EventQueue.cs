#nullable enable
using System;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.Runtime.ExceptionServices;
using Hordegrid.Wire;

namespace Hordegrid.Sessions
{
    /// <summary>Holds an update's events until its end, so that handlers see a finished replica and may call the client.</summary>
    internal sealed class EventQueue
    {
        private const int FullAt = 1 << 18, MaxMessageBytes = 16 << 20;

        public readonly Topic<EntityArrival> Arrivals = new Topic<EntityArrival>();
        public readonly Topic<EntityRemoval> Removals = new Topic<EntityRemoval>();
        public readonly Topic<Hit> Hits = new Topic<Hit>();
        public readonly Topic<GameEvent> GameEvents = new Topic<GameEvent>();
        public readonly Topic<TerrainChange> TerrainChanges = new Topic<TerrainChange>();
        public readonly Topic<ClientState> States = new Topic<ClientState>();
        public readonly MessageTopic Messages = new MessageTopic();
        public readonly EventNames Names = new EventNames();

        private readonly Queue<ITopic> _order = new Queue<ITopic>(4096);
        private int _heldMessages;

        private interface ITopic
        {
            void RaiseNext();
        }

        /// <summary>Datagrams wait in the socket while this is true.</summary>
        public bool IsFull => _order.Count >= FullAt;

        public void Add(in EntityArrival arrival) => Add(Arrivals, arrival);

        public void Add(in EntityRemoval removal) => Add(Removals, removal);

        public void Add(in Hit hit) => Add(Hits, hit);

        public void Add(in GameEvent gameEvent) => Add(GameEvents, gameEvent);

        public void Add(in TerrainChange change) => Add(TerrainChanges, change);

        public void Add(ClientState state) => Add(States, state);

        /// <summary>It is not raised before <see cref="ReleaseMessages"/>.</summary>
        public void AddMessage(ReadOnlySpan<byte> packed)
        {
            if (Messages.Framed.Count > MaxMessageBytes)
            {
                throw new ProtocolException("the server sent too many messages before its world");
            }
            Messages.Framed.AppendFramed(packed);
            _heldMessages++;
        }

        public void ReleaseMessages()
        {
            for (; _heldMessages > 0; _heldMessages--)
            {
                _order.Enqueue(Messages);
            }
        }

        /// <summary>A handler that throws costs no other event. The first exception is thrown again at the end.</summary>
        [SuppressMessage("Design", "CA1031", Justification = "The exception is thrown again.")]
        public void RaiseAll()
        {
            ExceptionDispatchInfo? failure = null;
            // What a handler causes waits for the next update, or one that connects after each failure could loop for good.
            for (int left = _order.Count; left > 0; left--)
            {
                try
                {
                    _order.Dequeue().RaiseNext();
                }
                catch (Exception error)
                {
                    failure ??= ExceptionDispatchInfo.Capture(error);
                }
            }
            failure?.Throw();
        }

        private void Add<T>(Topic<T> topic, in T item)
        {
            if (topic.Handlers != null)
            {
                topic.Items.Enqueue(item);
                _order.Enqueue(topic);
            }
        }

        public sealed class MessageTopic : ITopic
        {
            public readonly ByteQueue Framed = new ByteQueue();
            public GameMessageReceiver? Handlers;

            public void RaiseNext()
            {
                var reader = new ByteReader(Framed.Bytes);
                ReadOnlySpan<byte> packed = reader.Bytes((int)reader.Fixed(sizeof(uint)));
                Framed.Remove(reader.Position);
                Handlers?.Invoke(new GameMessage(packed));
            }
        }

        public sealed class Topic<T> : ITopic
        {
            public readonly Queue<T> Items = new Queue<T>(1024);
            public Action<T>? Handlers;

            public void RaiseNext()
            {
                T item = Items.Dequeue();
                Handlers?.Invoke(item);
            }
        }
    }
}
