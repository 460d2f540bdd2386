//! Acts on the reason for which a thread has left the cache, and tells it where to go on.

use super::code_cache::CodeCache;
use super::markers::needs_tracer;
use crate::accounting::record::Pause;
use crate::code::{Arrival, BranchAddress};
use crate::hooks;
use crate::instruction::{SYSTEM_CALL_BYTES, Special};
use crate::program::Program;
use whycpu_address::RunAddress;
use whycpu_linux::ptrace::{Interrupted, Registers, Tracee};
use whycpu_runtimes::EntryRegisters;
use whycpu_translator::layout::{BRANCH, EXIT_TIME, RESUME, SCRIPT_KEY, SIGNAL_FRAME, TARGET, decode_branch};
use whycpu_translator::{CacheOffset, ExitReason, Gpr, Point};

/// What became of an exit. Only the tracer may use ptrace, so the service has to leave some to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dispatched {
    /// The thread may go on in the cache.
    Resume,
    /// The tracer has to step over the instruction at this address.
    NeedsStep(RunAddress),
    /// The tracer has to see to the system call that the thread has made.
    NeedsReview,
}

impl CodeCache {
    /// Does what the thread at `index` has rung the doorbell for. Tells whether there is more to do.
    pub(super) fn answer_doorbell(&mut self, index: usize, program: &mut Program) -> bool {
        let Some(tid) = self.threads.get(index).and_then(|thread| thread.tid) else { return false };
        if self.threads[index].area.pending_exit().is_some() {
            if self.needs_flush() {
                program.interrupt_all();
                return false;
            }
            if self.dispatch(index, program) != Some(Dispatched::Resume) {
                program.run.interrupt([tid]);
                return false;
            }
            if program.run.options.promotes_at_once {
                self.promote_at_once(index, program);
            }
            self.count_exit(index, program);
            self.threads[index].area.release_waiter();
        }
        self.watch_selection(program);
        let profiler = program.profilers.get_mut(&tid);
        profiler.is_some_and(|profiler| self.threads[index].keep_up(&mut self.fragments, profiler))
    }

    /// Deals with the exit of the thread at `index`. `None` if it makes no sense: the target has overwritten the
    /// thread's area.
    pub(super) fn dispatch(&mut self, index: usize, program: &mut Program) -> Option<Dispatched> {
        use ExitReason::*;
        let (tid, area) = (self.threads[index].tid?, &self.threads[index].area);
        let Some(code) = area.pending_exit() else { return Some(Dispatched::Resume) };
        let reason = self.fragments.tables().exit_reason(code, area.tag())?;
        let [first_argument, frame_pointer] = [Gpr::RDI, Gpr::RBP].map(|it| area.get(it.field_during_exit()));
        program.code.entry_registers = EntryRegisters { first_argument, frame_pointer };
        let needs_review = matches!(reason, AfterSystemCall(_)) && self.needs_review(index, program);
        let thread = &mut self.threads[index];
        if self.fragments.instrumentation().timestamps {
            let why = match reason {
                LogFull => Pause::LogFull,
                Unlinked(_) | LookupMiss { .. } | CodeChanged { .. } | Script(_) => Pause::Translating,
                _ => Pause::Other,
            };
            thread.pause(
                &mut self.fragments,
                program.profilers.get_mut(&tid)?,
                thread.area.get(EXIT_TIME),
                why,
            );
        }
        let resume = match reason {
            LogFull => {
                thread.make_room_in_log(&mut self.fragments, program.profilers.get_mut(&tid)?);
                return Some(Dispatched::Resume);
            }
            TreeFull => {
                thread.make_room_in_tree(&mut self.fragments, program.profilers.get_mut(&tid)?);
                return Some(Dispatched::Resume);
            }
            Script(_) if thread.area.get(SCRIPT_KEY) != 0 => {
                let key = thread.area.get(SCRIPT_KEY);
                return self.add_script_function(index, program, key).and(Some(Dispatched::Resume));
            }
            Unlinked(link) => self.fragments.link(&mut program.code, link),
            LookupMiss { tag } => {
                self.fragments.fill_lookup(&mut program.code, tag, RunAddress(thread.area.get(TARGET)))?
            }
            SingleStep(address) | BeforeSystemCall(address) => return Some(Dispatched::NeedsStep(address)),
            Emulate { address, emulation, .. }
                if self.fragments.special(emulation) == Special::Marker && {
                    let request = RunAddress(thread.area.get(Gpr::RAX.field_during_exit()));
                    needs_tracer(self.fragments.measure(), program, tid, request)
                } =>
            {
                return Some(Dispatched::NeedsStep(address));
            }
            AfterSystemCall(_) if needs_review => return Some(Dispatched::NeedsReview),
            CodeChanged { fragment, block } => {
                let profiler = program.profilers.get_mut(&tid)?;
                thread.leave(&mut self.fragments, profiler, fragment, Point::start_of(block.into()));
                self.fragments.invalidate(fragment);
                let address = self.fragments.tables().fragment(fragment).blocks[usize::from(block)].address;
                self.resume_at(index, program, address)?
            }
            _ => {
                thread.catch_up(&mut self.fragments, program.profilers.get_mut(&tid)?);
                let mut registers = thread.area.saved_registers();
                self.complete_instruction(index, program, reason, &mut registers)?;
                let resume = self.resume_at(index, program, RunAddress(registers.rip))?;
                // Only now: a thread that detaches itself meanwhile starts from the registers that it has saved.
                self.threads[index].area.set_saved_registers(registers);
                resume
            }
        };
        self.threads[index].area.set(RESUME, self.fragments.translator.address_of(resume).0);
        Some(Dispatched::Resume)
    }

