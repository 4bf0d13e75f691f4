#nullable enable
using System.Net.Http;
using System.Threading;
using System.Threading.Tasks;
using UnityEngine;

namespace Hordegrid.Samples
{
    /// <summary>Joins a server, steers the player from the keyboard, and moves this object with it. The world's y is Unity's z.</summary>
    public sealed class HordeConnection : MonoBehaviour
    {
        private static readonly HttpClient Http = new HttpClient();

        [Tooltip("Your backend's route, which answers a POST with a connect token.")]
        [SerializeField] private string tokenUrl = "http://127.0.0.1:8080/v1/token";

        /// <summary>The client, for other behaviours to read.</summary>
        public Client Client { get; } = new Client();

        /// <summary>What your login gave the player, if the backend wants it. Never put the server's admin token here.</summary>
        public string? LoginToken { get; set; }

        private void Awake()
        {
            Application.runInBackground = true; // A client that is not updated times out.
            Client.StateChanged += state => Debug.Log($"hordegrid: {state} {Client.CloseReason}");
        }

        private void OnEnable() => Client.Connect(FetchToken);

        private void OnDisable() => Client.Disconnect();

        private void Update()
        {
            Client.Move(Input.GetAxisRaw("Horizontal"), Input.GetAxisRaw("Vertical"));
            Client.Update();
            transform.position = new Vector3((float)Client.Position.X, 0, (float)Client.Position.Y);
        }

        private async Task<byte[]> FetchToken(CancellationToken cancellation)
        {
            using var request = new HttpRequestMessage(HttpMethod.Post, tokenUrl);
            if (LoginToken != null)
            {
                request.Headers.Add("Authorization", $"Bearer {LoginToken}");
            }
            using HttpResponseMessage response = await Http.SendAsync(request, cancellation);
            return await response.EnsureSuccessStatusCode().Content.ReadAsByteArrayAsync();
        }
    }
}
