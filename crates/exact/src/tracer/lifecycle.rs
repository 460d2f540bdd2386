//! Threads and processes as they start, change their program, and end.

use super::Tracer;
use super::thread::{Origin, Thread, ThreadState};
use crate::accounting::ThreadProfiler;
use crate::accounting::calls::Toggles;
use crate::accounting::markers::Switches;
use crate::accounting::record::Recorder;
use crate::api::{Obstacle, RunEvent, TraceError};
use crate::cache::{SharedSpace, Space};
use crate::code::Code;
use crate::hooks;
use crate::program::{Filter, Program, Randomness};
use std::io;
use std::sync::Arc;
use whycpu_linux::launch::Status;
use whycpu_linux::process;
use whycpu_linux::ptrace::{self, Stop, Tracee};
use whycpu_profile::{Id, Process};

/// With fewer descriptors than this, a library might not open, and would pass for generated code.
pub const SPARE_FILES: usize = 6;

/// What a child, or a process's next program, inherits.
#[derive(Default)]
pub struct Inherited {
    pub filters: Vec<Filter>,
    /// For a process that is attached to, how many filters of a thread are among those or whycpu's own.
    pub known_filters: u64,
    pub forbids_clock: bool,
    pub code_matches_files: bool,
    pub randomness: Randomness,
}

impl Inherited {
    fn of(program: &mut Program) -> Self {
        Self {
            filters: program.filters.clone(),
            known_filters: 0,
            forbids_clock: program.forbids_clock,
            code_matches_files: program.code_matches_files,
            randomness: program.randomness.split(),
        }
    }
}

impl Tracer {
    pub(super) fn new_space(
        &self,
        pid: u32,
        process: Id<Process>,
        inherited: Inherited,
    ) -> io::Result<Arc<SharedSpace>> {
        let mut code = Code::open(self.run.registry.clone(), pid)?;
        code.process.check_spare_files(SPARE_FILES)?;
        let executable = code.note_executable();
        executable.inspect(|&(module_id, _)| self.run.collector().set_executable(process, module_id));
        let Inherited { filters, forbids_clock, code_matches_files, randomness, .. } = inherited;
        // One that has gained rights at `exec` must not run what an earlier process could write to.
        let code_matches_files = code_matches_files
            && code.process.auxiliary_value(libc::AT_SECURE).is_ok_and(|secure| secure == Some(0));
        let entry = executable.map(|(_, entry)| entry).unwrap_or_default();
        Ok(Arc::new(SharedSpace::new(
            self.cache_pool.clone(),
            Program {
                run: self.run.clone(),
                code,
                entry,
                executable: executable.map(|(module_id, _)| module_id),
                code_matches_files,
                profilers: Default::default(),
                filters,
                forbids_clock,
                randomness,
                fibers: Default::default(),
                descriptors: Default::default(),
                trap_guard: Default::default(),
                selection_watched: std::time::Instant::now(),
            },
        )))
    }

    pub(super) fn new_profiler(&self, process: Id<Process>, pid: u32, tid: u32) -> ThreadProfiler {
        let options = &self.run.options;
        let (thread, tree) = self.run.collector().add_thread(process, tid);
        let mut profiler = ThreadProfiler::new(
            process,
            thread,
            tree,
            (pid == tid || !options.main_threads_only)
                .then(|| options.valgrind.as_ref().map_or(Switches::new(options.start_off), Switches::of)),
        );
        if !options.toggles().is_empty() {
            profiler.set_toggles(Toggles::new(self.run.registry.clone(), options.toggles()));
        }
        profiler.calls.recorder = self
            .run
            .recording
            .clone()
            .map(|recording| Recorder::new(self.run.registry.clone(), recording, thread));
        profiler.simulator =
            options.simulation.map(|simulation| Box::new(whycpu_simulator::Simulator::new(simulation)));
        options.notice(RunEvent::ThreadStarted { pid, tid });
        profiler
    }

    pub(super) fn add_thread(&mut self, thread: Thread, mut profiler: ThreadProfiler) {
        let space = thread.space.clone();
        let program = &mut space.lock().program;
        profiler.path = self
            .run
            .options
            .observer
            .as_ref()
            .and_then(|observer| observer.path(program.code.number, thread.tracee.0));
        program.profilers.insert(thread.tracee.0, profiler);
        self.threads.insert(thread.tracee.0, thread);
    }

