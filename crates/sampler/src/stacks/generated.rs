//! Names generated code as its samples arrive, and again once the runtime has published more.

use super::store::SampleStore;
use super::symbolizer::{Symbolizer, UNNAMED_CODE};
use crate::code::{ImageCache, Mappings};
use crate::keys::ThreadKey;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;
use whycpu_address::RunAddress;
use whycpu_linux::process::Mapping;
use whycpu_profile::StackFrame;
use whycpu_symbols::{JitNames, Revision};

/// How often code that keeps running is checked for having been replaced.
const CHECK_INTERVAL_NS: u64 = 100_000_000;

/// The generated frames of a stack: how many frames lie outside each, and its address.
type GeneratedFrames = Rc<[(usize, RunAddress)]>;

/// What is known of one address space's generated code.
pub struct GeneratedCode {
    pub names: JitNames,
    /// The batch of samples for which the runtime's files were last read.
    batch: u64,
    samples: VecDeque<ProvisionalSample>,
    /// Each distinct list of frames in `samples`, so that they share it.
    lists: FxHashSet<GeneratedFrames>,
}

/// A sample whose names may yet change.
struct ProvisionalSample {
    time_ns: u64,
    thread: ThreadKey,
    frames: GeneratedFrames,
    /// What the runtime had published when the sample was last named.
    revision: Revision,
    lacks_name: bool,
}

impl GeneratedCode {
    /// Finds the sources of names for a process whose program began at `began_ns`.
    pub fn open(mappings: &Mappings, images: &ImageCache, began_ns: u64) -> Option<Self> {
        let names = JitNames::of(&mappings.open_owner()?)?.started_at(began_ns);
        let mut code = Self { names, batch: 0, samples: VecDeque::new(), lists: FxHashSet::default() };
        for mapping in mappings.iter() {
            code.notice(mapping);
            if JitNames::is_jvm(&mapping.path)
                && let Some((image, bias)) = mappings.image_at(mapping.addresses().start, images)
            {
                code.names.add_jvm(image, bias);
            }
        }
        Some(code)
    }

    /// Takes note of `mapping` if it is a jitdump file, which a runtime announces by mapping it.
    pub fn notice(&mut self, mapping: &Mapping) {
        if JitNames::is_jitdump(&mapping.path) {
            self.names.add_jitdump(&mapping.path);
        }
    }

    /// The bounds and name of the code that lay at `address` at `time_ns`, for a sample of `batch`.
    pub fn look_up(
        &mut self,
        address: RunAddress,
        time_ns: u64,
        batch: u64,
    ) -> Option<(Range<RunAddress>, &str)> {
        if std::mem::replace(&mut self.batch, batch) != batch {
            self.names.refresh();
        }
        let interval_ns = if self.names.reads_jvm() { 0 } else { CHECK_INTERVAL_NS };
        self.names.look(address, time_ns.saturating_sub(interval_ns));
        self.names.at(address, time_ns)
    }

    /// Keeps what it takes to name a sample again. `generated` has the index and address of its generated `frames`.
    pub fn remember(
        &mut self,
        (time_ns, thread): (u64, ThreadKey),
        frames: &[StackFrame],
        generated: &[(usize, RunAddress)],
        symbols: &Symbolizer,
    ) {
        // A JVM's names are read from its memory, and so never arrive late.
        if generated.is_empty() || self.names.reads_jvm() {
            return;
        }
        let lacks_name = generated.iter().any(|&(index, _)| symbols.name_of(&frames[index]) == UNNAMED_CODE);
        // Counting from the root keeps the places right when the kernel's frames are added.
        let list: Vec<_> =
            generated.iter().map(|&(index, address)| (frames.len() - 1 - index, address)).collect();
        let frames = self.lists.get(&*list).cloned().unwrap_or_else(|| {
            let list = GeneratedFrames::from(list);
            self.lists.insert(Rc::clone(&list));
            list
        });
        let revision = self.names.revision();
        self.samples.push_back(ProvisionalSample { time_ns, thread, frames, revision, lacks_name });
    }

    pub fn forget(&mut self, before_ns: u64) {
        while self.samples.pop_front_if(|sample| sample.time_ns < before_ns).is_some() {}
        if self.lists.len() > 2 * self.samples.len() {
            self.lists.retain(|list| Rc::strong_count(list) > 1);
        }
        self.names.forget(before_ns);
    }
}

/// Names the generated frames of the samples in `store` by all that the runtimes have published so far.
pub fn rename<'a>(
    all: impl Iterator<Item = &'a mut GeneratedCode>,
    store: &mut SampleStore,
    symbols: &mut Symbolizer,
) {
    let mut renamed = FxHashMap::default();
    for GeneratedCode { names, samples, .. } in all {
        names.refresh();
        let now = names.revision();
        for sample in samples {
            let then = std::mem::replace(&mut sample.revision, now);
            if then.losses == now.losses && (then.gains == now.gains || !sample.lacks_name) {
                continue;
            }
            sample.lacks_name = false;
            let frames = sample.frames.iter().map(|&(depth, address)| {
                let known = names.at(address, sample.time_ns);
                sample.lacks_name |= known.is_none();
                (depth, symbols.in_generated(address, known))
            });
            renamed.insert((sample.time_ns, sample.thread), frames.collect::<Vec<_>>());
        }
    }
    for index in (0..store.samples.len()).take_while(|_| !renamed.is_empty()) {
        let sample = store.samples[index];
        let Some(new) = renamed.get(&(sample.time_ns, sample.thread)) else { continue };
        let mut frames = store.frames(sample.stack);
        for &(depth, frame) in new {
            frames.iter_mut().nth_back(depth).into_iter().for_each(|old| *old = frame);
        }
        store.simplify_recursion(&mut frames);
        store.samples[index].stack = store.intern(None, &frames).unwrap_or(sample.stack);
    }
}
