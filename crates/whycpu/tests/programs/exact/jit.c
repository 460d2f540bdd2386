/* Code that changes, in each way that a JIT has. */
#include "check.h"

typedef int (*code)(void);
int patched(void);
FUNCTION(patched, "mov eax, 1; ret");

static void put(unsigned char *at, int value) {
    at[0] = 0xb8; /* mov eax, value; ret */
    memcpy(at + 1, &value, 4);
    at[5] = 0xc3;
}

static unsigned char *map(int protection, int flags, int fd) {
    unsigned char *page = mmap(NULL, 4096, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    CHECK(page != MAP_FAILED);
    return page;
}

int main(int count, char **arguments) {
    int rounds = count > 1 ? atoi(arguments[1]) : 20;
    unsigned char *open = map(PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE, -1);
    for (int i = 0; i < rounds; i++) put(open, i), CHECK(((code)open)() == i);

    /* inc byte [rip + 1]; mov eax, 0; ret */
    memcpy(open + 64, "\xfe\x05\x01\0\0\0\xb8\0\0\0\0\xc3", 12);
    for (int i = 1; i < 20; i++) CHECK(((code)(open + 64))() == i);

    /* With alignment checks on, at an odd address: pushf; or [rsp], AC; popf; jmp; pushf; xor [rsp], AC; popf; ret */
    memcpy(open + 129, "\x9c\x81\x0c\x24\0\0\x04\0\x9d\xeb\0\x9c\x81\x34\x24\0\0\x04\0\x9d\xc3", 21);
    ((code)(open + 129))();

    unsigned char *flipped = map(PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
    for (int i = 0; i < 20; i++) {
        mprotect(flipped, 4096, PROT_READ | PROT_WRITE), put(flipped, i), mprotect(flipped, 4096, PROT_READ | PROT_EXEC);
        CHECK(((code)flipped)() == i);
    }

    int fd = memfd_create("code", 0);
    CHECK(ftruncate(fd, 4096) == 0);
    unsigned char *written = map(PROT_READ | PROT_WRITE, MAP_SHARED, fd), *run = map(PROT_READ | PROT_EXEC, MAP_SHARED, fd);
    for (int i = 0; i < 20; i++) put(written, i), CHECK(((code)run)() == i);

    CHECK(patched() == 1);
    CHECK(mprotect((void *)((uintptr_t)patched & -4096), 8192, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    put((unsigned char *)patched, 2);
    CHECK(patched() == 2);
    return 0;
}
