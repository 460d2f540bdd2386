//! Hands the samples to the profile, which derives its contexts, sites and call sites from them.

use super::accounts::Accounts;
use super::extract::Extract;
use super::waits::WaitRows;
use whycpu_profile::{Cost, CostTable, Profile, RawSample};

impl Extract<'_> {
    pub(super) fn add_samples(&self, profile: &mut Profile, accounts: &Accounts) {
        profile.costs = CostTable::new(Cost::samples());
        let (waiting, mut rows) =
            (profile.costs.add(Cost::waiting()), WaitRows::new(self.recorder.store.callers().clone()));
        let waits = self.wait_samples(profile, &mut rows, waiting, accounts);
        let samples = self.samples.iter().map(|&(thread, sample)| RawSample {
            time_us: self.time_us(sample),
            thread,
            stack: sample.stack,
            weight: 1.into(),
        });
        profile.derive_from_samples(&rows.callers, samples.chain(waits));
    }
}
