//! Which of a run's programs had their allocations counted.

use crate::accounting::costs::CostKind;
use std::collections::BTreeSet;
use whycpu_profile::Profile;

const MAX_NAMED: usize = 3;

#[derive(Default)]
pub struct AllocatorCoverage {
    is_any_known: bool,
    /// The executables of the programs whose allocator was not recognised.
    unknown: BTreeSet<String>,
}

impl AllocatorCoverage {
    /// Adds a program that has ended, or has been let go.
    pub fn add(&mut self, executable: &str, knows_allocator: bool) {
        self.is_any_known |= knows_allocator;
        self.unknown.extend((!knows_allocator).then(|| executable.to_owned()));
    }

    /// Keeps `profile` from passing off allocations that were not seen as none.
    pub fn apply(self, profile: &mut Profile) {
        if !self.is_any_known {
            profile.drop_costs(&[CostKind::Allocations.id(), CostKind::AllocatedBytes.id()]);
        } else if !self.unknown.is_empty() {
            let named: Vec<_> = self.unknown.iter().take(MAX_NAMED).map(String::as_str).collect();
            let others = if self.unknown.len() > MAX_NAMED { " and others" } else { "" };
            profile.caveats.push(format!(
                "No allocator was recognised in {}{others}, so not all allocations are counted. A program that has its \
                 own needs its symbols.",
                named.join(", ")
            ));
        }
    }
}
