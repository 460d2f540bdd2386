#!/usr/bin/env bash
# Fuzzes each target for a while, on stable Rust. Files put in fuzz/corpus/TARGET serve as seeds.
# Usage: fuzz/run.sh [SECONDS [TARGET...]]
set -euo pipefail
cd "$(dirname "$0")"

seconds=${1:-60}
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || targets=(packets flow sideband perf_data capture elf names)
host=$(rustc --print host-tuple)

export RUSTFLAGS="-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
-Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
-Cllvm-args=-sanitizer-coverage-trace-compares"
cargo build --release --target "$host"

mkdir -p artifacts
for target in "${targets[@]}"; do
  mkdir -p "corpus/$target"
  "target/$host/release/$target" "corpus/$target" -max_total_time="$seconds" -max_len=8192 -timeout=10 \
    -rss_limit_mb=512 -artifact_prefix="artifacts/$target-" -verbosity=0 -print_funcs=0 -print_final_stats=1
done
