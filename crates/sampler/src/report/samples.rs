//! Turns samples into each thread's calling contexts, and the sites of the functions.

use super::Extract;
use rustc_hash::FxHashMap;
use whycpu_profile::{self as model, Context, Id, Profile, Sampling, Site};

impl Extract<'_> {
    pub(super) fn add_samples(&self, profile: &mut Profile, sampling: &mut Sampling) {
        profile.costs = model::CostTable::new(model::Cost::samples());
        let paths = &self.session.stacks.paths.rows;
        let mut contexts = FxHashMap::default();
        let mut sites: FxHashMap<_, u64> = FxHashMap::default();
        let mut missing = Vec::new();
        for &(thread, sample) in &self.samples {
            let callers = std::iter::successors(Some(sample.path), |path| paths[path.index()].caller);
            missing.extend(callers.take_while(|&path| !contexts.contains_key(&(thread, path))));
            for path in missing.drain(..).rev() {
                let step = paths[path.index()];
                let parent = step.caller.map(|caller| contexts[&(thread, caller)]);
                let context = Context::new(parent, thread, step.function);
                contexts.insert((thread, path), profile.contexts.add(context));
            }
            let context: Id<Context> = contexts[&(thread, sample.path)];
            profile.contexts[context].costs += &1.into();
            sampling
                .samples
                .push(model::Sample::in_context((sample.time_ns - self.time.start) / 1000, context));
            sampling.complete_stacks += u64::from(sample.is_complete);
            if let Some(address) = sample.site {
                *sites
                    .entry((profile.contexts[context].function, address, thread, sample.location))
                    .or_default() += 1;
            }
        }
        for ((function, address, thread, location), cost) in sites {
            let function = &mut profile.functions[function];
            let position = function.address.map_or(model::Position::on_line(address as u32), |_| {
                model::Position::at(model::LinkAddress(address))
            });
            function.sites.push(Site { position, costs: cost.into(), thread: Some(thread), location });
        }
    }
}
