#nullable enable
using System;
using Hordegrid.Replication;
using Hordegrid.Wire;

namespace Hordegrid
{
    /// <summary>
    /// An entity at one tick. Its id and position are copies. Everything else is read from the replica,
    /// and throws an <see cref="InvalidOperationException"/> after the next update, so keep ids and not entities.
    /// </summary>
    public readonly struct Entity
    {
        private readonly EntityStore? _store;
        private readonly int _slot, _version;

        internal Entity(EntityStore store, int slot, int version, long id, double x, double y) =>
            (_store, _slot, _version, Id, X, Y) = (store, slot, version, id, x, y);

        /// <summary>Its id. Only a player's is used again, when it respawns.</summary>
        public long Id { get; }

        /// <summary>Its x, in metres.</summary>
        public double X { get; }

        /// <summary>Its y, in metres.</summary>
        public double Y { get; }

        /// <summary>An index into <see cref="WorldInfo.Kinds"/>, or -1 for a player.</summary>
        public int Kind => Word(0);

        /// <summary>Its velocity, in metres a second.</summary>
        public (double X, double Y) Velocity
        {
            get
            {
                double scale = Store.World.TickRate * Units.Metres;
                return (Store.Records[_slot].Trajectory.Vx * scale, Store.Records[_slot].Trajectory.Vy * scale);
            }
        }

        /// <summary>The way that it faces, in radians from +x towards +y.</summary>
        public double Facing
        {
            get
            {
                int given = (TraitsWord >> Traits.FacingShift) & Traits.PartMask;
                return (given > 0 ? given - 1 : Traits.FacingOf(Store.Records[_slot])) * Traits.RadiansPerStep;
            }
        }

        /// <summary>Its team. By default, players are on team 255 and everything else on team 0.</summary>
        public int Team =>
            (TraitsWord & Traits.PartMask) is > 0 and int given ? given - 1 : Kind < 0 ? Traits.PlayersTeam : Traits.MonstersTeam;

        /// <summary>Whether it is hidden from other teams.</summary>
        public bool IsHidden => (TraitsWord & Traits.Hidden) != 0;

        /// <summary>Whether it is stunned.</summary>
        public bool IsStunned => (TraitsWord & Traits.Stunned) != 0;

        private EntityStore Store =>
            _store?.Version == _version
                ? _store
                : throw new InvalidOperationException("This entity is from before the last Update. Find it again by its id.");

        private int TraitsWord => Word(Store.WordCount - 1);

        /// <summary>Reads an integer field by its index. A field that the client may not see holds its default.</summary>
        /// <exception cref="ArgumentException">The game has no such field, or it has another type.</exception>
        public int GetInt(int field) => FirstWord(field, FieldType.Int);

        /// <summary>Reads a float field by its index.</summary>
        /// <exception cref="ArgumentException">The game has no such field, or it has another type.</exception>
        public float GetFloat(int field) => BitConverter.Int32BitsToSingle(FirstWord(field, FieldType.Float));

        /// <summary>Reads an id field by its index. It is -1 for no entity.</summary>
        /// <exception cref="ArgumentException">The game has no such field, or it has another type.</exception>
        public long GetId(int field) => IdIn(field, Store.World.FieldOfType(field, FieldType.Id).HighWord);

        /// <summary>Reads an integer field by its name.</summary>
        public int GetInt(string field) => GetInt(Store.World.FieldIndex(field));

        /// <summary>Reads a float field by its name.</summary>
        public float GetFloat(string field) => GetFloat(Store.World.FieldIndex(field));

        /// <summary>Reads an id field by its name.</summary>
        public long GetId(string field) => GetId(Store.World.FieldIndex(field));

        internal static Entity At(EntityStore store, int slot, double tick)
        {
            store.PositionAt(store.Records[slot].Trajectory, tick, out double x, out double y);
            return new Entity(store, slot, store.Version, store.Records[slot].Id, x * Units.Metres, y * Units.Metres);
        }

        private int FirstWord(int field, FieldType type)
        {
            _ = Store.World.FieldOfType(field, type);
            return Word(field);
        }

        private long IdIn(int low, int high) => Word(low) < 0 ? -1 : Word(low) + ((long)Word(high) << EntryReader.IdLowBits);

        private int Word(int word) => Store.Words[_slot * Store.WordCount + word];
    }
}
