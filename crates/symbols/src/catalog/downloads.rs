//! Takes in the debug files that were still on their way when their functions were named.

use super::Catalog;
use crate::debug_files::debuginfod;
use crate::lines::LineSource;
use std::collections::BTreeMap;
use whycpu_profile::Profile;

impl Catalog {
    /// Waits for the downloads, names functions by them, and adds a caveat for those that failed.
    pub(super) fn await_downloads(&self, profile: &mut Profile) {
        if !debuginfod::is_enabled() {
            return;
        }
        // All start before any is awaited.
        let with_sites = profile.functions.iter().filter(|function| function.has_sites());
        for image in with_sites.filter_map(|function| self.images.get(&function.module)) {
            image.dwarf_file();
        }
        let mut failures = BTreeMap::<_, Vec<_>>::new();
        for image in self.images.values() {
            if let Some(failure) = image.download().and_then(|download| download.failure()) {
                failures.entry(failure).or_default().push(image.module_name());
            }
        }
        for (failure, mut modules) in failures {
            modules.sort_unstable();
            profile
                .caveats
                .push(format!("debuginfod gave no debug file for {}: {failure}.", modules.join(", ")));
        }
        for &function in &self.provisional {
            let function = &mut profile.functions[function];
            if let Some((image, start)) = self.images.get(&function.module).zip(function.address) {
                function.name = image.name(image.split_from(start).map_or(start, |whole| whole.start));
            }
        }
    }
}
