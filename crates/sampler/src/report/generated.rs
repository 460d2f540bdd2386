//! Keeps the machine code of the hottest generated function, which lies in no file.

use super::extract::Extract;
use whycpu_address::LoadBias;
use whycpu_profile::{CodeRun, Profile};

const MAX_BYTES: u64 = 64 << 10;

impl Extract<'_> {
    pub(super) fn add_generated_code(&self, profile: &mut Profile) -> Option<()> {
        let function = profile.functions.iter_mut().max_by_key(|function| {
            function.sites.iter().map(|site| site.costs.default_cost()).sum::<u64>()
        })?;
        let hottest = function
            .sites
            .iter()
            .max_by_key(|site| site.costs.default_cost())
            .filter(|_| function.code.is_empty())?;
        let bias = LoadBias::default();
        let tasks = &self.tracker.tasks;
        let process = &tasks.processes[&tasks.threads[&self.threads[hottest.thread?.index()]].process];
        // If the runtime has reused the place meanwhile, it has published another name for it.
        let (bounds, _) = process
            .space
            .jit_names()?
            .now_at(bias.loaded(hottest.position.address()?))
            .filter(|(_, name)| *name == function.name)?;
        let mut bytes = vec![0; Some(bounds.end - bounds.start).filter(|&size| size <= MAX_BYTES)? as usize];
        process.open()?.memory().ok()?.read(bounds.start.0, &mut bytes).ok()?;
        function.code.push(CodeRun { address: bias.linked(bounds.start), bytes });
        Some(())
    }
}
