// Functions for gmon.out to describe. `tiny` and `next` have an odd length, so they share a bin.
volatile long sink;

__asm__(".text\n.p2align 4\n"
        ".globl tiny\n.type tiny, %function\ntiny: nop\nnop\nret\n.size tiny, . - tiny\n"
        ".globl next\n.type next, %function\nnext: nop\nnop\nret\n.size next, . - next\n");
void tiny(void);
void next(void);

__attribute__((noinline)) void hot(long rounds) {
    for (long round = 0; round < rounds; round++) {
        sink += round * sink + (sink >> 3);
    }
}

int main(void) {
    for (int call = 0; call < 70000; call++) {
        tiny();
        next();
        hot(3);
    }
    return 0;
}
