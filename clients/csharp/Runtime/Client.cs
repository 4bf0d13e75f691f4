#nullable enable
using System;
using System.Diagnostics;
using System.Net;
using System.Threading;
using System.Threading.Tasks;
using Hordegrid.Sessions;
using Hordegrid.Transport;

namespace Hordegrid
{
    /// <summary>
    /// A connection to a hordegrid server, and a replica of the entities in its view. Call <see cref="Update"/> once a frame.
    /// It has no thread of its own and never blocks, so use it from one thread at a time. Lengths are in metres.
    /// </summary>
    public sealed partial class Client : IDisposable
    {
        // A flood cannot hold an update for longer than these take. The largest budget gives 150 in a frame at 60 Hz.
        private const int MaxDatagramsPerUpdate = 2048;

        private readonly INetwork _network;
        private readonly Func<double> _clock;
        private readonly EventQueue _events = new EventQueue();
        private readonly byte[] _datagram = new byte[SealedPacket.MaxBytes + 1];
        private ConnectOptions _options = new ConnectOptions();
        private Func<CancellationToken, Task<byte[]>>? _getToken;
        private TokenFetcher? _fetcher;
        private Session? _session; // the latest, whether or not it is open
        private Session? _welcomed; // the latest that has a world
        private Outage? _outage;
        private Closure? _closure;
        private double _nowS;
        private bool _isUpdating, _isDisposed;

        /// <summary>Creates a client that is not connected.</summary>
        public Client() : this(new UdpNetwork(), () => (double)Stopwatch.GetTimestamp() / Stopwatch.Frequency)
        {
        }

        internal Client(INetwork network, Func<double> clock) => (_network, _clock) = (network, clock);

        /// <summary>Raised by <see cref="Update"/> for each change of <see cref="State"/>.</summary>
        public event Action<ClientState>? StateChanged
        {
            add => _events.States.Handlers += value;
            remove => _events.States.Handlers -= value;
        }

        /// <summary>The state of the connection.</summary>
        public ClientState State { get; private set; }

        /// <summary>Whether the client has joined and its connection has not ended. It stays true while the client resumes.</summary>
        public bool IsConnected => State is ClientState.Connected or ClientState.Resuming;

        /// <summary>Why the client could not join, or why its connection ended. It is null while connecting or connected.</summary>
        public string? CloseReason => _closure?.Reason;

        /// <summary>The kind of <see cref="CloseReason"/>, for a program to act on or translate.</summary>
        public CloseCause CloseCause => _closure?.Cause ?? CloseCause.None;

        /// <summary>Totals and measurements of the present connection.</summary>
        public ClientStats Stats => new ClientStats(_welcomed, Rejoins);

        internal Session? Session => _session;

        private int Rejoins { get; set; }

        /// <summary>Starts to join with a connect token, and returns at once. With only one token, the client cannot rejoin.</summary>
        /// <remarks>Any failure to join, a bad token included, ends in <see cref="ClientState.Disconnected"/> and a <see cref="CloseReason"/>.</remarks>
        /// <exception cref="ArgumentException">An option is out of range.</exception>
        /// <exception cref="InvalidOperationException">The client is not disconnected.</exception>
        public void Connect(byte[] token, ConnectOptions? options = null)
        {
            _ = token ?? throw new ArgumentNullException(nameof(token));
            Start(null, options);
            Join(token);
        }

        /// <summary>
        /// Starts to join with a token from your backend, and returns at once. A lost connection is rejoined with a
        /// fresh one.
        /// </summary>
        /// <param name="getToken">It is called from <see cref="Update"/>, so it must not block.</param>
        /// <param name="options">What to ask the server for.</param>
        /// <exception cref="ArgumentException">An option is out of range.</exception>
        /// <exception cref="InvalidOperationException">The client is not disconnected.</exception>
        public void Connect(Func<CancellationToken, Task<byte[]>> getToken, ConnectOptions? options = null)
        {
            Start(getToken ?? throw new ArgumentNullException(nameof(getToken)), options);
            _fetcher = new TokenFetcher(getToken, _nowS);
        }

        /// <summary>Receives, evicts, predicts and sends, and then raises the events. It throws only what a handler has thrown.</summary>
        /// <exception cref="InvalidOperationException">A handler called it.</exception>
        public void Update()
        {
            ThrowIfDisposed();
            if (_isUpdating)
            {
                throw new InvalidOperationException("An event handler cannot call Update.");
            }
            _isUpdating = true;
            try
            {
                _nowS = _clock();
                PollToken();
                Receive();
                _session?.Update(_nowS);
                if (_session?.IsJoining != true) // A handler may want to answer a message.
                {
                    _events.ReleaseMessages();
                }
                FollowSession();
                _events.RaiseAll();
            }
            finally
            {
                _isUpdating = false;
            }
        }

