// Asks for heap memory in every way that C has, in amounts that the tests know.
#define _GNU_SOURCE
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <whycpu.h>

#define APART __attribute__((noinline, noipa))

APART void drop(void *block) { free(block); }

// 8 requests, for 10 + 21 + 100 + 100000 + 63 + 128 + 33 + 17 = 100372 bytes.
APART void every_function(void) {
    void *block;
    drop(malloc(10));
    drop(calloc(3, 7));
    void *volatile none = NULL;
    drop(reallocarray(realloc(realloc(none, 100), 100000), 7, 9));
    drop(aligned_alloc(64, 128));
    drop(memalign(32, 33));
    if (posix_memalign(&block, 256, 17) == 0) drop(block);
}

// 3 requests that cannot be met.
APART void impossible(void) {
    volatile size_t all = SIZE_MAX;
    drop(malloc(all));
    drop(malloc(all));
    drop(calloc(all, all));
}

// It ends in a tail call.
APART void *wrapper(size_t size) { return malloc(size); }

APART void repeat(int times, size_t size) {
    for (int i = 0; i < times; i++) drop(wrapper(size));
}

// Its two calls lead to one context.
APART void twice(void) {
    repeat(3, 1000);
    repeat(50, 8);
    __asm__ volatile("");
}

// Deeper than a thread's shadow stack.
APART void descend(int depth) {
    if (depth > 0) descend(depth - 1);
    if (depth % 500 == 0) repeat(1, 5);
    __asm__ volatile("");
}

static jmp_buf back;

APART void leave(size_t size) {
    drop(malloc(size));
    longjmp(back, 1);
}

APART void escapes(void) {
    if (!setjmp(back)) leave(11);
    if (!setjmp(back)) leave(12);
}

APART void all(void) {
    every_function();
    twice();
    descend(1500);
    escapes();
    __asm__ volatile("");
}

static volatile sig_atomic_t signals;

static void on_timer(int signal) { signals += signal == SIGALRM; }

// Allocates until signals have stopped it often, and says how many times it went round.
APART void *interrupted(void *rounds) {
    for (; signals < 500; ++*(long *)rounds) twice();
    return NULL;
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    if (strcmp(mode, "interrupted") == 0) {
        long rounds[2] = {0, 0};
        pthread_t thread;
        signal(SIGALRM, on_timer);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
        pthread_create(&thread, NULL, interrupted, &rounds[0]);
        interrupted(&rounds[1]);
        pthread_join(thread, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
        printf("%ld\n", rounds[0] + rounds[1]);
    } else if (strcmp(mode, "marked") == 0) {
        for (int i = atoi(words[2]); i > 0; i--) {
            whycpu_begin("region");
            repeat(2, 9);
            whycpu_end();
            drop(malloc(1));
        }
    } else {
        all();
        if (strcmp(mode, "impossible") == 0) impossible();
    }
    return 0;
}
