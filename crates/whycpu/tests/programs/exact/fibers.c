/* Changes stacks and jumps between functions in the ways of fiber libraries and interpreters, and then spins, so
 * that the context of each spin shows where it was. */
#include "check.h"

#define SAVE "push rbx; push rbp; push r12; push r13; push r14; push r15; mov [rdi], rsp; mov rsp, rsi;"
#define RESTORE "pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx;"

/* As boost.context does: these return by a jump, or run a function on top of the other fiber. */
void jump_to(void **from, void *to), jump_on_top(void **from, void *to, void (*function)(void));
FUNCTION(jump_to, SAVE RESTORE "pop r8; jmp r8");
FUNCTION(jump_on_top, SAVE RESTORE "jmp rdx");
/* This one resumes at a label of its own. */
void switch_inline(void **from, void *to);
FUNCTION(switch_inline, "push rbx; push rbp; push r12; push r13; push r14; push r15; lea rax, [rip + 1f]; push rax;"
                        "mov [rdi], rsp; mov rsp, rsi; pop rax; nop; nop; nop; nop; jmp rax; 1:" RESTORE "ret");
void return_by_jump(void);
FUNCTION(return_by_jump, "pop rcx; jmp rcx");

static void *home, *away[2];
static void *stacks[3][1 << 12] __attribute__((aligned(16)));

/* A stack on which a switch pops `saved` registers, and then starts `body`. */
static void *new_fiber(int stack, int saved, void (*body)(void)) {
    void **start = &stacks[stack][(1 << 12) - 2];
    *start = body;
    return start - saved;
}

APART void on_top(void) { spin(100); }
APART void ending_fiber(void) { spin(200), jump_on_top(&away[0], home, on_top); }
APART void outlives_fiber(void) { jump_to(&home, new_fiber(0, 6, ending_fiber)), spin(300); }

static int running;
APART void pass(void) { running ^= 1, switch_inline(&away[running ^ 1], away[running]), spin(400); }
APART void second_peer(void) { for (;;) pass(); }
APART void first_peer(void) { away[1] = new_fiber(1, 0, second_peer), pass(), pass(); }

APART void returned_to(void) { return_by_jump(), return_by_jump(), spin(500); }

/* A fiber that two threads take turns with, and that is left in another function each time. */
static ucontext_t migrant, host;
APART void pause_migrant(void) { swapcontext(&migrant, &host); }
APART void first_leg(void) { pause_migrant(), spin(600); }
APART void second_leg(void) { pause_migrant(), spin(700); }
APART void journey(void) { first_leg(), second_leg(); }
APART void *resume_migrant(void *unused) { return swapcontext(&host, &migrant), NULL; }
APART void migrates(void) {
    pthread_t thread;
    getcontext(&migrant);
    migrant.uc_stack = (stack_t){stacks[2], 0, sizeof stacks[2]}, migrant.uc_link = &host;
    makecontext(&migrant, journey, 0);
    resume_migrant(NULL);
    CHECK(pthread_create(&thread, NULL, resume_migrant, NULL) == 0 && pthread_join(thread, NULL) == 0);
    resume_migrant(NULL), spin(800);
}

/* An interpreter that keeps a frame, and whose 40 pieces of code jump on to each other and back into it. */
void interpret(void);
FUNCTION(interpret, "push rbx; mov ebx, 3; resume: dec ebx; jns piece0; mov edi, 900; call spin; pop rbx; ret");
__asm__(".pushsection .text; .altmacro; .macro piece n, next; .type piece\\n, @function; piece\\n: jmp piece\\next;"
        ".size piece\\n, . - piece\\n; .endm; i = 0; .rept 40; piece %i, %(i + 1); i = i + 1; .endr; .noaltmacro; .popsection");
FUNCTION(piece40, "mov edi, 1000; call spin; jmp resume");

/* Generated code that calls a piece of itself twice, which returns by a jump, and then calls its argument. */
APART void after_generated(void) { spin(1100); }
APART void generates(void) {
    /* push rdi; call 1f; call 1f; call rdi; pop rdi; ret; 1: pop rcx; jmp rcx */
    static const char code[] = "\x57\xe8\x09\0\0\0\xe8\x04\0\0\0\xff\xd7\x5f\xc3\x59\xff\xe1";
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    ((void (*)(void (*)(void)))memcpy(page, code, sizeof code))(after_generated);
}

int main(int count, char **arguments) {
    outlives_fiber(), first_peer(), returned_to(), interpret(), generates();
    if (count > 1) migrates();
    return 0;
}
