// The few members of Unity's scripting API that the sample uses.
using System;

namespace UnityEngine
{
    public struct Vector3 { public extern Vector3(float x, float y, float z); }

    public struct Matrix4x4 { public static extern Matrix4x4 Translate(Vector3 vector); }

    public class Component
    {
        public extern Transform transform { get; }

        public extern T GetComponent<T>();
    }

    public class MonoBehaviour : Component { }

    public class Transform : Component { public extern Vector3 position { get; set; } }

    public sealed class Mesh { }

    public class Material { }

    public class Application { public static extern bool runInBackground { get; set; } }

    public class Debug { public static extern void Log(object message); }

    public class Input { public static extern float GetAxisRaw(string axisName); }

    public class Graphics { public static extern void DrawMeshInstanced(Mesh mesh, int submeshIndex, Material material, Matrix4x4[] matrices, int count); }

    public sealed class SerializeField : Attribute { }

    public class TooltipAttribute : Attribute { public extern TooltipAttribute(string tooltip); }

    public sealed class RequireComponent : Attribute { public extern RequireComponent(Type requiredComponent); }
}
