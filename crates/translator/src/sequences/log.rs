//! Writes records to the thread's log.

use crate::layout::{CacheOffset, Gpr, SharedRoutines};
use crate::tables::{SITE_FRAME, SITE_TIMESTAMP, SiteId};
use crate::x86::{Address, Assembler, Rel32, x86};

/// Out-of-line code that gets the log a new chunk, and then tries the record again.
pub struct ChunkFullStub {
    start: CacheOffset,
    retry: Rel32,
}

/// What a record holds beside its site.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordContents {
    /// The running total and the stack pointer. In a trace, a record of the time comes first.
    StackPointer,
    /// The running total and the number of the system call. In a trace, a record of the time comes first. Where calls
    /// are not logged, the number and the innermost shadow frame.
    SystemCallNumber,
    /// The running total alone.
    Total,
    /// The program's `rcx`, and the innermost shadow frame.
    Rcx,
    /// The innermost shadow frame's node, and the low half of its address.
    Frame,
    /// The program's value of a register that is neither spilled nor stolen.
    Register(Gpr),
}

impl Assembler {
    /// Must go where nothing falls through, shortly before the record that it serves.
    pub fn chunk_full_stub(&mut self, routines: &SharedRoutines) -> ChunkFullStub {
        let start = self.here();
        let retry = self.put(x86!("lea rcx, [rip + 0x1000]")).rel32();
        self.jump().towards(routines.next_chunk);
        ChunkFullStub { start, retry }
    }

    /// Logs a record, and leaves its address in `rax`. Overwrites `rcx`. Without a `stub`, it brings its own.
    /// Without a `site`, later code must fill that in.
    pub fn log(
        &mut self,
        routines: &SharedRoutines,
        mut stub: Option<ChunkFullStub>,
        site: Option<SiteId>,
        contents: RecordContents,
    ) {
        use RecordContents::*;
        if routines.instrumentation.timestamps && matches!(contents, StackPointer | SystemCallNumber) {
            self.log_time(routines, stub.take());
        }
        // Where calls are not logged, the log's reader learns from the shadow frames whom an event is charged to.
        let names_frame =
            !routines.instrumentation.logs_calls() && matches!(contents, SystemCallNumber | Rcx);
        if names_frame {
            let back = self.put(x86!("lea rcx, [rip + 0x1000]")).rel32();
            self.jump().towards(routines.log_frames);
            self.aim(back, self.here());
        }
        self.open_record(routines, stub);
        match contents {
            SystemCallNumber if names_frame => {
                self.put(x86!("mov rcx, [r11 + {SYSCALL_NUMBER}]", "mov [rax], rcx"))
            }
            Rcx => self.put(x86!("mov rcx, [r11 + {RCX}]", "mov [rax], rcx")),
            Frame => self.put(x86!("mov ecx, [r10 + {FRAME_NODE}]", "mov [rax], ecx", "mov [rax + 4], r10d")),
            Register(register) => self.store_to(Address::at(Gpr::RAX, 0), register),
            _ => self.put(x86!("mov rcx, [r10 + {FRAME_TOTAL}]", "mov [rax], rcx")),
        };
        if let Some(site) = site {
            self.set_record_site(site);
        }
        match contents {
            _ if names_frame => self.put(x86!("mov [rax + 12], r10d")),
            StackPointer => self.put(x86!("mov [rax + 12], esp")),
            SystemCallNumber => self.put(x86!("mov ecx, [r11 + {SYSCALL_NUMBER}]", "mov [rax + 12], ecx")),
            Total | Rcx | Frame | Register(_) => self,
        };
        self.close_record();
    }

    /// Logs a record of `site`, which `fill` finds in `rax`, and gives its value and operand. Overwrites `rcx`.
    pub fn log_filled(&mut self, routines: &SharedRoutines, site: SiteId, fill: impl FnOnce(&mut Self)) {
        self.open_record(routines, None);
        fill(self.set_record_site(site));
        self.close_record();
    }

