// A harness that picks its own number of iterations. Its "clock" is the file `rounds`, so that a test can set it.
// -DREGIONS makes each iteration a region, and -DWORK is the size of one.
#include <stdio.h>
#include <time.h>
#include <whycpu.h>

static volatile long sink, table[1 << 14];

__attribute__((noipa)) static void work(void) {
    static int is_set_up;
    for (int n = 0; !is_set_up && n < 1 << 14; n++) table[n] = n;
    is_set_up = 1;
    for (int n = 0; n < WORK; n++) sink += n;
}

int main(void) {
    int rounds;
    if (fscanf(fopen("rounds", "r"), "%d", &rounds) != 1) return 1;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    for (int round = 0; round < rounds; round++) {
#ifdef REGIONS
        whycpu_begin("work");
        work();
        whycpu_end();
#else
        work();
#endif
#ifndef CALIBRATES
        clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    }
    clock_gettime(CLOCK_MONOTONIC, &now);
}
