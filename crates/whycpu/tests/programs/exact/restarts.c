/* System calls that signals interrupt end as they do natively. */
#include "check.h"
#include <sys/epoll.h>
#include <sys/time.h>

static int ends[2];

static void feed(int signal, siginfo_t *info, void *context) { CHECK(write(ends[1], "x", 1) == 1); }
static void nothing(int signal, siginfo_t *info, void *context) {}
static void ring(long microseconds) { setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL); }

int main(void) {
    char byte;
    CHECK(pipe(ends) == 0);
    handle(SIGALRM, nothing, 0);
    ring(20000);
    CHECK(read(ends[0], &byte, 1) == -1 && errno == EINTR);
    CHECK(nanosleep(&(struct timespec){100, 0}, NULL) == -1 && errno == EINTR);

    sigset_t alarm, none, now;
    sigemptyset(&none), sigemptyset(&alarm), sigaddset(&alarm, SIGALRM), sigaddset(&alarm, SIGTRAP);
    sigprocmask(SIG_BLOCK, &alarm, NULL);
    CHECK(sigsuspend(&none) == -1 && errno == EINTR);
    sigprocmask(SIG_UNBLOCK, &alarm, &now);
    CHECK(sigismember(&now, SIGALRM) && sigismember(&now, SIGTRAP));

    handle(SIGALRM, feed, SA_RESTART);
    CHECK(read(ends[0], &byte, 1) == 1);
    ring(0);

    /* Only a tracer sees an ignored signal, here the child's end. */
    if (fork() == 0) usleep(30000), _exit(0);
    struct epoll_event event;
    CHECK(epoll_wait(epoll_create1(0), &event, 1, 200) == 0);

    pid_t child = fork();
    if (child == 0) raise(SIGSTOP), _exit(7);
    int status;
    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    CHECK(kill(child, SIGCONT) == 0 && status_of(child) == 7);
    return 0;
}
