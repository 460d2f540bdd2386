//! The routine by which a thread searches and extends its tree of calling contexts.

use crate::layout::SharedRoutines;
use crate::x86::{Assembler, x86};

impl SharedRoutines {
    /// Brings the node for `BRANCH` and `SEARCH_KEY` to the front of its bucket, making it if need be, and jumps to
    /// `rax`. Leaves the cache first if there is no room for a node or a frame. Keeps the other registers.
    pub(super) fn emit_find_child(&mut self, code: &mut Assembler) {
        // Both ways in set `edx` to the parent.
        self.find_tail_callee = code.here();
        let has_parent =
            code.put(x86!("mov [r11 + {RDX}], rdx", "mov edx, [r10 + {FRAME_NODE}]")).jump_short();
        self.find_callee = code.here();
        code.put(x86!(
            "mov [r11 + {RDX}], rdx",
            "mov edx, [r10 + {FRAME_NODE}]",
            "mov edx, [r11 + rdx + {NODE_TARGET}]"
        ));
        code.bind(has_parent);
        code.put(x86!(
            "mov [r11 + {RESUME}], rax",
            "mov [r11 + {SCRATCH}], rcx",
            "mov [r11 + {RBX}], rbx",
            "movzx ecx, r10w",
            "jrcxz 7f",
            "mov ecx, [r11 + {BRANCH}]",
            "mov eax, [r11 + {SEARCH_KEY}]",
            "mov [r11 + {SCRATCH} + 8], ecx",
            "mov [r11 + {SCRATCH} + 12], eax",
            "lea ecx, [rdx + rcx]",
            "mov dl, cl",
            "movzx eax, ax",
            "lea eax, [rax + rdx + {BUCKETS}]",
            "mov [r11 + {SEARCH_BUCKET}], eax",
            "mov rbx, [r11 + {SCRATCH} + 8]",
            "not rbx",
            // A second node for the same call does less harm than a long search.
            "mov dword ptr [r11 + {SEARCH_STEPS}], 100",
            // `eax` is the link to the next candidate: first the bucket, and then each node's first field.
            "2: mov edx, [r11 + rax]",
            "mov ecx, edx",
            "jrcxz 5f",
            "mov rcx, [r11 + rdx + {NODE_KEY}]",
            "lea rcx, [rcx + rbx + 1]",
            "jrcxz 3f",
            "mov eax, edx",
            "mov ecx, [r11 + {SEARCH_STEPS}]",
            "jrcxz 5f",
            "lea ecx, [rcx - 1]",
            "mov [r11 + {SEARCH_STEPS}], ecx",
            "jmp 2b",
            // `jrcxz` does not reach that far.
            "7: jmp 6f",
            // Found: takes it out of the chain.
            "3: mov ecx, [r11 + rdx]",
            "mov [r11 + rax], ecx",
            // Puts it first.
            "4: mov eax, [r11 + {SEARCH_BUCKET}]",
            "mov ecx, [r11 + rax]",
            "mov [r11 + rdx], ecx",
            "mov [r11 + rax], edx",
            "mov rcx, [r11 + {SCRATCH}]",
            "mov rdx, [r11 + {RDX}]",
            "mov rbx, [r11 + {RBX}]",
            "jmp qword ptr [r11 + {RESUME}]",
            // Not found: makes it, unless a block of 64 KiB is used up.
            "5: mov edx, [r11 + {FREE_NODE}]",
            "movzx ecx, dx",
            "jrcxz 6f",
            "not rbx",
            "mov [r11 + rdx + {NODE_KEY}], rbx",
            "mov [r11 + rdx + {NODE_TARGET}], edx",
            // Divides by 8 with no change to the flags: multiplies by 32, and drops the low byte.
            "lea rax, [8 * rdx]",
            "lea rax, [4 * rax]",
            "mov [r11 + {SCRATCH} + 8], rax",
            "mov eax, [r11 + {SCRATCH} + 9]",
            "mov ecx, [r11 + {SEARCH_BUCKET}]",
            "mov [r11 + rax + {NODE_BUCKETS}], ecx",
            "lea ecx, [rdx + {NODE_BYTES}]",
            "mov [r11 + {FREE_NODE}], ecx",
            "jmp 4b",
            // No room.
            "6: mov rcx, [r11 + {SCRATCH}]",
            "mov rdx, [r11 + {RDX}]",
            "mov rbx, [r11 + {RBX}]",
            "mov dword ptr [r11 + {EXIT_CODE}], {EXIT_TREE_FULL}",
        ));
        code.jump().towards(self.exit);
    }
}
