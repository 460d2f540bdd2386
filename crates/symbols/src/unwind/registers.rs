//! The general registers, by their DWARF numbers, and where the kernel keeps them.

use whycpu_address::RunAddress;
/// What differs between the architectures.
pub(super) struct Abi {
    pub stack_pointer: u8,
    pub frame_pointer: u8,
    /// The column of the return address.
    pub return_address: u8,
    pub instruction_pointer: u8,
    /// The bits of a return address that are not a signature.
    pub address_mask: u64,
    preserved: &'static [u8],
    perf_mask: u64,
    perf_order: &'static [u8],
    ptrace_order: &'static [u8],
    /// The instructions that return from a signal handler.
    pub sigreturn: &'static [&'static [u8]],
    /// How far above the stack pointer those instructions find the interrupted registers, and their order.
    pub signal_context: (i64, &'static [u8]),
}

const COUNT: usize = 33;
/// In an order of registers, one that unwinding has no use for.
const SKIP: u8 = u8::MAX;

const X86_64: Abi = Abi {
    stack_pointer: 7,
    frame_pointer: 6,
    return_address: 16,
    instruction_pointer: 16,
    address_mask: u64::MAX,
    preserved: &[3, 6, 12, 13, 14, 15],
    perf_mask: 0xff_01ff,
    perf_order: &[0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15],
    ptrace_order: &[15, 14, 13, 12, 6, 3, 11, 10, 9, 8, 0, 2, 1, 4, 5, SKIP, 16, SKIP, SKIP, 7],
    // mov rax, 15; syscall, in two encodings
    sigreturn: &[b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", b"\xb8\x0f\0\0\0\x0f\x05"],
    signal_context: (40, &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16]),
};

const IN_ORDER: [u8; COUNT] = {
    let mut order = [0; COUNT];
    let mut number = 0;
    while number < COUNT {
        order[number] = number as u8;
        number += 1;
    }
    order
};

const AARCH64: Abi = Abi {
    stack_pointer: 31,
    frame_pointer: 29,
    return_address: 30,
    instruction_pointer: 32,
    address_mask: (1 << 48) - 1,
    preserved: &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
    perf_mask: (1 << COUNT) - 1,
    perf_order: &IN_ORDER,
    ptrace_order: &IN_ORDER,
    // mov x8, 139; svc 0
    sigreturn: &[b"\x68\x11\x80\xd2\x01\0\0\xd4"],
    signal_context: (312, &IN_ORDER),
};

pub(super) const IS_AARCH64: bool = cfg!(target_arch = "aarch64");
pub(super) const ABI: Abi = if IS_AARCH64 { AARCH64 } else { X86_64 };

/// The registers that a call preserves, with 0 for what is unknown.
pub type Preserved = [u64; ABI.preserved.len()];

/// A thread's general registers on this machine's architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    values: [u64; COUNT],
    known: u64,
}

impl Registers {
    /// The `sample_regs_user` that [`Self::from_perf`] expects.
    pub const PERF_MASK: u64 = ABI.perf_mask;

    /// From a perf sample's registers, in the order of the bits of [`Self::PERF_MASK`].
    pub fn from_perf(values: &[u64]) -> Self {
        Self::from_order(ABI.perf_order, values)
    }

    /// From the words of `NT_PRSTATUS`.
    pub fn from_ptrace(values: &[u64]) -> Self {
        Self::from_order(ABI.ptrace_order, values)
    }

    /// From the two that `/proc/PID/syscall` shows.
    pub fn from_pointers(instruction_pointer: RunAddress, stack_pointer: RunAddress) -> Self {
        Self::from_order(
            &[ABI.instruction_pointer, ABI.stack_pointer],
            &[instruction_pointer.0, stack_pointer.0],
        )
    }

    /// These registers with the frame pointer set to `value`, or unknown.
    #[must_use]
    pub fn with_frame_pointer(mut self, value: Option<u64>) -> Self {
        self.set(ABI.frame_pointer, value);
        self
    }

    /// These registers with the one of this DWARF number set to `value`.
    #[must_use]
    pub fn with(mut self, number: u8, value: u64) -> Self {
        self.set(number, Some(value));
        self
    }

    /// The frame pointer, if it is known.
    pub fn frame_pointer(&self) -> Option<u64> {
        self.get(ABI.frame_pointer)
    }

    fn from_order(order: &[u8], values: &[u64]) -> Self {
        let mut registers = Self { values: [0; COUNT], known: 0 };
        order.iter().zip(values).for_each(|(&number, &value)| registers.set(number, Some(value)));
        registers
    }

    /// The stack pointer.
    pub fn stack_pointer(&self) -> RunAddress {
        RunAddress(self.values[usize::from(ABI.stack_pointer)])
    }

    /// The instruction pointer.
    pub fn instruction_pointer(&self) -> RunAddress {
        RunAddress(self.values[usize::from(ABI.instruction_pointer)])
    }

    pub(super) fn preserved(&self) -> Preserved {
        std::array::from_fn(|index| self.values[usize::from(ABI.preserved[index])])
    }

    /// The register with this DWARF number, if it is known.
    pub fn get(&self, number: u8) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 != 0)
    }

    pub(super) fn set(&mut self, number: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
        }
    }
}
