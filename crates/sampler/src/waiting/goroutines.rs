//! The parked goroutines of a Go program. They are on no thread, so only the runtime's list leads to them.
//!
//! The layouts are those of `runtime/runtime2.go`. What differs between versions is searched for, and checked.

use super::history::WaitHistory;
use super::reason::{Blocker, Holder, Lock, LockId, Reason, Transfer};
use super::stack::{WaitApi, WaitStack};
use super::threads::Lookout;
use crate::keys::ProcessKey;
use crate::stacks::Recorder;
use crate::tasks::Tasks;
use crate::unwind::Snapshot;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::ops::Range;
use std::rc::Rc;
use whycpu_address::{LinkAddress, LoadBias, RunAddress};
use whycpu_linux::machine::monotonic_ns;
use whycpu_linux::process::{Memory, Process};
use whycpu_linux::usage::own_thread_ns;
use whycpu_symbols::{Image, Registers};

/// Words of a `g`: the top of its stack, its thread, and where it was left.
const STACK_HIGH: usize = 1;
const THREAD: usize = 6;
const SAVED_SP: usize = 7;
const SAVED_PC: usize = 8;
/// The words at which the versions of Go keep its id.
const ID_WORDS: Range<usize> = 18..22;
const G_WORDS: usize = ID_WORDS.end;
/// The word of a `sudog` that points to the semaphore, and that of a `pollDesc` that holds the descriptor.
const SEMAPHORE: usize = 3;
const DESCRIPTOR: usize = 1;
/// The frames that point to those two lie among this many words of a parked stack.
const SEARCHED_WORDS: usize = 48;
const MAX_STACK_BYTES: u64 = 256 << 10;
/// So many goroutines are looked at whatever it costs, as the first ones read whole tables of names.
const BETWEEN_DEADLINES: u32 = 512;
const MAX_GOROUTINES: u64 = 1 << 20;

/// The waits of one goroutine.
pub struct GoroutineWaits {
    pub history: WaitHistory,
    /// A hash of its stack at the last look, which all but certainly changes when it runs.
    stack_hash: u64,
    /// The last sweep that found it parked.
    sweep: u64,
}

/// The goroutines of one process.
pub struct Goroutines {
    /// By their ids.
    pub waits: FxHashMap<u64, GoroutineWaits>,
    /// Whether the last sweep left some out for lack of time.
    pub is_partial: bool,
    /// The address of the slice `runtime.allgs`.
    list: u64,
    /// The code of `runtime.gopark`.
    parking: Range<RunAddress>,
    sweeps: u64,
    swept_ns: Option<u64>,
}

fn words<const N: usize>(memory: &Memory, address: u64) -> Option<[u64; N]> {
    let mut bytes = [[0; 8]; N];
    memory.read(address, bytes.as_flattened_mut()).ok()?;
    Some(bytes.map(u64::from_ne_bytes))
}

/// The address of `runtime.allgs` in a stripped program for x86-64: `forEachG` loads its pointer and its length.
fn list_in_code(image: &Image) -> Option<LinkAddress> {
    const LOAD_BYTES: usize = 7;
    let function = image.find("runtime.forEachG").pop().filter(|_| cfg!(target_arch = "x86_64"))?;
    let code = image.bytes_at(function.start)?.get(..(function.end - function.start) as usize)?;
    let loads = code.windows(LOAD_BYTES).zip(LOAD_BYTES as i64..).filter_map(|(bytes, end)| match *bytes {
        // mov REGISTER, [rip + DISTANCE]
        [0x48 | 0x4c, 0x8b, operands, a, b, c, d] if operands & 0xc7 == 5 => {
            Some(function.start.0.wrapping_add_signed(end + i64::from(i32::from_le_bytes([a, b, c, d]))))
        }
        _ => None,
    });
    let loads: Vec<u64> = loads.collect();
    loads.iter().find(|address| loads.contains(&address.wrapping_add(8))).map(|&it| LinkAddress(it))
}

impl Goroutines {
    /// Those of a process that runs `image`, if that is a Go program whose list can be found.
    pub fn of(image: &Image, bias: LoadBias) -> Option<Self> {
        let list =
            Some(image).filter(|it| it.is_go())?.symbol("runtime.allgs").or_else(|| list_in_code(image))?;
        let parking = image.symbol("runtime.gopark").and_then(|start| image.function_at(start));
        let parking = parking.or_else(|| image.find("runtime.gopark").pop())?;
        Some(Self {
            waits: FxHashMap::default(),
            is_partial: false,
            list: bias.loaded(list).0,
            parking: bias.loaded(parking.start)..bias.loaded(parking.end),
            sweeps: 0,
            swept_ns: None,
        })
    }

    pub fn has_been_swept(&self) -> bool {
        self.swept_ns.is_some()
    }

    /// The address of each `g`, and the word of it that holds its id.
    fn list(&self, memory: &Memory) -> Option<(Vec<u64>, usize)> {
        let [start, length] = words(memory, self.list)?;
        let mut list = vec![[0; 8]; length.min(MAX_GOROUTINES) as usize];
        memory.read(start, list.as_flattened_mut()).ok()?;
        let list: Vec<u64> = list.into_iter().map(u64::from_ne_bytes).collect();
        // The first runs `main`, and has the id 1.
        let main = words::<G_WORDS>(memory, *list.first()?)?;
        Some((list, ID_WORDS.into_iter().find(|&word| main[word] == 1)?))
    }