        /// <summary>Tells the server, and closes the connection or stops joining. See <see cref="HasUnsentMessages"/>.</summary>
        public void Disconnect()
        {
            if (State != ClientState.Disconnected)
            {
                End(new Closure(CloseCause.ClosedByClient, "the client closed the connection"));
            }
        }

        /// <summary>Disconnects, and closes the sockets.</summary>
        public void Dispose()
        {
            Disconnect();
            _isDisposed = true;
        }

        private void Start(Func<CancellationToken, Task<byte[]>>? getToken, ConnectOptions? options)
        {
            ThrowIfDisposed();
            if (State != ClientState.Disconnected)
            {
                throw new InvalidOperationException($"The client is {State}. Disconnect it first.");
            }
            _options = (options ?? new ConnectOptions()).CheckedCopy();
            (_getToken, _nowS, _closure, Rejoins) = (getToken, _clock(), null, 0);
            SetState(ClientState.Connecting);
        }

        private void PollToken()
        {
            TokenFetcher? fetcher = _fetcher;
            // The token function may itself have disconnected the client.
            if (fetcher == null || !fetcher.Poll(_nowS, out byte[]? token, out string? failure) || fetcher != _fetcher)
            {
                return;
            }
            StopFetching();
            if (token != null)
            {
                Join(token);
            }
            else
            {
                OnClosed(new Closure(CloseCause.NoToken, failure!, mayReturn: true));
            }
        }

        private void Join(byte[] token)
        {
            try
            {
                var session = new Session(new ConnectToken(token), _options, isRejoin: _outage != null, _network, _events, _nowS)
                {
                    Joined = OnJoined,
                };
                _session?.Clear(); // Another world may use the same ids.
                _session = session;
            }
            catch (FormatException error)
            {
                OnClosed(new Closure(CloseCause.InvalidToken, $"the connect token cannot be used: {error.Message}", mayReturn: true));
            }
        }

        private void Receive()
        {
            for (int count = 0; count < MaxDatagramsPerUpdate && _session != null && !_events.IsFull; count++)
            {
                if (!_network.TryReceive(_datagram, out int size, out IPEndPoint? from))
                {
                    return;
                }
                _session.Receive(_datagram.AsSpan(0, size), from, _nowS);
                _welcomed = _session.Welcome == null ? _welcomed : _session;
            }
        }

        private void OnJoined()
        {
            Rejoins += _outage == null ? 0 : 1;
            (_outage, _closure) = (null, null);
            SetState(ClientState.Connected);
        }

        private void FollowSession()
        {
            if (State == ClientState.Disconnected || _fetcher != null)
            {
                return;
            }
            if (_session!.Connection.Closure is Closure closure)
            {
                OnClosed(closure);
            }
            else if (IsConnected)
            {
                SetState(_session.IsResuming ? ClientState.Resuming : ClientState.Connected);
            }
        }

        private void OnClosed(Closure closure)
        {
            if (IsConnected && closure.MayReturn && _getToken != null && _options.RejoinFor > TimeSpan.Zero)
            {
                (_outage, _closure) = (new Outage(closure, _nowS + _options.RejoinFor.TotalSeconds), closure);
            }
            if (_outage?.MayTryAgain(closure, _nowS) == true)
            {
                _fetcher = new TokenFetcher(_getToken!, _nowS + _outage.NextDelayS());
                SetState(ClientState.Rejoining);
            }
            else
            {
                End(_outage?.GiveUp(closure) ?? closure);
            }
        }

        private void End(Closure closure)
        {
            _session?.Close(closure);
            (_outage, _closure) = (null, closure);
            SetState(ClientState.Disconnected);
            StopFetching();
        }

        private void StopFetching()
        {
            TokenFetcher? fetcher = _fetcher;
            _fetcher = null;
            fetcher?.Dispose();
        }

        private void SetState(ClientState state)
        {
            if (state != State)
            {
                _events.Add(State = state);
            }
        }

        private void ThrowIfDisposed()
        {
            if (_isDisposed)
            {
                throw new ObjectDisposedException(nameof(Client));
            }
        }
    }
}
