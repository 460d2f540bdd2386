// Handles two million requests, and prints the number of calls and the nanoseconds that they took.
#include <stdio.h>
#include <time.h>

#define REQUESTS 2000000L

__attribute__((noipa)) int parse(const char *line) { return line[0] == 'G' ? line[5] : -1; }

__attribute__((noipa)) int look_up(int id, int key) { return (id ^ key) & 7; }

__attribute__((noipa)) int handle(int id, const char *line) { return look_up(id, parse(line)) + 1; }

int main(void) {
    char line[] = "GET /a";
    long sum = 0;
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int id = 0; id < REQUESTS; id++) {
        line[5] = 'a' + id % 26;
        sum += handle(id, line);
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld %ld\n", 3 * REQUESTS, (end.tv_sec - start.tv_sec) * 1000000000L + end.tv_nsec - start.tv_nsec);
    return sum < REQUESTS;
}
