// Causes a known number of events.
//   counted faults N    touches N fresh pages
//   counted loop N      runs 2 N instructions
//   counted threads N   prints a line, and once stdin closes, three threads touch N pages each. Two of them
//                       exist before the line is printed.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static long amount;
static pthread_barrier_t named;

static void *touch(void *unused) {
    long page = sysconf(_SC_PAGESIZE);
    volatile char *pages = mmap(NULL, amount * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)pages, amount * page, MADV_NOHUGEPAGE);
    for (long index = 0; index < amount; index++) pages[index * page] = 1;
    return unused;
}

static void *touch_later(void *name) {
    char byte;
    pthread_setname_np(pthread_self(), name);
    pthread_barrier_wait(&named);
    while (read(0, &byte, 1) > 0) {}
    return touch(NULL);
}

int main(int count, char **words) {
    if (count != 3) return 2;
    amount = atol(words[2]);
    if (!strcmp(words[1], "faults")) {
        touch(NULL);
    } else if (!strcmp(words[1], "loop")) {
#ifdef __aarch64__
        __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(amount) : : "cc");
#else
        __asm__ volatile("1: dec %0; jnz 1b" : "+r"(amount) : : "cc");
#endif
    } else {
        pthread_t first, second, late;
        pthread_barrier_init(&named, NULL, 3);
        pthread_create(&first, NULL, touch_later, "first");
        pthread_create(&second, NULL, touch_later, "=second");
        pthread_barrier_wait(&named);
        puts("ready");
        fflush(stdout);
        pthread_join(first, NULL);
        pthread_join(second, NULL);
        pthread_create(&late, NULL, touch, NULL);
        pthread_join(late, NULL);
    }
    return 0;
}
