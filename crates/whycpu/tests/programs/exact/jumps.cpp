// Leaves functions in every unusual way, and then spins, so that the context of each spin shows where it was.
#include "check.h"
#include <csetjmp>

static jmp_buf target;
static ucontext_t home, fibers[2];

extern "C" {
APART void thrower(int depth) {
    if (depth == 0) throw depth;
    thrower(depth - 1);
    spin(1);
}

APART void catcher() {
    try {
        thrower(3);
    } catch (int) {
        spin(100);
    }
}

APART void leaper() { longjmp(target, 1); }
APART void between() { leaper(), spin(1); }
APART void lander() {
    if (!setjmp(target)) between();
    spin(200);
}

APART void yield(int which) { swapcontext(&fibers[which], &home); }
APART void first_fiber() { for (;;) yield(0), spin(300); }
APART void second_fiber() { for (;;) yield(1), spin(400); }
APART void scheduler() {
    static char stacks[2][1 << 15];
    for (int i = 0; i < 2; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
        makecontext(&fibers[i], i ? second_fiber : first_fiber, 0);
    }
    for (int i = 0; i < 6; i++) swapcontext(&home, &fibers[i % 2]), spin(500);
}

APART void handler(int, siginfo_t *, void *) { spin(600); }
APART void signaller() { raise(SIGUSR1), spin(700); }

void tail_caller();
}
FUNCTION(tail_caller, "mov edi, 800; jmp spin");

int main() {
    catcher();
    lander();
    scheduler();
    handle(SIGUSR1, handler, 0);
    signaller();
    tail_caller();
    spin(900);
    return 0;
}
