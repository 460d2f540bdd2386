/* Code that overwrote the flags unread is replaced by code that reads them. */
#include "check.h"

int jump_with_zero_flag(void *code);
FUNCTION(jump_with_zero_flag, "xor eax, eax; jmp rdi");

int main(void) {
    char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int round = 0; round < 3; round++) {
        memcpy(code, "\x31\xc0\xc3", 3); /* xor eax, eax; ret */
        CHECK(jump_with_zero_flag(code) == 0);
        memcpy(code, "\x0f\x94\xc0\xc3", 4); /* setz al; ret */
        CHECK(jump_with_zero_flag(code) == 1);
    }
    return 0;
}
