/* System calls, `rep` instructions and call sites whose costs are known by construction. */
#include "check.h"
#include "markers.h"
#include <setjmp.h>
#include <sys/time.h>

enum { PAGE = 4096 };
static char *area;

/* Makes `count` system calls, in 4 * count + 1 instructions. */
void ask(long count);
FUNCTION(ask, "1: mov eax, 110; syscall; dec rdi; jnz 1b; ret");
/* Covers 8 * words bytes, in 4 instructions. */
void fill(void *start, long words);
FUNCTION(fill, "mov rcx, rsi; xor eax, eax; rep stosq; ret");
/* Covers 2 * 10 bytes, downwards. */
void backwards(void *start);
FUNCTION(backwards, "lea rsi, [rdi + 64]; lea rdi, [rdi + 128]; mov ecx, 10; std; rep movsw; cld; ret");
/* Covers the bytes up to the first 0 and that one, with no limit. */
void scan(const char *text);
FUNCTION(scan, "mov rcx, -1; xor eax, eax; repne scasb; ret");
/* Covers 4 bytes for each of up to 100 pairs, up to the first that differs. */
void compare(const int *ours, const int *theirs);
FUNCTION(compare, "mov ecx, 100; repe cmpsd; ret");
/* Covers 7 bytes: with 32-bit addresses, only `ecx` counts. */
void narrow(void *start);
FUNCTION(narrow, "movabs rcx, 0x500000007; .byte 0x67; rep stosb; ret");

/* Jumps to `spin` from one of two places. */
void choose(long is_long);
FUNCTION(choose, "test edi, edi; mov edi, 100; jnz spin; mov edi, 3; jmp spin");

APART void middle(long count) {
    ask(count);
    fill(area, 10 * count);
    __asm__ volatile("");
}

APART void twice(void) {
    for (volatile int round = 0; round < 3; round++) middle(1);
    middle(20);
    choose(0);
    choose(1);
    choose(1);
    __asm__ volatile("");
}

APART void indirect(void (**table)(long)) {
    for (; *table; table++) (*table)(5);
}

APART void through_plt(void) {
    syscall(SYS_getppid);
    for (volatile int round = 0; round < 4; round++) syscall(SYS_getppid);
}

APART void descend(int depth) {
    ask(1);
    if (depth > 0) descend(depth - 1);
    ask(2);
    __asm__ volatile("");
}

static jmp_buf back;

APART void leave(long count) {
    ask(count);
    longjmp(back, 1);
}

APART void escapes(void) {
    if (!_setjmp(back)) leave(2);
    if (!_setjmp(back)) leave(7);
}

static void unprotect(int signal, siginfo_t *info, void *context) {
    mprotect(area + PAGE, PAGE, PROT_READ | PROT_WRITE);
}

APART void strings(void) {
    static const int ours[100] = {1, 2, 3}, theirs[100] = {1, 2, 4};
    backwards(area);
    scan("twelve bytes");
    compare(ours, theirs);
    narrow(area);
    handle(SIGSEGV, unprotect, 0);
    mprotect(area + PAGE, PAGE, PROT_NONE);
    fill(area + PAGE - 80, 30);
    __asm__ volatile("");
}

static ucontext_t first, second;

APART void fiber(void) {
    middle(1);
    swapcontext(&second, &first);
    middle(3);
    __asm__ volatile("");
}

APART void fibers(void) {
    getcontext(&second);
    second.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    second.uc_link = &first;
    makecontext(&second, fiber, 0);
    swapcontext(&first, &second);
    swapcontext(&first, &second);
}

APART void marked(void) {
    middle(50);
    CALLGRIND(ZERO, "");
    middle(2);
    CALLGRIND(DUMP_AT, "dumped");
    whycpu_off();
    middle(70);
    whycpu_on();
    whycpu_begin("region");
    middle(3);
    whycpu_end();
}

static volatile int alarms;

static void ring(int signal, siginfo_t *info, void *context) { alarms++; }

/* Prints how many bytes it has filled while signals kept coming. */
APART void interrupted(void) {
    enum { WORDS = 1 << 20 };
    void *large = malloc(8 * WORDS);
    long bytes = 0;
    handle(SIGALRM, ring, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    for (; alarms < 30; bytes += 8 * WORDS) fill(large, WORDS);
    printf("%ld\n", bytes);
}

APART void endless(void) {
    puts("ready");
    fflush(stdout);
    for (;;) middle(2);
}

int main(int count, char **arguments) {
    area = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    const char *mode = count > 1 ? arguments[1] : "";
    if (!strcmp(mode, "marked")) {
        marked();
    } else if (!strcmp(mode, "interrupted")) {
        interrupted();
    } else if (!strcmp(mode, "endless")) {
        endless();
    } else if (!strcmp(mode, "family")) {
        pid_t child = fork();
        volatile long count = child ? 1 : 4;
        middle(count);
        if (!child) execl(arguments[0], arguments[0], "last", NULL);
        CHECK(status_of(child) == 0);
    } else if (!strcmp(mode, "last")) {
        middle(6);
    } else {
        twice();
        indirect((void (*[])(long)){spin, ask, spin, NULL});
        through_plt();
        descend(30);
        escapes();
        strings();
        fibers();
    }
    return 0;
}
