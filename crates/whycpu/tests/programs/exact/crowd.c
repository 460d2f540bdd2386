/* Threads: many at once, many in turn, and some that still run at the end. Each of the first spins 1000 rounds. */
#include "check.h"

static pthread_barrier_t all_started;
static volatile int turn;

static void *together(void *unused) { return pthread_barrier_wait(&all_started), spin(1000), NULL; }
static void *alone(void *unused) { return spin(1000), NULL; }
APART void *endless(void *unused) { for (;;) turn = 1; }

int main(int count, char **arguments) {
    int threads = atoi(arguments[1]);
    pthread_t *ids = calloc(threads, sizeof *ids);
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, 1 << 16);
    pthread_barrier_init(&all_started, NULL, threads);
    for (int i = 0; i < threads; i++) CHECK(pthread_create(&ids[i], &small, together, NULL) == 0);
    for (int i = 0; i < threads; i++) pthread_join(ids[i], NULL);
    for (int i = 0; i < threads; i++) pthread_create(ids, &small, alone, NULL), pthread_join(ids[0], NULL);
    pthread_create(ids, &small, endless, NULL);
    while (!turn) sched_yield();
    return 0;
}
