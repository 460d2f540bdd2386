/* Single-steps a program from its `int3` to its end, as a stand-in for a processor with Intel PT.
 * Prints "step ADDRESS BYTES" for each instruction that ran, and "map LINE" for each mapping. */
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static void print_maps(pid_t child) {
    char line[4200];
    sprintf(line, "/proc/%d/maps", child);
    for (FILE *maps = fopen(line, "r"); fgets(line, sizeof line, maps);)
        printf("map %s", line);
}

int main(int count, char **words) {
    int status, signal = 0;
    pid_t child = fork();
    if (count < 2 || child < 0)
        return 2;
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execv(words[1], words + 1);
        _exit(127);
    }
    waitpid(child, &status, 0);
    ptrace(PTRACE_CONT, child, 0, 0);
    waitpid(child, &status, 0);
    print_maps(child);
    while (WIFSTOPPED(status)) {
        struct user_regs_struct registers;
        ptrace(PTRACE_GETREGS, child, 0, &registers);
        long low = ptrace(PTRACE_PEEKTEXT, child, registers.rip, 0);
        long high = ptrace(PTRACE_PEEKTEXT, child, registers.rip + 8, 0);
        ptrace(PTRACE_SINGLESTEP, child, 0, signal);
        waitpid(child, &status, 0);
        /* A step that delivers a signal stops before the handler's first instruction. */
        int delivered = signal;
        signal = WIFSTOPPED(status) && WSTOPSIG(status) != SIGTRAP ? WSTOPSIG(status) : 0;
        if (!signal && !delivered)
            printf("step %llx %016lx%016lx\n", registers.rip, high, low);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
