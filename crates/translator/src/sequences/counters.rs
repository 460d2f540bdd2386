//! Updates the edge counters and the running total. Where the flags are live, that is done by `lea`.

use crate::layout::{ANCHOR, COUNTERS};
use crate::plan::MayClobber;
use crate::x86::{Assembler, x86};

impl Assembler {
    /// Adds 1 to a counter, and `instructions` to the running total.
    pub fn count(&mut self, counter: u32, instructions: i32, clobber: MayClobber) {
        let field = (COUNTERS - ANCHOR) as u32 + 8 * counter;
        if clobber == MayClobber::Flags {
            self.put(x86!("inc qword ptr [r11 + 0x1000]")).with(field);
            return self.add_to_total(instructions, clobber);
        }
        self.with_rax(clobber, |code| {
            code.put(x86!("mov rax, [r11 + 0x1000]")).with(field);
            code.put(x86!("lea rax, [rax + 1]", "mov [r11 + 0x1000], rax")).with(field);
            code.add_to_total(instructions, MayClobber::Rax);
        });
    }

    /// Adds `instructions` to the running total.
    pub fn add_to_total(&mut self, instructions: i32, clobber: MayClobber) {
        let add = |code: &mut Self, short: &[u8], long: &[u8]| match i8::try_from(instructions) {
            Ok(instructions) => _ = code.put(short).ending_in(instructions.to_le_bytes()),
            Err(_) => _ = code.put(long).with(instructions as u32),
        };
        match clobber {
            _ if instructions == 0 => {}
            MayClobber::Flags => add(
                self,
                x86!("add qword ptr [r10 + {FRAME_TOTAL}], 1"),
                x86!("add qword ptr [r10 + {FRAME_TOTAL}], 0x1000"),
            ),
            _ => self.with_rax(clobber, |code| {
                code.put(x86!("mov rax, [r10 + {FRAME_TOTAL}]"));
                add(code, x86!("lea rax, [rax + 1]"), x86!("lea rax, [rax + 0x1000]"));
                code.put(x86!("mov [r10 + {FRAME_TOTAL}], rax"));
            }),
        }
    }

    /// Starts the running total of the innermost frame.
    pub fn set_total(&mut self, total: i32) -> &mut Self {
        self.put(x86!("mov qword ptr [r10 + {FRAME_TOTAL}], 0x1000")).with(total.cast_unsigned())
    }

    /// Lets `emit` overwrite `rax`, by spilling that if need be.
    fn with_rax(&mut self, clobber: MayClobber, emit: impl FnOnce(&mut Self)) {
        if clobber == MayClobber::Rax {
            return emit(self);
        }
        emit(self.spill_rax());
        self.restore_rax();
    }
}
