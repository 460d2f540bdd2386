/* `confined NUMBER COMMAND...` runs a command under a filter that kills it for that system call.
   `confined threads|io_uring|clock` answers as `server.c` does, in a state that is awkward to attach to. */
#include "check.h"
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

static void forbid(long number) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) == 0);
}

static pthread_barrier_t confined;
static void *work(void *forbidden) {
    if (forbidden) forbid((long)forbidden);
    else CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    for (pthread_barrier_wait(&confined);; usleep(1000)) spin(1000);
    return NULL;
}

/* Leaves a worker of the kernel's in the process. */
static void start_worker(void) {
    struct io_uring_params setup = {.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 10};
    int ring = syscall(SYS_io_uring_setup, 1, &setup);
    CHECK(ring >= 0);
}

int main(int count, char **arguments) {
    if (count > 2) return forbid(atol(arguments[1])), execvp(arguments[2], arguments + 2);
    pthread_t thread;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_barrier_init(&confined, NULL, 2);
    if (!strcmp(arguments[1], "io_uring")) start_worker();
    CHECK(pthread_create(&thread, NULL, work, !strcmp(arguments[1], "threads") ? (void *)SYS_reboot : NULL) == 0);
    pthread_barrier_wait(&confined);
    /* As many filters as that thread has, but another. */
    if (!strcmp(arguments[1], "threads")) {
        CHECK(pthread_create(&thread, NULL, work, (void *)SYS_memfd_create) == 0);
        pthread_barrier_wait(&confined);
    }
    printf("%d\n", getpid()), fflush(stdout);
    for (char byte; read(0, &byte, 1) == 1;) CHECK(write(1, "ok\n", 3) == 3);
    return 0;
}
