# Exported functions with neither sizes nor unwinding tables. A local function follows each.
.macro function name
    .globl \name
    .type \name, @function
\name:
.endm

function two_exits
    test %edi, %edi
    jz 1f
    ret
1:  inc %eax
    ret
after_two_exits:
    ret

function looping
    jmp 2f
1:  inc %eax
2:  dec %edi
    jnz 1b
    ret
after_looping:
    ret

function tail_call
    inc %edi
    jmp after_tail_call
after_tail_call:
    ret