    /// Looks at each goroutine, until the CPU time of this thread is `deadline_ns`. The session began at `zero_ns`.
    pub fn sweep(&mut self, sweep: &mut Sweep, zero_ns: u64, deadline_ns: u64) -> Option<()> {
        let memory = sweep.process.memory().ok()?;
        let (list, id_word) = self.list(&memory)?;
        let (now, mut bytes) = (monotonic_ns(), Vec::new());
        let born_ns = self.swept_ns.replace(now).map_or(zero_ns, |swept| swept.midpoint(now));
        (self.sweeps, self.is_partial) = (self.sweeps + 1, false);
        for (index, address) in (1..).zip(list) {
            if index % BETWEEN_DEADLINES == 0 && own_thread_ns() > deadline_ns {
                self.is_partial = true;
                break;
            }
            let Some(g) = words::<G_WORDS>(&memory, address) else { continue };
            if g[THREAD] != 0 || g[SAVED_SP] == 0 || !self.parking.contains(&RunAddress(g[SAVED_PC])) {
                continue;
            }
            bytes.resize(g[STACK_HIGH].saturating_sub(g[SAVED_SP]).min(MAX_STACK_BYTES) as usize, 0);
            if memory.read(g[SAVED_SP], &mut bytes).is_err() {
                continue;
            }
            let stack_hash = FxBuildHasher.hash_one(&bytes);
            let new =
                || GoroutineWaits { history: WaitHistory::starting_at(born_ns), stack_hash: 0, sweep: 0 };
            let waits = self.waits.entry(g[id_word]).or_insert_with(new);
            if waits.stack_hash == stack_hash && waits.history.current().is_some() {
                sweep.prolong(&mut waits.history, now);
            } else if words(&memory, address) == Some(g)
                && let Some(stack) = sweep.name(&g, &bytes)
            {
                let reason = reason(&memory, sweep.process.pid(), address, &stack, &bytes);
                waits.history.record(now, Some((stack, reason)));
            } else {
                continue;
            }
            (waits.stack_hash, waits.sweep) = (stack_hash, self.sweeps);
        }
        let unparked = self.waits.values_mut().filter(|waits| waits.sweep != self.sweeps && !self.is_partial);
        unparked.for_each(|waits| waits.history.record(now, None));
        Some(())
    }
}

/// A look at all goroutines of one process.
pub struct Sweep<'a> {
    pub lookout: &'a mut Lookout,
    pub tasks: &'a mut Tasks,
    pub recorder: &'a mut Recorder,
    pub process: &'a Process,
    pub key: ProcessKey,
}

impl Sweep<'_> {
    fn prolong(&mut self, history: &mut WaitHistory, now: u64) {
        history.prolong(now);
        let long = history.current().filter(|wait| wait.is_long());
        if let Some(&Reason::Descriptor(descriptor, transfer)) = long.map(|wait| &wait.reason)
            && let Some(reason) = self.lookout.peers.explain(self.tasks, self.process, descriptor, transfer)
        {
            history.explain(reason);
        }
    }

    /// The stack of `g`, of which `bytes` are a copy. One that has changed while it was copied leads to no root.
    fn name(&mut self, g: &[u64; G_WORDS], bytes: &[u8]) -> Option<Rc<WaitStack>> {
        let registers = Registers::from_pointers(RunAddress(g[SAVED_PC]), RunAddress(g[SAVED_SP]));
        let snapshot = Snapshot {
            tid: self.process.pid(),
            time_ns: monotonic_ns(),
            registers: Some(registers),
            stack: bytes,
            kernel: &[],
        };
        let (tables, named) =
            self.recorder.name_threadless(&mut self.tasks.process(self.key).space, &snapshot);
        let is_believable = named.is_complete || bytes.len() as u64 == MAX_STACK_BYTES;
        is_believable.then(|| self.lookout.stacks.intern(tables, &named.frames))
    }
}

/// What the goroutine whose `g` lies at `address` waits for. The object that it is parked on points back to it.
fn reason(memory: &Memory, pid: u32, address: u64, stack: &WaitStack, bytes: &[u8]) -> Reason {
    let pointers = bytes.as_chunks().0.iter().take(SEARCHED_WORDS).copied().map(u64::from_ne_bytes);
    let mut objects = pointers
        .filter(|&it| it >= 1 << 32 && it % 8 == 0 && it != address)
        .filter_map(|it| words::<8>(memory, it));
    let transfer = match stack.api() {
        Some(WaitApi::ParkingLock) => {
            let semaphore = objects.find(|sudog| sudog[0] == address && sudog[SEMAPHORE] != 0);
            let id = semaphore
                .map_or(LockId::Unknown { pid }, |it| LockId::Address { pid, address: it[SEMAPHORE] });
            return Reason::Lock(Lock { id, holder: Holder::Unknown, has_timeout: false });
        }
        Some(WaitApi::Sleep) => return Reason::Sleep,
        Some(WaitApi::Queue) => return Blocker::Queue.into(),
        Some(WaitApi::Request) => return Reason::Answer,
        Some(WaitApi::Receive) => Transfer::Receive,
        Some(WaitApi::Send | WaitApi::Connect) => Transfer::Send,
        _ => return Reason::Work,
    };
    let descriptor =
        objects.find_map(|it| u32::try_from(it[DESCRIPTOR]).ok().filter(|_| it[2..].contains(&address)));
    descriptor.map_or(Reason::Unknown, |descriptor| Reason::Descriptor(descriptor, transfer))
}
