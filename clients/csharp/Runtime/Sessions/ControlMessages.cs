#nullable enable
using Hordegrid.Wire;

namespace Hordegrid.Sessions
{
    /// <summary>Writes the control messages that a client sends. A key that has no value is nil.</summary>
    internal static class ControlMessages
    {
        public static MsgPackWriter Hello(this MsgPackWriter writer, ConnectOptions options, bool isRejoin, long messagesReceived) =>
            writer.Begin("hello", 8).View(options.Spectate, options.ViewRadius)
                .Key("protocol", Welcome.Protocol).Key("max_protocol", Welcome.Protocol)
                .Key("checksum", options.GridChecksum).Key("byte_budget", options.ByteBudget)
                .Key("messages_received", messagesReceived).String("is_rejoin").Bool(isRejoin);

        public static MsgPackWriter Heartbeat(this MsgPackWriter writer, uint checksum) =>
            writer.Begin("heartbeat", 1).Key("checksum", checksum);

        public static MsgPackWriter Confirm(this MsgPackWriter writer, long count) => writer.Begin("confirm", 1).Key("count", count);

        public static MsgPackWriter Look(this MsgPackWriter writer, (double X, double Y)? centre, double? radiusM) =>
            writer.Begin("look", 2).View(centre, radiusM);

        private static MsgPackWriter Begin(this MsgPackWriter writer, string type, int keys) =>
            writer.Start().Map(1 + keys).String("type").String(type);

        private static MsgPackWriter Key(this MsgPackWriter writer, string key, long? value) =>
            value == null ? writer.String(key).Nil() : writer.String(key).Integer(value.Value);

        private static MsgPackWriter View(this MsgPackWriter writer, (double X, double Y)? centre, double? radiusM)
        {
            writer.Key("radius", radiusM == null ? (long?)null : Units.From(radiusM.Value)).String("centre");
            return centre == null ? writer.Nil() : writer.Array(2).Integer(Units.From(centre.Value.X)).Integer(Units.From(centre.Value.Y));
        }
    }
}
