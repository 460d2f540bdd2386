//! Names each sample as it arrives, and keeps it.

use super::entry::ThreadEntry;
use super::kernel::KernelFrames;
use super::namer::{NamedStack, StackNamer};
use super::space::AddressSpace;
use super::store::{SampleStore, StoredSample};
use super::system_call::SampledCall;
use crate::keys::ThreadKey;
use crate::unwind::Snapshot;
use whycpu_profile::{CUT_STACK, Profile};

/// A session starts its names afresh at this many functions, which only a stream of new code brings it to.
const MANY_FUNCTIONS: usize = 50_000;

/// The thread that a snapshot comes from.
pub struct SampleOrigin<'a> {
    pub thread: ThreadKey,
    /// The address space of its process.
    pub space: &'a mut AddressSpace,
    /// Where to note the function that it began in. A main thread has none: its executable tells where it begins,
    /// and its stacks also lead to exit handlers.
    pub entry: Option<&'a mut ThreadEntry>,
}

/// The samples of a session, and the names of their frames.
pub struct Recorder {
    pub namer: StackNamer,
    pub store: SampleStore,
    kernel: KernelFrames,
    /// The stack at hand. It is kept for its capacity.
    stack: NamedStack,
}

impl Recorder {
    pub fn new() -> Self {
        Self {
            namer: StackNamer::new(),
            store: SampleStore::default(),
            kernel: KernelFrames::default(),
            stack: NamedStack::default(),
        }
    }

    /// Adds a sample.
    pub fn add(
        &mut self,
        mut origin: SampleOrigin,
        snapshot: &Snapshot,
        changed_registers: u8,
        call: Option<SampledCall>,
    ) {
        self.name(&mut origin, snapshot);
        self.mark_if_cut();
        let (symbols, NamedStack { frames, generated, is_complete }) =
            (&mut self.namer.symbols, &mut self.stack);
        self.store.simplify_recursion(frames);
        let Some(stack) = self.store.intern(None, frames) else { return };
        let (thread, is_complete, is_in_kernel) = (origin.thread, *is_complete, !snapshot.kernel.is_empty());
        let time_ns = snapshot.time_ns;
        let sample =
            StoredSample { time_ns, thread, stack, changed_registers, is_complete, is_in_kernel, call };
        self.store.samples.push_back(sample);
        if is_in_kernel {
            self.kernel.add(time_ns, thread, snapshot.kernel, &mut self.store, symbols);
        }
        if let Some(code) = &mut origin.space.generated {
            code.remember((time_ns, thread), frames, generated, symbols);
        }
    }

    /// The frames of a blocked thread, which are not kept, and the tables that they refer to.
    pub fn name_only(&mut self, mut origin: SampleOrigin, snapshot: &Snapshot) -> (&Profile, &NamedStack) {
        self.name(&mut origin, snapshot);
        self.mark_if_cut();
        (&self.namer.symbols.tables, &self.stack)
    }

    /// Does [`Self::name_only`] for a stack that is no thread's.
    pub fn name_threadless(
        &mut self,
        space: &mut AddressSpace,
        snapshot: &Snapshot,
    ) -> (&Profile, &NamedStack) {
        self.namer.name(space, snapshot, &mut self.stack);
        self.mark_if_cut();
        (&self.namer.symbols.tables, &self.stack)
    }

    fn mark_if_cut(&mut self) {
        if !self.stack.is_complete {
            self.stack.frames.push(self.namer.symbols.by_name(CUT_STACK, CUT_STACK));
        }
    }

    fn name(&mut self, origin: &mut SampleOrigin, snapshot: &Snapshot) {
        self.namer.name(origin.space, snapshot, &mut self.stack);
        if let Some(entry) = origin.entry.as_mut().filter(|_| self.stack.is_complete) {
            entry.learn(&self.namer.symbols.tables, &self.stack.frames[snapshot.kernel.len().min(1)..]);
        }
    }

    /// Names the generated frames of the samples in `spaces` by all that their runtimes have published so far.
    pub fn rename_generated<'a>(&mut self, spaces: impl Iterator<Item = &'a mut AddressSpace>) {
        let generated = spaces.filter_map(|space| space.generated.as_mut());
        super::generated::rename(generated, &mut self.store, &mut self.namer.symbols);
    }

    /// Drops the samples before `before_ns`, and the files that no process maps any longer.
    pub fn forget(&mut self, before_ns: u64) {
        self.kernel.forget(before_ns);
        self.store.forget(before_ns);
        self.namer.images.release_unused();
    }

    /// Drops all names and samples if there are too many names, and tells whether it did. The ids of functions and
    /// modules that the caller holds are then void.
    #[must_use]
    pub fn restart_if_bloated(&mut self) -> bool {
        let is_bloated = self.namer.symbols.tables.functions.len() > MANY_FUNCTIONS;
        if is_bloated {
            self.namer.symbols.clear();
            self.store = SampleStore::default();
        }
        is_bloated
    }
}
