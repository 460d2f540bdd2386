// Preloaded into whycpu, this answers perf_event_open as the kernel of another machine would.
// CPUs past the last real one are idle. Raw events obey Intel's rule for top-down events, and count CPU time.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>

#define SLOTS 0x0400
#define MOST_FILES 4096

static char is_slots[MOST_FILES];

long syscall(long number, ...) {
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    long words[6];
    va_list list;
    va_start(list, number);
    for (int index = 0; index < 6; index++) words[index] = va_arg(list, long);
    va_end(list);
    if (number != SYS_perf_event_open) {
        return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    }
    struct perf_event_attr *asked = (void *)words[0], kept = *asked;
    int cpu = words[2], leader = words[3];
    if (cpu >= atoi(getenv("REAL_CPUS"))) {
        cpu = 0;
        asked->config = PERF_COUNT_SW_DUMMY;
        asked->mmap = asked->mmap2 = asked->comm = asked->comm_exec = asked->task = 0;
    }
    if (kept.type == PERF_TYPE_HARDWARE) return errno = ENOENT, -1;
    if (kept.type == PERF_TYPE_RAW) {
        int is_share = (kept.config & ~0x0700) == 0x8000;
        if (is_share && (leader < 0 || !is_slots[leader % MOST_FILES])) return errno = EINVAL, -1;
        asked->type = PERF_TYPE_SOFTWARE;
        asked->config = PERF_COUNT_SW_TASK_CLOCK;
    }
    long fd = real(number, asked, words[1], cpu, leader, words[4]);
    asked->type = kept.type;
    asked->config = kept.config;
    if (fd >= 0) is_slots[fd % MOST_FILES] = kept.type == PERF_TYPE_RAW && kept.config == SLOTS;
    return fd;
}
