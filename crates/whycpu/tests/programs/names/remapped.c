/* Moves its own code to other memory at the same address, as programs do to get huge pages, and then works.
   Usage: remapped anonymous|memfd|other MILLISECONDS. With `other`, `work` is overwritten by generated code. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096 };

/* The padding leaves it alone on its page. */
__attribute__((noinline, aligned(PAGE), section(".text.alone"))) void work(void) {
    for (volatile int i = 0; i < 1000000; i++) {}
}
__asm__(".pushsection .text.alone, \"ax\"\n.subsection 1\n.balign 4096\n.popsection");

int main(int count, char **words) {
    if (count != 3) return 2;
    static char copy[PAGE];
    memcpy(copy, work, PAGE);
    if (!strcmp(words[1], "other")) {
        memset(copy, 0xcc, PAGE);
        memcpy(copy, "\xb9\0\0\x10\0\xff\xc9\x75\xfc\xc3", 10); /* mov ecx, 1 << 20; 1: dec ecx; jnz 1b; ret */
    }
    int file = strcmp(words[1], "memfd") ? -1 : memfd_create("text", 0);
    if (file >= 0 && ftruncate(file, PAGE)) return 1;
    char *text = mmap(work, PAGE, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
    if (text == MAP_FAILED || mprotect(memcpy(text, copy, PAGE), PAGE, PROT_READ | PROT_EXEC)) return 1;
    puts("ready");
    fflush(stdout);
    while (clock() / (CLOCKS_PER_SEC / 1000) < atol(words[2])) work();
    return 0;
}
