//! The code that is added to a program's own. "The pair" is `rax` and `rcx`, which most sequences borrow.
//!
//! Unless its comment says otherwise, a sequence changes no flag and nothing of the program's stack.

use super::assembler::{Assembler, Far, Near, Offset, crc32c, x86};
use super::layout::{ANCHOR, COUNTERS, GATES, RUNTIME, SITE_STAMP};
use super::runtime::Runtime;

/// A stub that gets a new chunk for the log, and then tries the record again.
pub struct PageTurner {
    start: Offset,
    retry: Far,
}

/// What a record holds beside its site.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Payload {
    StackPointer,
    SystemCallNumber,
    /// The total alone, with no time.
    Total,
    /// The program's `rcx` in place of the total.
    Rcx,
}

/// What a counter's update may overwrite.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scratch {
    Flags,
    Rax,
    Nothing,
}

impl Scratch {
    pub fn of(flags_dead: bool, has_rax: bool) -> Self {
        match (flags_dead, has_rax) {
            (true, _) => Self::Flags,
            (false, true) => Self::Rax,
            (false, false) => Self::Nothing,
        }
    }
}

impl Assembler {
    pub fn spill_rax(&mut self) -> &mut Self {
        self.put(x86!("mov [r11 + {RAX}], rax"))
    }

    pub fn spill_rcx(&mut self) -> &mut Self {
        self.put(x86!("mov [r11 + {RCX}], rcx"))
    }

    pub fn spill_pair(&mut self) -> &mut Self {
        self.put(x86!("mov [r11 + {RAX}], rax", "mov [r11 + {RCX}], rcx"))
    }

    pub fn restore_rax(&mut self) -> &mut Self {
        self.put(x86!("mov rax, [r11 + {RAX}]"))
    }

    pub fn restore_rcx(&mut self) -> &mut Self {
        self.put(x86!("mov rcx, [r11 + {RCX}]"))
    }

    pub fn restore_pair(&mut self) -> &mut Self {
        self.put(x86!("mov rax, [r11 + {RAX}]", "mov rcx, [r11 + {RCX}]"))
    }

    /// Adds 1 to a counter and `instructions` to the total.
    pub fn count(&mut self, counter: u32, instructions: i32, scratch: Scratch) {
        let field = (COUNTERS - ANCHOR) as u32 + 8 * counter;
        if scratch == Scratch::Flags {
            self.put(x86!("inc qword ptr [r11 + 0x1000]")).with(field);
            return self.add_to_total(instructions, scratch);
        }
        self.with_rax(scratch, |code| {
            code.put(x86!("mov rax, [r11 + 0x1000]")).with(field);
            code.put(x86!("lea rax, [rax + 1]", "mov [r11 + 0x1000], rax")).with(field);
            code.add_to_total(instructions, Scratch::Rax);
        });
    }

    pub fn add_to_total(&mut self, instructions: i32, scratch: Scratch) {
        let add = |code: &mut Self, short: &[u8], long: &[u8]| match i8::try_from(instructions) {
            Ok(instructions) => _ = code.put(short).ending_in(instructions.to_le_bytes()),
            Err(_) => _ = code.put(long).with(instructions as u32),
        };
        match scratch {
            _ if instructions == 0 => {}
            Scratch::Flags => add(
                self,
                x86!("add qword ptr [r10 + {TOTAL}], 1"),
                x86!("add qword ptr [r10 + {TOTAL}], 0x1000"),
            ),
            _ => self.with_rax(scratch, |code| {
                add(
                    code.put(x86!("mov rax, [r10 + {TOTAL}]")),
                    x86!("lea rax, [rax + 1]"),
                    x86!("lea rax, [rax + 0x1000]"),
                );
                code.put(x86!("mov [r10 + {TOTAL}], rax"));
            }),
        }
    }

    fn with_rax(&mut self, scratch: Scratch, emit: impl FnOnce(&mut Self)) {
        if scratch == Scratch::Rax {
            return emit(self);
        }
        emit(self.spill_rax());
        self.restore_rax();
    }

    /// Goes where nothing falls through, shortly before the record that it serves.
    pub fn page_turner(&mut self, runtime: &Runtime) -> PageTurner {
        let start = self.here();
        let retry = self.put(x86!("lea rcx, [rip + 0x1000]")).far();
        self.jump().towards(runtime.turn_page);
        PageTurner { start, retry }
    }

