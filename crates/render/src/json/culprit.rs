//! The application's function that the report's first sentence blames.

use serde::Serialize;
use whycpu_profile::{Blame, Culprit, Profile};

#[derive(Serialize)]
pub(super) struct CulpritRow<'a> {
    function: String,
    file: Option<&'a str>,
    line: Option<u32>,
    /// From 0 to 1.
    share: f64,
    spent_in: Option<String>,
}

impl<'a> CulpritRow<'a> {
    pub fn of(profile: &'a Profile) -> Option<Self> {
        let Blame::Culprits(culprits) = profile.blame() else { return None };
        let Culprit { name, line, cost, spent_in, .. } = culprits.into_iter().next()?;
        let (file, line) = line.map(|at| (profile.source_files[at.file].path.as_str(), at.line)).unzip();
        Some(Self { function: name, file, line, share: cost as f64 / profile.total_cost() as f64, spent_in })
    }
}