    /// A stop of a thread that is not followed: our child before its program starts, or a new one.
    pub(super) fn handle_unknown(&mut self, tracee: Tracee, stop: Stop) -> Result<(), TraceError> {
        match stop {
            Stop::Signal(signal) => tracee.resume(signal)?,
            Stop::Suspended if tracee.0 == self.root => tracee.listen()?,
            Stop::Paused | Stop::Suspended if tracee.0 != self.root => {
                match self.unannounced.remove(&tracee.0) {
                    Some(_) => tracee.detach(0)?,
                    // Its parent has yet to tell of it.
                    None => drop(self.unannounced.insert(tracee.0, true)),
                }
            }
            _ => tracee.resume(0)?,
        }
        Ok(())
    }

    pub(super) fn spawned(&mut self, parent: Tracee) -> Result<(), TraceError> {
        let child = parent.event_id()?;
        let has_stopped = self.unannounced.remove(&child.0).is_some();
        // One that was killed at once may have been waited for already.
        let exists = process::Process::open(child.0).is_ok();
        let is_followed = exists && self.adopt(parent, child)?;
        match (is_followed, has_stopped) {
            (true, true) => self.handle(child, Stop::Paused),
            (true, false) => {}
            (false, false) if !exists => {}
            (false, true) => drop(child.detach(0)),
            (false, false) => drop(self.unannounced.insert(child.0, false)),
        }
        match self.threads.get(&parent.0).map(|thread| &thread.state) {
            Some(ThreadState::Calling(_)) => Ok(parent.run_to_system_call(0)?),
            Some(ThreadState::Stepping(_)) => Ok(parent.step()?),
            _ => Ok(parent.interrupt().and_then(|()| parent.resume(0))?),
        }
    }

    /// Starts following `child`, unless its parent is being let go.
    fn adopt(&mut self, parent: Tracee, child: Tracee) -> Result<bool, TraceError> {
        let Some(thread) = self.threads.get(&parent.0).filter(|thread| !thread.is_leaving) else {
            return Ok(false);
        };
        let call = parent.registers()?.current_system_call().unwrap_or_default();
        let mut space = thread.space.lock();
        let flags = hooks::clone_flags(&call, &space.program.code.memory);
        let has = |flag: i32| flags & flag as u64 != 0;
        let (pid, process) = match has(libc::CLONE_THREAD) {
            true => (thread.pid, thread.process),
            false => (child.0, self.run.collector().add_forked(child.0, thread.process)),
        };
        if pid != thread.pid && self.run.options.valgrind.is_some() {
            self.run.options.notice(RunEvent::Forked { pid, parent: thread.pid });
        }
        let mut profiler = self.new_profiler(process, pid, child.0);
        let mut state = ThreadState::Arriving(Origin::Spawned);
        space.program.inherit_from(parent.0, &mut profiler);
        if !has(libc::CLONE_THREAD) && !hooks::gives_new_stack(&call, &space.program.code.memory) {
            state = ThreadState::Resting;
        }
        let own_space = match has(libc::CLONE_VM) {
            true => Ok(thread.space.clone()),
            false => self.new_space(pid, process, Inherited::of(&mut space.program)),
        };
        drop(space);
        match own_space {
            Ok(space) => self.add_thread(Thread::new(child, pid, process, space, state), profiler),
            Err(error) => self.run.collector().add_uncounted(process, error.into()),
        }
        Ok(self.threads.contains_key(&child.0))
    }

