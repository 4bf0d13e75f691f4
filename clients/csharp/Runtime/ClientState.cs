#nullable enable
namespace Hordegrid
{
    /// <summary>The state of a client's connection.</summary>
    public enum ClientState
    {
        /// <summary>It has no connection. <see cref="Client.CloseReason"/> says why, unless it never had one.</summary>
        Disconnected,

        /// <summary>It is joining, and has had no state of the world yet.</summary>
        Connecting,

        /// <summary>It is playing or spectating.</summary>
        Connected,

        /// <summary>Its link is down, or its address or gateway is changing. It is still the same player, and no message is lost.</summary>
        Resuming,

        /// <summary>It has lost its connection, and is joining again with a fresh token. Afterwards, treat the world as new.</summary>
        Rejoining,
    }

    /// <summary>Why a client could not join, or why its connection ended.</summary>
    public enum CloseCause
    {
        /// <summary>Neither has happened.</summary>
        None,

        /// <summary>The program disconnected it.</summary>
        ClosedByClient,

        /// <summary>The token function threw an exception, or did not answer.</summary>
        NoToken,

        /// <summary>The bytes are not a connect token.</summary>
        InvalidToken,

        /// <summary>The token's lifetime passed before a server let the client in.</summary>
        TokenExpired,

        /// <summary>No server answered. A server also stays silent if a token has expired, or has another server's key.</summary>
        NoAnswer,

        /// <summary>The server has no room.</summary>
        ServerFull,

        /// <summary>The server refused or kicked the client, or shut down. The reason is the server's own text.</summary>
        ClosedByServer,

        /// <summary>The server's protocol, grid or game does not match the client's options.</summary>
        Incompatible,

        /// <summary>The connection was lost, and could not be resumed.</summary>
        TimedOut,

        /// <summary>The server broke the protocol.</summary>
        ProtocolError,
    }
}
