//! AArch64's breakpoint registers, which stop one thread and change none of its memory.

use super::{Result, Tracee};

const NT_ARM_HW_BREAK: usize = 0x402;
/// Enabled, in user space, for all four bytes of an instruction.
const ON_EXECUTION: u64 = 1 | 2 << 1 | 0xf << 5;

impl Tracee {
    /// Makes it trap before the instruction at each of `addresses`. A CPU has 2 to 16 such registers.
    pub fn set_breakpoints(self, addresses: &[u64]) -> Result<()> {
        self.write_breakpoints(addresses, ON_EXECUTION)
            .inspect_err(|_| drop(self.clear_breakpoints(addresses)))
    }

    /// Undoes [`Self::set_breakpoints`], which a detach does not.
    pub fn clear_breakpoints(self, addresses: &[u64]) -> Result<()> {
        self.write_breakpoints(addresses, 0)
    }

    /// The kernel's `user_hwdebug_state` is a word that it ignores, then an address and a control word for each.
    fn write_breakpoints(self, addresses: &[u64], control: u64) -> Result<()> {
        let pairs = addresses.iter().flat_map(|&address| [address, control]);
        let mut state: Vec<u64> = [0].into_iter().chain(pairs).collect();
        self.transfer(libc::PTRACE_SETREGSET as u32, NT_ARM_HW_BREAK, &mut state).map(drop)
    }
}
