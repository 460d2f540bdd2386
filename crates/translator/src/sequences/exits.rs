//! Leaves the cache, or enters the kernel, by way of a shared routine.

use super::log::RecordContents;
use crate::layout::{CacheOffset, Gpr, LIVENESS, SharedRoutines};
use crate::tables::SiteId;
use crate::x86::{Assembler, x86};
use whycpu_address::RunAddress;

impl Assembler {
    /// An exit stub: hands the number of an `exit` to `routine`.
    pub fn take_exit(&mut self, exit: u32, routine: CacheOffset) {
        self.put(x86!("mov dword ptr [r11 + {TAG}], 0x1000")).with(exit).jump().towards(routine);
    }

    /// Makes a system call and logs it. As `syscall` does, it leaves in `rcx` the address of the program's
    /// `following` instruction.
    pub fn system_call(&mut self, routines: &SharedRoutines, exit: u32, site: SiteId, following: RunAddress) {
        let back = self.spill_rcx().put(x86!("lea rcx, [rip + 0x1000]")).rel32();
        self.put(x86!("mov [r11 + {AFTER_SYSCALL}], rcx")).take_exit(exit, routines.system_call);
        let stub = self.chunk_full_stub(routines);
        self.aim(back, self.here());
        self.spill_rax().log(routines, Some(stub), Some(site), RecordContents::SystemCallNumber);
        self.restore_rax().load_constant(Gpr::RCX, following.0);
    }

    /// Sets `ecx` to 0 if whycpu lives. The kernel's `FUTEX_OWNER_DIED` lies in the highest byte of the futex.
    pub fn load_death_flag(&mut self) -> &mut Self {
        self.put(x86!("movzx ecx, byte ptr [rip + 0x1000]")).towards(LIVENESS + 3)
    }
}
