/* Code in the shapes that optimisers give it: inlined calls, a cold part, a clone, and a function nobody uses. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

volatile long sink;

static inline __attribute__((always_inline)) long square(long x) {
    return x * x + sink;
}

static inline __attribute__((always_inline)) long norm(long x, long y) {
    long sum = square(x);
    return sum + square(y);
}

#define TEN(x) x x x x x x x x x x
/* Once discarded, its lines start at address 0 and reach over the code that stayed. */
long unused(long x) {
    TEN(TEN(TEN(x += norm(x, sink);)))
    return x;
}

__attribute__((cold, noinline)) void complain(long x) {
    fprintf(stderr, "%ld\n", x);
}

static __attribute__((noinline)) long hidden(long count, long step) {
    long total = 0;
    for (long i = 0; i < count; i += step) {
        total += norm(i, count);
    }
    return total;
}

__attribute__((noinline)) long checked(long count) {
    long total = hidden(count, 1);
    if (total < 0) {
        complain(total);
        complain(count);
        abort();
    }
    return total + 1;
}

int main(int argc, char **argv) {
    sink = checked(argc + (long)strlen(argv[0]));
    return 0;
}
