//! Collects weighted stacks, and makes the contexts of a profile from them.

use crate::costs::add_checked;
use crate::limits::check_rows;
use anyhow::Result;
use rustc_hash::FxHashMap;
use whycpu_profile::{Context, Costs, Id, Profile, RawSample, Stack, StackFrame, Stacks, Thread};

#[derive(Default)]
pub struct WeightedStacks {
    stacks: Stacks,
    /// One for each thread and stack.
    samples: Vec<RawSample>,
    index: FxHashMap<(Id<Thread>, Id<Stack>), u32>,
    total: Costs,
}

impl WeightedStacks {
    /// The stack of `frame` under `caller`.
    #[inline]
    pub fn push(&mut self, caller: Option<Id<Stack>>, frame: StackFrame) -> Result<Id<Stack>> {
        check_rows(self.stacks.rows.len(), "call paths")?;
        Ok(self.stacks.child(caller, frame))
    }

    /// Adds what `thread` spent with `stack`.
    pub fn add(&mut self, thread: Id<Thread>, stack: Id<Stack>, weight: &Costs) -> Result<()> {
        add_checked(&mut self.total, weight)?;
        let row = *self.index.entry((thread, stack)).or_insert_with(|| {
            let stack = self.stacks.rows[stack];
            self.samples.push(RawSample { time_us: 0, thread, stack, weight: Costs::default() });
            self.samples.len() as u32 - 1
        });
        self.samples[row as usize].weight += weight;
        check_rows(self.samples.len(), "call paths")
    }

    /// Gives `profile` its contexts, sites and call sites. The samples have no times, so it does not keep them.
    pub fn store(mut self, profile: &mut Profile) {
        if let [_] = *profile.threads
            && profile.locations.is_empty()
        {
            return self.store_as_contexts(profile);
        }
        self.samples.retain(|sample| !sample.weight.is_zero());
        profile.derive_from_samples(&self.stacks.rows, self.samples);
        profile.sampling = None;
    }

    /// With one thread and no lines, each stack is a context as it stands.
    fn store_as_contexts(self, profile: &mut Profile) {
        let context = |stack: &Stack| {
            Context::new(stack.parent.map(|parent| Id::new(parent.index())), Id::new(0), stack.step.function)
        };
        profile.contexts = self.stacks.rows.iter().map(context).collect();
        for ((_, stack), row) in self.index {
            profile.contexts[Id::new(stack.index())].costs += &self.samples[row as usize].weight;
        }
    }
}
