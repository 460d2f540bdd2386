//! The code cache of one address space, from its creation to its removal, as the tracer sees it.

use super::doorbell::Doorbell;
use super::fragments::{FragmentCache, OBSERVE_SIGNALS};
use super::mapping::TargetMappings;
use super::pool::{CachePool, InheritedCode, ReuseKey};
use super::promotion::Promotions;
use super::script_functions::ScriptFunctions;
use super::service;
use super::space::SharedSpace;
use super::thread::CacheThread;
use crate::accounting::ThreadProfiler;
use crate::api::{Obstacle, Options, TraceError};
use crate::hooks::Change;
use crate::program::Program;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use whycpu_address::RunAddress;
use whycpu_linux::ptrace::{Registers, SystemCall, Tracee};
use whycpu_translator::layout::{
    AREA_BYTES, CODE_BYTES, CONTROL_BYTES, DEFERRED_SIGNALS, EXIT_CODE, EXIT_NUMBERED, LIVENESS, RESUME,
    SCRIPT_FRAME, TOP_FRAME,
};
use whycpu_translator::{Gpr, Measure, SyscallHook};

const LIVENESS_PAGE: Range<usize> = LIVENESS as usize..LIVENESS as usize + 4096;

/// The translated code of one address space, and the threads that run it.
pub struct CodeCache {
    mappings: TargetMappings,
    pub(super) fragments: FragmentCache,
    pool: Arc<CachePool>,
    /// Set if its fragments may come from an earlier process, and go to a later one.
    reuse_key: Option<ReuseKey>,
    inherited: InheritedCode,
    pub(super) doorbell: Arc<Doorbell>,
    /// One for each thread area. An area outlives its thread, and serves the next.
    pub(super) threads: Vec<CacheThread>,
    free_threads: Vec<usize>,
    pub(super) index_of_tid: FxHashMap<u32, usize>,
    /// What the fragments should measure. If they measure something else, a flush is due.
    pub(super) wanted_measure: Measure,
    /// How many markers have needed a thread's counts to be collected.
    pub(super) collecting_markers: u32,
    pub(super) promotions: Promotions,
    /// Mapped when an interpreter first runs.
    script_functions: Option<ScriptFunctions>,
}

impl CodeCache {
    /// Sets up in the address space of `tracee`, which is stopped in its native state.
    pub fn create(
        tracee: Tracee,
        program: &mut Program,
        space: &Arc<SharedSpace>,
    ) -> Result<Self, TraceError> {
        let mut mappings = TargetMappings::create(tracee, program)?;
        let measure = measure_for(&program.run.options);
        let reuse_key = ReuseKey::of(program, mappings.code).filter(|_| measure == Measure::Contexts);
        let (reused, inherited) = reuse_key.and_then(|key| space.pool.take(key)).unzip();
        let set_up = || {
            let control = mappings.file.map(CODE_BYTES..CODE_BYTES + CONTROL_BYTES)?;
            let doorbell = Arc::new(Doorbell::new(control, mappings.file.map(LIVENESS_PAGE)?));
            let memory = mappings.file.map(0..CODE_BYTES)?;
            let fragments = match reused {
                Some(reused) => reused.move_to(&mappings.file, memory)?,
                None => FragmentCache::new(memory, mappings.code, &program.run.options, measure),
            };
            service::start(space.clone(), doorbell.clone()).map(|()| (doorbell, fragments))
        };
        let (doorbell, fragments) =
            set_up().map_err(Obstacle::from).inspect_err(|_| drop(mappings.remove(tracee, program)))?;
        let mut cache = Self {
            mappings,
            fragments,
            pool: space.pool.clone(),
            reuse_key,
            inherited: inherited.unwrap_or_default(),
            doorbell,
            threads: Vec::new(),
            free_threads: Vec::new(),
            index_of_tid: FxHashMap::default(),
            wanted_measure: measure,
            collecting_markers: 0,
            promotions: Promotions::default(),
            script_functions: None,
        };
        cache.respect_sandbox(program);
        let mapped =
            program.code.mappings().map(|mapping| RunAddress(mapping.start)..RunAddress(mapping.end));
        for range in mapped.collect::<Vec<_>>() {
            cache.inherited.verify(&range, true, &mut cache.fragments, &mut program.code);
        }
        Ok(cache)
    }

