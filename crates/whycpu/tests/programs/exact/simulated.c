/* Functions whose accesses, misses and mispredictions are known by construction. */
#include "check.h"
#include "whycpu.h"

#define LINE 64
#define PAGE 4096

/* Reads `count` bytes, `stride` apart. */
void stride(const char *start, long count, long stride);
FUNCTION(stride, "1: mov al, [rdi]; add rdi, rdx; dec rsi; jnz 1b; ret");

/* Branches on each of the low `count` bits of `bits`, or on that many zeros. */
void branch_on(unsigned long bits, long count);
FUNCTION(branch_on, "1: shr rdi, 1; jc 2f; nop; 2: dec rsi; jnz 1b; ret");

/* Uses each form of address, the registers that translated code keeps for itself, and all that it could borrow. */
void forms(char *memory);
FUNCTION(forms,
         "push rbx; push rbp; push r12; push r13; push r14; push r15;"
         "mov r10, rdi; mov r11d, 80; mov al, [r10 + 8 * r11 + 3]; add qword ptr [r10 + 60], 1; mov [rdi + r11], al;"
         "mov r12, rdi; mov eax, [r12d + 256]; mov rax, fs:[0]; lea rsi, [rdi + 320]; movsq; cmpsb;"
         "mov r13, [r12]; mov r14, [r12 + 8]; mov r15, [r12 + 16]; mov r8, [r12 + 24]; mov r9, [r12 + 32];"
         "mov rbp, [r12 + 40]; mov rbx, [r12 + 48]; mov rdx, [r12 + 56];"
         "mov rbx, r12; xor eax, eax; xlatb; lock inc dword ptr [r12]; prefetcht0 [r12 + 2048]; fxsave [r12 + 1024];"
         "mov ecx, 3; 1: loop 1b; std; lea rdi, [r12 + 4000]; mov ecx, 50; rep stosq; cld;"
         "mov rsi, r12; lea rdi, [r12 + 3001]; mov ecx, 70; rep movsd; mov ecx, 9; repne scasb; mov ecx, 0; rep lodsb;"
         "pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx; ret");

/* Each reads from 8 or 16 lines, `indices` elements from `memory`. */
void gather(const char *memory, const int *indices);
FUNCTION(gather, "vmovdqu ymm1, [rsi]; vpcmpeqd ymm2, ymm2, ymm2; vpgatherdd ymm0, [rdi + 4 * ymm1], ymm2; vzeroupper; ret");
void gather_512(const char *memory, const int *indices);
FUNCTION(gather_512, "vmovdqu32 zmm17, [rsi]; kxnorw k1, k1, k1; vpgatherdd zmm0{k1}, [rdi + 4 * zmm17]; vzeroupper; ret");

static char *fresh(size_t bytes) {
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

APART void along_rows(const char *memory) { stride(memory, 1024, LINE); __asm__ volatile(""); }
APART void again(const char *memory) { stride(memory, 1024, LINE); __asm__ volatile(""); }
APART void down_a_column(const char *memory) { stride(memory, 100, PAGE); __asm__ volatile(""); }
APART void steady(void) { for (int round = 0; round < 20; round++) branch_on(0, 64); }

APART void by_chance(void) {
    unsigned long bits = 1;
    for (int round = 0; round < 20; round++) branch_on(bits = bits * 6364136223846793005 + 1442695040888963407, 64);
}

static void *in_thread(void *memory) {
    along_rows(memory);
    return NULL;
}

int main(int count, char **arguments) {
    char *rows = fresh(1024 * LINE);
    if (count > 1 && strcmp(arguments[1], "threads") == 0) {
        pthread_t threads[4];
        for (int index = 0; index < 4; index++) CHECK(pthread_create(&threads[index], NULL, in_thread, rows) == 0);
        for (int index = 0; index < 4; index++) CHECK(pthread_join(threads[index], NULL) == 0);
        return 0;
    }
    if (count > 1 && strcmp(arguments[1], "regions") == 0) {
        /* So many markers make the translator log blocks from some point on. */
        for (int round = 0; round < 500; round++) {
            whycpu_begin("column");
            stride(rows, 16, PAGE);
            whycpu_end();
        }
        return 0;
    }
    along_rows(rows);
    again(rows);
    down_a_column(fresh(100 * PAGE));
    steady();
    by_chance();
    forms(fresh(PAGE));
    int indices[16];
    for (int lane = 0; lane < 16; lane++) indices[lane] = -lane * LINE / 4;
    if (__builtin_cpu_supports("avx2")) gather(fresh(PAGE) + 2048, indices);
    if (__builtin_cpu_supports("avx512f")) gather_512(fresh(PAGE) + 2048, indices);
    return 0;
}
