// Ways to use a CPU, for the sampler to explain. Usage: loads MODE [NUMBER]
// A mode prints one line once it is under way. Those that end do so after a set amount of CPU time.
#define _GNU_SOURCE
#include "../../../../include/whycpu.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline))
#define FOR_EVER (1L << 40)

WHYCPU_GAUGE(tokens, "tokens left");
WHYCPU_GAUGE(never_set, "never set");

static volatile unsigned long sink;
static volatile int flag;
static long number;

static void ready(void) {
    puts("ready");
    fflush(stdout);
}

static long clock_us(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static long thread_us(void) {
    return clock_us(CLOCK_THREAD_CPUTIME_ID);
}

// Real work: many registers change all the time.
KEPT void crunch(long us) {
    unsigned long a = 1, b = 2, c = 3, d = 4, e = 5, f = 6;
    for (long end = thread_us() + us; thread_us() < end;) {
        for (int round = 0; round < 20000; round++) {
            a += b ^ f, b += c >> 3, c += d * 5, d += e ^ a, e += f >> 1, f += a;
        }
    }
    sink = a + b + c + d + e + f;
}

KEPT void *dozer(void *unused) {
    for (;;) crunch(200), usleep(30000);
    return unused;
}

KEPT void wait_for_flag(void) {
    while (!flag) {}
}

KEPT void take_job(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    for (;;) pthread_cond_wait(&never, &lock);
}

KEPT void *spinner(void *unused) {
    pthread_setname_np(pthread_self(), "spinner");
    wait_for_flag();
    return unused;
}

KEPT void *idler(void *unused) {
    take_job();
    return unused;
}

KEPT void *worker(void *us) {
    crunch((long)us);
    return NULL;
}

KEPT void descend(int depth) {
    volatile char frame[number];
    frame[0] = 0;
    if (depth > 1) descend(depth - 1);
    else ready(), crunch(FOR_EVER);
    sink = frame[0];
}

static pthread_t start(void *(*routine)(void *), long argument) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    if (pthread_create(&thread, &small, routine, (void *)argument) != 0) exit(3);
    return thread;
}

// Exits with 1 if a system call is ever interrupted.
KEPT int count_interruptions(void) {
    int poller = epoll_create1(0);
    struct epoll_event event;
    while (thread_us() < 300000) {
        for (int call = 0; call < 200; call++) sink++;
        if (epoll_wait(poller, &event, 1, sink % 7 == 0) < 0 && errno == EINTR) return 1;
        crunch(1);
    }
    return 0;
}

int main(int count, char **words) {
    const char *mode = words[1];
    number = count > 2 ? atol(words[2]) : 0;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (!strcmp(mode, "spin")) { // one thread spins for NUMBER milliseconds, beside three that wait
        for (int index = 0; index < 3; index++) start(idler, 0);
        start(spinner, 0);
        while (clock_us(CLOCK_PROCESS_CPUTIME_ID) < number * 1000) usleep(20000);
    } else if (!strcmp(mode, "pool")) { // one spinner, and NUMBER threads that wait
        for (int index = 0; index < number; index++) start(idler, 0);
        pthread_t last = start(spinner, 0);
        ready();
        pthread_join(last, NULL);
    } else if (!strcmp(mode, "busy")) { // NUMBER threads that work for ever
        for (int index = 1; index < number; index++) start(worker, FOR_EVER);
        ready();
        crunch(FOR_EVER);
    } else if (!strcmp(mode, "real-time")) {
        if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 1}) != 0) return 3;
        ready();
        crunch(FOR_EVER);
    } else if (!strcmp(mode, "work")) { // NUMBER milliseconds of work
        crunch(number * 1000);
    } else if (!strcmp(mode, "timed")) { // prints the microseconds that NUMBER million steps take
        long started = clock_us(CLOCK_MONOTONIC);
        unsigned long state = 1;
        for (long step = 0; step < number * 1000000; step++) state = state * 6364136223846793005 + step;
        sink = state;
        printf("%ld\n", clock_us(CLOCK_MONOTONIC) - started);
    } else if (!strcmp(mode, "later")) { // works a little for each byte of input, and spins after the last
        whycpu_gauge_set(&tokens, 2.5);
        ready();
        while (getchar() != EOF) crunch(100000), ready();
        whycpu_gauge_set(&tokens, -7);
        wait_for_flag();
    } else if (!strcmp(mode, "deep")) { // works for ever under 300 frames of NUMBER bytes each
        descend(300);
    } else if (!strcmp(mode, "churn")) { // NUMBER threads of half a millisecond; prints their microseconds
        for (int index = 0; index < number; index++) pthread_join(start(worker, 500), NULL);
        printf("%ld\n", clock_us(CLOCK_PROCESS_CPUTIME_ID) - thread_us());
    } else if (!strcmp(mode, "throng")) { // NUMBER threads that work a little and doze, for ever
        for (int index = 0; index < number; index++) start(dozer, 0);
        ready();
        pause();
    } else if (!strcmp(mode, "kernel")) {
        static char block[1 << 20];
        int zero = open("/dev/zero", O_RDONLY);
        while (thread_us() < 400000) sink = read(zero, block, sizeof block);
    } else if (!strcmp(mode, "poll")) {
        struct pollfd none[64];
        memset(none, -1, sizeof none);
        while (thread_us() < 400000) for (int call = 0; call < 100; call++) poll(none, 64, 0);
    } else if (!strcmp(mode, "family")) { // a child that works, and one that runs this program anew to work
        if (fork() == 0) return crunch(200000), 0;
        if (fork() == 0) return execl(words[0], words[0], "work", "200", NULL);
        while (wait(NULL) > 0) {}
    } else if (!strcmp(mode, "epoll")) {
        return count_interruptions();
    } else {
        return 2;
    }
    return 0;
}
