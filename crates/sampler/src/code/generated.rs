//! Names generated code as its samples arrive, and again once the runtime has told more.

use super::Stacks;
use super::images::{Backing, Images};
use crate::tasks::{Key, Member, Tasks};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use whycpu_address::{LoadBias, RunAddress};
use whycpu_symbols::{JitNames, Revision};

/// How often code that keeps running is checked for having been replaced.
const LOOK_INTERVAL_NS: u64 = 100_000_000;

/// The generated frames of a stack: how many frames lie outside each, and its address.
type Frames = Rc<[(usize, u64)]>;

/// What is known of one address space's generated code.
pub struct Generated {
    pub names: JitNames,
    /// The batch of samples for which the runtime's files were last read.
    batch: u64,
    samples: VecDeque<Provisional>,
    /// Keeps each of their distinct lists once.
    lists: FxHashSet<Frames>,
}

/// A sample whose names may yet change.
struct Provisional {
    time_ns: u64,
    thread: Key,
    frames: Frames,
    /// What was known when it was last named.
    revision: Revision,
    lacks_name: bool,
}

impl Generated {
    /// Keeps what it takes to name a sample again.
    pub(super) fn remember(&mut self, time_ns: u64, thread: Key, frames: &[(usize, u64)], lacks_name: bool) {
        if self.names.reads_jvm() {
            return;
        }
        let frames = self.lists.get(frames).cloned().unwrap_or_else(|| {
            let list = Frames::from(frames);
            self.lists.insert(Rc::clone(&list));
            list
        });
        self.samples.push_back(Provisional {
            time_ns,
            thread,
            frames,
            revision: self.names.revision(),
            lacks_name,
        });
    }

    pub fn forget(&mut self, before_ns: u64) {
        while self.samples.pop_front_if(|sample| sample.time_ns < before_ns).is_some() {}
        if self.lists.len() > 2 * self.samples.len() {
            self.lists.retain(|list| Rc::strong_count(list) > 1);
        }
        self.names.forget(before_ns);
    }
}

impl Member {
    /// Learns what there is to know of the generated code that ran at `address` at `time_ns`.
    pub(super) fn look_at_generated(
        &mut self,
        images: &RefCell<Images>,
        batch: u64,
        address: u64,
        time_ns: u64,
    ) {
        if self.space.generated.is_none() {
            self.space.generated = self.open_generated(images);
        }
        let Some(generated) = &mut self.space.generated else { return };
        if std::mem::replace(&mut generated.batch, batch) != batch {
            generated.names.refresh();
        }
        let interval_ns = if generated.names.reads_jvm() { 0 } else { LOOK_INTERVAL_NS };
        generated.names.look(RunAddress(address), time_ns.saturating_sub(interval_ns));
    }

    fn open_generated(&self, images: &RefCell<Images>) -> Option<Generated> {
        let mut names = JitNames::of(&self.open()?)?.started_at(self.space.began_ns);
        for region in self.space.regions() {
            let path = &region.mapping.path;
            if JitNames::is_jitdump(path) {
                names.add_jitdump(path);
            } else if JitNames::is_jvm(path)
                && let Backing::Image(image, bias) = region.backing(self.identity(), images)
            {
                names.add_jvm(image, LoadBias(*bias));
            }
        }
        Some(Generated { names, batch: 0, samples: VecDeque::new(), lists: FxHashSet::default() })
    }
}

impl Stacks {
    /// Names the generated frames of all samples by all that the runtimes have written so far.
    pub fn rename_generated(&mut self, tasks: &mut Tasks) {
        let mut renamed = FxHashMap::default();
        for Generated { names, samples, .. } in
            tasks.members.values_mut().filter_map(|member| member.space.generated.as_mut())
        {
            names.refresh();
            let now = names.revision();
            for sample in samples {
                let then = std::mem::replace(&mut sample.revision, now);
                if then.losses == now.losses && (then.gains == now.gains || !sample.lacks_name) {
                    continue;
                }
                sample.lacks_name = false;
                let functions = sample.frames.iter().map(|&(depth, address)| {
                    let known = names.at(RunAddress(address), sample.time_ns);
                    sample.lacks_name |= known.is_none();
                    (depth, self.names.generated(address, known).function)
                });
                renamed.insert((sample.time_ns, sample.thread), functions.collect::<Vec<_>>());
            }
        }
        for sample in self.samples.iter_mut().filter(|_| !renamed.is_empty()) {
            let Some(new) = renamed.get(&(sample.time_ns, sample.thread)) else { continue };
            let mut functions: Vec<_> = self.paths.functions(sample.path).collect();
            functions.reverse();
            for &(depth, function) in new {
                functions.get_mut(depth).into_iter().for_each(|old| *old = function);
            }
            sample.path = self.paths.intern(None, functions.into_iter()).unwrap_or(sample.path);
        }
    }
}
