/* A busy server that checks its own results until its input ends. It prints its id, then a line for each that it reads. */
#include "check.h"
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/time.h>

static volatile long rounds, naps, alarms;
/* For each argument, `epoll_wait` may fail once: a tracer can be killed just as it has interrupted that. */
static int failures_left;

APART long fibonacci(long n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

static void on_alarm(int signal, siginfo_t *info, void *context) {
    CHECK(fibonacci(22) == 17711);
    alarms++;
}

APART void *compute(void *unused) {
    sigset_t none;
    sigemptyset(&none), pthread_sigmask(SIG_SETMASK, &none, NULL);
    for (;; rounds++) CHECK(fibonacci(20) == 6765 && (rounds % 1000 || getppid()));
}

static void *wait_for_events(void *unused) {
    struct epoll_event event;
    for (int fd = epoll_create1(0);; naps++) CHECK((epoll_wait(fd, &event, 1, 3) == 0 || failures_left-- > 0) && usleep(2000) == 0);
}

static void *briefly(void *unused) { return (void *)fibonacci(12); }

static void *churn(void *unused) {
    for (void *result;; usleep(1000)) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, briefly, NULL) == 0 && pthread_join(thread, &result) == 0 && result == (void *)144);
    }
}

int main(int count, char **arguments) {
    failures_left = count - 1;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    sigset_t alarm;
    sigemptyset(&alarm), sigaddset(&alarm, SIGALRM), sigprocmask(SIG_BLOCK, &alarm, NULL);
    handle(SIGALRM, on_alarm, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, compute, NULL);
    pthread_create(&thread, NULL, wait_for_events, NULL);
    pthread_create(&thread, NULL, churn, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    printf("%d\n", getpid()), fflush(stdout);
    char byte;
    for (long got; (got = read(0, &byte, 1));) {
        CHECK(got == 1);
        /* Answers only once every kind of thread has got on. */
        for (long r = rounds, n = naps, a = alarms; r == rounds || n == naps || a == alarms;) CHECK(usleep(1000) == 0);
        CHECK(write(1, "ok\n", 3) == 3);
    }
    return 0;
}
