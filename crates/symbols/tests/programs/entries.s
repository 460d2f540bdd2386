# Code that begins with this many bytes on its stack, the return address included.
.macro code name, bytes, saved
    .type \name, @function
\name:
    .cfi_startproc
    .cfi_def_cfa_offset \bytes
    .ifnb \saved
        .cfi_offset \saved, -16
    .endif
    ud2
    .cfi_endproc
    .size \name, . - \name
.endm

code plain, 8
code resolver, 24
code aligned, 32
code saved, 24, %rbx
