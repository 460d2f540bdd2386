#!/bin/sh
# Puts `loads` under each kind of CPU limit, on cgroup v1 or v2, and leaves a summary NAME.json for each.
# It needs root, and whycpu, loads and contained on PATH.
set -eu

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  version=2 tree=/sys/fs/cgroup
  echo +cpu > $tree/cgroup.subtree_control
else
  version=1 tree=/sys/fs/cgroup/cpu
fi
echo $version > version
top=$(mktemp -d $tree/whycpu-test-XXXXXX)
pid=

end_load() {
  if [ -n "$pid" ]; then
    kill -9 "$pid"
    wait "$pid" || :
  fi
  pid=
}
clean_up() {
  end_load
  find "$top" -depth -type d -exec rmdir {} +
}
trap clean_up EXIT

# group PATH: makes a cgroup that has the cpu controller.
group() {
  [ $version = 1 ] || echo +cpu > "$(dirname "$top/$1")/cgroup.subtree_control"
  mkdir "$top/$1"
}

# quota PATH MICROSECONDS: of each 100 ms.
quota() {
  if [ $version = 1 ]; then echo "$2" > "$top/$1/cpu.cfs_quota_us"; else echo "$2 100000" > "$top/$1/cpu.max"; fi
}

# inside PATH COMMAND...: becomes the command, in that cgroup.
inside() {
  echo 0 > "$top/$1/cgroup.procs"
  shift
  exec "$@"
}

# load PATH MODE NUMBER
load() {
  end_load
  inside "$1" loads "$2" "$3" > ready &
  pid=$!
  read -r _ < ready
}

# look NAME [DURATION]: a throttled load needs more periods, since each of its threads runs in only some.
look() {
  whycpu inspect -q --for "${2:-800ms}" -o "$1.json" "$pid"
}

mkdir view
mkfifo ready
# The loads must get their CPU on a busy machine too.
if [ $version = 1 ]; then echo 100000 > "$top/cpu.shares"; else echo 10000 > "$top/cpu.weight"; fi

group own && quota own 10000
load own busy 1 && look own 2s
whycpu inspect -q --for 2s -o by-cgroup.json --cgroup "$top/own"
load own busy 4 && look pool 3s

group parent && group parent/leaf && quota parent 10000
load parent/leaf busy 1 && look parent 2s
whycpu top --interval 2s | grep "^ *$pid " > parent.top
if [ $version = 1 ]; then mount="cgroup $(sed -n 's/^[0-9]*:\(cpu\(,[^:]*\)\{0,1\}\):.*/\1/p' /proc/self/cgroup)"; else mount="cgroup2 "; fi
(inside parent/leaf contained "${mount% *}" "${mount#* }" view whycpu inspect -q --for 2s -o hidden.json "$pid")

group free
load free busy 1 && look free
if [ $version = 1 ]; then echo 512 > "$top/free/cpu.shares"; else echo 50 > "$top/free/cpu.weight"; fi
look weight

group split
if [ $version = 2 ]; then
  mkdir "$top/split/in" "$top/split/out"
  echo threaded | tee "$top/split/in/cgroup.type" > "$top/split/out/cgroup.type"
  echo +cpu > "$top/split/cgroup.subtree_control"
  threads=cgroup.threads
else
  group split/in && group split/out
  threads=tasks
fi
quota split/in 10000
load split pool 0
for thread in "/proc/$pid/task"/*; do echo "${thread##*/}" > "$top/split/out/$threads"; done
echo "$pid" > "$top/split/in/$threads"
look escaped

if [ $version = 2 ]; then
  mkdir "$top/free/bare"
  load free/bare busy 1 && look bare
  load own real-time 0 && look real-time
fi
