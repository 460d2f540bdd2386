# C++ debug information for `main` whose inlined function has a type that holds itself twice, and very many parameters.
    .text
    .globl main
    .type main, @function
main:
    .fill 16, 1, 0x90
    .size main, . - main

    .section .debug_line
    .long 0
    .section .debug_abbrev
    .byte 1, 0x11, 1, 0x13, 0x0b, 0x11, 0x01, 0x12, 0x07, 0, 0 # a unit: language, start and length
    .byte 2, 0x2e, 1, 0x11, 0x01, 0x12, 0x07, 0, 0             # a function: start and length
    .byte 3, 0x1d, 0, 0x31, 0x13, 0x11, 0x01, 0x12, 0x07, 0, 0 # an inlined call: origin, start and length
    .byte 4, 0x2e, 1, 0x03, 0x08, 0, 0                         # a declaration: name
    .byte 5, 0x05, 0, 0x49, 0x13, 0, 0                         # a parameter: type
    .byte 6, 0x13, 1, 0x03, 0x08, 0, 0                         # a structure: name
    .byte 7, 0x2f, 0, 0x49, 0x13, 0, 0                         # a template argument: type
    .byte 8, 0x0f, 0, 0x49, 0x13, 0, 0                         # a pointer: type
    .byte 0

.macro refer form, target
    .byte \form
    .long \target - unit
.endm

    .section .debug_info
unit:
    .long end - unit - 4
    .short 4
    .long 0
    .byte 8, 1, 4
    .quad main, 16
pair:
    .byte 6
    .asciz "pair<a, b>"
    refer 7, pair
    refer 7, pair
    .byte 0
pointer:
    refer 8, pointer
cyclic:
    .byte 4
    .asciz "cyclic"
    refer 5, pair
    refer 5, pointer
    .byte 0
wide:
    .byte 4
    .asciz "wide"
    .rept 200000
        refer 5, pair
    .endr
    .byte 0
    .byte 2
    .quad main, 16
    refer 3, cyclic
    .quad main, 8
    refer 3, wide
    .quad main + 8, 8
    .byte 0, 0
end:
