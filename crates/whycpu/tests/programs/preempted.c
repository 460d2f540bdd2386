// Works, and now and then makes a short call in which a thread is apt to lose its CPU. Usage: preempted CALL
// A second thread competes for the one CPU that the program keeps to.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))

static volatile long sink, other_sink;
static int ends[2];

KEPT void work(void) {
    for (int round = 0; round < 2000000; round++) sink += round;
}

KEPT void rare_call(const char *call) {
    struct rusage usage;
    if (!strcmp(call, "clock")) clock();
    if (!strcmp(call, "getrusage")) getrusage(RUSAGE_SELF, &usage);
    if (!strcmp(call, "sched_yield")) sched_yield();
    sink = !strcmp(call, "write") && write(ends[1], "", 1);
}

static void *rival(void *unused) {
    for (;;) other_sink++;
    return unused;
}

static void *reader(void *unused) {
    for (char byte; read(ends[0], &byte, 1) == 1;) {}
    return unused;
}

int main(int count, char **words) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    pthread_t thread;
    if (count != 2 || sched_setaffinity(0, sizeof one, &one) || pipe(ends)) return 2;
    pthread_create(&thread, NULL, rival, NULL);
    pthread_create(&thread, NULL, reader, NULL);
    for (struct timespec used = {0}; used.tv_nsec < 400000000 && used.tv_sec == 0;) {
        for (int round = 0; round < 16; round++) work(), rare_call(words[1]);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}
