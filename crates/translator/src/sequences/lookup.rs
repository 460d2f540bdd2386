//! Indirect-branch lookup: from an address of the program's to the entry stub of its translation.
//!
//! The branch's tag and the low bits of its target select an entry of the lookup table, which leads to a chain of
//! entry stubs. Each compares the target with its own address, and passes any other on. The chain ends in an exit.

use crate::layout::{CacheOffset, Gpr, ROUTINES, lookup_entry};
use crate::x86::{Assembler, Rel8, Rel32, x86};
use whycpu_address::RunAddress;

impl Assembler {
    /// Stores the target in `rax` to `TARGET`, and sets `rax` to the head of its chain. Overwrites `rcx`.
    pub fn look_up(&mut self, tag: u32) -> &mut Self {
        let entries = lookup_entry(tag, RunAddress(0));
        self.put(x86!("mov [r11 + {TARGET}], rax", "mov dword ptr [r11 + {TAG}], 0x1000")).with(tag);
        self.put(x86!("movzx ecx, ax", "lea rax, [rip + 0x1000]")).towards(entries);
        self.put(x86!("mov ecx, [rax + 4 * rcx]", "lea rax, [rax + rcx + 0x1000]")).with(ROUTINES - entries)
    }

    /// A link of a chain. Gives the jump that is taken if `TARGET` is `address`, and the patchable jump to the
    /// next link. Overwrites `rax` and `rcx`.
    pub fn compare_target(&mut self, address: RunAddress) -> (Rel8, Rel32) {
        self.put(x86!("mov rcx, [r11 + {TARGET}]"));
        match i32::try_from(address.0) {
            Ok(address) => self.put(x86!("lea rcx, [rcx + 0x1000]")).with(address.wrapping_neg() as u32),
            Err(_) => {
                self.load_constant(Gpr::RAX, address.0.wrapping_neg()).put(x86!("lea rcx, [rcx + rax]"))
            }
        };
        (self.jump_if_rcx_is_zero(), self.align_patchable(5).jump().rel32())
    }

    /// Just after a call to a PLT stub: goes to `otherwise` unless the stub's `pointer` holds `expected`. Gives the
    /// jump that is taken if it does, with `rcx` spilled and the return address moved from `rax` to `RETURN_ADDRESS`.
    pub fn compare_pointer(
        &mut self,
        pointer: RunAddress,
        expected: RunAddress,
        otherwise: CacheOffset,
    ) -> Rel8 {
        self.spill_rcx().put(x86!("mov [r11 + {RETURN_ADDRESS}], rax"));
        self.put(pointer_load()).ending_in(pointer.0.to_le_bytes());
        self.load_constant(Gpr::RCX, expected.0.wrapping_neg());
        let same = self.put(x86!("lea rcx, [rcx + rax]")).jump_if_rcx_is_zero();
        self.put(x86!("mov rax, [r11 + {RETURN_ADDRESS}]")).restore_rcx().jump().towards(otherwise);
        same
    }
}

fn pointer_load() -> &'static [u8] {
    x86!("movabs rax, [0x100000000]")
}

/// Whether `instruction`, which was added, is the load in [`Assembler::compare_pointer`].
pub fn is_pointer_load(instruction: &[u8]) -> bool {
    instruction.starts_with(&pointer_load()[..2])
}
