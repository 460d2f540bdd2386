//! Tells when an interpreter changes its frame. `layout/scripts.rs` explains the method.
//!
//! Each sequence overwrites `rax` and `rcx`.

use crate::layout::{CacheOffset, InterpreterLayout, key_of_site};
use crate::tables::SiteId;
use crate::x86::{Assembler, Rel8, x86};

impl Assembler {
    /// Gives the jump that is taken if the current frame is the one that was seen last.
    pub fn jump_if_same_script_frame(&mut self, layout: &InterpreterLayout) -> Rel8 {
        let is_unknown = self.put(x86!("mov rcx, [r11 + {SCRIPT_STATE}]")).jump_if_rcx_is_zero();
        self.load_current_frame(layout).put(x86!("mov eax, [r10 + {FRAME_SCRIPT}]", "lea ecx, [rcx + rax]"));
        let is_same = self.jump_if_rcx_is_zero();
        self.bind(is_unknown);
        is_same
    }

    /// From the thread's state in `rcx` to its current frame.
    pub fn load_current_frame(&mut self, layout: &InterpreterLayout) -> &mut Self {
        for field in [Some(layout.current_frame), layout.in_record].into_iter().flatten() {
            self.put(x86!("mov rcx, [rcx + 0x1000]")).with(field);
        }
        self
    }

    /// Runs a `routine` that follows the frames. It takes `exit` if it needs the service, and keys new nodes by `site`.
    pub fn follow_script(&mut self, routine: CacheOffset, exit: u32, site: Option<SiteId>) {
        if let Some(site) = site {
            self.put(x86!("mov dword ptr [r11 + {SEARCH_KEY}], 0x1000")).with(key_of_site(site));
        }
        let back = self.put(x86!("lea rax, [rip + 0x1000]")).rel32();
        self.take_exit(exit, routine);
        self.aim(back, self.here());
    }

    /// Sets `rax` to the set of the table of functions for the code object in `rcx`, which is overwritten.
    pub fn find_script_set(&mut self) -> &mut Self {
        self.put(x86!(
            "mov [r11 + {SCRATCH}], rcx",
            "movzx ecx, word ptr [r11 + {SCRATCH} + 1]",
            "lea ecx, [8 * rcx]",
            "mov rax, [r11 + {CONTROL}]",
            "lea rax, [rax + 8 * rcx + {SCRIPT_FUNCTIONS}]",
        ))
    }

    /// Drops the function of the code object in `rdi`, which is being freed, with the others of its set.
    pub fn forget_script_function(&mut self) {
        self.put(x86!("mov rcx, rdi")).find_script_set().put(x86!(
            "mov qword ptr [rax], 0",
            "mov qword ptr [rax + 16], 0",
            "mov qword ptr [rax + 32], 0",
            "mov qword ptr [rax + 48], 0",
        ));
    }
}
