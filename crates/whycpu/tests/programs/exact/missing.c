/* Misses every cache often, in code of its own, so that another simulator runs the same instructions. */
#include "check.h"

#define SLOTS (3 << 20)

static unsigned table[SLOTS];

/* More code than a first-level cache holds. */
void long_way(void);
FUNCTION(long_way, ".rept 7000; lea rax, [rax + 0x1000]; .endr; ret");

int main(void) {
    unsigned long state = 1;
    for (int round = 0; round < 100; round++) {
        for (int step = 0; step < 5000; step++) {
            state = state * 6364136223846793005 + 1442695040888963407;
            /* Half of the slots are near each other, and some of the accesses straddle two lines. */
            size_t slot = (state >> 33) % (state >> 20 & 1 ? SLOTS - 4 : 12000);
            unsigned long pair;
            memcpy(&pair, (char *)&table[slot] + 2, sizeof pair);
            table[slot / 2] = (unsigned)pair + step;
        }
        long_way();
    }
    return 0;
}
