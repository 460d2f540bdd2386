//! Hands the samples to the profile, which derives its contexts, sites and call sites from them.

use super::extract::Extract;
use whycpu_profile::{Cost, CostTable, Profile, RawSample};

impl Extract<'_> {
    pub(super) fn add_samples(&self, profile: &mut Profile) {
        profile.costs = CostTable::new(Cost::samples());
        let samples = self.samples.iter().map(|&(thread, sample)| RawSample {
            time_us: self.time_us(sample),
            thread,
            stack: sample.stack,
            weight: 1.into(),
        });
        profile.derive_from_samples(self.recorder.store.callers(), samples);
    }
}