    /// `tracee` has a new program, and the id of its process.
    pub(super) fn executed(&mut self, tracee: Tracee) -> Result<(), TraceError> {
        let (former, pid) = (tracee.event_id()?.0, tracee.0);
        if former != pid {
            self.retire(pid);
        }
        let is_first = !self.threads.contains_key(&former);
        let (profiler, inherited, is_leaving) = match self.threads.remove(&former) {
            Some(thread) => {
                let mut space = thread.space.lock();
                if let ThreadState::Calling(calling) = &thread.state {
                    space
                        .program
                        .profilers
                        .get_mut(&former)
                        .into_iter()
                        .for_each(|profiler| profiler.hold(true));
                    space.program.count_system_call(former, calling.address, calling.call.number);
                }
                let inherited = Inherited::of(&mut space.program);
                let profiler = take_profiler(&mut space, former);
                drop(space);
                self.clean_up_after(&thread);
                (profiler, inherited, thread.is_leaving)
            }
            None if std::mem::take(&mut self.is_starting) => {
                let process = self.run.collector().add_process(pid);
                (Some(self.new_profiler(process, pid, pid)), Inherited::default(), false)
            }
            None => return Ok(tracee.detach(0)?),
        };
        let mut profiler = profiler.ok_or(Obstacle::Lost)?;
        if let Some(valgrind) = &self.run.options.valgrind {
            let Some(fresh) = self.start_program(valgrind, pid, profiler, is_first) else {
                return Ok(tracee.detach(0)?);
            };
            profiler = fresh;
        }
        let process = profiler.process;
        self.name(&profiler, pid, pid);
        let space = match tracee.registers() {
            Err(ptrace::Error::Refused(_)) => Err(Obstacle::ThirtyTwoBit),
            _ => self.new_space(pid, process, Inherited { code_matches_files: true, ..inherited }).map_err(
                |error| {
                    if error.kind() == io::ErrorKind::PermissionDenied {
                        Obstacle::Undumpable
                    } else {
                        error.into()
                    }
                },
            ),
        };
        match space {
            Ok(space) => {
                let thread =
                    Thread::new(tracee, pid, process, space, ThreadState::Arriving(Origin::Executed))
                        .leaving(is_leaving);
                let paused = thread.pause();
                self.add_thread(thread, profiler);
                paused
            }
            Err(obstacle) => {
                let mut collector = self.run.collector();
                collector.add_uncounted(process, obstacle);
                collector.add_finished(profiler.finish());
                Ok(tracee.detach(0)?)
            }
        }
    }

    pub(super) fn ended(&mut self, tracee: Tracee, status: Status) {
        self.retire(tracee.0);
        self.unannounced.remove(&tracee.0);
        if tracee.0 == self.root && self.status.is_none() {
            (self.status, self.is_starting) = (Some(status), false);
        }
        // A parent that is killed in `fork` never tells of its child.
        let may_spawn =
            |thread: &Thread| !matches!(thread.state, ThreadState::Translated(_) | ThreadState::Resting);
        if !self.unannounced.is_empty()
            && matches!(status, Status::Signalled(_))
            && !self.threads.values().any(may_spawn)
        {
            self.detach_unannounced();
        }
    }

    pub(super) fn detach_unannounced(&mut self) {
        for (tid, _) in self.unannounced.extract_if(|_, has_stopped| *has_stopped) {
            let _ = Tracee(tid).detach(0);
        }
    }

    /// Reads what can only be read while a thread that is ending is still there.
    pub(super) fn read_before_exit(&self, tid: u32) {
        let Some(thread) = self.threads.get(&tid) else { return };
        let program = &mut thread.space.lock().program;
        program.profilers.get(&tid).inspect(|profiler| self.name(profiler, thread.pid, tid));
        if program.profilers.keys().all(|&other| other == tid) {
            program.code.finish();
        }
    }

    /// Stops following a thread, and hands its counts to the collector.
    pub(super) fn retire(&mut self, tid: u32) {
        self.waiting.retain(|waiting| waiting.tracee.0 != tid);
        let Some(thread) = self.threads.remove(&tid) else { return };
        if let Some(profiler) = take_profiler(&mut thread.space.lock(), tid) {
            self.name(&profiler, thread.pid, tid);
            self.run.options.notice(RunEvent::ThreadEnded { tid });
            self.run.collector().add_finished(profiler.finish());
        }
        self.clean_up_after(&thread);
    }

    fn name(&self, profiler: &ThreadProfiler, pid: u32, tid: u32) {
        if let Ok(name) = process::Process::open(pid).and_then(|process| process.thread_name(tid)) {
            self.run.collector().name_thread(profiler.calls.thread, name);
        }
    }
}

/// Takes a thread's complete counts out of its space, which ends with its last thread.
fn take_profiler(space: &mut Space, tid: u32) -> Option<ThreadProfiler> {
    space.take_notices(tid);
    space.watch_selection();
    space.program.trap_guard.release(tid);
    let mut profiler = space.program.profilers.remove(&tid)?;
    if let Some(code_cache) = &mut space.code_cache {
        code_cache.remove_thread(tid, &mut profiler);
    }
    if space.program.profilers.is_empty() {
        space.program.code.finish();
        space.program.report_allocator();
        space.code_cache.iter().for_each(|code_cache| code_cache.close());
        if let Some(code_cache) = space
            .code_cache
            .take_if(|code_cache| !space.has_leftover_memory && code_cache.is_reusable(&space.program))
        {
            code_cache.return_to_pool(&space.program);
        }
    }
    Some(profiler)
}
