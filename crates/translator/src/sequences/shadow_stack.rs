//! Keeps the shadow stack: a frame in the thread area for each open call, with `r10` at the innermost.
//!
//! The program's stack holds the program's own return addresses, so that unwinders work and a thread can go native
//! at any time. The continuations that stand for them in the cache are kept here. A call first fills in the frame
//! above the innermost, "the new frame", and then pushes it by moving `r10`.

use crate::x86::{Assembler, Rel8, x86};

impl Assembler {
    /// Just after a call: moves the continuation from the stack to the new frame, and puts the program's return
    /// address in its place. That comes in `rax`, which is overwritten.
    pub fn fill_frame(&mut self) -> &mut Self {
        self.put(x86!(
            "pop qword ptr [r10 + {FRAME_BYTES} + {FRAME_CONTINUATION}]",
            "push rax",
            "not rax",
            "mov [r10 + {FRAME_BYTES} + {FRAME_RETURN}], rax",
            // The high half clears `FRAME_IN_ALLOCATOR`.
            "mov [r10 + {FRAME_BYTES} + {FRAME_SP}], rsp",
        ))
    }

    /// Makes the new frame the innermost, with the node in `rax`.
    pub fn push_frame(&mut self) -> &mut Self {
        self.put(x86!("lea r10, [r10 + {FRAME_BYTES}]", "mov [r10 + {FRAME_NODE}], rax"))
    }

    /// Charges the running total to the innermost frame's node and to the caller's frame. Overwrites `rax` and `rcx`.
    pub fn charge_frame(&mut self) -> &mut Self {
        self.put(x86!(
            "mov rax, [r10 + {FRAME_TOTAL}]",
            "mov rcx, [r10 - {FRAME_BYTES} + {FRAME_TOTAL}]",
            "lea rcx, [rcx + rax]",
            "mov [r10 - {FRAME_BYTES} + {FRAME_TOTAL}], rcx",
            "mov ecx, [r10 + {FRAME_NODE}]",
            "mov rcx, [r11 + rcx + {NODE_COST}]",
            "lea rax, [rax + rcx]",
            "mov ecx, [r10 + {FRAME_NODE}]",
            "mov [r11 + rcx + {NODE_COST}], rax",
        ))
    }

    /// Jumps if the innermost frame's return address is on top of the stack. Overwrites `rcx`.
    pub fn jump_if_at_return_address(&mut self) -> Rel8 {
        self.put(x86!("mov ecx, [r10 + {FRAME_SP}]", "not ecx", "lea ecx, [rsp + rcx + 1]"))
            .jump_if_rcx_is_zero()
    }

    /// Jumps if the stack pointer lies above the innermost frame's return address, by up to 16 MiB. Overwrites `rcx`.
    pub fn jump_if_frame_is_left(&mut self) -> Rel8 {
        self.put(x86!(
            "mov ecx, [r10 + {FRAME_SP}]",
            "not ecx",
            "lea ecx, [rsp + rcx]",
            "bswap ecx",
            "movzx ecx, cl"
        ))
        .jump_if_rcx_is_zero()
    }

    /// Where a return comes back to, with the program's return address in `rax`. Leaves that below the stack, as a
    /// native call would have, and restores `rax`.
    pub fn continuation(&mut self) {
        self.put(x86!("mov [rsp - 8], rax", "mov rax, [r11 + {RAX}]"));
    }

    /// On entry to a leaf fragment: keeps the node in `rax` in the new frame, in case that is pushed later.
    pub fn enter_leaf(&mut self) -> &mut Self {
        self.put(x86!("mov [r10 + {FRAME_BYTES} + {FRAME_NODE}], rax"))
    }

    /// Pushes the frame of a leaf fragment, for a thread that leaves its path.
    pub fn leave_leaf(&mut self) -> &mut Self {
        self.put(x86!("lea r10, [r10 + {FRAME_BYTES}]"))
    }

    /// Returns from a leaf fragment that cannot have changed its return address.
    pub fn return_from_leaf(&mut self) {
        self.spill_rax();
        self.put(x86!("pop rax", "push qword ptr [r10 + {FRAME_BYTES} + {FRAME_CONTINUATION}]", "ret"));
    }
}
