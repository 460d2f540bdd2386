#!/usr/bin/env bash
# Fuzzes each target for a while, on stable Rust, starting from the inputs of seed.sh and those in corpus/TARGET.
# Usage: fuzz/run.sh [--quick] [SECONDS [TARGET...]]
# --quick is for CI: a build without optimisation, a fixed random seed, and no inputs of earlier runs.
set -euo pipefail
cd "$(dirname "$0")"

profile=release folder=release corpus=corpus seed=0
if [ "${1:-}" = --quick ]; then
  shift
  profile=dev folder=debug corpus=$(mktemp -d) seed=1
  trap 'rm -rf "$corpus"' EXIT
fi
seconds=${1:-60}
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || targets=(packets flow sideband perf_data capture imports elf names)
host=$(rustc --print host-tuple)

export RUSTFLAGS="-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
-Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
-Cllvm-args=-sanitizer-coverage-trace-compares"
# With the workspace's versions, so that a new release of a dependency changes nothing here.
cp ../Cargo.lock .
cargo build --profile "$profile" --target "$host"

./seed.sh "$corpus"
mkdir -p artifacts
for target in "${targets[@]}"; do
  echo "-- $target"
  "target/$host/$folder/$target" "$corpus/$target" -seed="$seed" -max_total_time="$seconds" -max_len=32768 \
    -timeout=60 -rss_limit_mb=512 -artifact_prefix="artifacts/$target-" -verbosity=0 -print_funcs=0 \
    -print_final_stats=1
done
