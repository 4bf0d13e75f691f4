#nullable enable
using System;
using System.Diagnostics.CodeAnalysis;
using System.Threading;
using System.Threading.Tasks;

namespace Hordegrid.Sessions
{
    /// <summary>Runs the studio's token function after a delay, and polls its task, so that the client needs no thread.</summary>
    internal sealed class TokenFetcher : IDisposable
    {
        private const double TimeoutS = 30;

        private readonly Func<CancellationToken, Task<byte[]>> _getToken;
        private readonly CancellationTokenSource _cancellation = new CancellationTokenSource();
        private double _startS;
        private Task<byte[]>? _task;

        public TokenFetcher(Func<CancellationToken, Task<byte[]>> getToken, double startS) => (_getToken, _startS) = (getToken, startS);

        /// <summary>Returns true once it has either a token or a failure.</summary>
        [SuppressMessage("Design", "CA1031", Justification = "Whatever the user's function throws is reported as the reason.")]
        public bool Poll(double nowS, out byte[]? token, out string? failure)
        {
            (token, failure) = (null, null);
            try
            {
                if (_task == null && nowS >= _startS)
                {
                    (_task, _startS) = (_getToken(_cancellation.Token) ?? throw new InvalidOperationException("it returned no task"), nowS);
                }
                if (_task?.IsCompleted == true)
                {
                    token = _task.GetAwaiter().GetResult() ?? throw new InvalidOperationException("it returned null");
                }
                else if (nowS >= _startS + TimeoutS)
                {
                    failure = $"the token function did not answer in {TimeoutS} s";
                }
            }
            catch (Exception error)
            {
                failure = $"the token function failed: {error.Message}";
            }
            return token != null || failure != null;
        }

        public void Dispose()
        {
            if (_task?.IsCompleted == false)
            {
                _cancellation.Cancel();
            }
            _cancellation.Dispose();
        }
    }
}