    /// Logs the node of the shadow frame whose address is in the second `SCRATCH` word. Overwrites `rax` and `rcx`.
    pub fn log_frame(&mut self, routines: &SharedRoutines, stub: ChunkFullStub) {
        self.open_record(routines, Some(stub));
        self.set_record_site(SITE_FRAME).put(x86!(
            "mov rcx, [r11 + {SCRATCH} + 8]",
            "mov [rax + 12], ecx",
            "mov ecx, [rcx + {FRAME_NODE}]",
            "mov [rax], rcx"
        ));
        self.close_record();
    }

    /// Puts `BRANCH` into the record in `rax`, over the high half of its running total. Overwrites `rcx`.
    pub fn add_branch_to_record(&mut self) {
        self.put(x86!("mov ecx, [r11 + {BRANCH}]", "mov [rax + 4], ecx"));
    }

    /// Moves `LOG` past the record in `rax`. Overwrites `rcx`.
    fn close_record(&mut self) {
        // The reader had these lines last, and fetching one from its core takes hundreds of nanoseconds.
        self.put(x86!("lea rcx, [rax + 16]", "mov [r11 + {LOG}], rcx", "prefetchw [rax + 2048]"));
    }

    /// Logs a record between two of the program's instructions, and keeps every register.
    pub fn log_in_place(&mut self, routines: &SharedRoutines, site: SiteId, contents: RecordContents) {
        self.spill_rax_rcx().log(routines, None, Some(site), contents);
        self.restore_rax_rcx();
    }

    /// Logs the time-stamp counter and `BRANCH_OFFSET`. Overwrites `rax` and `rcx`.
    pub fn log_time(&mut self, routines: &SharedRoutines, stub: Option<ChunkFullStub>) {
        self.open_record(routines, stub);
        self.set_record_site(SITE_TIMESTAMP).put(x86!(
            "mov ecx, [r11 + {BRANCH_OFFSET}]",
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

    /// Notes, for the next record of the time, how far into its function a call or jump lies, if that is known.
    pub fn note_branch_offset(&mut self, offset: Option<u32>) {
        self.put(x86!("mov dword ptr [r11 + {BRANCH_OFFSET}], 0x1000")).with(offset.unwrap_or(u32::MAX));
    }

    /// Just after a call: replaces the continuation on the stack with the program's return address, which `rax`
    /// holds, and files both under the stack pointer for the return to find. Overwrites `rax` and `rcx`.
    pub fn swap_return_address(&mut self) -> &mut Self {
        self.put(x86!(
            "movzx ecx, sp",
            "pop qword ptr [r11 + rcx + {CONTINUATIONS}]",
            "push rax",
            "not rax",
            "mov [r11 + rcx + {RETURNS}], rax",
        ))
    }

    /// Where a logged return comes back to, with its record in `rax` and the program's return address in `rcx`.
    /// Leaves that address below the stack, as a native call would have, and restores both registers.
    pub fn logged_continuation(&mut self, site: SiteId) {
        self.put(x86!("mov [rsp - 8], rcx")).set_record_site(site).restore_rax_rcx();
    }

    /// Sets `rax` to a free record. Overwrites `rcx`.
    fn open_record(&mut self, routines: &SharedRoutines, stub: Option<ChunkFullStub>) {
        let stub = stub.unwrap_or_else(|| {
            let over = self.jump_short();
            let stub = self.chunk_full_stub(routines);
            self.bind(over);
            stub
        });
        self.aim(stub.retry, self.here());
        let full = self.put(x86!("mov rax, [r11 + {LOG}]", "movzx ecx, ax")).jump_if_rcx_is_zero();
        self.aim_short(full, stub.start);
    }

    fn set_record_site(&mut self, site: SiteId) -> &mut Self {
        self.put(x86!("mov dword ptr [rax + 8], 0x1000")).with(site)
    }
}
