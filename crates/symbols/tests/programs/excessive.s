# A function `main` in a small file that would take hours, or all memory, to read without limits.
# Assemble it with `--defsym CASE=1`.
MANY = 200000

    .text
    .globl main
    .type main, @function
main:
    .fill 4096, 1, 0x90
    .size main, . - main

.altmacro
.macro label number
label\number:
.endm

.ifdef ALIASES # Many labels on one long stretch, which is searched for calls.
    count = 0
    .rept MANY / 4
        label %count
        count = count + 1
    .endr
    .fill 4 << 20, 1, 0x90
.endif

    .section .debug_line
    .long 0
    .section .debug_abbrev
    .byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x07, 0, 0 # a unit, with its start and length
    .byte 2, 0x2e, 1, 0x55, 0x17, 0, 0             # a function, with a list of ranges
    .byte 3, 0x1d, 1, 0x55, 0x17, 0, 0             # an inlined call, likewise
    .byte 4, 0x2e, 0                               # a function with many attributes that take no room
    .fill MANY, 2, 0x193f
    .byte 0, 0, 0

    .section .debug_ranges
long:
    .rept MANY
        .quad 0, 4096
    .endr
    .quad 0, 0
short:
    .quad 0, 4096, 0, 0

    .section .debug_info
    .long end - start
start:
    .short 4
    .long 0
    .byte 8, 1
    .quad main, 4096
    .byte 2
    .long short
    .rept MANY
        .ifdef NESTING
            .byte 3
            .long short
        .endif
        .ifdef FUNCTIONS
            .byte 2
            .long long
            .byte 0
        .endif
        .ifdef CALLS
            .byte 3
            .long long
            .byte 0
        .endif
        .ifdef ATTRIBUTES
            .byte 4, 4, 4, 4
        .endif
    .endr
    .byte 0, 0
end:
