//! Threads and processes as they start, change their program, and end.

use super::Tracer;
use super::thread::{Motion, Origin, Thread};
use crate::accounting::Tally;
use crate::accounting::markers::Switches;
use crate::accounting::record::Recorder;
use crate::api::{Happening, Hindrance, Obstacle};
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

/// What a process hands down to a child or to its next program.
#[derive(Default)]
pub struct Heritage {
    pub filters: Vec<Filter>,
    /// For a process that is attached to, how many filters of a thread are among those or whycpu's own.
    pub known_filters: u64,
    pub forbids_clock: bool,
    pub is_pristine: bool,
    pub randomness: Randomness,
}

impl Heritage {
    fn of(program: &mut Program) -> Self {
        Self {
            filters: program.filters.clone(),
            known_filters: 0,
            forbids_clock: program.forbids_clock,
            is_pristine: program.is_pristine,
            randomness: program.randomness.split(),
        }
    }
}

impl Tracer {
    pub(super) fn new_space(
        &self,
        pid: u32,
        process: Id<Process>,
        heritage: Heritage,
    ) -> io::Result<Arc<SharedSpace>> {
        let mut code = Code::open(self.run.registry.clone(), pid)?;
        code.process.check_spare_files(SPARE_FILES)?;
        let executable = code.note_executable();
        executable.inspect(|&(unit, _)| self.run.ledger().set_executable(process, unit));
        let Heritage { filters, forbids_clock, is_pristine, randomness, .. } = heritage;
        // One that has gained rights at `exec` must not run what an earlier process could write to.
        let is_pristine = is_pristine
            && code.process.auxiliary_value(libc::AT_SECURE).is_ok_and(|secure| secure == Some(0));
        let entry = executable.map_or(0, |(_, entry)| entry);
        Ok(Arc::new(SharedSpace::new(
            self.cache_pool.clone(),
            Program {
                run: self.run.clone(),
                code,
                entry,
                executable: executable.map(|(unit, _)| unit),
                is_pristine,
                tallies: Default::default(),
                filters,
                forbids_clock,
                randomness,
                fibers: Default::default(),
                trap_guard: Default::default(),
                selection_watched: std::time::Instant::now(),
            },
        )))
    }

    pub(super) fn new_tally(&self, process: Id<Process>, pid: u32, tid: u32) -> Tally {
        let options = &self.run.options;
        let (thread, tree) = self.run.ledger().add_thread(process, tid);
        let mut tally = Tally::new(
            process,
            thread,
            tree,
            (pid == tid || !options.main_threads_only).then(|| Switches::new(options.start_off)),
        );
        tally.calls.recorder = self
            .run
            .recording
            .clone()
            .map(|recording| Recorder::new(self.run.registry.clone(), recording, thread));
        options.notice(Happening::ThreadStarted { pid, tid });
        tally
    }

    pub(super) fn add_thread(&mut self, thread: Thread, mut tally: Tally) {
        let space = thread.space.clone();
        let program = &mut space.lock().program;
        tally.path = self
            .run
            .options
            .observer
            .as_ref()
            .and_then(|observer| observer.path(program.code.number, thread.tracee.0));
        program.tallies.insert(thread.tracee.0, tally);
        self.threads.insert(thread.tracee.0, thread);
    }

    /// A stop of a thread that is not followed: our child before its program starts, or a new one.
    pub(super) fn greet(&mut self, tracee: Tracee, stop: Stop) -> Result<(), Hindrance> {
        match stop {
            Stop::Signal(signal) => tracee.resume(signal)?,
            Stop::Suspended if tracee.0 == self.root => tracee.listen()?,
            Stop::Paused | Stop::Suspended if tracee.0 != self.root => match self.newcomers.remove(&tracee.0)
            {
                Some(_) => tracee.detach(0)?,
                // Its parent has yet to tell of it.
                None => drop(self.newcomers.insert(tracee.0, true)),
            },
            _ => tracee.resume(0)?,
        }
        Ok(())
    }

    pub(super) fn spawned(&mut self, parent: Tracee) -> Result<(), Hindrance> {
        let child = parent.event_id()?;
        let has_stopped = self.newcomers.remove(&child.0).is_some();
        // One that was killed at once may have been waited for already.
        let exists = process::Process::open(child.0).is_ok();
        let is_followed = exists && self.adopt(parent, child)?;
        match (is_followed, has_stopped) {
            (true, true) => self.handle(child, Stop::Paused),
            (true, false) => {}
            (false, false) if !exists => {}
            (false, true) => drop(child.detach(0)),
            (false, false) => drop(self.newcomers.insert(child.0, false)),
        }
        match self.threads.get(&parent.0).map(|thread| &thread.motion) {
            Some(Motion::Calling(_)) => Ok(parent.run_to_system_call(0)?),
            Some(Motion::Stepping(_)) => Ok(parent.step()?),
            _ => Ok(parent.interrupt().and_then(|()| parent.resume(0))?),
        }
    }

    /// Starts following `child`, unless there is no point.
    fn adopt(&mut self, parent: Tracee, child: Tracee) -> Result<bool, Hindrance> {
        let Some(thread) = self.threads.get(&parent.0).filter(|thread| !thread.is_leaving) else {
            return Ok(false);
        };
        let call = parent.registers()?.current_system_call().unwrap_or_default();
        let mut space = thread.space.lock();
        let flags = hooks::clone_flags(&call, &space.program.code.memory);
        let has = |flag: i32| flags & flag as u64 != 0;
        let (pid, process) = match has(libc::CLONE_THREAD) {
            true => (thread.pid, thread.process),
            false => (child.0, self.run.ledger().add_process(child.0)),
        };
        let mut tally = self.new_tally(process, pid, child.0);
        let mut motion = Motion::Arriving(Origin::Spawned);
        space.program.hand_down(parent.0, &mut tally);
        if !has(libc::CLONE_THREAD) && !hooks::gives_new_stack(&call, &space.program.code.memory) {
            motion = Motion::Resting;
        }
        let own_space = match has(libc::CLONE_VM) {
            true => Ok(thread.space.clone()),
            false => self.new_space(pid, process, Heritage::of(&mut space.program)),
        };
        drop(space);
        match own_space {
            Ok(space) => self.add_thread(Thread::new(child, pid, process, space, motion), tally),
            Err(error) => self.run.ledger().add_uncounted(process, error.into()),
        }
        Ok(self.threads.contains_key(&child.0))
    }