    /// Sets `rax` to a free record. Overwrites `rcx`.
    fn open_record(&mut self, runtime: &Runtime, turner: Option<PageTurner>) {
        let turner = turner.unwrap_or_else(|| {
            let over = self.jump_near();
            let turner = self.page_turner(runtime);
            self.bind(over);
            turner
        });
        self.aim(turner.retry, self.here());
        let full = self.put(x86!("mov rax, [r11 + {LOG}]", "movzx ecx, ax")).jump_if_rcx_is_zero();
        self.aim_near(full, turner.start);
    }

    /// Logs a record, which stays in `rax`. Overwrites the pair.
    pub fn log(
        &mut self,
        runtime: &Runtime,
        mut turner: Option<PageTurner>,
        site: Option<u32>,
        payload: Payload,
    ) {
        if runtime.stamps && matches!(payload, Payload::StackPointer | Payload::SystemCallNumber) {
            self.stamp(runtime, turner.take(), SITE_STAMP);
        }
        self.open_record(runtime, turner);
        match payload {
            Payload::Rcx => self.put(x86!("mov rcx, [r11 + {RCX}]", "mov [rax], rcx")),
            _ => self.put(x86!("mov rcx, [r10 + {TOTAL}]", "mov [rax], rcx")),
        };
        if let Some(site) = site {
            self.sign(site);
        }
        match payload {
            Payload::StackPointer => self.put(x86!("mov [rax + 12], esp")),
            Payload::SystemCallNumber => self.put(x86!("mov ecx, [r11 + {NUMBER}]", "mov [rax + 12], ecx")),
            Payload::Total | Payload::Rcx => self,
        };
        // The reader had these lines last, and fetching one from its core takes hundreds of nanoseconds.
        self.put(x86!("lea rcx, [rax + 16]", "mov [r11 + {LOG}], rcx", "prefetchw [rax + 2048]"));
    }

    /// The same, keeping every register.
    pub fn log_in_place(&mut self, runtime: &Runtime, site: u32, payload: Payload) {
        self.spill_pair().log(runtime, None, Some(site), payload);
        self.restore_pair();
    }

    fn sign(&mut self, site: u32) -> &mut Self {
        self.put(x86!("mov dword ptr [rax + 8], 0x1000")).with(site)
    }

    /// Logs the time-stamp counter and `ORIGIN`. Overwrites the pair.
    fn stamp(&mut self, runtime: &Runtime, turner: Option<PageTurner>, site: u32) {
        self.open_record(runtime, turner);
        self.sign(site).put(x86!(
            "mov ecx, [r11 + {ORIGIN}]",
            "mov [rax + 12], ecx",
            "lea rcx, [rax + 16]",
            "mov [r11 + {RDX}], rdx",
            "rdtsc",
            "mov [rcx - 16], eax",
            "mov [rcx - 12], edx",
            "mov rdx, [r11 + {RDX}]",
            "mov [r11 + {LOG}], rcx",
        ));
    }

    /// Logs when a system call begins. Overwrites the pair.
    pub fn stamp_kernel_entry(&mut self, runtime: &Runtime) {
        self.stamp(runtime, None, SITE_STAMP);
    }

    /// Notes where in its function a call or jump lies, for a trace.
    pub fn note_origin(&mut self, offset: u32) {
        self.put(x86!("mov dword ptr [r11 + {ORIGIN}], 0x1000")).with(offset);
    }

    /// Just after a call: replaces the continuation on the stack with the original return address, which
    /// `rax` holds, and remembers both. Overwrites the pair.
    pub fn swap_return_address(&mut self) -> &mut Self {
        self.put(x86!(
            "movzx ecx, sp",
            "pop qword ptr [r11 + rcx + {CONTINUATIONS}]",
            "push rax",
            "not rax",
            "mov [r11 + rcx + {RETURNS}], rax",
        ))
    }

    /// Where a logged return comes back to. Leaves below the stack what a native call would have.
    pub fn logged_continuation(&mut self, site: u32) {
        self.put(x86!("mov [rsp - 8], rcx")).sign(site).restore_pair();
    }

