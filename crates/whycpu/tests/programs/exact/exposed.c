/* Code that changes with no store to it and no call that names its address. The new code must run. */
#include "check.h"
#include <dlfcn.h>
#include <fcntl.h>

int value(void);
FUNCTION(value, "mov eax, 1; ret");
#ifndef LIBRARY
typedef int function(void);

static function *mapped(int file) {
    CHECK(pwrite(file, "\xb8\1\0\0\0\xc3", 6, 0) == 6);
    return mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
}

static void put(int file, long offset, char byte) { CHECK(pwrite(file, &byte, 1, offset + 1) == 1); }

int main(int count, char **arguments) {
    int file = memfd_create("code", 0);
    function *code = mapped(file);
    CHECK(code() == 1);
    put(file, 0, 2);
    CHECK(code() == 2);

    code = mapped(file = open("code", O_RDWR | O_CREAT, 0700));
    char *alias = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(close(file) == 0 && code() == 1);
    alias[1] = 3;
    CHECK(code() == 3);

    /* A library that a child opens only after its code has run. Its addresses are its offsets. */
    Dl_info library;
    code = dlsym(dlopen(arguments[1], RTLD_NOW), "value");
    CHECK(code() == 1 && dladdr(code, &library));
    long offset = (char *)code - (char *)library.dli_fbase;
    pid_t child = fork();
    if (child == 0) CHECK(link(arguments[1], "alias") == 0), put(open("alias", O_WRONLY), offset, 4), _exit(unlink("alias"));
    CHECK(status_of(child) == 0 && code() == 4);
    put(open(arguments[1], O_WRONLY), offset, 1);
    CHECK(code() == 1);

    /* A patched page that is dropped shows its file again. */
    char *page = (char *)((long)value & -4096);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    ((volatile char *)value)[1] = 5;
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0 && value() == 5);
    CHECK(madvise(page, 4096, MADV_DONTNEED) == 0 && value() == 1);

    put(open("/proc/self/mem", O_RDWR), (long)value, 6);
    CHECK(value() == 6);
    return 0;
}
#endif
