// Calls one function from two lines, of which the first takes three times as long. It ends after a second of CPU time.
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noinline)) void count(long rounds) {
    for (long round = 0; round < rounds; round++) sink = sink * 3 + round;
}

static void end(int number) {
    (void)number;
    _exit(0);
}

int main(void) {
    signal(SIGVTALRM, end);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = 1}, NULL);
    for (;;) {
        count(30000); // the long call of count
        count(10000); // the short call of count
    }
}
