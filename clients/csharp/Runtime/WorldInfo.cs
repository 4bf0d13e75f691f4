#nullable enable
using System;
using System.Collections.Generic;
using System.Linq;
using System.Text;
using Hordegrid.Prediction;
using Hordegrid.Replication;
using Hordegrid.Wire;

namespace Hordegrid
{
    /// <summary>What a field holds.</summary>
    [System.Diagnostics.CodeAnalysis.SuppressMessage("Naming", "CA1720", Justification = "These are the names that a game module uses.")]
    public enum FieldType
    {
        /// <summary>A 32-bit integer.</summary>
        Int,

        /// <summary>A single-precision number.</summary>
        Float,

        /// <summary>An entity's id, or -1.</summary>
        Id,
    }

    /// <summary>A value that every entity has.</summary>
    public readonly struct Field
    {
        internal Field(string name, FieldType type, int highWord) => (Name, Type, HighWord) = (name, type, highWord);

        /// <summary>The name that the game gave it.</summary>
        public string Name { get; }

        /// <summary>What it holds.</summary>
        public FieldType Type { get; }

        /// <summary>The word with the upper bits of an id.</summary>
        internal int HighWord { get; }
    }

    /// <summary>A world's size and timing, and the names of its game.</summary>
    public sealed class WorldInfo
    {
        private const int MaxFields = 32, MaxRootCells = 1 << 20, MinRootShift = 13, MaxRootShift = 17;
        private const int MaxUnits = (int)ConnectOptions.MaxCoordinateM * Units.PerMetre;

        private readonly Field[] _fields;
        private readonly string[] _fieldNames, _usableAttacks, _buttons, _axes;

        internal WorldInfo(MsgPackValue welcome)
        {
            (TickRate, PeriodTicks) = (welcome["tick_rate"].AsInt(1, 1000), welcome["period_ticks"].AsInt(1, 200));
            Kinds = welcome["kinds"].AsStrings();
            _usableAttacks = welcome["attacks"].AsStrings(byte.MaxValue);
            Attacks = _usableAttacks.Concat(welcome["projectiles"].AsStrings()).ToArray();
            (_buttons, _axes) = (welcome["buttons"].AsStrings(Input.MaxButtons), welcome["axes"].AsStrings(Input.MaxAxes));
            Events = welcome["events"].AsStrings();

            MsgPackValue grid = welcome["grid"];
            Geometry = ReadGeometry(grid);
            var checksummed = new ByteQueue();
            foreach (int number in new[] { 1, Units.PerMetre, Geometry.OriginX, Geometry.OriginY, Geometry.Width, Geometry.Height, 1 << Geometry.RootShift })
            {
                checksummed.AppendFixed(number, sizeof(int));
            }
            (_fields, DefaultWords) = ReadFields(grid["fields"], checksummed);
            _fieldNames = Array.ConvertAll(_fields, field => field.Name);
            GridChecksum = Crc32.Of(checksummed.Bytes);
        }

        /// <summary>The world's lowest corner.</summary>
        public (double X, double Y) Origin => (Geometry.OriginX * Units.Metres, Geometry.OriginY * Units.Metres);

        /// <summary>Its extent along x, in metres.</summary>
        public double Width => Geometry.Width * Units.Metres;

        /// <summary>Its extent along y, in metres.</summary>
        public double Height => Geometry.Height * Units.Metres;

        /// <summary>The server's ticks a second.</summary>
        public int TickRate { get; }

        /// <summary>A checksum of the world's size, its sync cells and its fields.</summary>
        public uint GridChecksum { get; }

        /// <summary>The names of the monsters and then the projectiles, by <see cref="Entity.Kind"/>.</summary>
        public IReadOnlyList<string> Kinds { get; }

        /// <summary>The names of the attacks and then the projectiles, by <see cref="Hit.Attack"/>.</summary>
        public IReadOnlyList<string> Attacks { get; }

