/* AArch64 atomics made of exclusive loads and stores, in two threads and a process that check their sums.
   An interrupt makes a store fail, so each function adds up its own rounds, which the program prints. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define FUNCTION(name, body) \
    __asm__(".pushsection .text; .type " #name ", %function;" #name ":" body "; .size " #name ", . - " #name "; .popsection")

/* 5 * rounds + 3 instructions. */
long add(long *word);
FUNCTION(add, "mov x3, 0; 1: add x3, x3, 1; ldaxr x1, [x0]; add x1, x1, 1; stlxr w2, x1, [x0]; cbnz w2, 1b; mov x0, x3; ret");

/* 6 * rounds + 3, in a pair of words. */
long add_pair(long *words);
FUNCTION(add_pair, "mov x3, 0; 1: add x3, x3, 1; ldxp x1, x4, [x0]; add x1, x1, 1; sub x4, x4, 1; stxp w2, x1, x4, [x0];"
                   "cbnz w2, 1b; mov x0, x3; ret");

/* 5, for the word is never 1: it leaves by the branch. */
void refuse(long *word);
FUNCTION(refuse, "1: ldaxr x1, [x0]; cmp x1, 1; b.ne 2f; stlxr w2, x1, [x0]; cbnz w2, 1b; ret; 2: clrex; ret");

void lock(int *word);
FUNCTION(lock, "mov w2, 1; 1: ldaxr w1, [x0]; cbnz w1, 1b; stxr w1, w2, [x0]; cbnz w1, 1b; ret");

static struct {
    long pair[2], sum, guarded, zero, calls, rounds, pair_rounds;
    int lock;
    volatile int stops;
} *shared;
static long calls;

static void *work(void *unused) {
    long call = 0, rounds = 0, pair_rounds = 0;
    for (; call < calls && !shared->stops; call++) {
        rounds += add(&shared->sum);
        pair_rounds += add_pair(shared->pair);
        refuse(&shared->zero);
        lock(&shared->lock);
        shared->guarded++;
        __atomic_store_n(&shared->lock, 0, __ATOMIC_RELEASE);
    }
    __atomic_add_fetch(&shared->calls, call, __ATOMIC_RELAXED);
    __atomic_add_fetch(&shared->rounds, rounds, __ATOMIC_RELAXED);
    __atomic_add_fetch(&shared->pair_rounds, pair_rounds, __ATOMIC_RELAXED);
    return NULL;
}

static void on_signal(int signal) { shared->stops |= signal == SIGTERM; }

int main(int count, char **arguments) {
    calls = atol(arguments[1]);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0) work(NULL), _exit(0);
    signal(SIGALRM, on_signal), signal(SIGTERM, on_signal);
    /* Faster than a handler can be stepped. */
    ualarm(500, 500);
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    work(NULL);
    int status;
    if (pthread_join(thread, NULL) || waitpid(child, &status, 0) != child || status) return 1;
    printf("%ld %ld\n", shared->rounds, shared->pair_rounds);
    long all = shared->calls;
    return !(shared->sum == all && shared->guarded == all && shared->pair[0] == all && shared->pair[1] == -all);
}
