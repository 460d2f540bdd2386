#!/usr/bin/env bash
# Puts a few valid inputs of each target into FOLDER/TARGET, for the fuzzer to start from. Needs cc, perf and zstd.
# Usage: fuzz/seed.sh FOLDER
set -euo pipefail
mkdir -p "$1"/{packets,flow,sideband,perf_data,capture,imports,elf,names}
crates=$(realpath "$(dirname "$0")/../crates")
cd "$1"

# After a PSB: MODE.Exec, PSBEND, TIP.PGE at 0, two outcomes and a return, TSC, MTC, CYC, TIP.PGD.
trace='\x99\x01\x02\x23\x31\x00\x00\x1a\x19\x01\x02\x03\x04\x05\x06\x07\x59\x01\x0b\x01'
psb=$(printf '\\x02\\x82%.0s' {1..8})
printf '%b' "\x5e\x03\x20\x02\x40$psb$trace" > packets/seed
# call 7; jmp 0; jnz 7; ret
printf '%b' "\x0a\x5f\xe8\x02\x00\x00\x00\xeb\xf9\x75\xfe\xc3$trace" > flow/seed
printf 'meta nom_freq 10\n1.0 42 1000 555555556000 8192 4000\t/usr/bin/true\n' > sideband/seed

perf record --quiet --no-buildid --no-buildid-cache -e cpu-clock:u -c 20000 -g -o perf_data/seed -- true
perf record --quiet --no-buildid --no-buildid-cache -e '{cpu-clock,page-faults}:Su' -c 20000 -o - -- true > perf_data/group

# The target takes the length of the events, and then the frames between a capture's header and its checksum.
for kind in exact inspect watch stat; do
  { printf '\0'; tail -c +29 "$crates/whycpu/tests/captures/$kind-v1.whycpu" | head -c -4 | zstd -dq; } > "capture/$kind"
done
# After a byte of 255 it takes a later version from its expanded length on.
for kind in exact inspect trace stat; do
  { printf '\377'; tail -c +21 "$crates/whycpu/tests/captures/$kind-v2.whycpu" | head -c -4; } > "capture/$kind-v2"
done

printf 'main;parse (a.py:3);read_[k] 30\nmain;render_[i] 1.5\n' > imports/folded
printf '%s\n' 'creator: callgrind-3' 'cmd: ./a' 'thread: 1' 'positions: instr line' 'events: Ir Bc Bi' 'summary: 99' \
  'ob=(1) /a' 'fl=(1) a.c' 'fn=(1) main' '0x10 3 9 1' 'fi=(2) b.h' 'jump=1 +2 *' '* *' "cfn=(2) main'2" 'calls=2 0x10 3' \
  '+4 -1 7' 'fn=(2)' '* * 7' 'totals: 16 1' > imports/callgrind
printf '%s\n' 'cmd: ./a' 'events: Ir Dr' 'fl=a.c' 'fn=main' '3 9 .' 'summary: 9 0' > imports/cachegrind
printf '%s' '{"nodes":[{"id":1,"callFrame":{"functionName":"(root)"},"children":[2]},{"id":2,"callFrame":{"url":"a.js"},' \
  '"positionTicks":[{"line":1,"ticks":2}]}],"startTime":1,"endTime":9,"samples":[2,1],"timeDeltas":[1,2]}' > imports/cpuprofile
# A sample type, a sample, a mapping, a location, a function, and the strings "", "cpu" and "f".
printf '%b' '\x0a\x02\x08\x01' '\x12\x07\x0a\x02\x01\x01\x12\x01\x05' '\x1a\x04\x08\x01\x28\x02' \
  '\x22\x0a\x08\x01\x10\x01\x22\x04\x08\x01\x10\x07' '\x2a\x06\x08\x01\x10\x02\x20\x02' '\x32\x00\x32\x03cpu\x32\x01f' > imports/pprof

cc -O2 -g -Wl,-z,noseparate-code -o elf/seed "$crates/whycpu/tests/programs/myapp.c"

printf 'NKSt6vectorIiSaIiEE4sizeEv.isra.0' > names/cpp
printf 'N4core3fmt5write17h0123456789abcdefE' > names/rust
printf 'NvXCs1234_3appNtB2_5LexerNtNtCs5678_4core4iter8Iterator4next' > names/rust-v0
