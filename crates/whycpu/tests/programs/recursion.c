// Direct and mutual recursion, and a second thread.
#include <pthread.h>

#define KEPT __attribute__((noinline))

static volatile int sink;

KEPT void spin(int rounds) {
    for (int i = 0; i < rounds; i++) sink += i;
}

KEPT int odd(int n);

KEPT int even(int n) {
    spin(10);
    return n ? odd(n - 1) + 1 : 0;
}

int odd(int n) {
    spin(30);
    return n ? even(n - 1) + 1 : 0;
}

KEPT int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }

static void *worker(void *unused) {
    spin(5000);
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, worker, 0);
    pthread_join(thread, 0);
    sink = even(100) + fib(15);
    return 0;
}
