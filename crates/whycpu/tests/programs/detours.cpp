// Leaves functions in every way but by returning, and calls `landmark` from `main` after each.
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <unistd.h>

#define APART extern "C" __attribute__((noinline, used))

static volatile int sink;
static jmp_buf landing;

APART void landmark() { sink = 1; }
APART void leaf() { sink = 2; }

extern "C" void hop(), ping(int);
asm(R"(
    .text
    .type hop, @function
hop: jmp leaf
    .size hop, . - hop
    .type ping, @function
ping: dec %edi
    jnz pong
    ret
    .size ping, . - ping
    .type pong, @function
pong: jmp ping
    .size pong, . - pong
)");

APART void descend(int depth, void (*bottom)()) {
    depth ? descend(depth - 1, bottom) : bottom();
    sink = 3;
}

APART void escape() { longjmp(landing, 1); }
APART void fail() { throw 7; }
APART void handle(int) {
    leaf();
    sink = 4;
}

// The outermost call of a recursive function is where both of these land.
APART void nest(int depth, bool throws) {
    struct Cleanup {
        ~Cleanup() { sink = 5; }
    } cleanup;
    if (depth == 0)
        throws ? fail() : escape();
    else if (depth < 3)
        nest(depth - 1, throws);
    else if (!throws && !setjmp(landing))
        nest(2, false);
    else if (throws)
        try { nest(2, true); } catch (int) {}
    if (depth == 3)
        hop();
}

int main() {
    signal(SIGUSR1, handle);
    // The unwinder's first use is long, and of no interest.
    try { fail(); } catch (int) {}
    asm volatile("int3");
    landmark();
    hop();
    ping(100);
    landmark();
    descend(80, leaf);
    landmark();
    if (!setjmp(landing))
        descend(3, escape);
    landmark();
    try { descend(2, fail); } catch (int) {}
    landmark();
    nest(3, false);
    nest(3, true);
    kill(getpid(), SIGUSR1);
    landmark();
    for (int round = 0; round < 3; round++)
        sink = rand();
    landmark();
    _exit(0);
}