    /// Turns the target in `rax` into the first gate that may lead there. Overwrites the pair.
    pub fn find_gate(&mut self, tag: u32) -> &mut Self {
        let entries = GATES + 4 * tag;
        self.put(x86!("mov [r11 + {KEY}], rax", "mov dword ptr [r11 + {TAG}], 0x1000")).with(tag);
        self.put(x86!("movzx ecx, ax", "lea rax, [rip + 0x1000]")).towards(entries);
        self.put(x86!("mov ecx, [rax + 4 * rcx]", "lea rax, [rax + rcx + 0x1000]")).with(RUNTIME - entries)
    }

    /// Lets a transfer to `address` in, and passes any other on. Gives both jumps. Overwrites the pair.
    pub fn gate(&mut self, address: u64) -> (Near, Far) {
        self.put(x86!("mov rcx, [r11 + {KEY}]"));
        match i32::try_from(address) {
            Ok(address) => self.put(x86!("lea rcx, [rcx + 0x1000]")).with(address.wrapping_neg() as u32),
            Err(_) => self.set(0, address.wrapping_neg()).put(x86!("lea rcx, [rcx + rax]")),
        };
        (self.jump_if_rcx_is_zero(), self.align_patchable(5).jump().far())
    }

    /// Just after a call: goes to `otherwise` unless the word at `pointer` is `expected`. Gives the jump that is taken if it is,
    /// with the pair spilled and the return address moved from `rax` to `RETURN`.
    pub fn check_pointer(&mut self, pointer: u64, expected: u64, otherwise: Offset) -> Near {
        self.spill_rcx()
            .put(x86!("mov [r11 + {RETURN}], rax"))
            .put(Self::load_pointer())
            .ending_in(pointer.to_le_bytes());
        let same =
            self.set(1, expected.wrapping_neg()).put(x86!("lea rcx, [rcx + rax]")).jump_if_rcx_is_zero();
        self.put(x86!("mov rax, [r11 + {RETURN}]")).restore_rcx().jump().towards(otherwise);
        same
    }

    fn load_pointer() -> &'static [u8] {
        x86!("movabs rax, [0x100000000]")
    }

    /// Whether `instruction`, which was added, is the load in [`Self::check_pointer`].
    pub fn loads_pointer(instruction: &[u8]) -> bool {
        instruction.starts_with(&Self::load_pointer()[..2])
    }

    /// Asks for an errand by way of `routine`.
    pub fn ask(&mut self, errand: u32, routine: Offset) {
        self.put(x86!("mov dword ptr [r11 + {TAG}], 0x1000")).with(errand).jump().towards(routine);
    }

    /// Makes a system call and logs it. Leaves in `rcx` the address that follows the original instruction.
    pub fn system_call(&mut self, runtime: &Runtime, errand: u32, site: u32, following: u64) {
        let back = self.spill_rcx().put(x86!("lea rcx, [rip + 0x1000]")).far();
        self.put(x86!("mov [r11 + {NEXT}], rcx")).ask(errand, runtime.system_call);
        let turner = self.page_turner(runtime);
        self.aim(back, self.here());
        self.spill_rax().log(runtime, Some(turner), Some(site), Payload::SystemCallNumber);
        self.restore_rax().set(1, following);
    }

    /// Asks for `errand` unless the memory at `address` still holds `bytes`. The pair must be spilled.
    pub fn check_unchanged(&mut self, runtime: &Runtime, address: u64, bytes: &[u8], errand: u32) {
        let (width, instruction) = match bytes.len() {
            8.. => (8, x86!("crc32 rcx, qword ptr [rax + 1]")),
            4.. => (4, x86!("crc32 ecx, dword ptr [rax + 1]")),
            2.. => (2, x86!("crc32 ecx, word ptr [rax + 1]")),
            _ => (1, x86!("crc32 ecx, byte ptr [rax + 1]")),
        };
        // Generated code counts on its faults being at its own addresses, so it must not stay here without whycpu.
        self.set(0, address).load_death_mark();
        let mut sum = 0;
        // The last piece overlaps the one before, so that nothing past the block is read.
        for start in (0..bytes.len()).step_by(width).map(|start| start.min(bytes.len() - width)) {
            self.put(instruction).ending_in([start as u8]);
            sum = crc32c(sum, &bytes[start..start + width]);
        }
        let same = self.put(x86!("lea ecx, [rcx + 0x1000]")).with(sum.wrapping_neg()).jump_if_rcx_is_zero();
        self.ask(errand, runtime.errand_after_spill);
        self.bind(same);
    }
}

/// The most that [`Assembler::check_unchanged`] can check.
pub const MAX_CHECKED_BYTES: u64 = 128;
