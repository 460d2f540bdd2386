/* Each round has one marker, and one system call that is made from its original place. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <whycpu.h>

long scale(long);
__asm__(".intel_syntax noprefix\n"
        ".text\n"
        ".type scale, @function\n"
        "scale: imul r11, rdi, 0x1234\n"
        "mov rax, r11\n"
        "ret\n"
        ".size scale, . - scale\n"
        ".att_syntax");

int main(int count, char **arguments) {
    long sum = 0;
    for (int call = 0; call < 100; call++) sum += scale(call);
    for (int round = atoi(arguments[count - 1]); round > 0; round--) {
        whycpu_on();
        prctl(PR_GET_DUMPABLE);
    }
    return sum != 4950 * 0x1234;
}
