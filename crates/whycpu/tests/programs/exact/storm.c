/* Signals that arrive anywhere, also in whycpu's own code, change no result and no count. */
#include "check.h"
#include <sys/time.h>

extern char __executable_start[], etext[], leaf[], deep_leaf[];
long work(long rounds);

/* Each round: 13 instructions in work, 3 in leaf, 1 in hop, and 6 in deep_leaf, or 7 in every eighth.
   Every register that whycpu borrows carries state. */
FUNCTION(leaf, "lea rax, [rax + 1]; lea r11, [r11 + 3]; ret");
FUNCTION(deep_leaf, "push r10; test dil, 7; jnz 1f; nop; 1: mov r10, rdi; pop r10; ret");
FUNCTION(hop, "jmp rsi");
FUNCTION(work,
         "xor eax, eax; xor ecx, ecx; xor r11d, r11d; lea rsi, [rip + leaf]; lea rdx, [rip + 2f];"
         "1: stc; call leaf; adc rcx, 0; call rsi; call deep_leaf; call hop; jmp rdx;"
         "2: mov [rsp - 8], r11; xchg r11, rcx; xchg r11, rcx; mov r11, [rsp - 8]; dec rdi; jnz 1b;"
         "add rax, rcx; add rax, r11; ret");

static volatile long signals;

static void on_alarm(int signal, siginfo_t *info, void *context) {
    char *at = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    CHECK(at >= __executable_start && at < etext);
    /* At a function's first instruction, the stack holds the original return address. */
    char **top = (char **)((ucontext_t *)context)->uc_mcontext.gregs[REG_RSP];
    CHECK((at != leaf && at != deep_leaf) || (*top >= __executable_start && *top < etext));
    signals++;
    spin(10);
}

int main(void) {
    handle(SIGALRM, on_alarm, SA_RESTART);
    long rounds = 0;
    while (signals < 1500) {
        /* One at a time, so that a slow machine still gets on. */
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 20 + rounds / 20000 % 60}}, NULL);
        CHECK(work(20000) == 13 * 20000);
        rounds += 20000;
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%ld %ld\n", rounds, signals);
    return 0;
}