    /// For a dump, counts the exit that the thread at `index` is about to be let out of. Both the service and the
    /// tracer may have dispatched it by then.
    pub(super) fn count_exit(&self, index: usize, program: &Program) {
        let area = &self.threads[index].area;
        if let Some(dump) = &program.run.options.dump
            && let Some(code) = area.pending_exit()
            && let Some(reason) = self.fragments.tables().exit_reason(code, area.tag())
        {
            dump.count_exit(reason.name());
        }
    }

    /// Whether the system call that the thread at `index` has made is more than the service can finish.
    fn needs_review(&self, index: usize, program: &Program) -> bool {
        let thread = &self.threads[index];
        let registers = thread.area.saved_registers();
        let call = thread.area.system_call(&registers);
        thread.tid.is_some_and(|tid| {
            hooks::review(program, tid, &call, registers.result(), self.mapped_bytes()).is_some()
                || Interrupted::is_possible(Tracee(tid), call, registers.result())
        })
    }

    /// Does for the instruction that has left the cache what the stepper would, and sets `registers` to follow it.
    fn complete_instruction(
        &mut self,
        index: usize,
        program: &mut Program,
        reason: ExitReason<Arrival>,
        registers: &mut Registers,
    ) -> Option<()> {
        let thread = &mut self.threads[index];
        let tid = thread.tid?;
        match reason {
            ExitReason::UnexpectedReturn | ExitReason::StackSwitch => {
                let target = RunAddress(thread.area.get(TARGET));
                let calls = &program.profilers.get(&tid)?.calls;
                // Some runtimes move the return address, to add or drop arguments.
                let has_moved = matches!(reason, ExitReason::UnexpectedReturn)
                    && thread.tree.expects_return_to(calls, target);
                let from = if has_moved { calls.now().slot() } else { registers.rsp as u32 };
                (registers.rip, registers.rsp) = (target.0, registers.rsp.wrapping_add(8));
                // The name of generated code was looked up when it was translated, and that reads files.
                let arrival = match self.fragments.has_entry_point(target) {
                    true => program.code.found_again_at(target),
                    false => program.code.found_at(target),
                };
                program.arrive_from(tid, arrival, from, registers);
            }
            ExitReason::NonLocalJump { address, arrival } => {
                registers.rip = address.0;
                let from = BranchAddress::of(decode_branch(thread.area.get(BRANCH) as u32));
                program.arrive(tid, Arrival { from, ..arrival }, registers);
            }
            ExitReason::Emulate { address, length, emulation } => {
                registers.rip = address.0;
                program.perform(
                    tid,
                    self.fragments.special(emulation),
                    length,
                    registers,
                    |profiler, marker| self.prepare_for(tid, profiler, marker),
                );
                self.pass_notices_on(program);
            }
            ExitReason::Script(address) => {
                registers.rip = address.0;
                program.follow_script(tid);
            }
            ExitReason::AfterSystemCall(address) => {
                let (call, following) = (thread.area.system_call(registers), address + SYSTEM_CALL_BYTES);
                (registers.rip, registers.rcx) = (following.0, following.0);
                let change = hooks::finish(program, tid, address, &call, registers);
                self.follow_change(program, change);
            }
            ExitReason::AfterSignalHandler(address) => {
                registers.rip = thread.area.get(TARGET);
                program.return_from_signal(tid, address, thread.area.get(SIGNAL_FRAME), registers);
            }
            _ => return None,
        }
        Some(())
    }

    /// Puts the thread at `index`, whose counts are up to date, into the translation of `address`, and gives its
    /// place in the cache.
    pub(super) fn resume_at(
        &mut self,
        index: usize,
        program: &mut Program,
        address: RunAddress,
    ) -> Option<CacheOffset> {
        let thread = &mut self.threads[index];
        let entry = self.fragments.entry_point(&mut program.code, address);
        thread.enter(&self.fragments, program.profilers.get_mut(&thread.tid?)?, entry.fragment, entry.point);
        Some(entry.offset)
    }
}
