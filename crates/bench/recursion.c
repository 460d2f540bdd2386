// Makes about seven million calls, and prints their number and the nanoseconds that they took.
#include <stdio.h>
#include <time.h>

static long calls;

__attribute__((noipa)) long fibonacci(long n) {
    calls++;
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

int main(void) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    long result = fibonacci(32);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld %ld\n", calls, (end.tv_sec - start.tv_sec) * 1000000000L + end.tv_nsec - start.tv_nsec);
    return result != 2178309;
}
