/* Generated code that a perf map names: outer calls inner, which spins, 5 times. */
#include "check.h"

int main(void) {
    unsigned char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\xe8\x0b\0\0\0\xc3", 6);            /* call inner; ret */
    memcpy(code + 16, "\x48\xff\xcf\x75\xfb\xc3", 6); /* 1: dec rdi; jnz 1b; ret */
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%lx 6 outer\n%lx 6 inner\n", (long)code, (long)code + 16);
    fclose(map);
    for (int i = 0; i < 5; i++) ((void (*)(long))code)(100);
    puts(path);
    return 0;
}
