//! The addresses on a sample's stack: those that the kernel found, and those that its copy of the stack unwinds to.

use crate::code::CodeMap;
use crate::perf::{PerfFile, SampleRecord};
use linux_perf_event_reader::CpuMode;
use linux_perf_event_reader::constants::{
    PERF_CONTEXT_GUEST, PERF_CONTEXT_GUEST_KERNEL, PERF_CONTEXT_GUEST_USER, PERF_CONTEXT_HV,
    PERF_CONTEXT_KERNEL, PERF_CONTEXT_MAX, PERF_CONTEXT_USER,
};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use whycpu_address::RunAddress;
use whycpu_symbols::{Code, Ending, Registers, Unwinder, UnwoundFrame};

/// Whose code an address is. The address alone does not tell: where a kernel lies differs between machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Privilege {
    User,
    Kernel,
    Hypervisor,
    Guest,
}

/// An address in the instruction that a frame is executing. In a caller, that is the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct FrameAddress {
    pub privilege: Privilege,
    pub address: RunAddress,
}

/// Whether a stack reaches its thread's root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Completeness {
    Whole,
    Cut,
    /// The kernel does not say why its chain ends.
    Unknown,
}

pub(super) struct StackReader<'a> {
    code: &'a CodeMap,
    /// The unwinder knows only this machine's architecture.
    can_unwind: bool,
    unwinder: Unwinder,
    /// What the unwinder has asked for, by space and address.
    code_at: RefCell<FxHashMap<(u32, RunAddress), Code<'a>>>,
    unwound: Vec<UnwoundFrame>,
    addresses: Vec<FrameAddress>,
}

impl<'a> StackReader<'a> {
    pub fn new(recording: &PerfFile, code: &'a CodeMap) -> Self {
        Self {
            code,
            can_unwind: recording.architecture.as_deref().is_none_or(|it| it == std::env::consts::ARCH),
            unwinder: Unwinder::default(),
            code_at: RefCell::default(),
            unwound: Vec::new(),
            addresses: Vec::new(),
        }
    }

    /// The frames of `sample`, which was taken in `space`, innermost first.
    pub fn read(&mut self, space: u32, sample: &SampleRecord) -> (&[FrameAddress], Completeness) {
        self.addresses.clear();
        self.follow_chain(sample);
        let can_unwind = self.can_unwind && !sample.stack.is_empty();
        let completeness = if can_unwind { self.unwind(space, sample) } else { Completeness::Unknown };
        // A precise event knows better where it happened than the interrupt at which the stack was taken.
        let own = FrameAddress { privilege: privilege_of(sample.mode), address: RunAddress(sample.ip) };
        match self.addresses.first_mut() {
            Some(_) if sample.ip == 0 => {}
            Some(first) if first.privilege == own.privilege || first.address == own.address => {
                first.address = own.address;
            }
            _ => self.addresses.insert(0, own),
        }
        (&self.addresses, completeness)
    }

    fn follow_chain(&mut self, sample: &SampleRecord) {
        let (mut privilege, mut is_return_address) = (Some(privilege_of(sample.mode)), false);
        for entry in sample.call_chain() {
            let is_marker = entry >= PERF_CONTEXT_MAX;
            if is_marker {
                privilege = privilege_after(entry);
            } else if let Some(privilege) = privilege {
                let address = RunAddress(entry) - u64::from(is_return_address);
                self.addresses.push(FrameAddress { privilege, address });
            }
            is_return_address = !is_marker;
        }
    }

    /// Replaces the user-mode frames by those that the copy of the stack gives.
    fn unwind(&mut self, space: u32, sample: &SampleRecord) -> Completeness {
        let numbers = (0..u64::BITS).filter(|number| Registers::PERF_MASK >> number & 1 == 1);
        let values: Vec<u64> = numbers.map(|number| sample.register(number).unwrap_or(0)).collect();
        let (code, known) = (self.code, &self.code_at);
        let find = |address| match code.spaces.find(space, address).map(|(mapping, _)| code.source(mapping)) {
            Some(source) => {
                source.image.map_or(Code::Generated, |it| Code::Image(it, source.bias.linked(address)))
            }
            None => Code::Unmapped,
        };
        let code_at = |address| *known.borrow_mut().entry((space, address)).or_insert_with(|| find(address));
        let ending =
            self.unwinder.unwind(code_at, Registers::from_perf(&values), sample.stack, &mut self.unwound);
        self.addresses.retain(|frame| frame.privilege != Privilege::User);
        let unwound =
            self.unwound.iter().map(|it| FrameAddress { privilege: Privilege::User, address: it.address });
        self.addresses.extend(unwound);
        if ending == Ending::Root { Completeness::Whole } else { Completeness::Cut }
    }
}

fn privilege_of(mode: CpuMode) -> Privilege {
    match mode {
        CpuMode::Kernel => Privilege::Kernel,
        CpuMode::Hypervisor => Privilege::Hypervisor,
        CpuMode::GuestKernel | CpuMode::GuestUser => Privilege::Guest,
        _ => Privilege::User,
    }
}

/// Whose addresses follow a `marker` in a call chain. What follows any other marker is no address.
fn privilege_after(marker: u64) -> Option<Privilege> {
    match marker {
        PERF_CONTEXT_USER => Some(Privilege::User),
        PERF_CONTEXT_KERNEL => Some(Privilege::Kernel),
        PERF_CONTEXT_HV => Some(Privilege::Hypervisor),
        PERF_CONTEXT_GUEST | PERF_CONTEXT_GUEST_KERNEL | PERF_CONTEXT_GUEST_USER => Some(Privilege::Guest),
        _ => None,
    }
}
