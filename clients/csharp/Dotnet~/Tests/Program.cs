#nullable enable
using System;
using System.Linq;
using System.Reflection;
using Hordegrid.Wire;

namespace Hordegrid.Tests
{
    internal static class Program
    {
        private static int Main(string[] args)
        {
            switch (args.FirstOrDefault())
            {
                case "unit":
                    return RunUnitTests(args[1]);
                case "traces":
                    for (int at = 1; at < args.Length; at += 2)
                    {
                        TracePlayer.Play(trace: args[at], transcript: args[at + 1]);
                    }
                    return 0;
                case "live":
                    new LiveProgram().Run();
                    return 0;
                case "fuzz":
                    Console.WriteLine(Json.Write(new Fuzzer(seed: int.Parse(args[1])).Run(rounds: int.Parse(args[2]), traces: args[3..])));
                    return 0;
                case "frames":
                    Console.WriteLine(Json.Write(FrameTimer.Run(args[1])));
                    return 0;
                case "repack":
                    RepackMessages();
                    return 0;
                default:
                    Console.Error.WriteLine("unit CLASS | traces (TRACE TRANSCRIPT)... | live | fuzz SEED ROUNDS TRACE... | frames TRACE | repack");
                    return 2;
            }
        }

        /// <summary>Every public method of the class is a test.</summary>
        private static int RunUnitTests(string className)
        {
            int failures = 0;
            foreach (MethodInfo test in Type.GetType($"Hordegrid.Tests.{className}", throwOnError: true)!.GetMethods(BindingFlags.Public | BindingFlags.Static))
            {
                try
                {
                    test.Invoke(null, null);
                    Console.WriteLine($"passed {test.Name}");
                }
                catch (TargetInvocationException error)
                {
                    Console.WriteLine($"FAILED {test.Name}: {error.InnerException}");
                    failures++;
                }
            }
            return Math.Min(failures, 1);
        }

        /// <summary>Unpacks and packs each line of base64, for Python's msgpack to compare.</summary>
        private static void RepackMessages()
        {
            while (Console.ReadLine() is string line)
            {
                byte[] packed = Convert.FromBase64String(line);
                MsgPackLimits.CheckReceived(packed);
                Console.WriteLine(Convert.ToBase64String(new MsgPackWriter().Object(new GameMessage(packed).ToValue(),
                    int.MaxValue).Bytes));
            }
        }
    }
}
