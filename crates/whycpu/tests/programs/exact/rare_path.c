// Of many requests, one is slow for the reason that the first argument names. Another thread is idle all along.
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

volatile long sink;

static long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

APART void flush(void) { sink += usleep(1000000); }

// It touches new pages for some CPU time.
APART void touch(void) {
    const long bytes = 32 << 20;
    for (long end = cpu_ms() + 60; cpu_ms() < end;) {
        char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(memory, bytes, MADV_NOHUGEPAGE);
        for (long at = 0; at < bytes; at += 4096) ((volatile char *)memory)[at] = 1;
    }
}

APART int handle(int id, const char *cause) {
    if (id == 700) cause[0] == 's' ? flush() : touch();
    return sink = id % 10 + 3;
}

static void *idle(void *unused) { return pause(), unused; }

int main(int count, char **words) {
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    for (int id = 0; id < 1000; id++) handle(id, words[count - 1]);
    return 0;
}
