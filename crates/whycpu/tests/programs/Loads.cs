// Loads for the tests of .NET. Usage: dotnet Loads.dll split|mixed|stuck [ROUNDS]

using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Text.Json;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;

namespace Shop;

interface IPriced
{
    long Price(long count);
}

class Book : IPriced
{
    public long Price(long count) => count * 3;
}

class Pen : IPriced
{
    public long Price(long count) => count + 7;
}

static class Loads
{
    static readonly IPriced[] Goods = [new Book(), new Pen()];
    static readonly Regex Address = new(@"(\w+)@(\w+)\.org", RegexOptions.Compiled);
    static long total;

    static void Main(string[] words)
    {
        if (words[0] == "stuck")
        {
            new Thread(Keep) { Name = "keeper" }.Start();
            Thread.Sleep(Timeout.Infinite);
        }
        long rounds = words.Length > 1 ? long.Parse(words[1]) : long.MaxValue;
        var clock = Stopwatch.StartNew();
        for (long round = 0; round < rounds; round++)
        {
            total += words[0] == "split" ? Parse(round) + Render(round) : Chores(round);
            if (round == 0 && words.Length == 1)
            {
                Console.WriteLine("ready");
            }
        }
        Console.WriteLine((long)clock.Elapsed.TotalMicroseconds);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Parse(long seed) => Leaf(seed, 300_000) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Render(long seed) => Leaf(seed, 100_000) + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Leaf(long value, long steps)
    {
        for (long step = 0; step < steps; step++)
        {
            value = value * 31 + (value >> 7);
        }
        return value;
    }

    // Short calls through stubs, generics, generated methods, native code, exceptions and garbage.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Chores(long seed)
    {
        long sum = Fibonacci(20);
        var counts = new Dictionary<string, int>();
        for (int index = 0; index < 2000; index++)
        {
            sum += Goods[index % 2].Price(index) + Stopwatch.GetTimestamp();
            counts[$"user{(seed + index) % 500}@shop.org"] = index;
        }
        sum += counts.Keys.Order().Count(Address.IsMatch) + JsonSerializer.Serialize(counts).Length;
        try
        {
            sum += int.Parse("many");
        }
        catch (FormatException)
        {
            sum += Fibonacci(18);
        }
        return sum;
    }

    static long Fibonacci(int n) => n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2);

    // Comes to sleep under precompiled generics, generics over this assembly's types, and a generated method.
    static void Keep()
    {
        var generated = new DynamicMethod("Generated", null, [typeof(Action)], typeof(Loads));
        var code = generated.GetILGenerator();
        code.Emit(OpCodes.Ldarg_0);
        code.Emit(OpCodes.Callvirt, typeof(Action).GetMethod("Invoke"));
        code.Emit(OpCodes.Call, typeof(Thread).GetMethod("MemoryBarrier"));
        code.Emit(OpCodes.Ret);
        var call = generated.CreateDelegate<Action<Action>>();
        var shelves = new List<Shelf<long>> { new() };
        Action visit = () => shelves.ForEach(shelf => call(shelf.Hold<string>));
        var lazy = new Lazy<string>(() => new[] { "a", "b" }.Where(_ => Task.Run(() => true).Result).First(_ =>
        {
            visit();
            return true;
        }));
        Console.WriteLine(lazy.Value);
    }

    struct Shelf<T>
    {
        [MethodImpl(MethodImplOptions.NoInlining)]
        public void Hold<U>()
        {
            var methods = new StackTrace().GetFrames().Select(frame => frame.GetMethod());
            File.WriteAllLines("trace.txt", methods.Select(method => NameOf(method.DeclaringType) + method.Name));
            Console.WriteLine("ready");
            Thread.Sleep(Timeout.Infinite);
        }
    }

    static string NameOf(Type type) => type switch
    {
        null => "",
        { IsGenericType: true } => type.GetGenericTypeDefinition().FullName + ".",
        _ => type.FullName + ".",
    };
}
