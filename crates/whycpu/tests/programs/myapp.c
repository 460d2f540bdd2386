// The program that the examples in the manual measure.
//   myapp [N]      handles N requests
//   myapp serve    handles them for ever
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noinline))

static unsigned table[1 << 12];
static char page[4096];

KEPT unsigned parse(const char *request) {
    unsigned hash = 5381;
    for (int round = 0; round < 200; round++)
        for (const char *at = request; *at; at++) hash = hash * 33 + *at;
    return hash;
}

// Every hundredth request is a slow one.
KEPT unsigned lookup(unsigned key, long number) {
    for (int step = number % 100 == 99 ? 500000 : 5000; step > 0; step--) key = table[key % (1 << 12)] += key * 7 + 1;
    return key;
}

KEPT int render(unsigned value) {
    int length = 0;
    for (int row = 0; row < 100; row++) length += snprintf(page + length, 32, "<li>%u</li>", value + row);
    return length;
}

KEPT long handle_request(long number) {
    char request[64];
    snprintf(request, sizeof request, "GET /items/%ld HTTP/1.1", number);
    return 1L + render(lookup(parse(request), number));
}

int main(int count, char **words) {
    int for_ever = count > 1 && !strcmp(words[1], "serve");
    long requests = count > 1 ? atol(words[1]) : 2000, bytes = 0;
    for (long number = 0; for_ever || number < requests; number++) bytes += handle_request(number);
    printf("%ld requests, %ld bytes\n", requests, bytes);
    return 0;
}
