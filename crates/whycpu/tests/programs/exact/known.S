/* No library, and counts that are known by construction: each function's is in its comment. */
    .intel_syntax noprefix
#define BEGIN(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name

BEGIN(_start)           /* 2 + 10 * 3 + 9 = 41 */
    mov ebx, 10
    lea rbp, [rip + copy]
1:  call branches
    dec ebx
    jnz 1b
    call rbp
    call tail
    push 0
    call pops
    call table
    call falls
    mov eax, 231
    xor edi, edi
    syscall
END(_start)

BEGIN(branches)         /* 10 * 3 + 5 * 2 = 40 */
    test bl, 1
    jz 1f
    nop
    nop
1:  ret
END(branches)

BEGIN(copy)             /* 9, with 100 + 1 iterations */
    lea rsi, [rip + _start]
    lea rdi, [rsp - 128]
    mov ecx, 100
    rep movsb
    mov ecx, 50
    mov al, [rsp - 128]
    lea rdi, [rsp - 128]
    repne scasb
    ret
END(copy)

BEGIN(tail)             /* 2 */
    mov ecx, 7
    jmp loops
END(tail)

BEGIN(loops)            /* 7 + 2 = 9 */
1:  loop 1b
    jrcxz 2f
    ud2
2:  ret
END(loops)

BEGIN(pops)             /* 1 */
    ret 8
END(pops)

BEGIN(table)            /* 1 + 3 * 2 + (3 + 2 + 1) + 3 * 2 + 1 = 20 */
    mov ecx, 3
1:  lea rax, [rip + 5f]
    jmp [rax + 8 * rcx - 8]
2:  nop
3:  nop
4:  nop
    dec ecx
    jnz 1b
    ret
END(table)

BEGIN(falls)            /* 1 */
    nop
END(falls)

BEGIN(fallen)           /* 1 */
    ret
END(fallen)

    .data
5:  .quad 2b, 3b, 4b
    .section .note.GNU-stack, "", @progbits