    /// `tracee` has a new program, and the id of its process.
    pub(super) fn executed(&mut self, tracee: Tracee) -> Result<(), Hindrance> {
        let (former, pid) = (tracee.event_id()?.0, tracee.0);
        if former != pid {
            self.retire(pid);
        }
        let (process, tally, heritage, is_leaving) = match self.threads.remove(&former) {
            Some(thread) => {
                let mut space = thread.space.lock();
                if let Motion::Calling(calling) = &thread.motion {
                    space.program.tallies.get_mut(&former).into_iter().for_each(|tally| tally.hold(true));
                    space.program.count_system_call(former, calling.address, calling.call.number);
                }
                let heritage = Heritage::of(&mut space.program);
                let tally = take_tally(&mut space, former);
                drop(space);
                self.clean_up_after(&thread);
                (thread.process, tally, heritage, thread.is_leaving)
            }
            None if std::mem::take(&mut self.is_starting) => {
                let process = self.run.ledger().add_process(pid);
                (process, Some(self.new_tally(process, pid, pid)), Heritage::default(), false)
            }
            None => return Ok(tracee.detach(0)?),
        };
        let tally = tally.ok_or(Obstacle::Lost)?;
        self.name(&tally, pid, pid);
        let space = match tracee.registers() {
            Err(ptrace::Error::Refused(_)) => Err(Obstacle::ThirtyTwoBit),
            _ => self.new_space(pid, process, Heritage { is_pristine: true, ..heritage }).map_err(|error| {
                if error.kind() == io::ErrorKind::PermissionDenied {
                    Obstacle::Undumpable
                } else {
                    error.into()
                }
            }),
        };
        match space {
            Ok(space) => {
                let thread = Thread::new(tracee, pid, process, space, Motion::Arriving(Origin::Executed))
                    .leaving(is_leaving);
                let paused = thread.pause();
                self.add_thread(thread, tally);
                paused
            }
            Err(obstacle) => {
                let mut ledger = self.run.ledger();
                ledger.add_uncounted(process, obstacle);
                ledger.add_totals(tally.finish());
                Ok(tracee.detach(0)?)
            }
        }
    }

    pub(super) fn ended(&mut self, tracee: Tracee, status: Status) {
        self.retire(tracee.0);
        self.newcomers.remove(&tracee.0);
        if tracee.0 == self.root && self.status.is_none() {
            (self.status, self.is_starting) = (Some(status), false);
        }
        // A parent that is killed in `fork` never tells of its child.
        let may_spawn = |thread: &Thread| !matches!(thread.motion, Motion::Translated(_) | Motion::Resting);
        if !self.newcomers.is_empty()
            && matches!(status, Status::Signalled(_))
            && !self.threads.values().any(may_spawn)
        {
            self.detach_newcomers();
        }
    }

    pub(super) fn detach_newcomers(&mut self) {
        for (tid, _) in self.newcomers.extract_if(|_, has_stopped| *has_stopped) {
            let _ = Tracee(tid).detach(0);
        }
    }

    /// Reads what can only be read while a thread that is ending is still there.
    pub(super) fn take_last_look(&self, tid: u32) {
        let Some(thread) = self.threads.get(&tid) else { return };
        let program = &mut thread.space.lock().program;
        program.tallies.get(&tid).inspect(|tally| self.name(tally, thread.pid, tid));
        if program.tallies.keys().all(|&other| other == tid) {
            program.code.finish();
        }
    }

    /// Stops following a thread, and books its counts.
    pub(super) fn retire(&mut self, tid: u32) {
        self.waiting.retain(|waiting| waiting.tracee.0 != tid);
        let Some(thread) = self.threads.remove(&tid) else { return };
        if let Some(tally) = take_tally(&mut thread.space.lock(), tid) {
            self.name(&tally, thread.pid, tid);
            self.run.options.notice(Happening::ThreadEnded { tid });
            self.run.ledger().add_totals(tally.finish());
        }
        self.clean_up_after(&thread);
    }

    fn name(&self, tally: &Tally, pid: u32, tid: u32) {
        if let Ok(name) = process::Process::open(pid).and_then(|process| process.thread_name(tid)) {
            self.run.ledger().name_thread(tally.calls.thread, name);
        }
    }
}

/// Takes a thread's complete counts out of its space, which ends with its last thread.
fn take_tally(space: &mut Space, tid: u32) -> Option<Tally> {
    space.take_notices(tid);
    space.watch_selection();
    space.program.trap_guard.release(tid);
    let mut tally = space.program.tallies.remove(&tid)?;
    if let Some(code_cache) = &mut space.code_cache {
        code_cache.remove_thread(tid, &mut tally);
    }
    if space.program.tallies.is_empty() {
        space.program.code.finish();
        space.code_cache.iter().for_each(|code_cache| code_cache.close());
        if let Some(code_cache) = space
            .code_cache
            .take_if(|code_cache| !space.is_littered && code_cache.is_reusable(&space.program))
        {
            code_cache.return_to_pool(&space.program);
        }
    }
    Some(tally)
}
