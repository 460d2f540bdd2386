/* "deep": two functions call each other 100,000 deep. "wide": 2^21 different call paths end in a spin. */
#include "check.h"

APART void pong(long depth);
APART void ping(long depth) { depth ? pong(depth - 1) : (void)0, spin(1); }
APART void pong(long depth) { depth ? ping(depth - 1) : (void)0, spin(1); }

#define LEVEL(name, next)                                    \
    APART void name##a(void) { next##a(), next##b(); } \
    APART void name##b(void) { next##a(), next##b(); }
#define FIVE(name, next) LEVEL(name##4, next) LEVEL(name##3, name##4) LEVEL(name##2, name##3) LEVEL(name##1, name##2) LEVEL(name, name##1)

APART void lasta(void) { spin(1); }
APART void lastb(void) { spin(1); }
FIVE(d, last) FIVE(c, d) FIVE(b, c) FIVE(a, b)

int main(int count, char **arguments) {
    if (!strcmp(arguments[1], "deep")) ping(100000);
    else aa(), ab();
    return 0;
}
