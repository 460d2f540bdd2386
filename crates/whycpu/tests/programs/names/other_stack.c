/* Works on another stack, under `first` and then under `second`, for equal spells of CPU time.
   Usage: other_stack signal|inner-signal|call|red-zone. An inner signal stack lies within the thread's own. */
#include <signal.h>
#include <string.h>
#include <time.h>

enum { STACK_BYTES = 1 << 16 };
static char *stack;
static const char *way;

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

/* As OpenSSL's SHA-512 does: the frame's address is kept in the frame, and the tables name a copy below the stack pointer. */
void count_in_moved_frame(void);
__asm__(".pushsection .text\n.type count_in_moved_frame, @function\ncount_in_moved_frame: .cfi_startproc\n"
        "mov %rsp, %rax\n.cfi_def_cfa_register %rax\n"
        "sub $256, %rsp\nand $-128, %rsp\nmov %rax, 64(%rsp)\nmov %rax, -8(%rsp)\n"
        ".cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8\n"
        "mov $10000000, %eax\n1: dec %eax\njnz 1b\n"
        "mov 64(%rsp), %rsp\n.cfi_def_cfa %rsp, 8\nret\n"
        ".cfi_endproc\n.size count_in_moved_frame, . - count_in_moved_frame\n.popsection");

static void run(void) {
    if (!strcmp(way, "red-zone")) count_in_moved_frame();
    else if (!strcmp(way, "call")) call_on(0, work, stack + STACK_BYTES);
    else raise(SIGUSR1);
}

__attribute__((noinline)) static void first(void) {
    while (clock() < CLOCKS_PER_SEC * 3 / 10) run();
}

__attribute__((noinline)) static void second(void) {
    while (clock() < CLOCKS_PER_SEC * 6 / 10) run();
}

int main(int count, char **words) {
    if (count != 2) return 2;
    static _Alignas(16) char outer[STACK_BYTES];
    _Alignas(16) char inner[STACK_BYTES];
    stack = strcmp(words[1], "inner-signal") ? outer : inner;
    way = words[1];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_BYTES}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = work, .sa_flags = SA_ONSTACK}, NULL);
    first();
    second();
    stack = NULL;
    return 0;
}
