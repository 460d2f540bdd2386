//! What the user has said of which code is the application's.

use serde::{Deserialize, Serialize};

/// Patterns that overrule [`crate::Ownership`]'s own judgement. Each may match a function, a module or a source file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Corrections {
    /// Code that is the application's.
    pub application: Vec<String>,
    /// Code that is not.
    pub library: Vec<String>,
}

impl Corrections {
    /// Adds the patterns of `later`, each of which takes back the same pattern in the other list.
    pub fn add(&mut self, later: &Self) {
        let is_kept =
            |pattern: &String| !later.application.contains(pattern) && !later.library.contains(pattern);
        for (list, more) in [(&mut self.application, &later.application), (&mut self.library, &later.library)]
        {
            list.retain(is_kept);
            list.extend_from_slice(more);
        }
    }
}
