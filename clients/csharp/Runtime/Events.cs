#nullable enable
namespace Hordegrid
{
    /// <summary>Why a client no longer holds an entity.</summary>
    public enum RemovalReason
    {
        /// <summary>It died. A player returns later under the same id.</summary>
        Died,

        /// <summary>The game removed it from the world.</summary>
        Despawned,

        /// <summary>It has left the cells that the client is sent, or it is now hidden.</summary>
        LeftView,

        /// <summary>A keyframe showed that it had gone, and the client was not told why.</summary>
        Resync,

        /// <summary>Nothing arrived about its cell for a second, or the client has moved to another connection.</summary>
        Timeout,
    }

    /// <summary>
    /// An entity is new to the client. <see cref="Client.TryGetEntity"/> finds it, unless the same update has removed
    /// it.
    /// </summary>
    public readonly struct EntityArrival
    {
        internal EntityArrival(long id, long tick) => (Id, Tick) = (id, tick);

        /// <summary>The entity.</summary>
        public long Id { get; }

        /// <summary>The tick of the packet that brought it.</summary>
        public long Tick { get; }
    }

    /// <summary>The client no longer holds an entity.</summary>
    public readonly struct EntityRemoval
    {
        internal EntityRemoval(long id, long tick, RemovalReason reason, int kind, double x, double y) =>
            (Id, Tick, Reason, Kind, X, Y) = (id, tick, reason, kind, x, y);

        /// <summary>The entity.</summary>
        public long Id { get; }

        /// <summary>The tick at which it went.</summary>
        public long Tick { get; }

        /// <summary>Why it went.</summary>
        public RemovalReason Reason { get; }

        /// <summary>Its <see cref="Entity.Kind"/>.</summary>
        public int Kind { get; }

        /// <summary>Its x at that tick, in metres.</summary>
        public double X { get; }

        /// <summary>Its y at that tick, in metres.</summary>
        public double Y { get; }
    }

    /// <summary>An entity in view was hit.</summary>
    public readonly struct Hit
    {
        internal Hit(long id, long tick, long attacker, int damage, int attack) =>
            (Id, Tick, Attacker, Damage, Attack) = (id, tick, attacker, damage, attack);

        /// <summary>The entity that was hit.</summary>
        public long Id { get; }

        /// <summary>The tick of the broadcast that reported it.</summary>
        public long Tick { get; }

        /// <summary>The attacker's id, or -1 if there is none or it is hidden.</summary>
        public long Attacker { get; }

        /// <summary>The health that it took.</summary>
        public int Damage { get; }

        /// <summary>An index into <see cref="WorldInfo.Attacks"/>, or -1 for a hit that has no name.</summary>
        public int Attack { get; }
    }

    /// <summary>Something that the game module emitted at a place in view.</summary>
    public readonly struct GameEvent
    {
        internal GameEvent(string name, long tick, double x, double y, int value) => (Name, Tick, X, Y, Value) = (name, tick, x, y, value);

        /// <summary>The name that the game gave it.</summary>
        public string Name { get; }

        /// <summary>The tick of the broadcast that reported it.</summary>
        public long Tick { get; }

        /// <summary>Its x, in metres.</summary>
        public double X { get; }

        /// <summary>Its y, in metres.</summary>
        public double Y { get; }

        /// <summary>The value that the game gave it.</summary>
        public int Value { get; }
    }

    /// <summary>A square of tiles has arrived, changed or gone, so read it again. It may overhang the map's edge.</summary>
    public readonly struct TerrainChange
    {
        internal TerrainChange(int x, int y, int size) => (X, Y, Size) = (x, y, size);

        /// <summary>Its first column of tiles.</summary>
        public int X { get; }

        /// <summary>Its first row of tiles.</summary>
        public int Y { get; }

        /// <summary>Its side, in tiles.</summary>
        public int Size { get; }
    }
}
