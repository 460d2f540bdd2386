// A program to compare across builds. -DPADDING moves every address, and -DROUNDS=N changes the cost of `parse`.
#include <cstdlib>
#include <thread>
#ifndef ROUNDS
#define ROUNDS 1000
#endif

volatile long sink;

#ifdef PADDING
__attribute__((used)) void padding() { __asm__(".fill 4096, 1, 0"); }
#endif

namespace app {
__attribute__((always_inline)) inline void tick() { sink = 1; }

__attribute__((noinline)) void parse() {
    for (int round = 0; round < ROUNDS; round++) {
        tick();
    }
}

__attribute__((noinline)) long odd(long n);
__attribute__((noinline)) long even(long n) { return n == 0 ? 1 : odd(n - 1) + sink; }
long odd(long n) { return n == 0 ? 0 : even(n - 1) + sink; }
} // namespace app

int main(int argc, char **) {
    for (int call = 0; call < 100; call++) {
        app::parse();
    }
    sink = app::even(50);
    if (argc > 1) {
        std::thread(app::parse).join();
    }
}
