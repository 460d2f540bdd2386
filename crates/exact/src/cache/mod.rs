//! The translator: runs a copy of the target's code that counts itself.
//!
//! The copy lies in memory that the target shares with whycpu (`layout`). It is made a region at a time
//! (`discover`, `plan`, `emit`), when a thread asks the service for it (`requests`). Counters on a few edges
//! give the count of every instruction (`flow`), and each thread adds up the cost of its calling contexts
//! (`tree`), or logs its calls where their order matters (`log`). Busy functions are translated again from
//! their counts (`tuning`, `arrange`, `leaf`).
//! A thread can be put back into its native state at any moment (`surface`), so that is all that signal
//! handlers, children and the program itself ever see. If whycpu is killed, it finds the way by itself (`escape`).

mod arena;
mod arrange;
mod assembler;
mod books;
mod census;
mod discover;
mod doors;
mod emit;
mod emulate;
mod entrance;
mod escape;
mod fields;
mod flow;
mod fragments;
mod heat;
mod hooks;
mod layout;
mod leaf;
mod log;
mod marking;
mod plan;
mod region;
mod relocate;
mod requests;
mod runtime;
mod sequences;
mod service;
mod slot;
mod space;
mod spares;
mod stop;
mod surface;
mod system_call;
mod tree;
mod tree_code;
mod tuning;
mod visits;
mod window;

use crate::accounting::Tally;
use crate::api::{Hindrance, Obstacle};
use crate::hooks::Change;
use crate::program::Program;
use arena::Arena;
use fragments::{Cache, Mode};
use hooks::Hook;
use layout::{
    ASK_ERRAND, ASKED, CODE_BYTES, CONTROL_BYTES, DEFERRED, OWNER, R10, R11, RESUME, SLOT_BYTES, TOP,
};
use rustc_hash::FxHashMap;
use service::Doorbell;
use slot::Slot;
pub use space::{SharedSpace, Space};
pub use spares::CachePool;
use spares::{Dormant, Kinship};
pub use stop::{EndedCall, Recovered};
use tuning::Tuning;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use whycpu_linux::ptrace::{Registers, SystemCall, Tracee};

const OWNER_PAGE: std::ops::Range<usize> = OWNER as usize..OWNER as usize + 4096;

/// The translation of one address space.
pub struct CodeCache {
    arena: Arena,
    pool: Arc<CachePool>,
    cache: Cache,
    dormant: Dormant,
    /// Set if its cache may come from another process, and go to the next.
    kinship: Option<Kinship>,
    doorbell: Arc<Doorbell>,
    slots: Vec<Slot>,
    free_slots: Vec<usize>,
    slot_of: FxHashMap<u32, usize>,
    /// The mode that the cache should have.
    mode: Mode,
    /// How many markers have needed a harvest.
    markers: u32,
    tuning: Tuning,
}

impl CodeCache {
    /// Sets up in the address space of `tracee`, which is stopped in its native state.
    pub fn create(
        tracee: Tracee,
        program: &mut Program,
        space: &Arc<SharedSpace>,
    ) -> Result<Self, Hindrance> {
        let mut arena = Arena::create(tracee, program)?;
        let options = &program.run.options;
        let mode = match options.tracing {
            _ if options.wants_paths() => Mode::Blocks,
            Some(_) => Mode::Calls,
            None if options.only.is_empty() => Mode::Tree,
            None => Mode::Blocks,
        };
        let kinship = kinship(program, arena.code).filter(|_| mode == Mode::Tree);
        let (spare, dormant) = kinship.and_then(|kinship| space.pool.take(kinship)).unzip();
        let set_up = || {
            let control = arena.file.map(CODE_BYTES..CODE_BYTES + CONTROL_BYTES)?;
            let doorbell = Arc::new(Doorbell::new(control, arena.file.map(OWNER_PAGE)?));
            let memory = arena.file.map(0..CODE_BYTES)?;
            let cache = match spare {
                Some(spare) => spare.move_to(&arena.file, memory)?,
                None => Cache::new(memory, arena.code, &program.code, mode),
            };
            service::start(space.clone(), doorbell.clone()).map(|()| (doorbell, cache))
        };
        let (doorbell, cache) =
            set_up().map_err(Obstacle::from).inspect_err(|_| drop(arena.remove(tracee, program)))?;
        let (slots, free_slots, slot_of) = Default::default();
        let mut code_cache = Self {
            arena,
            pool: space.pool.clone(),
            cache,
            dormant: dormant.unwrap_or_default(),
            kinship,
            doorbell,
            slots,
            free_slots,
            slot_of,
            mode,
            markers: 0,
            tuning: Tuning::default(),
        };
        code_cache.respect_sandbox(program);
        for mapped in program.code.mappings().map(|mapping| mapping.start..mapping.end).collect::<Vec<_>>() {
            code_cache.dormant.settle(&mapped, true, &mut code_cache.cache, &mut program.code);
        }
        Ok(code_cache)
    }

