/* Every way to start a process or a program. Each child spins 1000 rounds. */
#include "check.h"
#include <linux/sched.h>
#include <spawn.h>

static char *again[] = {"/proc/self/exe", "child", NULL};

static void *replace_all(void *unused) {
    execv(again[0], again);
    abort();
}

int main(int count, char **arguments) {
    if (count > 1) return spin(1000), 0;
    pid_t child = fork();
    if (child == 0) spin(1000), _exit(3);
    CHECK(status_of(child) == 3);

    static volatile int shared;
    child = vfork();
    if (child == 0) spin(1000), shared = 1, _exit(4);
    CHECK(shared == 1 && status_of(child) == 4);

    CHECK(posix_spawn(&child, again[0], NULL, NULL, again, environ) == 0 && status_of(child) == 0);

    struct clone_args plain = {.exit_signal = SIGCHLD};
    child = syscall(SYS_clone3, &plain, sizeof plain);
    if (child < 0) child = fork(); /* Containers hide it. */
    if (child == 0) spin(1000), _exit(5);
    CHECK(status_of(child) == 5);

    pthread_t thread;
    pthread_create(&thread, NULL, replace_all, NULL);
    for (;;) pause();
}
