/* Programs that do not suit a tracer. Each spins 1000 rounds, does its thing, and spins 1000 more. */
#include "check.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

/* Kills the process for `number`, after a look at the word of `seccomp_data` at `offset`. */
static void forbid(int number, int offset) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, steps}) == 0);
}

void restartable(void *slot);
FUNCTION(restartable,
         "lea rax, [rip + 3f]; mov [rdi], rax; 1: nop; 2: mov qword ptr [rdi], 0; ret;"
         ".pushsection .data; .balign 32; 3: .quad 0, 1b, 2b - 1b, 2b; .popsection");

int main(int count, char **arguments) {
    const char *what = arguments[1];
    pid_t child;
    spin(1000);
    if (!strcmp(what, "no-futex")) {
        forbid(SYS_futex, 0);
        usleep(20000);
    } else if (!strcmp(what, "strict")) {
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
        spin(1000);
        syscall(SYS_exit, 0);
    } else if (!strcmp(what, "no-clock")) {
        CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    } else if (!strcmp(what, "no-memfd")) {
        forbid(SYS_memfd_create, 0);
        if ((child = fork()) == 0) _exit(3);
        CHECK(status_of(child) == 3);
    } else if (!strcmp(what, "by-address")) {
        forbid(SYS_reboot, offsetof(struct seccomp_data, instruction_pointer));
    } else if (!strcmp(what, "rseq")) {
        restartable(&(long){0});
    } else if (!strcmp(what, "debugger")) {
        if ((child = fork()) == 0) CHECK(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0), raise(SIGSTOP), _exit(3);
        CHECK(waitpid(child, NULL, 0) == child && ptrace(PTRACE_CONT, child, 0, 0) == 0 && status_of(child) == 3);
    } else if (!strcmp(what, "crash")) {
        *(volatile int *)0 = 0;
    } else if (!strcmp(what, "killed")) {
        raise(SIGKILL);
    }
    spin(1000);
    return 0;
}
