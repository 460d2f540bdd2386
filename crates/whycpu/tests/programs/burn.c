/* Spends a fixed amount of CPU time in two functions. */
#include <time.h>

static volatile unsigned sink;

__attribute__((noinline)) void burn(int rounds) {
    while (rounds--)
        sink = sink * 3 + 1;
}

__attribute__((noinline)) void outer(void) {
    burn(1000000);
    sink = 0;
}

int main(void) {
    while (clock() < CLOCKS_PER_SEC / 5)
        outer();
    return 0;
}
