use gungraun::{Callgrind, LibraryBenchmarkConfig, library_benchmark, library_benchmark_group, main};
use std::hint::black_box;

fn numbers(count: u64) -> Vec<u64> {
    (0..count).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40).collect()
}

#[inline(never)]
fn fibonacci(n: u64) -> u64 {
    if n < 2 { 1 } else { fibonacci(n - 1) + fibonacci(n - 2) }
}

#[library_benchmark]
#[bench::tiny(2)]
#[bench::long(20)]
fn recurse(n: u64) -> u64 {
    black_box(fibonacci(n))
}

#[library_benchmark]
#[bench::thousands(numbers(5000))]
fn sort(mut numbers: Vec<u64>) -> Vec<u64> {
    numbers.sort();
    black_box(numbers)
}

// glibc copies this much with a `rep` instruction, of which callgrind counts each iteration.
#[library_benchmark]
#[bench::large(numbers(20_000))]
fn copy(numbers: Vec<u64>) -> Vec<u64> {
    black_box(black_box(&numbers).clone())
}

#[library_benchmark]
fn format() -> Vec<String> {
    black_box((0..300).map(|n| black_box(n).to_string()).collect())
}

// A toggle within the benchmark's own leaves a function out.
#[library_benchmark(
    config = LibraryBenchmarkConfig::default().tool(Callgrind::with_args(["--toggle-collect=*::fibonacci"]))
)]
fn exclude() -> (u64, Vec<u64>) {
    black_box((fibonacci(black_box(20)), numbers(black_box(1000))))
}

library_benchmark_group!(name = all, benchmarks = [recurse, sort, copy, format, exclude]);
main!(library_benchmark_groups = all);
