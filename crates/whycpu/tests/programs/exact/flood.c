/* Signals that come faster than a tracer delivers them. The program gets on, and sees its own signal mask. */
#include "check.h"
#include <sys/time.h>
#include <time.h>

static volatile long ticks;
static void tick(int signal, siginfo_t *info, void *context) { ticks++; }

static void raise_again(int signal, siginfo_t *info, void *context) { CHECK(++ticks == 100 || raise(signal) == 0); }
static void *idle(void *unused) { return pause(), NULL; }

static void *send_signals(void *target) {
    for (;;) pthread_kill((pthread_t)target, SIGALRM), spin(20000);
    return NULL;
}

int main(int count, char **arguments) {
    const char *how = arguments[1];
    long rounds = atol(arguments[2]);
    timer_t timer;
    pthread_t sender;
    sigset_t mask;
    if (!strcmp(how, "ignored")) signal(SIGALRM, SIG_IGN);
    else handle(SIGALRM, tick, !strcmp(how, "nested") ? SA_NODEFER : 0), handle(SIGRTMIN, tick, 0);
    if (!strcmp(how, "chain")) {
        /* Each comes before `raise` returns, though another thread might have sent it. */
        handle(SIGUSR1, raise_again, 0);
        CHECK(pthread_create(&sender, NULL, idle, NULL) == 0 && raise(SIGUSR1) == 0 && ticks == 100);
    } else if (!strcmp(how, "posix") || !strcmp(how, "two")) {
        if (!strcmp(how, "two")) setitimer(ITIMER_REAL, &(struct itimerval){{0, 30}, {0, 30}}, NULL);
        CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN}, &timer) == 0);
        CHECK(timer_settime(timer, 0, &(struct itimerspec){{0, 30000}, {0, 30000}}, NULL) == 0);
    } else if (!strcmp(how, "sent")) {
        CHECK(pthread_create(&sender, NULL, send_signals, (void *)pthread_self()) == 0);
    } else {
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 30}, {0, 30}}, NULL);
    }
    for (int part = 0; part < 10; part++) {
        spin(rounds);
        CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGALRM) && !sigismember(&mask, SIGRTMIN));
    }
    while (ticks == 0 && strcmp(how, "ignored")) continue;
    if (!strcmp(how, "timer")) {
        /* No signal is left over that would now be fatal. */
        setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL), signal(SIGALRM, SIG_DFL);
        usleep(200000);
    }
    return 0;
}
