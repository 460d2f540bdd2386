// A function out of which no unwinder finds its way: it has no table, no frame pointer and no `ret` of its own.

__asm__(".text\n"
        ".globl spin_without_trace\n"
        ".type spin_without_trace, @function\n"
        "spin_without_trace:\n"
        "  push %rbp\n"
        "  sub $512, %rsp\n"
        "  xor %ebp, %ebp\n"
        "  movslq %edi, %rdi\n"
        "  lea 2f(%rip), %rax\n"
        "1: dec %rdi\n"
        "  jnz 1b\n"
        "  jmp *%rax\n"
        "2: add $512, %rsp\n"
        "  pop %rbp\n"
        "  ret\n"
        ".size spin_without_trace, . - spin_without_trace\n");
