#nullable enable
using System;
using Hordegrid.Replication;
using Hordegrid.Wire;

namespace Hordegrid
{
    // Reading the replica.
    public sealed partial class Client
    {
        private readonly Frame _frame = new Frame();

        /// <summary>Raised by <see cref="Update"/> for each entity that is new to the client.</summary>
        public event Action<EntityArrival>? EntityArrived
        {
            add => _events.Arrivals.Handlers += value;
            remove => _events.Arrivals.Handlers -= value;
        }

        /// <summary>Raised by <see cref="Update"/> for each entity that the client no longer holds, with the reason.</summary>
        public event Action<EntityRemoval>? EntityRemoved
        {
            add => _events.Removals.Handlers += value;
            remove => _events.Removals.Handlers -= value;
        }

        /// <summary>Raised by <see cref="Update"/> for each hit on an entity in view.</summary>
        public event Action<Hit>? HitReceived
        {
            add => _events.Hits.Handlers += value;
            remove => _events.Hits.Handlers -= value;
        }

        /// <summary>Raised by <see cref="Update"/> for each event that the game has emitted in view.</summary>
        public event Action<GameEvent>? EventReceived
        {
            add => _events.GameEvents.Handlers += value;
            remove => _events.GameEvents.Handlers -= value;
        }

        /// <summary>Raised by <see cref="Update"/> for each chunk of the map that has arrived, changed or gone.</summary>
        public event Action<TerrainChange>? TerrainChanged
        {
            add => _events.TerrainChanges.Handlers += value;
            remove => _events.TerrainChanges.Handlers -= value;
        }

        /// <summary>The world's size and the names of its kinds, fields and attacks.</summary>
        /// <exception cref="InvalidOperationException">The client has never joined.</exception>
        public WorldInfo World =>
            _welcomed?.Welcome!.World ?? throw new InvalidOperationException("The client has not joined a world yet.");

        /// <summary>The part of the map that the client holds, or null in a world without a map.</summary>
        public TerrainMap? Terrain => _welcomed?.Terrain;

        /// <summary>The id in the connect token, or 0 before joining.</summary>
        public ulong ClientId => _welcomed?.Welcome!.ClientId ?? 0;

        /// <summary>The player's own entity, which it keeps through death. It is null for a spectator, and before joining.</summary>
        public long? PlayerId => _welcomed?.Welcome!.PlayerId;

        /// <summary>The tick that the server was at during the last <see cref="Update"/>, by the client's estimate.</summary>
        public double Tick => _welcomed?.State!.Clock.TickAt(_nowS) ?? 0;

        /// <summary>The player's position by client-side prediction, or the centre of a spectator's view.</summary>
        public (double X, double Y) Position => _welcomed?.Position ?? default;

        /// <summary>The radius that the server keeps up to date. It shrinks when the byte budget runs short.</summary>
        public double GrantedRadius => (_welcomed?.State!.Replica.Newest.GrantedRadius ?? 0) * Units.Metres;

        private EntityStore? Store => _welcomed?.State!.Replica.Entities;

        /// <summary>Lists the entities at a tick, by dead reckoning alone. Use <see cref="Frame(double?)"/> for drawing.</summary>
        /// <param name="tick">It may have a fraction. The default is <see cref="Tick"/>.</param>
        public EntitySequence Entities(double? tick = null) => new EntitySequence(Store, TickOrNow(tick));

        /// <summary>Finds one entity, as <see cref="Entities"/> would give it.</summary>
        public bool TryGetEntity(long id, out Entity entity, double? tick = null)
        {
            int slot = Store?.ShownSlotOf(id) ?? EntityIndex.Gone;
            entity = slot == EntityIndex.Gone ? default : Entity.At(Store!, slot, TickOrNow(tick));
            return slot != EntityIndex.Gone;
        }

        /// <summary>
        /// Prepares the entities for drawing, and indexes them. Corrections are blended in, and the player is at its
        /// predicted position. Every call refills and returns the same object.
        /// </summary>
        /// <param name="tick">It may have a fraction. The default is <see cref="Tick"/>.</param>
        public Frame Frame(double? tick = null)
        {
            _frame.Build(Store, TickOrNow(tick), PlayerId, Position);
            return _frame;
        }

        /// <summary>
        /// Moves a spectator's view, or resizes any client's, up to what its token allows. It may be called on every
        /// frame.
        /// </summary>
        /// <exception cref="ArgumentException">A value is out of range, or the terrain pool is too small for the radius.</exception>
        /// <exception cref="InvalidOperationException">A player gave a centre.</exception>
        public void Look((double X, double Y)? centre = null, double? radius = null)
        {
            ConnectOptions.CheckView(centre, radius);
            if (centre != null && _options.Spectate == null && PlayerId != null)
            {
                throw new InvalidOperationException("A player's view follows the player.");
            }
            if (radius != null && Terrain?.Stream.Resize(radius.Value) is string complaint)
            {
                throw new ArgumentException(complaint, nameof(radius));
            }
            (_options.Spectate, _options.ViewRadius) = (centre ?? _options.Spectate, radius ?? _options.ViewRadius);
            _session?.OnViewChanged(centre != null, radius != null);
        }

        private double TickOrNow(double? tick) =>
            double.IsFinite(tick ?? 0) ? tick ?? Tick : throw new ArgumentOutOfRangeException(nameof(tick), "A tick must be finite.");
    }
}
