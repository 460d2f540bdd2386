# Code at fixed offsets for a trace that is written by hand. It is never run.
    .text
    .globl _start
    .type _start, @function
_start:
    call work
    .size _start, . - _start

    .org 0x10
    .type work, @function
work:
    call inner
    .org 0x20
    syscall
    syscall
    .size work, . - work

    .org 0x30
    .type inner, @function
inner:
    nop
    nop
    .size inner, . - inner