        /// <summary>The names of the game's buttons.</summary>
        public IReadOnlyList<string> Buttons => _buttons;

        /// <summary>The names of the game's axes.</summary>
        public IReadOnlyList<string> Axes => _axes;

        /// <summary>The names of the events that the game declares. It may emit others too.</summary>
        public IReadOnlyList<string> Events { get; }

        /// <summary>The replicated fields, from <c>kind</c> and <c>health</c> on.</summary>
        public IReadOnlyList<Field> Fields => _fields;

        internal int PeriodTicks { get; }

        internal Geometry Geometry { get; }

        /// <summary>A record has a word for each field, then a second for each id field, and then its traits.</summary>
        internal int[] DefaultWords { get; }

        /// <summary>Returns a field's place in <see cref="Fields"/>, with which an entity reads it faster than by its name.</summary>
        /// <exception cref="ArgumentException">The game has no such field.</exception>
        public int FieldIndex(string name) => IndexOf("field", _fieldNames, name);

        internal int AttackIndex(string name) => IndexOf("attack", _usableAttacks, name);

        internal int ButtonIndex(string name) => IndexOf("button", _buttons, name);

        internal int AxisIndex(string name) => IndexOf("axis", _axes, name);

        internal ref readonly Field FieldOfType(int field, FieldType type)
        {
            if ((uint)field >= _fields.Length || _fields[field].Type != type)
            {
                throw new ArgumentException((uint)field < _fields.Length ? $"The field '{_fields[field].Name}' is of type {_fields[field].Type}, not {type}." : $"There is no field {field}.");
            }
            return ref _fields[field];
        }

        private static int IndexOf(string what, string[] names, string name)
        {
            int index = Array.IndexOf(names, name);
            return index >= 0
                ? index
                : throw new ArgumentException($"There is no {what} '{name}'. The game has [{string.Join(", ", names)}].");
        }

        private static Geometry ReadGeometry(MsgPackValue grid)
        {
            int x = grid["origin"][0].AsInt(-MaxUnits, MaxUnits), y = grid["origin"][1].AsInt(-MaxUnits, MaxUnits);
            int cell = grid["sync_cell"].AsInt(1 << MinRootShift, 1 << MaxRootShift), shift = (int)Math.Round(Math.Log(cell, 2));
            var geometry = new Geometry(x, y, grid["size"][0].AsInt(1, MaxUnits - x), grid["size"][1].AsInt(1, MaxUnits - y), shift);
            return cell == 1 << shift && (long)geometry.Columns * geometry.Rows <= MaxRootCells
                ? geometry
                : throw new FormatException($"sync_cell must be a power of two that gives at most {MaxRootCells} cells");
        }

        private static (Field[] Fields, int[] DefaultWords) ReadFields(MsgPackValue list, ByteQueue checksummed)
        {
            var fields = new Field[list.Count is >= 1 and <= MaxFields ? list.Count : throw new FormatException($"there must be 1 to {MaxFields} fields")];
            var defaults = new int[fields.Length];
            int words = fields.Length;
            for (int index = 0; index < fields.Length; index++)
            {
                MsgPackValue field = list[index];
                (string name, string holds) = (field[0].AsString(), field.Count > 2 ? field[2].AsString() : "");
                FieldType type = holds switch
                {
                    "" => FieldType.Int,
                    "float" => FieldType.Float,
                    "id" => FieldType.Id,
                    _ => throw new FormatException("a field has an unknown type"),
                };
                (fields[index], defaults[index]) = (new Field(name, type, type == FieldType.Id ? words++ : 0), field[1].AsInt());
                checksummed.Append(Encoding.UTF8.GetBytes(name + "\0"));
                checksummed.AppendFixed(defaults[index], sizeof(int));
                checksummed.Append(Encoding.UTF8.GetBytes(holds));
            }
            Array.Resize(ref defaults,
                words <= MaxFields ? words + 1 : throw new FormatException($"the fields take over {MaxFields} words"));
            return (fields, defaults);
        }
    }
}