    /// The registers with which `tracee` goes on in translated code, while whycpu blocks the signals `deferred`.
    pub fn enter(
        &mut self,
        tracee: Tracee,
        program: &mut Program,
        native: &Registers,
        deferred: u64,
    ) -> Result<Registers, Hindrance> {
        let index = self.slot_for(tracee, program)?;
        let offset = self.land(index, program, native.rip).ok_or(Obstacle::Lost)?;
        self.doorbell.wait_for_service();
        if deferred != 0 {
            self.cache.hook(hooks::OBSERVE_SIGNALS.map(|number| (number, Hook::Before)));
        }
        let mut registers = *native;
        let slot = &self.slots[index];
        slot.set(DEFERRED, deferred);
        slot.set(R10, native.r10);
        slot.set(R11, native.r11);
        (registers.rip, registers.r10, registers.r11) =
            (self.cache.address_of(offset), slot.get(TOP), slot.anchor());
        registers.orig_rax = u64::MAX;
        if self.cache.runtime.stamps {
            // By way of the end of a request, where the thread notes when it really got on.
            self.put_aside(index, &mut { *native });
            self.slots[index].set(RESUME, registers.rip);
            self.slots[index].set(ASKED, ASK_ERRAND.into());
            registers.rip = self.cache.address_of(self.cache.runtime.waiting.end);
        }
        Ok(registers)
    }

    fn slot_for(&mut self, tracee: Tracee, program: &Program) -> Result<usize, Hindrance> {
        if let Some(&index) = self.slot_of.get(&tracee.0) {
            return Ok(index);
        }
        let index = self.free_slots.pop().unwrap_or(self.slots.len());
        if index == self.slots.len() {
            if index == self.arena.slots {
                self.arena.grow(tracee, program)?;
            }
            self.slots.push(Slot::new(&self.arena.file, index, self.arena.data).map_err(Obstacle::from)?);
            self.doorbell.slots.store(self.slots.len(), Ordering::SeqCst);
        }
        self.slots[index].tid = Some(tracee.0);
        self.slot_of.insert(tracee.0, index);
        Ok(index)
    }

    /// Reads what can be read of the log of thread `tid` while it runs.
    pub fn read_ahead(&mut self, tid: u32, program: &mut Program) {
        if let (Some(&index), Some(tally)) = (self.slot_of.get(&tid), program.tallies.get_mut(&tid)) {
            self.slots[index].read_ahead(&mut self.cache, tally);
        }
    }

    /// Completes the counts of a thread that will not come back.
    pub fn remove_thread(&mut self, tid: u32, tally: &mut Tally) {
        if let Some(index) = self.slot_of.remove(&tid) {
            self.slots[index].catch_up_if_lost(&mut self.cache, tally);
            self.harvest(index, tally);
            self.slots[index].tid = None;
            self.free_slots.push(index);
        }
    }

    fn harvest(&mut self, index: usize, tally: &mut Tally) {
        let slot = &mut self.slots[index];
        // This fails only if the target has cut the file short, which it was sealed against.
        let _ = slot.harvest(&self.arena.file, &self.cache, tally);
    }

