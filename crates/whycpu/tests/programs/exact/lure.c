/* Spins, until it is killed, in generated code and in the function NAME, whose source is said to be BAIT. */
#include "check.h"
#include <fcntl.h>

static void NAME(void (*first)(long), void (*second)(long));

int main(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    char *code = mmap((void *)0x10000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
    for (int copy = 0; copy < 2; copy++) memcpy(code + 16 * copy, "\x48\xff\xcf\x75\xfb\xc3", 6); /* 1: dec rdi; jnz 1b; ret */
    int dump = open("jit-1.dump", O_RDWR | O_CREAT, 0600);
    CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, dump, 0) != MAP_FAILED);
    CHECK(write(1, "\n", 1) == 1);
    for (;;) NAME((void *)code, (void *)(code + 16));
}

#line 1 BAIT
APART static void NAME(void (*first)(long), void (*second)(long)) { for (volatile int n = 0; n < 50000; n++); first(90000), second(90000); }
