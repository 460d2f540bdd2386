/* A handler sees the original state and may change it, and a faulting instruction does not count. */
#include "check.h"
#include <setjmp.h>

extern char faulting_load[], bad_opcode[], after_trap[], dividing[];
long loads(long *), traps(void), divides(long), fills(char *, long), steps_itself(void), recurses(void);

/* Runs 5 instructions if the load is skipped. */
FUNCTION(loads, "mov r11, 77; mov eax, 5; .globl faulting_load; faulting_load: add rax, [rdi]; add rax, r11; nop; ret");
FUNCTION(traps, ".globl bad_opcode, after_trap; bad_opcode: ud2; int3; after_trap: ret");
FUNCTION(divides, "mov eax, 12; cqo; .globl dividing; dividing: idiv rdi; ret");
FUNCTION(fills, "mov rcx, rsi; mov al, 1; rep stosb; ret");
FUNCTION(steps_itself, "pushfq; or qword ptr [rsp], 0x100; popfq; nop; nop; nop; pushfq; and qword ptr [rsp], -0x101; popfq; ret");
FUNCTION(recurses, "sub rsp, 0x10000 - 8; call recurses");

static enum { SKIP, REPAIR, LEAVE } cure;
static volatile int seen;
static char *page;
static void *fault_address;
static sigjmp_buf way_out;

static void on_fault(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    char *at = (char *)registers[REG_RIP];
    seen++;
    fault_address = info->si_addr;
    if (signal == SIGILL) {
        CHECK(at == bad_opcode && info->si_addr == at);
        registers[REG_RIP] += 2;
    } else if (signal == SIGTRAP) {
        CHECK(info->si_code == TRAP_TRACE || at == after_trap);
    } else if (signal == SIGFPE) {
        CHECK(at == dividing && info->si_addr == at);
        registers[REG_RDI] = 4;
    } else if (cure == SKIP) {
        CHECK(at == faulting_load && registers[REG_R11] == 77 && registers[REG_RAX] == 5);
        registers[REG_RIP] += 3;
        registers[REG_R11] = 100;
    } else if (cure == REPAIR) {
        mprotect(page, 8192, PROT_READ | PROT_WRITE);
    } else {
        siglongjmp(way_out, 1);
    }
}

int main(void) {
    static char other_stack[1 << 16];
    CHECK(sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL) == 0);
    int signals[] = {SIGSEGV, SIGILL, SIGTRAP, SIGFPE};
    for (int i = 0; i < 4; i++) handle(signals[i], on_fault, SA_ONSTACK);
    for (int i = 0; i < 10; i++) CHECK(loads((long *)8) == 105 && fault_address == (void *)8);
    traps();
    CHECK(divides(0) == 3 && seen == 13);

    cure = REPAIR;
    page = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(page + 4096, 4096, PROT_NONE);
    fills(page + 4000, 200);
    CHECK(seen == 14 && page[4199] == 1);

    seen = 0;
    steps_itself();
    CHECK(seen == 6);

    cure = LEAVE;
    if (!sigsetjmp(way_out, 1)) ((void (*)(void))page)();
    CHECK(fault_address == page);
    if (!sigsetjmp(way_out, 1)) ((void (*)(void))16)();
    CHECK(fault_address == (void *)16);
    if (!sigsetjmp(way_out, 1)) recurses();
    spin(100);
    return 0;
}
