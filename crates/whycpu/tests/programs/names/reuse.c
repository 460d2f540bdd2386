/* A JIT that runs `first`, and then `second` at the same address, for equal spells of CPU time.
   Usage: reuse MODE MILLISECONDS, where MODE says how it publishes the names. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { CODE_BYTES = 12 };
static const char *const NAMES[] = {"first", "second"};
static const char CODE[][CODE_BYTES + 1] = {
    "\x48\x31\xc0\x48\x01\xf8\x48\xff\xcf\x75\xf8\xc3", /* xor rax, rax; 1: add rax, rdi; dec rdi; jnz 1b; ret */
    "\x89\xf9\x6b\xd2\x07\x83\xe9\x01\x75\xf8\xc3\xcc", /* mov ecx, edi; 1: imul edx, 7; sub ecx, 1; jnz 1b; ret */
};
static unsigned char *code;

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void publish_in_map(int function) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "a");
    fprintf(map, "%lx %x %s\n", (long)code, CODE_BYTES, NAMES[function]);
    fclose(map);
}

/* Its buffer is written out only at the exit, unless it is flushed. */
static FILE *open_dump(void) {
    char path[64];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    FILE *dump = fopen(path, "w+");
    mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    fwrite((uint32_t[10]){0x4a695444, 1, 40, 62, 0, getpid()}, 4, 10, dump);
    return dump;
}

static void publish_in_dump(FILE *dump, int function) {
    size_t name_bytes = strlen(NAMES[function]) + 1;
    fwrite((uint32_t[]){0, 56 + name_bytes + CODE_BYTES}, 4, 2, dump);
    fwrite((uint64_t[]){now(CLOCK_MONOTONIC), 0, (uintptr_t)code, (uintptr_t)code, CODE_BYTES, function}, 8, 6, dump);
    fwrite(NAMES[function], 1, name_bytes, dump);
    fwrite(code, 1, CODE_BYTES, dump);
}

int main(int count, char **words) {
    if (count != 3) return 2;
    const char *mode = words[1];
    code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    FILE *dump = strstr(mode, "dump") ? open_dump() : NULL;
    for (int function = 0; function < 2; function++) {
        memcpy(code, CODE[function], CODE_BYTES);
        if (!strcmp(mode, "prompt-map") || (!strcmp(mode, "early-map") && function == 0)) publish_in_map(function);
        if (!strcmp(mode, "late-dump") || (dump && function == 0)) publish_in_dump(dump, function);
        if (!strcmp(mode, "early-dump")) fflush(dump);
        uint64_t end = now(CLOCK_PROCESS_CPUTIME_ID) + atoi(words[2]) * 1000000ull;
        while (now(CLOCK_PROCESS_CPUTIME_ID) < end) ((void (*)(long))code)(2000000);
    }
    if (!strcmp(mode, "late-map")) publish_in_map(1);
    return 0;
}