    /// The registers with which `tracee` goes on in translated code, while whycpu blocks the signals `deferred`.
    pub fn enter(
        &mut self,
        tracee: Tracee,
        program: &mut Program,
        native: &Registers,
        deferred: u64,
    ) -> Result<Registers, TraceError> {
        let index = self.index_for(tracee, program)?;
        let offset = self.resume_at(index, program, RunAddress(native.rip)).ok_or(Obstacle::Lost)?;
        self.doorbell.wait_for_service();
        if deferred != 0 {
            self.fragments.hook(OBSERVE_SIGNALS.map(|number| (number, SyscallHook::Before)));
        }
        let (area, translator) = (&self.threads[index].area, &self.fragments.translator);
        area.set(DEFERRED_SIGNALS, deferred);
        area.set(Gpr::R10.spill_field(), native.r10);
        area.set(Gpr::R11.spill_field(), native.r11);
        let mut registers = *native;
        (registers.rip, registers.r10, registers.r11) =
            (translator.address_of(offset).0, area.get(TOP_FRAME), area.anchor().0);
        registers.orig_rax = u64::MAX;
        if translator.routines().instrumentation.timestamps {
            // By way of the end of the exit routine, where the thread notes when it really went on.
            area.set_saved_registers(*native);
            area.set(RESUME, registers.rip);
            area.set(EXIT_CODE, EXIT_NUMBERED.into());
            registers.rip = translator.address_of(translator.routines().waiting.end).0;
        }
        Ok(registers)
    }

    /// The place of `tracee` in `threads`, which it is given if it has none.
    fn index_for(&mut self, tracee: Tracee, program: &Program) -> Result<usize, TraceError> {
        if let Some(&index) = self.index_of_tid.get(&tracee.0) {
            return Ok(index);
        }
        let index = self.free_threads.pop().unwrap_or(self.threads.len());
        if index == self.threads.len() {
            if index == self.mappings.areas {
                self.mappings.grow(tracee, program)?;
            }
            let thread = CacheThread::new(&self.mappings.file, index, self.mappings.data);
            self.threads.push(thread.map_err(Obstacle::from)?);
            if let Some(recording) = &program.run.recording {
                let parts = [
                    (self.mappings.code, CODE_BYTES),
                    (self.mappings.data, CONTROL_BYTES + (index + 1) * AREA_BYTES),
                ];
                parts
                    .into_iter()
                    .for_each(|(start, bytes)| recording.note_own_memory(start.0..start.0 + bytes as u64));
            }
            self.doorbell.set_threads(self.threads.len());
        }
        self.threads[index].tid = Some(tracee.0);
        self.index_of_tid.insert(tracee.0, index);
        Ok(index)
    }

    /// Reads what can be read of the log of thread `tid` while it runs.
    pub fn read_ahead(&mut self, tid: u32, program: &mut Program) {
        if let (Some(&index), Some(profiler)) = (self.index_of_tid.get(&tid), program.profilers.get_mut(&tid))
        {
            self.threads[index].read_ahead(&mut self.fragments, profiler);
        }
    }

    /// Completes the counts of a thread that will not come back.
    pub fn remove_thread(&mut self, tid: u32, profiler: &mut ThreadProfiler) {
        if let Some(index) = self.index_of_tid.remove(&tid) {
            self.threads[index].catch_up_if_lost(&mut self.fragments, profiler);
            self.collect_counts(index, profiler);
            self.threads[index].tid = None;
            self.free_threads.push(index);
        }
    }

    pub(super) fn collect_counts(&mut self, index: usize, profiler: &mut ThreadProfiler) {
        // This fails only if the target has cut the file short, which it was sealed against.
        let _ = self.threads[index].collect_counts(&self.mappings.file, &self.fragments, profiler);
    }

    /// Puts the function that the thread at `index` has not found into the table, under its `key`.
    pub(super) fn add_script_function(
        &mut self,
        index: usize,
        program: &mut Program,
        key: u64,
    ) -> Option<()> {
        program.code.interpreter.as_mut()?.reader.refresh();
        let function = program.code.script_call(self.threads[index].area.get(SCRIPT_FRAME));
        let site = function.map_or(0, |function| self.fragments.script_site(function));
        if self.script_functions.is_none() {
            self.script_functions = ScriptFunctions::new(&self.mappings.file).ok();
        }
        self.script_functions.as_mut().map(|table| table.insert(key, site))
    }

