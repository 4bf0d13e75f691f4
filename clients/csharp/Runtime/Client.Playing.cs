#nullable enable
using System;
using Hordegrid.Prediction;
using Hordegrid.Wire;

namespace Hordegrid
{
    // Inputs and messages. While the client is not connected, inputs are ignored and messages are refused.
    public sealed partial class Client
    {
        private readonly MsgPackWriter _message = new MsgPackWriter();

        /// <summary>Raised by <see cref="Update"/> for each message from the game module, once and in order.</summary>
        public event GameMessageReceiver? MessageReceived
        {
            add => _events.Messages.Handlers += value;
            remove => _events.Messages.Handlers -= value;
        }

        /// <summary>Whether the server has yet to acknowledge a message. Go on updating until this is false, and then disconnect.</summary>
        public bool HasUnsentMessages => _session?.HasUnsentMessages == true;

        private Controls? PlayerControls =>
            !IsConnected ? null : PlayerId != null ? _session!.Controls : throw new InvalidOperationException("A spectator has no player.");

        /// <summary>Steers the player until the next call. A direction of length 1 or more means full speed.</summary>
        public void Move(double x, double y)
        {
            CheckFinite(x, y);
            PlayerControls?.Move(x, y);
        }

        /// <summary>Uses one of the scenario's attacks. Each input carries at most one.</summary>
        /// <param name="name">The attack's name.</param>
        /// <param name="aimX">The x of the direction to aim in.</param>
        /// <param name="aimY">Its y.</param>
        /// <param name="tick">The tick that was on screen, to which the server rewinds. The default is <see cref="Tick"/>.</param>
        /// <exception cref="ArgumentException">The game has no such attack.</exception>
        public void Attack(string name, double aimX = 1, double aimY = 0, double? tick = null)
        {
            CheckFinite(aimX, aimY);
            PlayerControls?.Attack(World.AttackIndex(name), aimX, aimY, TickOrNow(tick));
        }

        /// <summary>Holds or releases one of the game's buttons. However short a press is, the server sees it.</summary>
        /// <exception cref="ArgumentException">The game has no such button.</exception>
        public void SetButton(string name, bool isDown) => PlayerControls?.SetButton(World.ButtonIndex(name), isDown);

        /// <summary>Sets one of the game's axes, from -1 to 1, until the next call.</summary>
        /// <exception cref="ArgumentException">The game has no such axis, or the value is out of range.</exception>
        public void SetAxis(string name, double value)
        {
            _ = value is >= -1 and <= 1 ? value : throw new ArgumentOutOfRangeException(nameof(value), value, "An axis goes from -1 to 1.");
            PlayerControls?.SetAxis(World.AxisIndex(name), value);
        }

        /// <summary>Sends the game module a message, which arrives once and in order.</summary>
        /// <param name="value">Null, a bool, a number, a string, a byte array, or any dictionary or sequence of those.</param>
        /// <exception cref="ArgumentException">The value has another type, or passes the server's limits.</exception>
        /// <exception cref="InvalidOperationException">The client is not a connected player, or 2 MiB are waiting already.</exception>
        public void Send(object? value)
        {
            try
            {
                _message.Start().Object(value);
            }
            catch (FormatException error)
            {
                throw Unsendable(error);
            }
            SendPacked(_message.Bytes);
        }

        /// <summary>Sends a message that your own serialiser has packed as msgpack. It allocates nothing.</summary>
        /// <exception cref="ArgumentException">The bytes are not one msgpack value, or pass the server's limits.</exception>
        /// <exception cref="InvalidOperationException">The client is not a connected player, or 2 MiB are waiting already.</exception>
        public void SendPacked(ReadOnlySpan<byte> msgpack)
        {
            try
            {
                MsgPackLimits.CheckSent(msgpack);
            }
            catch (FormatException error)
            {
                throw Unsendable(error);
            }
            _ = PlayerControls ?? throw new InvalidOperationException($"The client is not connected: {CloseReason ?? "it has not joined yet"}.");
            if (!_session!.TrySend(msgpack))
            {
                throw new InvalidOperationException("Too many messages are waiting to be sent.");
            }
        }

        private static ArgumentException Unsendable(FormatException cause) =>
            new ArgumentException($"The message cannot be sent: {cause.Message}.");

        private static void CheckFinite(double x, double y)
        {
            if (!double.IsFinite(x * x + y * y))
            {
                throw new ArgumentException($"A direction must be finite, not ({x}, {y}).");
            }
        }
    }
}
