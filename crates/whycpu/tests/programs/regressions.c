// Regressions that a count of instructions hides or misplaces. -DCASE=NAME picks one, and -DWORSE makes it.
// A line that is to blame ends with the name of its case.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef WORSE
#define EITHER(before, after) after
#else
#define EITHER(before, after) before
#endif
#define APART __attribute__((noipa))

enum { SIDE = 512, BYTES = 1 << 20 };
static volatile int grid[SIDE][SIDE];
static volatile long sink;
static volatile unsigned char coins[1 << 15];
static char from[BYTES], to[BYTES];

APART void walk(void) {
    long sum = 0;
    for (long a = 0; a < SIDE; a++)
        for (long b = 0; b < SIDE; b++)
            sum += EITHER(grid[a][b], grid[b][a]); // walk
    sink = sum;
}

APART void toss(uint64_t mask) {
    uint64_t state = 1;
    for (size_t n = 0; n < sizeof coins; n++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        coins[n] = (state >> 63 & mask) | (n < sizeof coins / 2 ? ~mask & 1 : 0);
    }
}

APART void guess(void) {
    toss(EITHER(0, 1));
    for (size_t n = 0; n < sizeof coins; n++) {
        if (coins[n]) // guess
            sink += 3;
    }
}

APART void copy(void) {
    static volatile size_t length = EITHER(10000, 500000);
    memset(to, 1, BYTES);
    memset(from, 1, BYTES);
    for (int n = 0; n < 20; n++)
        memcpy(to, from, length); // copy
    sink = to[sink & 1];
}

APART void ask(void) {
    for (int n = 0; n < EITHER(2, 200); n++)
        syscall(SYS_getppid); // ask
}

APART void allocate(void) {
    for (int n = 0; n < EITHER(200, 2000); n++) {
        void *volatile block = malloc(64); // allocate
        free(block);
    }
}

static inline __attribute__((always_inline)) long checksum(long n) {
    for (int round = 0; round < EITHER(20, 90); round++) sink ^= n; // inlined
    return n;
}

APART void inlined(void) {
    for (long n = 0; n < 1000; n++) {
        for (int round = 0; round < 200; round++) sink++;
        sink += checksum(n);
    }
}

APART void step(void) {
    for (int round = 0; round < 100; round++) sink++;
}

APART void repeat(void) {
    for (int n = 0; n < EITHER(100, 1000); n++)
        step(); // repeat
}

int main(void) {
    for (long n = 0; n < 1000000; n++) sink++;
    CASE();
}
