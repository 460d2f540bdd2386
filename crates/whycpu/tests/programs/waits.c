// `split MICROSECONDS`: waits 70% of that time in one function and 30% in another, over and over, and keeps the share
// that it has measured itself in the file `share`. `crowd THREADS`: so many threads wait, and one computes.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noipa))

static volatile unsigned long sum;

// The time for which the thread has neither run nor been ready to.
static double asleep(int schedstat) {
    char text[80] = "";
    double running = 0, ready = 0;
    struct timespec now;
    if (pread(schedstat, text, sizeof text - 1, 0) > 0) sscanf(text, "%lf %lf", &running, &ready);
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec - running - ready;
}

NAMED void wait_long(long period) { sum += usleep(period * 7 / 10); }

NAMED void wait_short(long period) { sum += usleep(period * 3 / 10); }

static inline __attribute__((always_inline)) void doze(void) { sum += pause(); }

NAMED void *idle(void *unused) {
    for (;;) doze();
}

NAMED void compute(void) {
    for (;;) sum = sum * 3 + 1;
}

int main(int count, char **arguments) {
    long amount = atol(arguments[2]);
    if (strcmp(arguments[1], "crowd") == 0) {
        pthread_attr_t small;
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 1 << 18);
        for (pthread_t thread; amount--;) pthread_create(&thread, &small, idle, NULL);
    }
#ifdef UNDUMPABLE
    prctl(PR_SET_DUMPABLE, 0);
#endif
    puts("ready");
    fflush(stdout);
    if (amount < 0) compute();
    prctl(PR_SET_TIMERSLACK, 1);
    int schedstat = open("/proc/self/schedstat", O_RDONLY), share = open("share", O_CREAT | O_WRONLY, 0644);
    for (double in_long = 0, in_short = 0, last = asleep(schedstat), now;;) {
        wait_long(amount);
        now = asleep(schedstat), in_long += now - last, last = now;
        wait_short(amount);
        now = asleep(schedstat), in_short += now - last, last = now;
        char text[16];
        sum += pwrite(share, text, snprintf(text, sizeof text, "%.4f", in_long / (in_long + in_short)), 0);
    }
}