    /// Drops the translations of memory that a system call has changed.
    pub fn follow_change(&mut self, program: &mut Program, change: Change) {
        let mut retired = false;
        for range in change.ranges.iter().filter(|range| !range.is_empty()) {
            retired |= self.dormant.follow(range, &change, &mut self.cache, &mut program.code);
        }
        if retired {
            self.slots.iter().for_each(|slot| slot.forget_retired(&self.cache));
        }
        if retired && change.lets_code_be_patched && program.tallies.len() > 1 {
            // Another thread may loop in there for good.
            program.summon_all();
        }
    }

    /// Whether [`Self::renew`] is due.
    pub fn needs_flush(&self) -> bool {
        self.cache.is_nearly_full() || self.mode != self.cache.mode
    }

    /// Starts again with an empty cache. No thread may be in the old one.
    pub fn flush(&mut self, program: &mut Program) -> Result<(), Obstacle> {
        for index in 0..self.slots.len() {
            if let Some(tally) = self.slots[index].tid.and_then(|tid| program.tallies.get_mut(&tid)) {
                self.harvest(index, tally);
            }
            self.slots[index].forget_code();
        }
        let memory = self.arena.file.map(0..CODE_BYTES)?;
        memory.discard(0..OWNER_PAGE.start)?;
        memory.discard(OWNER_PAGE.end..CODE_BYTES)?;
        (self.dormant, self.tuning) = Default::default();
        self.cache = Cache::new(memory, self.arena.code, &program.code, self.mode);
        Ok(())
    }

    /// Stops making system calls that the program's seccomp filters would punish.
    pub fn respect_sandbox(&self, program: &Program) {
        let futex = |operation: i32| SystemCall {
            number: libc::SYS_futex,
            arguments: [self.arena.data, operation as u64, 1, self.arena.code, 0, 0],
        };
        if program.forbids_clock {
            self.doorbell.do_without_clock();
        }
        if !program.allows(&futex(libc::FUTEX_WAIT)) || !program.allows(&futex(libc::FUTEX_WAKE)) {
            self.doorbell.do_without_futex();
        }
    }

    /// Ends the service, which frees all of this in the background.
    pub fn close(&self) {
        self.doorbell.close();
    }

    /// Whether another process of the same program could use the cache.
    pub fn is_reusable(&self, program: &Program) -> bool {
        self.kinship.is_some() && self.kinship == kinship(program, self.arena.code) && self.mode == Mode::Tree
    }

    /// Leaves the cache to the next such process. No thread is left in it.
    pub fn return_to_pool(self, program: &Program) {
        self.slots.iter().for_each(|slot| drop(slot.memory.discard(0..SLOT_BYTES)));
        if let Some(kinship) = self.kinship {
            self.pool.keep(kinship, self.cache, self.dormant, &program.code);
        }
    }

    /// Takes our memory out of the target, by way of `tracee`. No thread may be in translated code, or go there again.
    pub fn remove(&mut self, tracee: Tracee, program: &Program) -> Result<(), Hindrance> {
        self.arena.remove(tracee, program)
    }

    /// How much address space it takes in the target.
    pub fn mapped_bytes(&self) -> u64 {
        self.arena.bytes()
    }

    /// Makes `mlockall` for `tracee` in such a way that our memory stays out of it, and gives its result.
    pub fn lock_memory(&self, tracee: Tracee, program: &Program, flags: u64) -> Result<i64, Hindrance> {
        self.arena.lock_all_else(tracee, program, flags)
    }
}

/// `None` for a process whose code may differ from its files, or that is sandboxed and so not trusted.
fn kinship(program: &Program, cache_address: u64) -> Option<Kinship> {
    let executable = program.executable.filter(|_| program.is_pristine && program.filters.is_empty())?;
    Some(Kinship { executable, cache_address, user: program.code.process.status().ok()?.uid })
}
