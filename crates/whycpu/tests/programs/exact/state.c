/* What a program can see of the machine is as it is natively. */
#include "check.h"
#include <asm/prctl.h>

long red_zone(void), flags_survive(void), after_system_call(void), own_address(void), below_stack(void), uses_r11(long *);
long through_gs(void), pushes_flags(void), wide_vectors(void);

FUNCTION(red_zone,
         "mov ecx, 16; 1: mov rax, rcx; neg rax; mov [rsp + 8 * rax], rcx; loop 1b;"
         "lea rax, [rip + 2f]; jmp rax; 2: mov eax, 39; syscall;"
         "xor eax, eax; mov rcx, -16; 3: add rax, [rsp + 8 * rcx]; inc rcx; jnz 3b; ret");
FUNCTION(sets_carry, "stc; ret");
FUNCTION(reads_carry, "jo 1f; adc eax, 0; 1: ret");
FUNCTION(flags_survive,
         "xor eax, eax; call sets_carry; adc eax, 0; stc; call reads_carry;"
         "lea rdx, [rip + reads_carry]; stc; call rdx; lea rdx, [rip + 1f]; stc; jmp rdx;"
         "1: jz 2f; js 2f; adc eax, 0; 2: ret");
FUNCTION(after_system_call,
         "pushfq; pop rdx; mov eax, 39; syscall; 1: lea rax, [rip + 1b]; sub rax, rcx; xor rdx, r11; or rax, rdx; ret");
FUNCTION(own_address, "call 1f; 1: pop rax; lea rdx, [rip + 1b]; sub rax, rdx; ret");
FUNCTION(below_stack, "call sets_carry; 1: lea rax, [rip + 1b]; sub rax, [rsp - 8]; ret");
FUNCTION(uses_r11,
         "mov r11, -1; mov r11d, 5; add r11, r11; mov r11b, 12; mov r10, r11; xchg r11, rdi; add r10, [r11];"
         "mov [r11 + 8], r10; lea r11, [rip + 1f]; jmp r11; 1: push r11; pop r11; lea r11, [rip + sets_carry];"
         "call r11; mov r11, rdi; cmovnc r11, r10; xor eax, eax; bsf r11, rax; add r11, r10; movzx eax, r11b; ret");
FUNCTION(through_gs, "mov rax, gs:[8]; ret");
FUNCTION(pushes_flags, "pushfq; pop rax; and eax, 0x100; ret");
FUNCTION(wide_vectors,
         "vpbroadcastq zmm17, [rip + seven]; kxnorw k1, k1, k1; vpaddq zmm1{k1}, zmm17, [rip + seven]{1to8};"
         "vextracti64x4 ymm0, zmm1, 1; vmovq r11, xmm0; mov rax, r11; vzeroupper; ret");
__attribute__((used, visibility("hidden"))) const long seven = 7;

APART void *caller(void) { return __builtin_return_address(0); }

int main(void) {
    CHECK(red_zone() == 136);
    CHECK(flags_survive() == 4);
    CHECK(after_system_call() == 0);
    CHECK(own_address() == 0);
    CHECK(below_stack() == 0);
    CHECK(pushes_flags() == 0);
    long pair[2] = {30, 0};
    CHECK(uses_r11(pair) == 54 && pair[1] == 42);
    CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, pair) == 0 && through_gs() == 42);
    CHECK((uintptr_t)caller() - (uintptr_t)main < 4096);
    CHECK(!__builtin_cpu_supports("avx512f") || wide_vectors() == 14);

    /* Data that is out of reach of any one place for a code cache. */
    static const unsigned char far_code[] = {
        0x8b, 0x05, 0x1a, 0, 0, 0,       /* mov eax, [rip + data] */
        0x02, 0x25, 0x14, 0, 0, 0,       /* add ah, [rip + data] */
        0x83, 0x05, 0x0d, 0, 0, 0, 0x01, /* add dword [rip + data], 1 */
        0x03, 0x05, 0x07, 0, 0, 0,       /* add eax, [rip + data] */
        0xc3, 0, 0, 0, 0, 0, 0, 3, 0, 0, 0};
    void *far = mmap((void *)0x200000000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(far, far_code, sizeof far_code);
    CHECK(((int (*)(void))far)() == 0x303 + 4);

    return 0;
}
