/* Leaves, bypassed stubs and promoted functions do what the original does, however odd that is. */
#include "check.h"

typedef long Function(void);
Function peeks_below, is_diverted, carries_through_stub, carries_to_patched, enters_part, calls_stub;
long long_block(long *);
extern char patched[];

FUNCTION(peek, "mov rax, [rdi]; ret");
FUNCTION(peeks_below, "lea rdi, [rsp - 8]; call peek; 1: lea rcx, [rip + 1b]; sub rax, rcx; ret");
FUNCTION(poke, "mov [rdi], rsi; ret");
FUNCTION(is_diverted, "lea rdi, [rsp - 8]; lea rsi, [rip + 1f]; mov eax, 1; call poke; mov eax, 0; 1: ret");

FUNCTION(carry, "mov eax, 0; setc al; ret");
FUNCTION(two, "mov eax, 2; ret");
Function carry, two;
__attribute__((aligned(4096))) Function *volatile pointers[512] = {carry};
/* A split-off part is taken for a stub where it only jumps through a pointer. */
FUNCTION(part.cold, "test edi, edi; jz stub; nop; stub: jmp [rip + pointers]");
FUNCTION(calls_stub, "call stub; ret");
FUNCTION(carries_through_stub, "stc; call stub; ret");
FUNCTION(enters_part, "mov edi, 1; call part.cold; ret");

FUNCTION(carries_to_patched, "stc; mov ecx, 1; jrcxz 1f; nop; 1: mov eax, 0; call patched; ret; .p2align 12");
FUNCTION(patched, "xor eax, eax; nop; ret; .p2align 12");
FUNCTION(long_block, ".rept 4000; nop; .endr; .rept 7000; movabs rdx, 0x123456789a; .endr; mov rax, [rdi]; ret");

static long seven = 7;

static void rebind(int signal, siginfo_t *info, void *context) {
    CHECK(mprotect((void *)pointers, sizeof pointers, PROT_READ | PROT_WRITE) == 0);
    pointers[0] = carry;
}

static void repair(int signal, siginfo_t *info, void *context) {
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RDI] = (long)&seven;
}

/* whycpu hears of each `munmap`, and so has an occasion to promote. */
static void expect(Function *function, long result) {
    for (int round = 0; round < 6; round++) {
        CHECK(function() == result);
        munmap(NULL, 0);
    }
}

int main(void) {
    expect(peeks_below, 0);
    expect(is_diverted, 1);
    expect(carries_through_stub, 1);

    expect(enters_part, 0);
    pointers[0] = two;
    expect(calls_stub, 2);

    handle(SIGSEGV, rebind, 0);
    CHECK(mprotect((void *)pointers, sizeof pointers, PROT_NONE) == 0);
    CHECK(carries_through_stub() == 1);

    expect(carries_to_patched, 0);
    CHECK(mprotect(patched, 4096, PROT_READ | PROT_WRITE) == 0);
    memcpy(patched, "\x0f\x92\xc0", 3); /* setc al */
    CHECK(mprotect(patched, 4096, PROT_READ | PROT_EXEC) == 0);
    expect(carries_to_patched, 1);

    handle(SIGSEGV, repair, 0);
    CHECK(long_block(&seven) == 7 && munmap(NULL, 0) != 0 && long_block(NULL) == 7);
    return 0;
}
