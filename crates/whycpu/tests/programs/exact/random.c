/* Does as much work as its random bytes, its stack's address and its CPU say. */
#include "check.h"
#include <cpuid.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/random.h>

int main(void) {
    unsigned short drawn, read_in, given = *(unsigned short *)getauxval(AT_RANDOM);
    CHECK(getrandom(&drawn, 2, 0) == 2 && read(open("/dev/urandom", O_RDONLY), &read_in, 2) == 2);
    spin(1 + drawn % 1000 + read_in % 1000 + given % 1000 + (uintptr_t)&drawn % 4096);
    unsigned a, b, c, d;
    __cpuid(1, a, b, c, d);
    CHECK(!(c & bit_RDRND) && !__builtin_cpu_supports("avx512f"));
    return 0;
}
