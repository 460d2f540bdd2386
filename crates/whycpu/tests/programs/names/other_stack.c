/* Works on another stack, under `first` and then under `second`, for equal spells of CPU time.
   Usage: other_stack signal|inner-signal|call. An inner signal stack lies within the thread's own. */
#include <signal.h>
#include <string.h>
#include <time.h>

enum { STACK_BYTES = 1 << 16 };
static char *stack;
static int by_signal;

__attribute__((noinline)) static void work(int unused) {
    (void)unused;
    for (volatile int i = 0; i < 10000000; i++) {}
}

/* As the libraries do that give a deep recursion more stack. */
void call_on(int argument, void (*function)(int), char *top);
__asm__(".pushsection .text\n.type call_on, @function\ncall_on: .cfi_startproc\n"
        "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n"
        "mov %rdx, %rsp\ncall *%rsi\n"
        "leave\n.cfi_def_cfa %rsp, 8\nret\n"
        ".cfi_endproc\n.size call_on, . - call_on\n.popsection");

__attribute__((noinline)) static void first(void) {
    while (clock() < CLOCKS_PER_SEC * 3 / 10) by_signal ? (void)raise(SIGUSR1) : call_on(0, work, stack + STACK_BYTES);
}

__attribute__((noinline)) static void second(void) {
    while (clock() < CLOCKS_PER_SEC * 6 / 10) by_signal ? (void)raise(SIGUSR1) : call_on(0, work, stack + STACK_BYTES);
}

int main(int count, char **words) {
    if (count != 2) return 2;
    static _Alignas(16) char outer[STACK_BYTES];
    _Alignas(16) char inner[STACK_BYTES];
    stack = strcmp(words[1], "inner-signal") ? outer : inner;
    by_signal = strcmp(words[1], "call");
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_BYTES}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = work, .sa_flags = SA_ONSTACK}, NULL);
    first();
    second();
    stack = NULL;
    return 0;
}
