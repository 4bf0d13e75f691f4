#nullable enable
using UnityEngine;

namespace Hordegrid.Samples
{
    /// <summary>Draws every entity in view with GPU instancing, so that none needs a game object.</summary>
    [RequireComponent(typeof(HordeConnection))]
    public sealed class HordeRenderer : MonoBehaviour
    {
        private const int MaxInstancesPerCall = 1023;

        [SerializeField] private Mesh mesh = null!;

        [Tooltip("It needs Enable GPU Instancing.")]
        [SerializeField] private Material material = null!;

        private readonly Matrix4x4[] _batch = new Matrix4x4[MaxInstancesPerCall];

        private void LateUpdate()
        {
            Frame frame = GetComponent<HordeConnection>().Client.Frame();
            for (int first = 0; first < frame.Count; first += _batch.Length)
            {
                int count = System.Math.Min(frame.Count - first, _batch.Length);
                for (int at = 0; at < count; at++)
                {
                    _batch[at] = Matrix4x4.Translate(new Vector3(frame.X[first + at], 0, frame.Y[first + at]));
                }
                Graphics.DrawMeshInstanced(mesh, 0, material, _batch, count);
            }
        }
    }
}
