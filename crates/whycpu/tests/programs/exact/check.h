/* What the self-checking programs share. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _exit(1)))
#define APART __attribute__((noipa))

/* Defines a function in Intel syntax. */
#define FUNCTION(name, body)                                                                      \
    __asm__(".pushsection .text; .intel_syntax noprefix; .globl " #name "; .type " #name ", @function;" \
            #name ":" body "; .size " #name ", . - " #name "; .att_syntax; .popsection")

/* Runs 2 * rounds + 1 instructions. */
#ifdef __cplusplus
extern "C"
#endif
void spin(long rounds);
FUNCTION(spin, "1: dec rdi; jnz 1b; ret");

static inline void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action;
    memset(&action, 0, sizeof action);
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO | flags;
    CHECK(sigaction(signal, &action, NULL) == 0);
}

static inline int status_of(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