    /// Invalidates the fragments of memory that a system call has changed.
    pub fn follow_change(&mut self, program: &mut Program, change: Change) {
        if change.may_hide_memory {
            self.threads.iter_mut().for_each(CacheThread::forget_readable_pages);
        }
        let mut has_invalidated = false;
        for range in change.ranges.iter().filter(|range| !range.is_empty()) {
            has_invalidated |= self.fragments.invalidate_range(range, |span| self.inherited.holds(span));
            if change.may_bring_code {
                self.inherited.verify(range, change.is_fresh_mapping, &mut self.fragments, &mut program.code);
            }
        }
        if has_invalidated {
            self.threads.iter().for_each(|thread| thread.forget_invalidated(&self.fragments));
        }
        if has_invalidated && change.lets_code_be_patched && program.profilers.len() > 1 {
            // Another thread may loop in one of those fragments for good.
            program.interrupt_all();
        }
    }

    /// Whether [`Self::flush`] is due.
    pub fn needs_flush(&self) -> bool {
        self.fragments.translator.is_nearly_full() || self.wanted_measure != self.fragments.measure()
    }

    /// Starts again with an empty cache. No thread may be in the old one.
    pub fn flush(&mut self, program: &mut Program) -> Result<(), Obstacle> {
        for index in 0..self.threads.len() {
            if let Some(profiler) = self.threads[index].tid.and_then(|tid| program.profilers.get_mut(&tid)) {
                self.collect_counts(index, profiler);
            }
            self.threads[index].forget_code();
        }
        let memory = self.mappings.file.map(0..CODE_BYTES)?;
        memory.discard(0..LIVENESS_PAGE.start)?;
        memory.discard(LIVENESS_PAGE.end..CODE_BYTES)?;
        self.script_functions.as_ref().map_or(Ok(()), ScriptFunctions::clear)?;
        (self.inherited, self.promotions) = Default::default();
        self.fragments =
            FragmentCache::new(memory, self.mappings.code, &program.run.options, self.wanted_measure);
        Ok(())
    }

    /// Keeps translated code from making system calls, or reading the clock, where the program has forbidden that.
    pub fn respect_sandbox(&self, program: &Program) {
        let futex = |operation: i32| SystemCall {
            number: libc::SYS_futex,
            arguments: [self.mappings.data.0, operation as u64, 1, self.mappings.code.0, 0, 0],
        };
        if program.forbids_clock {
            self.doorbell.do_without_clock();
        }
        if !program.allows(&futex(libc::FUTEX_WAIT)) || !program.allows(&futex(libc::FUTEX_WAKE)) {
            self.doorbell.do_without_futex();
        }
    }

    /// Ends the service thread, which frees all of this in the background.
    pub fn close(&self) {
        self.doorbell.close();
    }

    /// Whether another process of the same program could use its fragments.
    pub fn is_reusable(&self, program: &Program) -> bool {
        self.reuse_key.is_some()
            && self.reuse_key == ReuseKey::of(program, self.mappings.code)
            && self.wanted_measure == Measure::Contexts
    }

    /// Leaves its fragments to the next process of the same program. No thread may be left in it.
    pub fn return_to_pool(self, program: &Program) {
        self.threads.iter().for_each(|thread| drop(thread.area.memory.discard(0..AREA_BYTES)));
        if let Some(key) = self.reuse_key {
            self.pool.keep(key, self.fragments, self.inherited, &program.code);
        }
    }

    /// Takes our memory out of the target, by way of `tracee`. No thread may be in translated code, or go there again.
    pub fn remove(&mut self, tracee: Tracee, program: &Program) -> Result<(), TraceError> {
        self.mappings.remove(tracee, program)
    }

    /// How much address space it takes in the target.
    pub fn mapped_bytes(&self) -> u64 {
        self.mappings.bytes()
    }

    /// Makes `mlockall` for `tracee` in such a way that our memory stays out of it, and gives its result.
    pub fn lock_memory(&self, tracee: Tracee, program: &Program, flags: u64) -> Result<i64, TraceError> {
        self.mappings.lock_all_else(tracee, program, flags)
    }
}

/// The fastest way to measure what `options` ask for.
fn measure_for(options: &Options) -> Measure {
    match options.tracing {
        _ if options.wants_paths() => Measure::BlockLog,
        Some(_) => Measure::CallLog,
        None if options.only.is_empty() && options.toggles().is_empty() => Measure::Contexts,
        None => Measure::BlockLog,
    }
}
