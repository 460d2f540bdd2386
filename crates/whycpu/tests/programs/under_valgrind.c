// What a program can do under callgrind. Its argument picks the case.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

#define APART __attribute__((noipa))
static volatile long sink, table[1 << 17];
static char from[1 << 17], to[1 << 17];

APART void *work(void *unused) {
    for (long n = 0; n < 100000; n++) sink = table[n] + n;
    return unused;
}

APART void left_out(void) {
    work(0);
    sink = 0;
}

APART void measured(int depth) {
    static volatile size_t length = sizeof from;
    work(0);
    left_out();
    memcpy(to, from, length);
    if (depth) measured(depth - 1);
    sink = to[0];
}

static void in_thread(void) {
    pthread_t thread;
    pthread_create(&thread, 0, work, 0);
    pthread_join(thread, 0);
}

int main(int count, char **words) {
    const char *name = count > 1 ? words[1] : "";
    if (!strcmp(name, "ask")) {
        printf("%u\n", RUNNING_ON_VALGRIND);
        printf("%d\n", VALGRIND_PRINTF("%s %d %5u|%-4x|%03ld %c %llu%%\n", "text", -1, 2, 255, 7L, 'c', 1ULL << 40));
        return 3;
    } else if (!strcmp(name, "dump")) {
        work(0);
        CALLGRIND_ZERO_STATS;
        work(0);
        in_thread();
        CALLGRIND_DUMP_STATS_AT("first part");
        work(0);
        CALLGRIND_STOP_INSTRUMENTATION;
        work(0);
        CALLGRIND_START_INSTRUMENTATION;
        CALLGRIND_DUMP_STATS;
        in_thread();
        work(0);
    } else if (!strcmp(name, "switch")) {
        work(0);
        CALLGRIND_START_INSTRUMENTATION;
        work(0);
        CALLGRIND_TOGGLE_COLLECT;
        work(0);
        work(0);
        CALLGRIND_TOGGLE_COLLECT;
        CALLGRIND_STOP_INSTRUMENTATION;
    } else if (!strcmp(name, "spawn")) {
        if (!fork()) execl(words[0], words[0], "child", NULL);
        wait(0);
        measured(0);
    } else if (!strcmp(name, "replace")) {
        measured(0);
        execl(words[0], words[0], "child", NULL);
    } else {
        measured(2);
    }
}
