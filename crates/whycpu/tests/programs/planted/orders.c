// Handles orders for ever. The argument plants a problem: `regex`, `sort`, or `both` at half each.
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define KEPT __attribute__((noinline))

static int prices[3000];
static regex_t sku;

KEPT int validate_sku(const char *text, int compile) {
    regex_t fresh;
    if (compile) regcomp(&fresh, "^([A-Z]{2,9}-){1,4}[0-9]{1,12}$", REG_EXTENDED | REG_NOSUB); // planted
    int result = regexec(&sku, text, 0, NULL, 0);
    if (compile) regfree(&fresh);
    return result;
}

static inline __attribute__((always_inline)) void cheapest_first(int count) {
    for (int at = 0; at < count; at += 97) prices[at] = rand();
    qsort(prices, count, sizeof *prices, (int (*)(const void *, const void *))strcoll); // planted
}

KEPT int handle_order(long number, int compiles, int sorts) {
    char text[32];
    snprintf(text, sizeof text, "AB-%ld", number);
    cheapest_first(sorts ? 3000 : 4);
    return validate_sku(text, compiles);
}

int main(int count, char **words) {
    const char *mode = count > 1 ? words[1] : "";
    regcomp(&sku, "^[A-Z]+-[0-9]+$", REG_EXTENDED | REG_NOSUB);
    puts("ready");
    fflush(stdout);
    for (long number = 0, turn = 0;; number++) {
        if (number % 16 == 0) turn = clock() / 20000 % 2;
        int both = !strcmp(mode, "both");
        handle_order(number, both ? turn : !strcmp(mode, "regex"), both ? !turn : !strcmp(mode, "sort"));
    }
}
