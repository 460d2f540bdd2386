/* Single-steps itself through the C library, and prints its mappings and then its state at each instruction:
 * the general registers in the order of `gregset_t`, the size of the stack, and the stack.
 * Its argument tells where the work runs: in "main", a "thread", a signal "handler" or a "fiber". */
#define _GNU_SOURCE
#include <alloca.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

static char *stack_end;
volatile long sink;

static void put(const void *bytes, size_t size) {
    if (write(1, bytes, size) != (ssize_t)size) _exit(1);
}

static void on_step(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    long size = stack_end - (char *)registers[REG_RSP];
    put(registers, 17 * sizeof *registers);
    put(&size, sizeof size);
    put((char *)registers[REG_RSP], size);
}

/* The kernel restores the flags from the context, so this turns stepping on or off. */
static void toggle(int signal, siginfo_t *info, void *context) {
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] ^= 0x100;
}

static int compare(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static __attribute__((noinline)) long realigned(int depth) {
    _Alignas(64) volatile char block[64];
    char *more = alloca(depth + sink % 2 + 8);
    memset(more, depth, 8);
    block[0] = more[sink % 8];
    return (depth ? realigned(depth - 1) : 0) + block[0];
}

static __attribute__((noinline)) void work(void) {
    char *words[] = {"pear", "fig", "apple", "plum", "kiwi"}, text[64];
    struct timespec now;
    qsort(words, 5, sizeof *words, compare);
    snprintf(text, sizeof text, "%s %ld", words[0], realigned(3));
    char *copy = strdup(text);
    clock_gettime(CLOCK_MONOTONIC, &now);
    sink = strtol(copy + 5, NULL, 10) + (long)pow(2.5, now.tv_sec % 3);
    free(copy);
}

static __attribute__((noinline)) void stepped(void) {
    kill(getpid(), SIGUSR1);
    work();
    kill(getpid(), SIGUSR1);
    _exit(0);
}

static void in_handler(int signal) {
    stepped();
}

static void *in_thread(void *toggles) {
    stack_end = (char *)pthread_self();
    pthread_sigmask(SIG_UNBLOCK, toggles, NULL);
    stepped();
    return NULL;
}

int main(int argc, char **argv) {
    static char maps[1 << 16];
    stack_end = (char *)argv;
    int file = open("/proc/self/maps", O_RDONLY);
    for (ssize_t size; (size = read(file, maps, sizeof maps)) > 0;) put(maps, size);
    put("", 1);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = toggle, .sa_flags = SA_SIGINFO}, NULL);
    if (!strcmp(argv[1], "thread")) {
        pthread_t thread;
        sigset_t toggles;
        sigemptyset(&toggles);
        sigaddset(&toggles, SIGUSR1);
        pthread_sigmask(SIG_BLOCK, &toggles, NULL);
        pthread_create(&thread, NULL, in_thread, &toggles);
        pthread_join(thread, NULL);
    } else if (!strcmp(argv[1], "handler")) {
        signal(SIGUSR2, in_handler);
        raise(SIGUSR2);
#ifdef __GLIBC__
    } else if (!strcmp(argv[1], "fiber")) {
        static char stack[1 << 18];
        ucontext_t fiber;
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        stack_end = stack + sizeof stack;
        makecontext(&fiber, stepped, 0);
        setcontext(&fiber);
#endif
    }
    stepped();
}
