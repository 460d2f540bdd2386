// A benchmark as Google Benchmark's users write it.
#include <benchmark/benchmark.h>

static void BM_add(benchmark::State &state) {
    for (auto _ : state)
        for (int n = 0; n < WORK; n++) benchmark::DoNotOptimize(n);
}
BENCHMARK(BM_add);
BENCHMARK_MAIN();
